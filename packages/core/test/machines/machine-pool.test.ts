import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachinePool, simulatedProvider } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { revisionOf } from "../../src/controllers/machine-pool/revision.ts";
import { replace } from "../support/careless.ts";
import { cluster, INFRA, machinePool, namesOf, newFleet, runningFleet } from "../support/fleet.ts";

const { MachinePool } = core;
const DEMO = { namespace: "default", name: "demo" };
const instancesOf = async (fleet) => (await fleet.get(MachinePool, "pool")).spec.providerIDList ?? [];
const nodesOf = async (fleet) => (await core.listAll(await fleet.nodes(), core.Node)).items;
const target = (fleet) => core.findObject(fleet.store, MachinePool, { ...DEMO, name: "pool" }, fleet.registry);

test("comes up, labels its Nodes, counts in its Cluster, and is deleted with it", async () => {
  const marks = { labels: { "node-role.kubernetes.io/worker": "" } };
  const taints = [{ key: "spot", effect: "NoSchedule", propagation: "Always" }];
  const fleet = await runningFleet(machinePool(2, { marks, machine: { taints } }));
  await fleet.quiet();
  const nodes = await nodesOf(fleet);
  expect(await instancesOf(fleet)).toEqual(nodes.map(({ spec }) => spec.providerID).sort());
  expect(nodes[0]).toMatchObject({ metadata: marks, spec: { taints: [{ key: "spot" }] } });
  expect((await fleet.get(MachinePool, "pool")).status).toMatchObject({ phase: "Running", readyReplicas: 2 });
  await expect
    .poll(async () => (await fleet.get(core.Cluster, "demo")).status.workers)
    .toMatchObject({ desiredReplicas: 2, availableReplicas: 2 });
  expect(core.clusterTree(await core.readSnapshot(fleet, DEMO)).children.at(-1)).toMatchObject({
    kind: "MachinePool",
    state: "ready",
    summary: "2/2 ready",
  });
  expect(await core.findOrphans(fleet)).toEqual({ orphans: [], unchecked: [] });

  await fleet.delete(core.Cluster, "demo");
  await expect.poll(() => fleet.list(core.Cluster)).toEqual([]);
  expect([await fleet.instances(), await fleet.list(SimulatedMachinePool), fleet.errors]).toEqual([[], [], []]);
});

test.for([
  ["its infrastructure", { spec: { cpus: 4 } }, "SimulatedMachinePool spec.cpus"],
  ["its version", { machine: { version: "v1.34.1" } }, "spec.template.spec.version"],
])("an edit to %s replaces the instances that plan names", async ([, edit, field]) => {
  const fleet = await runningFleet(machinePool(2));
  const before = await instancesOf(fleet);
  const { totals, pools } = await fleet.plan(...machinePool(3, edit));
  expect([totals, pools[0].changes]).toMatchObject([
    { create: 1, replace: 2, delete: 0 },
    [{ machines: before, causes: [{ field }] }],
  ]);
  await fleet.apply(...machinePool(3, edit));
  await fleet.settled();
  const after = await instancesOf(fleet);
  expect([after.length, after.filter((id) => before.includes(id))]).toEqual([3, []]);
});

test("labels, a kubectl replace of both objects and a restart replace no instance", async () => {
  const fleet = await runningFleet(machinePool(2));
  const before = await instancesOf(fleet);
  const [pool, infra] = machinePool(2, { marks: { labels: { team: "a" } } });
  expect((await fleet.plan(pool, infra)).totals).toEqual({ create: 0, replace: 0, update: 0, delete: 0 });
  await fleet.stop();
  await replace(fleet.store, MachinePool, pool);
  await replace(fleet.store, SimulatedMachinePool, infra);
  fleet.manage();
  await expect.poll(() => instancesOf(fleet)).toEqual(before);
  expect([(await fleet.instances()).length, (await nodesOf(fleet)).length]).toEqual([2, 2]);
});

test("the revision, which clouds store, never changes", () => {
  const [pool, infra] = machinePool(1, { spec: { cpus: 4 } });
  expect(revisionOf(pool, simulatedProvider.pool, infra)).toBe("47d3b41056d8b9b1");
});

test("a paused pool does not scale until the pause ends", async () => {
  const fleet = await runningFleet(machinePool(1));
  await fleet.annotate(MachinePool, "pool", { [core.Annotation.paused]: "" });
  await core.scalePool(fleet.store, await target(fleet), 2);
  await expect.poll(() => fleet.condition(SimulatedMachinePool, "pool", "Paused")).toMatchObject({ status: "True" });
  await fleet.quiet();
  expect(await fleet.instances()).toHaveLength(1);
  await fleet.annotate(MachinePool, "pool", { [core.Annotation.paused]: null });
  await expect.poll(fleet.instances).toHaveLength(2);
});

test("the size of an autoscaled pool follows its cloud, and scale refuses it", async () => {
  const metadata = { annotations: { "cluster.x-k8s.io/replicas-managed-by": "external-autoscaler" } };
  const fleet = await runningFleet(machinePool(2, { metadata }));
  expect((await fleet.plan(...machinePool(5, { metadata }))).totals.create).toBe(0);
  await fleet.apply(...machinePool(5, { metadata }));
  await expect.poll(async () => (await fleet.get(MachinePool, "pool")).spec.replicas).toBe(2);
  expect(await fleet.instances()).toHaveLength(2);
  await expect(core.scalePool(fleet.store, await target(fleet), 3)).rejects.toThrow("is sized in its cloud");
});

