import { Annotation, Cluster, conditionOf, listAll, Machine } from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { digest } from "../../src/api/json.ts";
import { SimulatedNetwork } from "../../src/testing/simulated/cloud.ts";
import { replace, strip, stripStatus } from "../support/careless.ts";
import { cluster, handWritten, namesOf, newFleet, pool, simulatedWith } from "../support/fleet.ts";

const KINDS = { Cluster, SimulatedCluster, Machine, SimulatedMachine };
const MANIFESTS = [...cluster(), ...handWritten("one"), pool(1)];

const networks = async (fleet) => namesOf((await listAll(fleet.cloud, SimulatedNetwork)).items);
const cloudOf = async (fleet) => ({ networks: await networks(fleet), instances: namesOf(await fleet.instances()) });

async function marksOf(fleet) {
  const objects = (await Promise.all(Object.values(KINDS).map(fleet.list))).flat();
  return objects.map(({ kind, metadata: { name, annotations, labels, finalizers }, spec }) => ({
    object: `${kind} ${name}`,
    identity: annotations?.[Annotation.identity],
    launch: annotations?.[Annotation.launch],
    cluster: labels?.["cluster.x-k8s.io/cluster-name"],
    finalizers,
    spec,
  }));
}

/** An identity as a move, a restore or the first release leaves it: one that does not follow from the UID. */
const withOldIdentity = (manifest) => {
  const identity = `${digest(`default/${manifest.metadata.name}`, 12)}-${digest(manifest.kind, 24)}`;
  const metadata = { ...manifest.metadata, annotations: { [Annotation.identity]: identity } };
  return manifest.kind in KINDS && manifest.kind !== "Machine" ? { ...manifest, metadata } : manifest;
};

async function running() {
  const fleet = await newFleet();
  await fleet.apply(...MANIFESTS.map(withOldIdentity));
  await fleet.settled();
  await fleet.quiet();
  return fleet;
}

async function replaceAll(fleet) {
  for (const manifest of MANIFESTS)
    if (manifest.kind in KINDS) await replace(fleet.store, KINDS[manifest.kind], manifest);
}

const toEach = (change) => async (fleet) => {
  for (const type of Object.values(KINDS))
    for (const name of namesOf(await fleet.list(type))) await change(fleet.store, type, name);
};

async function expectCleanDeletion(fleet) {
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.get(Cluster, "demo")).toBeUndefined();
  expect(await cloudOf(fleet)).toEqual({ networks: [], instances: [] });
}

describe.each(["runs", "is down"])("while the manager %s", (manager) => {
  test.each([
    ["replacing every object with its manifest", replaceAll],
    ["stripping annotations", toEach((...object) => strip(...object, "annotations"))],
    ["stripping labels and finalizers", toEach((...object) => strip(...object, "labels", "finalizers"))],
    ["stripping the status", toEach(stripStatus)],
  ])("%s loses nothing", async (_, act) => {
    const fleet = await running();
    const [marks, cloud] = [await marksOf(fleet), await cloudOf(fleet)];
    if (manager === "is down") await fleet.stop();
    await act(fleet);
    if (manager === "is down") fleet.manage();
    await fleet.quiet();
    await fleet.settled();
    expect(await marksOf(fleet)).toEqual(marks);
    expect(await cloudOf(fleet)).toEqual(cloud);

    // The protection has been renewed.
    await replaceAll(fleet);
    await fleet.quiet();
    expect(await marksOf(fleet)).toEqual(marks);
    await expectCleanDeletion(fleet);
  });
});

test("parts that were replaced while no manager ran are still cleaned up by their owners' deletion", async () => {
  const fleet = await running();
  await fleet.stop();
  for (const manifest of MANIFESTS.filter(({ kind }) => /^Simulated(Cluster|Machine)$/.test(kind)))
    await replace(fleet.store, KINDS[manifest.kind], manifest);
  await fleet.delete(Machine, "one");
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expectCleanDeletion(fleet);
});

test("YAML saved from an earlier object of the same name does not swap the identity", async () => {
  const fleet = await running();
  const [marks, cloud] = [await marksOf(fleet), await cloudOf(fleet)];
  const annotations = { [Annotation.identity]: `${digest("default/demo", 12)}-${"0".repeat(24)}` };
  await replace(fleet.store, SimulatedCluster, { metadata: { name: "demo", annotations }, spec: {} });
  await fleet.quiet();
  expect(await marksOf(fleet)).toEqual(marks);
  expect(await cloudOf(fleet)).toEqual(cloud);
});

test("a new object with a deleted one's name gets an identity of its own", async () => {
  const fleet = await newFleet();
  await fleet.apply(...MANIFESTS);
  await fleet.settled();
  const first = await cloudOf(fleet);
  await expectCleanDeletion(fleet);
  await fleet.apply(...MANIFESTS);
  await fleet.settled();
  const second = await cloudOf(fleet);
  expect(new Set([first, second].flatMap((cloud) => [...cloud.networks, ...cloud.instances])).size).toBe(6);
});

test("a status that was copied to another name recovers nothing", async () => {
  const fleet = await running();
  const { spec, status } = await fleet.get(SimulatedMachine, "one");
  const ref = { namespace: "default", name: "copy" };
  await fleet.store.create(SimulatedMachine, { metadata: ref, spec: { ...spec, providerID: undefined } });
  await fleet.store.patch(SimulatedMachine, ref, { status }, { subresource: "status" });
  await fleet.quiet();
  const copy = await fleet.get(SimulatedMachine, "copy");
  expect([copy.metadata.annotations, copy.metadata.finalizers, copy.spec.providerID]).toEqual(Array(3).fill(undefined));
});

test.each(["goes on", "is killed"])(
  "an InfraMachine that is replaced in the middle of its launch gets one instance, if the manager %s",
  async (manager) => {
    const [, manifest] = handWritten("one");
    let creates = 0;
    let stopped;
    const provider = simulatedWith((driver) => ({
      ...driver,
      idempotent: false,
      async create(...inputs) {
        const instance = await driver.create(...inputs);
        if (++creates === 1) {
          if (manager === "is killed") stopped = fleet.stop();
          await replace(fleet.store, SimulatedMachine, manifest);
        }
        return instance;
      },
    }));
    const fleet = await newFleet({ providers: [provider] });
    await fleet.apply(...cluster(), ...handWritten("one"));
    fleet.manage();
    await expect.poll(() => creates).toBe(1);
    if (stopped) await stopped.then(() => fleet.manage());
    await fleet.settled();
    expect(creates).toBe(1);
    await expectCleanDeletion(fleet);
  },
);

test("launch inputs too long for a condition are left out of the copy, and the instance is still found", async () => {
  const provider = simulatedWith((driver) => ({
    ...driver,
    resolve: async (...wish) => ({ ...(await driver.resolve(...wish)), padding: "x".repeat(11_000) }),
  }));
  const fleet = await newFleet({ providers: [provider] });
  await fleet.apply(...MANIFESTS);
  await fleet.settled();
  const cloud = await cloudOf(fleet);
  expect(conditionOf(await fleet.get(SimulatedMachine, "one"), "Recoverable").message.length).toBeLessThan(10_240);
  await fleet.stop();
  await replaceAll(fleet);
  fleet.manage();
  await fleet.quiet();
  expect(await cloudOf(fleet)).toEqual(cloud);
  await expectCleanDeletion(fleet);
});
