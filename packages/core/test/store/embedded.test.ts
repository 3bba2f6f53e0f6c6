import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, openEmbeddedStore } from "@ironherd/core";
import Sqlite from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../support/fleet.ts";

const named = (name) => ({ metadata: { namespace: "default", name } });

async function open(file, options?) {
  const store = await openEmbeddedStore(file, options);
  onTestFinished(() => store.close());
  return store;
}

/** Runs a script in a process of its own, with the built store open as `store`. */
function inAnotherProcess(file, script) {
  const core = new URL("../../dist/index.js", import.meta.url).href;
  const source = `import * as core from "${core}"; const store = await core.openEmbeddedStore(${JSON.stringify(file)}); ${script}`;
  const child = spawn(process.execPath, ["--input-type=module", "--eval", source], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

test("only its owner can read any of its files", async () => {
  const folder = join(scratchFolder(), "state");
  const store = await open(join(folder, "store.db"));
  await store.create(ConfigMap, named("a"));
  store.tryLock("manager").release();
  const modes = [".", ...readdirSync(folder)].map((name) => [
    name,
    (statSync(join(folder, name)).mode & 0o777).toString(8),
  ]);
  expect(Object.fromEntries(modes)).toEqual({
    ".": "700",
    "manager.lock": "600",
    "store.db": "600",
    "store.db-shm": "600",
    "store.db-wal": "600",
  });
});

test("processes that open a new store at once lose none of each other's writes", async () => {
  const file = join(scratchFolder(), "store.db");
  const script = `for (let i = 0; i < 30; i++) await store.create(core.ConfigMap, { metadata: { namespace: "default", name: process.pid + "-" + i } });`;
  const codes = await Promise.all([1, 2, 3].map(async () => (await once(inAnotherProcess(file, script), "exit"))[0]));
  const { items } = await (await open(file)).list(ConfigMap);
  expect(codes).toEqual([0, 0, 0]);
  expect(new Set(items.map(({ metadata }) => metadata.resourceVersion)).size).toBe(90);
});

test("the lock is free the moment that its holder is killed", async () => {
  const file = join(scratchFolder(), "store.db");
  const holder = inAnotherProcess(
    file,
    `globalThis.lock = store.tryLock("manager"); console.log("held"); process.stdin.resume();`,
  );
  await once(holder.stdout, "data");
  const store = await open(file);
  expect(store.tryLock("manager")).toBeUndefined();
  holder.kill("SIGKILL");
  await once(holder, "exit");
  expect(store.tryLock("manager")).toBeDefined();
});

test("a watch from a forgotten version is told so", async () => {
  const store = await open(undefined, { history: 2 });
  const { resourceVersion } = await store.list(ConfigMap);
  for (const name of ["a", "b", "c"]) await store.create(ConfigMap, named(name));
  await expect(store.watch(ConfigMap, { resourceVersion }).next()).rejects.toMatchObject({ reason: "Expired" });
});

test("a newer format and a file that is no store are refused and left as they are", async () => {
  const [newer, junk] = ["newer.db", "junk.db"].map((name) => join(scratchFolder(), name));
  new Sqlite(newer).exec("PRAGMA user_version = 2");
  writeFileSync(junk, "Dear diary, ".repeat(100));
  const before = [newer, junk].map((file) => readFileSync(file));
  await expect(openEmbeddedStore(newer)).rejects.toThrow(/has format 2, and this Ironherd reads up to 1: upgrade it/);
  await expect(openEmbeddedStore(junk)).rejects.toThrow(/cannot use the embedded store in .*not a database/);
  expect([newer, junk].map((file) => readFileSync(file))).toEqual(before);
});
