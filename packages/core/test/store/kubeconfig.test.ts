import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodeText, isInputError } from "@ironherd/core";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { serverFromTenantKubeconfig } from "../../src/store/kubernetes/tenant-kubeconfig.ts";
import { serverFromFiles } from "../../src/store/kubernetes/user-kubeconfig.ts";
import { scratchFolder } from "../support/fleet.ts";
import { YAML_AS_SAVED } from "../support/saved.ts";

const kubeconfig = (user: object = { token: "canary" }, cluster = {}) => ({
  apiVersion: "v1",
  "current-context": "c",
  clusters: [
    { name: "c", cluster: { server: "https://127.0.0.1:1", "certificate-authority-data": "Y2E=", ...cluster } },
  ],
  contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
  users: [{ name: "u", user }],
});

function saved(content, name = "config", folder = join(scratchFolder(), "with space")) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

async function meaningOf(server) {
  const { headers, tls } = await server.credentials();
  return [server.url, Object.values(headers), tls.ca.toString()];
}

const CLEAN = ["https://127.0.0.1:1", ["Bearer canary"], "ca"];

describe.for([
  ["the operator's kubeconfig", (bytes) => serverFromFiles([saved(bytes)])],
  ["a kubeconfig in a Secret", (bytes) => serverFromTenantKubeconfig(decodeText(bytes))],
])("%s", ([, read]) => {
  test.for(YAML_AS_SAVED)("reads the same %s", async ([, save]) => {
    expect(await meaningOf(read(save(stringify(kubeconfig()))))).toEqual(CLEAN);
  });

  test("reads the same with empty values", async () => {
    const text = stringify({
      ...kubeconfig({ token: "canary", exec: null }, { "proxy-url": null }),
      preferences: null,
    });
    expect(await meaningOf(read(Buffer.from(text)))).toEqual(CLEAN);
  });

  test("is refused where two were joined into one file", () => {
    const text = stringify(kubeconfig());
    expect(() => read(Buffer.from(`${text}---\n${text}`))).toThrow("more than one YAML document");
    expect(() => read(Buffer.from(text + text))).toThrow(/line \d+: .*keys must be unique/);
  });

  test("is read or refused however it is damaged, and no refusal quotes its token", () => {
    const text = stringify(kubeconfig());
    const scrap = fc.constantFrom("", ":", "- ", "\t", "[", "{", '"', "*", "&", "!", "\n", "null", "|", "%", "@");
    const edit = fc.tuple(fc.nat(text.length), fc.nat(3), scrap);
    const atToken = fc.tuple(fc.constant(text.indexOf("canary")), fc.constant(0), scrap);
    const refusals = fc.sample(fc.oneof(edit, atToken), { seed: 1, numRuns: 150 }).flatMap(([at, cut, put]) => {
      try {
        return read(Buffer.from(text.slice(0, at) + put + text.slice(at + cut))) && [];
      } catch (error) {
        return [error];
      }
    });
    expect(refusals.length).toBeGreaterThan(50);
    expect(refusals.filter((error) => !isInputError(error) || error.message.includes("canary"))).toEqual([]);
  });
});

test("the operator's may name a token file beside it, and follow an empty file in KUBECONFIG", async () => {
  const folder = scratchFolder();
  saved("canary\n", "token", folder);
  const files = [saved("", "empty", folder), saved(stringify(kubeconfig({ tokenFile: "token" })), "config", folder)];
  const server = serverFromFiles(files);
  expect(await meaningOf(server)).toEqual(CLEAN);
  saved("rotated", "token", folder);
  expect((await meaningOf(server))[1]).toEqual(["Bearer rotated"]);
});

test("a token that YAML reads as a number is refused by name, and not sent in another spelling", () => {
  const file = saved(stringify(kubeconfig()).replace("canary", "0123e4"));
  expect(() => serverFromFiles([file])).toThrow("users[0].user.token is missing or malformed");
});
