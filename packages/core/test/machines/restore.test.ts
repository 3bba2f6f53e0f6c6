// Restores by a general backup tool, under a running manager.

import * as core from "@ironherd/core";
import { SimulatedInstance, simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { deafTo, fastClock, handWritten, namesOf, pool, runningFleet } from "../support/fleet.ts";
import { hostedCluster, nodePool, runningHosted, TARGET } from "../support/hosted.ts";
import { emptyTarget, saveAll, splitByKind } from "../support/restore.ts";

const { Machine, MachineDeployment, MachineSet } = core;

async function backedUp(declared = pool(3), options = {}) {
  const source = await runningFleet([declared]);
  const names = namesOf(await source.machines());
  const saved = await saveAll(source);
  return { source, names, saved, target: await emptyTarget(source, options) };
}

const withoutMarks = ({ type, draft }) => {
  const { "ironherd.io/claimed-as": _mark, ...annotations } = draft.metadata.annotations ?? {};
  return { type, draft: { ...draft, metadata: { ...draft.metadata, annotations } } };
};

const last = (kind) => (saved) => splitByKind(saved, kind).toReversed().flat();

test.for([
  ["by kind in alphabetical order", (saved) => saved],
  ["in reverse", (saved) => saved.toReversed()],
  ["with its Machines last", last("Machine")],
  ["with its MachineSet last", last("MachineSet")],
  ["with its Machines last, from a release that marked no owner", (saved) => last("Machine")(saved).map(withoutMarks)],
  ["with its MachineSet last, from such a release", (saved) => last("MachineSet")(saved).map(withoutMarks)],
])("a pool that is restored %s launches and terminates nothing", async ([, arrange]) => {
  const { names, saved, target } = await backedUp();
  target.start();
  await target.restore(arrange(saved));
  expect([namesOf(await target.settled()), target.calls]).toEqual([names, []]);
});

test("a restored pool says what it waits for, and in the end replaces a Machine that never comes", async () => {
  const { names, saved, target } = await backedUp(pool(2), { clock: fastClock(50) });
  target.start();
  await target.restore(saved.filter(({ draft }) => draft.metadata.name !== names[0]));
  const said = async () => (await target.condition(MachineDeployment, "pool", "ScalingUp"))?.message;
  await expect.poll(said).toMatch(/was restored, and waits for 1 of its 2 Machines/);
  expect(namesOf(await target.settled())).toEqual(expect.arrayContaining([names[1]]));
  expect(target.calls).toEqual(["launch"]);
});

const blind = { cluster: { ...simulatedProvider.cluster, openWorkload: undefined } };

test.for([
  ["visible", {}],
  ["out of sight", blind],
])("with Nodes %s, a surplus is taken from the Machines that were made meanwhile", async ([, change]) => {
  const { source, names, saved, target } = await backedUp(pool(3, { deletion: { order: "Newest" } }), { change });
  const [late, early] = splitByKind(saved, "Machine", "SimulatedMachine");
  target.start();
  // As a GitOps agent would, which is no restore.
  await target.restore(splitByKind(early, "MachineDeployment", "MachineSet")[1]);
  await target.apply(pool(3, { deletion: { order: "Newest" } }));
  await target.settled("provisioned");
  await target.restore(late);
  await expect.poll(async () => namesOf(await target.machines())).toEqual(names);
  expect(await source.instances()).toHaveLength(3);
});

test("a restored Machine whose instance has gone displaces no running one", async () => {
  const { source, saved, target } = await backedUp(pool(1), { clock: fastClock(50) });
  await source.cloud.delete(SimulatedInstance, (await source.instances())[0].metadata);
  const [late, early] = splitByKind(saved, "Machine", "SimulatedMachine");
  target.start();
  await target.restore(early);
  const made = namesOf(await target.settled());
  await target.restore(late);
  await expect.poll(async () => namesOf(await target.machines())).toEqual(made);
});

test("a pool that replaces only on deletion keeps the outdated Machines that arrive after their set", async () => {
  const rollout = { strategy: { type: "OnDelete" } };
  const source = await runningFleet([pool(2, { rollout })]);
  await source.apply(pool(2, { rollout, machine: { version: "v1.35.0" } }));
  await expect.poll(() => source.list(MachineSet)).toHaveLength(2);
  await source.quiet();
  const names = namesOf(await source.machines());
  const target = await emptyTarget(source);
  target.start();
  await target.restore(last("Machine")(await saveAll(source)));
  await expect.poll(async () => (await target.get(MachineDeployment, "pool")).status.readyReplicas).toBe(2);
  expect([namesOf(await target.machines()), target.calls]).toEqual([names, []]);
});

/** As a backup has it that was taken before the Machine had heard of its instance. */
const unlaunched = ({ type, draft }) =>
  type.kind === "Machine"
    ? { type, draft: { ...draft, spec: { ...draft.spec, providerID: undefined } } }
    : { type, draft };

test("a Machine that was saved in the middle of its launch waits for its InfraMachine", async () => {
  const { names, saved, target } = await backedUp(pool(1));
  target.start();
  await target.restore(last("SimulatedMachine")(saved).map(unlaunched));
  expect([namesOf(await target.settled()), target.calls]).toEqual([names, []]);
});

test("a scale-down that was saved half done waits for the InfraMachine, and leaves no instance", async () => {
  const { source, saved, target } = await backedUp(pool(1, { kind: "MachineSet" }));
  splitByKind(saved, "MachineSet")[0][0].draft.spec.replicas = 0;
  target.start();
  await target.restore(last("SimulatedMachine")(saved));
  await expect.poll(source.instances).toEqual([]);
});

test("a hosted cluster that is restored before what was derived from it derives nothing anew", async () => {
  const source = await runningHosted([hostedCluster(), nodePool({ replicas: 1 })]);
  const names = namesOf(await source.machines());
  const namespace = await source.store.get(core.Namespace, { name: TARGET });
  const saved = splitByKind(await saveAll(source), "HostedCluster", "NodePool", "Secret").flat();
  const target = await emptyTarget(source);
  await target.store.create(core.Namespace, namespace);
  target.start();
  await target.restore(saved);
  expect([namesOf(await target.settled()), target.calls]).toEqual([names, []]);
  const identity = ([{ metadata }]) => metadata.annotations[core.Annotation.identity];
  expect(identity(await target.list(core.Cluster))).toBe(identity(await source.list(core.Cluster)));
});

test("the saved YAML of a pool, under another name, does not wait for Machines", async () => {
  const fleet = await runningFleet([pool(1, { kind: "MachineSet" })]);
  const { metadata, spec } = await fleet.get(MachineSet, "pool");
  const { namespace, annotations, finalizers } = metadata;
  await fleet.store.create(MachineSet, { metadata: { namespace, name: "copy", annotations, finalizers }, spec });
  await expect.poll(async () => (await fleet.get(MachineSet, "copy")).status?.replicas).toBeDefined();
  expect(await fleet.machines()).toHaveLength(2);
});

/** As `clusterctl move` leaves them: with their owners, without status, and with none of our own move's marks. */
async function movedByAnotherTool(declared, ...unwatched) {
  const { saved, target, ...rest } = await backedUp(declared);
  target.start({ store: deafTo(target.store, ...unwatched) });
  await target.quiet();
  let owner;
  const [members, foundation] = splitByKind(saved, "Machine", "MachineSet");
  for (const { type, draft } of [...foundation, ...members.toReversed()].map(withoutMarks)) {
    const spec = type.kind === "Cluster" ? { ...draft.spec, paused: true } : draft.spec;
    const ownerReferences = type.kind === "Machine" ? [core.controlledBy(owner)] : undefined;
    // Without the finalizer, nothing tells that the set had Machines before.
    const finalizers = type.kind === "MachineSet" ? undefined : draft.metadata.finalizers;
    const metadata = { ...draft.metadata, ownerReferences, finalizers };
    const created = await target.store.create(type, { ...draft, metadata, spec });
    if (type.kind === "MachineSet") owner = created;
  }
  return { ...rest, target };
}

test("a set makes no Machine for those that the watch has yet to bring", async () => {
  const { names, target } = await movedByAnotherTool(pool(3, { kind: "MachineSet" }), "Machine");
  await target.patch(core.Cluster, "demo", { spec: { paused: null } });
  await expect.poll(async () => (await target.get(MachineSet, "pool")).status?.replicas).toBe(3);
  expect(namesOf(await target.list(Machine))).toEqual(names);
});

test("infrastructure does not go before Machines that the watch has yet to bring", async () => {
  const { target } = await movedByAnotherTool(pool(0, { kind: "MachineSet" }), "Machine");
  const [machine] = handWritten("one", {
    namespace: "default",
    labels: { [core.Label.clusterName]: "demo" },
  });
  await target.store.create(Machine, machine);
  const { kind } = simulatedProvider.cluster;
  await target.delete(kind, "demo");
  await target.patch(core.Cluster, "demo", { spec: { paused: null } });
  const said = async () => (await target.get(kind, "demo")) && (await target.condition(kind, "demo", "Ready"))?.message;
  await expect.poll(said, { timeout: 10_000 }).toBe("Waiting for 1 Machine to go");
});
