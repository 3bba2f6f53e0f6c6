import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chooseStore, openStore } from "@ironherd/core";
import { describe, expect, test } from "vitest";
import { openTenantStore } from "../../src/store/open.ts";
import { scratchFolder } from "../support/fleet.ts";

const kubeconfig = ({ name = "a", cluster = {}, user = {}, current = name, namespace = undefined } = {}) =>
  JSON.stringify({
    "current-context": current,
    clusters: [{ name, cluster: { server: `https://127.0.0.1:1/${name}`, ...cluster } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  });

function save(folder, name, text) {
  mkdirSync(join(folder, name, ".."), { recursive: true });
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

describe("choosing the store", () => {
  test("goes by flag, variable and home file, and falls back on the embedded store", () => {
    const HOME = scratchFolder();
    expect(chooseStore({}, { HOME })).toEqual({ home: "embedded", directory: join(HOME, ".local/state/ironherd") });
    expect(chooseStore({}, { HOME, XDG_STATE_HOME: "/state" }).directory).toBe("/state/ironherd");
    const [home, variable, flag] = [".kube/config", "variable", "flag"].map((name) => save(HOME, name, kubeconfig()));
    expect(chooseStore({}, { HOME }).kubeconfigs).toEqual([home]);
    expect(chooseStore({}, { HOME, KUBECONFIG: variable }).kubeconfigs).toEqual([variable]);
    expect(chooseStore({ kubeconfig: flag }, { HOME, KUBECONFIG: variable }).kubeconfigs).toEqual([flag]);
    expect(chooseStore({ state: HOME }, { HOME, KUBECONFIG: variable })).toEqual({ home: "embedded", directory: HOME });
  });

  test.for([
    [{ kubeconfig: "/missing" }, {}, '--kubeconfig names "/missing", which does not exist'],
    [{}, { KUBECONFIG: "/missing" }, 'KUBECONFIG names "/missing"'],
    [{ context: "prod" }, {}, "there is no kubeconfig"],
    [{ state: "x", context: "prod" }, {}, "cannot go with"],
    [{ state: "" }, {}, "needs a folder"],
  ])("refuses %j with %j", ([choice, env, message]) => {
    expect(() => chooseStore(choice, { HOME: scratchFolder(), ...env })).toThrow(message);
  });

  test("merges several kubeconfigs as kubectl does", async () => {
    const HOME = scratchFolder();
    const files = [kubeconfig({ name: "first" }), kubeconfig({ name: "second", namespace: "team" })];
    const KUBECONFIG = files.map((text, index) => save(HOME, String(index), text)).join(delimiter);
    const open = (context?) => openStore(chooseStore({ context }, { HOME, KUBECONFIG }));
    expect(await open()).toMatchObject({ location: expect.stringContaining("/first"), defaultNamespace: "default" });
    expect(await open("second")).toMatchObject({
      location: expect.stringContaining("/second"),
      defaultNamespace: "team",
    });
    await expect(open("secnod")).rejects.toThrow('no context "secnod"; did you mean second?');
  });
});

describe("a kubeconfig from a Secret", () => {
  test.for([
    ["exec", { user: { exec: { command: "touch", args: ["ran"] } } }],
    ["auth-provider", { user: { "auth-provider": { name: "gcp", config: { "cmd-path": "touch" } } } }],
    ["tokenFile", { user: { tokenFile: "token" } }],
    ["client-key", { user: { "client-key": "key" } }],
    ["certificate-authority", { cluster: { "certificate-authority": "ca" } }],
  ])("may not use %s", async ([field, parts]) => {
    await expect(openTenantStore(kubeconfig(parts))).rejects.toThrow(`it uses "${field}"`);
    expect(existsSync("ran")).toBe(false);
  });

  test.for(["token: canary\n\tbroken: [", "canary", kubeconfig({ cluster: { server: "canary" } })])(
    "is never quoted: %j",
    async (text) => {
      await expect(openTenantStore(text)).rejects.toThrow(/^it is not (?!.*canary)/s);
    },
  );
});
