import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CONTRACT_VERSION, isInputError, isProviderError, loadProviders, Registry } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/fleet.ts";

function install(
  root,
  name,
  source = `export default { name: "${name}", contractVersion: ${CONTRACT_VERSION}, kinds: [] };`,
) {
  const folder = join(root, "node_modules", name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, "package.json"),
    JSON.stringify({ name, type: "module", exports: { ".": { import: "./main.js" } } }),
  );
  writeFileSync(join(folder, "main.js"), source);
  return folder;
}

test("first-party providers beside the program load unasked, and nothing else does", async () => {
  const [beside, workingDirectory] = [scratchFolder(), scratchFolder()];
  for (const name of ["@ironherd/provider-one", "@ironherd/core", "stranger"]) install(beside, name);
  const [, local] = ["@ironherd/provider-planted", "local"].map((name) => install(workingDirectory, name));
  const load = async (...named) =>
    (await loadProviders({ beside: join(beside, "deep"), workingDirectory, named })).map(({ name }) => name);

  expect(await load()).toEqual(["@ironherd/provider-one"]);
  expect(await load("one", "stranger", "local")).toEqual(["@ironherd/provider-one", "stranger", "local"]);
  for (const path of [local, "./node_modules/local/main.js"]) expect(await load(path)).toContain("local");
});

test.for([
  ["throws", 'throw new Error("no luck")', "cannot load the provider throws: no luck"],
  ["plain", "export default {}", "its default export is not the result of defineProvider()"],
  ["absent", undefined, "cannot load the provider absent: no such package is installed"],
])("a plugin that %s is named with the cause", async ([name, source, message]) => {
  const beside = scratchFolder();
  if (source) install(beside, name, source);
  await expect(loadProviders({ beside, workingDirectory: beside, named: [name] })).rejects.toThrow(message);
});

const twin = { ...simulatedProvider, name: "twin" };

test.for([
  [[simulatedProvider, { ...twin, platform: undefined }], "both simulated and twin claim SimulatedCluster"],
  [[simulatedProvider, twin], "both simulated and twin claim the platform Simulated"],
  [[{ ...simulatedProvider, contractVersion: CONTRACT_VERSION + 1 }], "upgrade Ironherd"],
  [[{ ...simulatedProvider, kinds: [] }], "acts on SimulatedMachine but does not list it"],
])("the registry refuses what it could not run (%#)", ([providers, message]) => {
  expect(() => new Registry(providers)).toThrow(message);
});

test("errors from another copy of core are recognised", async () => {
  const other = await import("../../dist/index.js");
  const errors = [new other.ProviderError("Throttled", "slow down"), new other.InputError("bad"), new Error("plain")];
  expect(other.isProviderError).not.toBe(isProviderError);
  expect([errors.map(isProviderError), errors.map(isInputError)]).toEqual([
    [true, false, false],
    [false, true, false],
  ]);
});
