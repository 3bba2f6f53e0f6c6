// recovery-1 was written by fa71c69, and may never be changed: a cluster and a Machine, each object of which was
// replaced with its manifest while no manager ran. hosted-1 is from before there were recovery copies.

import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { SimulatedNetwork } from "../../src/testing/simulated/cloud.ts";
import { replace, strip } from "../support/careless.ts";
import { cluster, handWritten, namesOf, newFleet, runningFleet, scratchFolder } from "../support/fleet.ts";
import { linesOf, plant } from "../support/stored.ts";

const identityOf = ({ metadata }) => metadata.annotations?.[core.Annotation.identity];
const identities = async (fleet, ...types) => (await Promise.all(types.map(fleet.list))).flat().map(identityOf);

test("recovery copies 1 give back each identity and the provider ID", async () => {
  const fleet = await newFleet();
  const file = new URL("fixtures/recovery-1.jsonl", import.meta.url);
  const objects = linesOf(file, (text) => text.replaceAll("STATE", fleet.stateDirectory));
  const copied = objects
    .flatMap((object) => core.conditionOf(object, "Recoverable") ?? [])
    .map(({ message }) => JSON.parse(message).annotations[core.Annotation.identity]);
  await plant(fleet, objects);
  await fleet.apply(cluster()[3]);
  fleet.manage();
  await expect.poll(() => identities(fleet, core.Cluster, SimulatedCluster, SimulatedMachine)).toEqual(copied);
  await fleet.quiet();
  expect((await fleet.get(SimulatedMachine, "one")).spec.providerID).toBe(`simulated:///${copied[2]}`);
  expect(namesOf((await core.listAll(fleet.cloud, SimulatedNetwork)).items)).toEqual([copied[1]]);
  expect(await fleet.instances()).toEqual([]);
});

test("objects from before there were copies gain one, and no Machine is replaced", async () => {
  const fleet = await newFleet();
  await plant(fleet, linesOf(new URL("fixtures/hosted-1.jsonl", import.meta.url)));
  const types = [core.Cluster, core.ExternalInfraCluster, SimulatedMachine];
  const [before, machines] = [await identities(fleet, ...types), namesOf(await fleet.machines())];
  const everything = async () => (await Promise.all(types.map(fleet.list))).flat();
  fleet.manage();
  await expect.poll(async () => (await everything()).every((one) => core.isTrue(one, "Recoverable"))).toBe(true);
  await fleet.stop();
  for (const type of types)
    for (const { metadata } of await fleet.list(type))
      await fleet.store.patch(type, metadata, { metadata: { annotations: null } });
  fleet.manage();
  await expect.poll(() => identities(fleet, ...types)).toEqual(before);
  await fleet.quiet();
  expect([before.length, namesOf(await fleet.machines())]).toEqual([4, machines]);
});

test.each([
  ["a move", (source, target, options) => core.move({ ...options, source, target })],
  [
    "a backup",
    async (source, target, options) => {
      const directory = scratchFolder();
      await core.backUp({ ...options, source, directory });
      await core.restore({ ...options, target, directory, activate: true });
    },
  ],
])("the copy survives %s", async (_, carry) => {
  const [source, target] = [await runningFleet(handWritten("one")), await newFleet()];
  const types = [core.Cluster, SimulatedCluster, SimulatedMachine];
  const before = await identities(source, ...types);
  await source.quiet();
  await source.stop();
  await carry(source.store, target.store, { namespace: "default", registry: source.registry });
  await strip(target.store, core.Cluster, "demo", "annotations");
  await replace(target.store, SimulatedCluster, cluster()[1]);
  await replace(target.store, SimulatedMachine, handWritten("one")[1]);
  await target.settled();
  await target.quiet();
  expect(await identities(target, ...types)).toEqual(before);
  expect([(await source.instances()).length, await target.instances()]).toEqual([1, []]);
});
