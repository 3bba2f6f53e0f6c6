import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { backUp, restore } from "../../src/index.ts";
import { change, contents, essence, names, newFolder, plantCluster, plantHost, twoStores } from "./world.ts";

async function saved(prepare = async (_source) => {}) {
  const { source, target, options, move } = await twoStores();
  for (const name of ["a", "b"]) await plantCluster(source, name);
  await plantHost(source, "host", "a-0");
  await prepare(source);
  const directory = join(newFolder(), "backup");
  await backUp({ ...options, directory });
  const file = (name) => join(directory, `${name}.yaml`);
  const edit = (name, edited) =>
    writeFileSync(file(name), JSON.stringify(edited(JSON.parse(readFileSync(file(name), "utf8")))));
  return {
    source,
    target,
    options,
    move,
    directory,
    file,
    edit,
    restore: (more = {}) => restore({ target, directory, registry: options.registry, ...more }),
  };
}

test("a backup is one private file for each object, named and written as clusterctl's are", async () => {
  const { source, directory, file } = await saved();
  const expected = (await names(source)).map((key) => `${key.replace("/", "_default_")}.yaml`);
  expect(readdirSync(directory).sort()).toEqual(expected.sort());
  expect(new Set(expected.map((name) => statSync(join(directory, name)).mode & 0o777))).toEqual(new Set([0o600]));
  expect(JSON.parse(readFileSync(file("AcmeMachine_default_a-0"), "utf8"))).toEqual(
    (await contents(source))["AcmeMachine/a-0"],
  );
});

test("a backup never goes into a folder that holds something", async () => {
  const { options, directory, file } = await saved();
  await expect(backUp({ ...options, directory })).rejects.toThrow("is not empty");
  await expect(backUp({ ...options, directory: file("Cluster_default_a") })).rejects.toThrow("cannot write a backup");
});

test("a restore leaves clusters and hosts paused, and activating ends only the pauses that it made", async () => {
  const { source, target, restore } = await saved((store) => change(store, "Cluster/b", { spec: { paused: true } }));
  await restore();
  const restored = await contents(target);
  expect(restored["Cluster/a"].spec.paused).toBe(true);
  expect(restored["BareMetalHost/host"].metadata.annotations).toHaveProperty(["baremetalhost.metal3.io/paused"]);

  const { differences } = await restore({ activate: true });
  expect(differences).toContain(
    "not compared: the instances of Cluster default/a: no loaded provider has its infrastructure",
  );
  expect(await essence(target)).toEqual(await essence(source));
});

test("the pause in a backup of clusterctl's is clusterctl's own", async () => {
  const { source, target, edit, restore } = await saved();
  for (const name of ["a", "b"])
    edit(`Cluster_default_${name}`, (cluster) => ({
      ...cluster,
      metadata: { ...cluster.metadata, annotations: undefined },
    }));
  await restore({ activate: true });
  expect(await essence(target)).toEqual(await essence(source));
});

test("one cluster can be restored from a backup of several", async () => {
  const { target, restore } = await saved();
  await expect(restore({ clusters: ["c"] })).rejects.toThrow("the backup has no Cluster c");
  await restore({ clusters: ["b"] });
  expect((await names(target)).filter((key) => !key.includes("/b"))).toEqual([]);
  expect(await names(target)).toContain("AcmeMachine/b-0");
});

test("a backup is not restored over a live cluster, nor where the cluster has moved from", async () => {
  const { source, move, restore } = await saved();
  await expect(restore({ target: source })).rejects.toThrow("only one manager may act on it");
  await move();
  await expect(restore({ target: source })).rejects.toThrow("Cluster a has moved to");
});

test.each([
  ["is cut short", '{"kind": "Clus', /Cluster_default_a.yaml:1: not valid YAML/],
  [
    "is a manifest",
    '{"apiVersion":"v1","kind":"Secret","metadata":{"name":"x"}}',
    /Cluster_default_a.yaml: is not from a backup/,
  ],
  ["has a later format", undefined, /format 2.*upgrade/],
])("nothing is restored if a file %s", async (_, text, message) => {
  const { target, file, edit, restore } = await saved();
  const annotations = { "ironherd.io/backup": '{"version":2}' };
  if (text) writeFileSync(file("Cluster_default_a"), text);
  else edit("Cluster_default_a", (cluster) => ({ ...cluster, metadata: { ...cluster.metadata, annotations } }));
  await expect(restore()).rejects.toThrow(message);
  expect(await names(target)).toEqual([]);
});