test("the cluster's infrastructure is not deleted under a pool", async () => {
  const fleet = await runningFleet(machinePool(1));
  await fleet.delete(SimulatedCluster, "demo");
  await expect
    .poll(() => fleet.condition(SimulatedCluster, "demo", "Ready"))
    .toMatchObject({ message: "Waiting for 1 MachinePool to go" });
  await fleet.delete(MachinePool, "pool");
  await expect.poll(() => fleet.list(SimulatedCluster)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test.for([
  [{ kind: "SimulatedMachineTemplate", name: "small" }, "must not be a template in a MachinePool"],
  [{ kind: "SimulatedMachinePool", name: "other" }, "infrastructureRef.name cannot be changed"],
])("an infrastructureRef of %j is refused", async ([ref, message]) => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), ...machinePool(1));
  await expect(
    fleet.apply(...machinePool(1, { machine: { infrastructureRef: { apiGroup: INFRA, ...ref } } })),
  ).rejects.toThrow(message);
});

describe("with another provider's controller", () => {
  const Pool = { ...SimulatedMachinePool, kind: "OtherPool", plural: "otherpools" };
  const Member = { ...SimulatedMachinePool, kind: "OtherPoolMachine", plural: "otherpoolmachines" };
  const UNINITIALIZED = { key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" };
  const readiness = (status) => ({ status: { conditions: [{ type: "Ready", status }] } });

  async function foreignPool(status = {}) {
    const fleet = await runningFleet([]);
    const metadata = { ...DEMO, name: "pool" };
    const [pool] = machinePool(2, {
      machine: { infrastructureRef: { apiGroup: INFRA, kind: Pool.kind, name: "pool" } },
    });
    await fleet.store.create(Pool, { metadata: { ...metadata, finalizers: ["other"] }, spec: {} });
    await fleet.store.create(MachinePool, { ...pool, metadata });
    const nodes = await fleet.nodes();
    for (const name of ["a", "b"])
      await nodes.create(core.Node, {
        metadata: { name },
        spec: { providerID: name, taints: [UNINITIALIZED] },
        ...readiness("True"),
      });
    const list = async (providerIDList, replicas = providerIDList.length) => {
      await fleet.store.patch(
        Pool,
        metadata,
        { status: { ready: true, replicas, ...status } },
        { subresource: "status" },
      );
      await fleet.store.patch(Pool, metadata, { spec: { providerIDList } });
    };
    return {
      ...fleet,
      list,
      stop: (name) => nodes.patch(core.Node, { name }, readiness("False"), { subresource: "status" }),
    };
  }

  test("Nodes are initialised, and deleted only once they are both unlisted and not Ready", async () => {
    const fleet = await foreignPool();
    await fleet.list(["a", "b"]);
    await fleet.settled();
    expect((await nodesOf(fleet)).map(({ spec }) => spec.taints)).toEqual([undefined, undefined]);
    expect((await fleet.get(Pool, "pool")).metadata).toMatchObject({
      labels: { [core.Label.clusterName]: "demo" },
      ownerReferences: [{ kind: "MachinePool", controller: true }],
    });

    await fleet.list([], 2);
    await fleet.stop("a");
    await fleet.quiet();
    await fleet.list(["a"]);
    await expect.poll(() => instancesOf(fleet)).toEqual(["a"]);
    await fleet.quiet();
    expect(namesOf(await nodesOf(fleet))).toEqual(["a", "b"]);
    await fleet.stop("b");
    await expect.poll(async () => namesOf(await nodesOf(fleet))).toEqual(["a"]);

    await fleet.delete(MachinePool, "pool");
    await expect
      .poll(() => fleet.condition(MachinePool, "pool", "Deleting"))
      .toMatchObject({ message: "Waiting for OtherPool pool to go" });
    await fleet.patch(Pool, "pool", { metadata: { finalizers: null } });
    await expect
      .poll(async () => [await fleet.get(MachinePool, "pool"), await nodesOf(fleet)])
      .toEqual([undefined, []]);
  });

  test("each of its InfraMachines gets a Machine, which is not made again after its deletion", async () => {
    const fleet = await foreignPool({ infrastructureMachineKind: Member.kind });
    const labels = { [core.Label.clusterName]: "demo", "cluster.x-k8s.io/pool-name": "pool" };
    for (const name of ["a", "b"]) {
      const { metadata } = await fleet.store.create(Member, {
        metadata: { ...DEMO, name, labels },
        spec: { providerID: name },
      });
      await fleet.store.patch(Member, metadata, { status: { ready: true } }, { subresource: "status" });
    }
    await fleet.list(["a", "b"]);
    expect((await fleet.settled()).map(({ status }) => status.nodeRef.name)).toEqual(["a", "b"]);
    await fleet.delete(core.Machine, "a");
    await expect.poll(async () => namesOf(await fleet.machines())).toEqual(["b"]);
    await fleet.quiet();
    expect([namesOf(await fleet.machines()), await fleet.get(Member, "a")]).toEqual([["b"], undefined]);
  });
});
