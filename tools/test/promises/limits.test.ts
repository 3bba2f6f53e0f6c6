// Far past each limit, with the built command under a cap on its heap and its processor time.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { quickstartOf } from "../support/quickstart.ts";
import { standInFor } from "../support/stand-in.ts";
import { CLI, newUser } from "../support/user.ts";

const HEAP_MIB = 256;
const CPU_SECONDS = 20;

async function capped(user, ...args) {
  const command = [process.execPath, `--max-old-space-size=${HEAP_MIB}`, CLI, ...args];
  const child = spawn("sh", ["-c", `ulimit -t ${CPU_SECONDS}; exec "$@"`, "sh", ...command], {
    cwd: user.home,
    env: user.environment,
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code, stdout, stderr: stderr.slice(0, 2_000) };
}

const levels = (line) => Array.from({ length: 30 }, (_, level) => line(`a${level + 1}`, Array(9).fill(`*a${level}`)));

test.for([
  ["30 MB of tokens", () => `[${"a,".repeat(15e6)}]`, "more than 4000000 YAML tokens"],
  ["a million levels", () => "[".repeat(1e6), "nested more than 100 levels deep"],
  ["a million levels of variables", () => "${A:=".repeat(1e6), "variables are nested more than 100 levels deep"],
  [
    "aliases of aliases, through merge keys",
    () => ["a0: &a0 {x: 1}", ...levels((name, uses) => `${name}: &${name} {<<: [${uses.join()}]}`)].join("\n"),
    "aliases are used more than 1000 times",
  ],
  [
    "aliases that expand to 5 GB",
    () => `a: &a ${"x".repeat(5e6)}\nb: [${Array(1_000).fill("*a").join()}]`,
    "aliases expand to more than 32 MiB",
  ],
  ["30,000 objects", () => "kind: A\n---\n".repeat(30_000), "more than 10000 objects"],
  ["a billion replicas", (quickstart) => quickstart.replace("replicas: 3", "replicas: 1000000000"), "at most 10000"],
])("%s are refused", async ([, make, message]) => {
  const user = newUser();
  const file = user.save("input.yaml", make(quickstartOf(user).text));
  expect(await capped(user, "up", "-f", file, "--substitute")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a file without an end is refused", async () => {
  expect(await capped(newUser(), "up", "-f", "/dev/zero")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("larger than 32 MiB"),
  });
});

function endless(response) {
  const chunk = Buffer.alloc(2 ** 20, " ");
  new Readable({
    read() {
      this.push(chunk);
    },
  }).pipe(response);
}

const SECRETS = JSON.stringify({ resources: [{ name: "secrets", kind: "Secret", namespaced: true, verbs: [] }] });

test("a reply without an end is given up, and a page that is too large is asked for in smaller ones", async () => {
  const user = newUser();
  const page = JSON.stringify({ metadata: {}, items: [{ metadata: { name: "small" } }] });
  const { kubeconfig } = await standInFor(user, (response, { url }) => {
    if (url === "/api/v1") response.end(SECRETS);
    else if (url.includes("/large/") && !url.includes("limit=500")) response.end(page);
    else endless(response);
  });
  const secretsIn = (namespace) => capped(user, "get", "secrets", "-n", namespace, "--kubeconfig", kubeconfig);
  expect(await secretsIn("endless")).toMatchObject({ code: 1, stderr: expect.stringContaining("more than 64 MiB") });
  expect(await secretsIn("large")).toMatchObject({ code: 0, stdout: expect.stringContaining("small") });
});
