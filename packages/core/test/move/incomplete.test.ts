import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { cluster, healthCheck, pool, runningFleet, scratchFolder, sourceOf } from "../support/fleet.ts";
import { names, newStore, plantCluster, plantHost, registry, twoStores } from "./world.ts";

const RELEASED = join(import.meta.dirname, "../stored/fixtures/backup-1");

/** Restores a copy of the backup without these files, into a store that must stay empty if that is refused. */
async function restoreWithout(backup, files, more = {}) {
  const [directory, target] = [scratchFolder(), await newStore()];
  cpSync(backup, directory, { recursive: true });
  for (const file of files) rmSync(join(directory, file));
  const restoring = core.restore({ target, registry, directory, stateDirectory: scratchFolder(), ...more });
  const [{ status }] = await Promise.allSettled([restoring]);
  expect((await names(target)).length === 0).toBe(status === "rejected");
  return restoring;
}

async function backUp(source) {
  const directory = join(scratchFolder(), "backup");
  await core.backUp({ source, registry, namespace: "default", directory });
  return directory;
}

const titleIn = (file) => file.replace("_", " ").replace("_", "/").replace(".yaml", "");

function asClusterctls(backup) {
  const directory = scratchFolder();
  cpSync(backup, directory, { recursive: true });
  const file = join(directory, "Cluster_default_demo.yaml");
  const saved = JSON.parse(readFileSync(file, "utf8"));
  delete saved.metadata.annotations[core.Annotation.backup];
  writeFileSync(file, JSON.stringify(saved));
  return directory;
}

describe("an incomplete backup is refused", () => {
  test("whichever file it has lost, and that is named", async () => {
    const fleet = await runningFleet([pool(2), healthCheck()]);
    const backup = await backUp(fleet.store);
    expect(readdirSync(backup)).toHaveLength(11);
    for (const file of readdirSync(backup)) await expect(restoreWithout(backup, [file])).rejects.toThrow(titleIn(file));
  });

  test.for(readdirSync(RELEASED))("in the released format, without %s", async (file) => {
    await expect(restoreWithout(RELEASED, [file])).rejects.toThrow(titleIn(file));
  });

  // clusterctl leaves out a Secret that nothing owns.
  test.for(readdirSync(RELEASED).filter((file) => !file.startsWith("Secret")))(
    "in clusterctl's format, without %s",
    async (file) => {
      await expect(restoreWithout(asClusterctls(RELEASED), [file])).rejects.toThrow(titleIn(file));
    },
  );

  test("where a Machine is lost with all its parts", async () => {
    const files = readdirSync(RELEASED).filter((file) => file.includes("Machine_"));
    await expect(restoreWithout(RELEASED, files)).rejects.toThrow("1 Machine of MachineSet default/pool-130fb9d7");
  });

  test("unless the user allows it", async () => {
    const file = "Machine_default_pool-130fb9d7-wdsg9.yaml";
    const { warnings } = await restoreWithout(RELEASED, [file], { allowIncomplete: true });
    expect(warnings).toContainEqual(expect.stringContaining(titleIn(file)));
  });

  test("only for the clusters that are asked for", async () => {
    const { source } = await twoStores();
    for (const name of ["a", "b"]) await plantCluster(source, name);
    await plantHost(source, "spare");
    const backup = await backUp(source);
    const lost = ["Secret_default_a-kubeconfig.yaml"];
    await expect(restoreWithout(backup, lost, { clusters: ["a"] })).rejects.toThrow("Secret default/a-kubeconfig");
    expect(await restoreWithout(backup, lost, { clusters: ["b"] })).toMatchObject({ clusters: ["b"] });
    await expect(restoreWithout(backup, ["BareMetalHost_default_spare.yaml"])).rejects.toThrow("1 of the 13 objects");
  });
});

test("what the source itself lacked does not make a backup incomplete", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.delete(core.Secret, "bootstrap");
  expect(await restoreWithout(await backUp(fleet.store), [])).toMatchObject({ clusters: ["demo"] });
  await restoreWithout(asClusterctls(RELEASED), ["Secret_default_bootstrap.yaml"]);
});

describe("after a finalizer was forced off, orphans reports", () => {
  async function stopped() {
    const fleet = await runningFleet([pool(1)]);
    await fleet.stop();
    async function force(type) {
      for (const { metadata } of await fleet.list(type)) {
        await fleet.patch(type, metadata.name, { metadata: { finalizers: null } });
        await fleet.delete(type, metadata.name);
      }
    }
    const [{ spec }] = await fleet.machines();
    return { fleet, force, instance: expect.objectContaining({ kind: "Instance", name: spec.providerID }) };
  }

  test("an InfraMachine that has no Machine", async () => {
    const { fleet, force } = await stopped();
    expect((await core.findOrphans(fleet)).orphans).toEqual([]);
    await force(core.Machine);
    expect((await core.findOrphans(fleet)).orphans).toContainEqual(
      expect.objectContaining({ kind: "InfraMachine", cluster: "default/demo", problem: "has no Machine" }),
    );
  });

  test("an instance, although its Cluster is gone too", async () => {
    const { fleet, force, instance } = await stopped();
    await force(SimulatedMachine);
    await force(core.Cluster);
    const infra = expect.objectContaining({ kind: "InfraCluster", problem: "has no Cluster" });
    expect((await core.findOrphans(fleet)).orphans).toEqual(expect.arrayContaining([instance, infra]));
  });

  test("an instance in an account that only a manifest still names", async () => {
    const { fleet, force, instance } = await stopped();
    await force(SimulatedMachine);
    await force(SimulatedCluster);
    expect((await core.findOrphans(fleet)).unchecked).toContainEqual(expect.stringContaining("with -f"));
    await force(core.Cluster);
    const prepared = await core.prepareManifests([sourceOf(cluster())], fleet);
    expect(await core.findOrphans({ ...fleet, prepared })).toEqual({ orphans: [instance], unchecked: [] });
  });
});
