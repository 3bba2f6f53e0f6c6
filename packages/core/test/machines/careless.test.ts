// Pools under careless use: stripped of metadata or status, or deleted at an awkward moment.

import {
  Annotation,
  Cluster,
  deleteObject,
  findObject,
  HostedCluster,
  isDeleting,
  Machine,
  MachineHealthCheck,
  MachineSet,
  Namespace,
  NodePool,
  Secret,
  StoreError,
} from "@ironherd/core";
import { SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { diagnose } from "../../src/controllers/health-check/diagnosis.ts";
import { strip } from "../support/careless.ts";
import { cluster, deafTo, healthCheck, intercepted, namesOf, newFleet, pool, runningFleet } from "../support/fleet.ts";
import { hostedCluster, hostedFleet, hostedSecrets, nodePool, runningHosted, TARGET } from "../support/hosted.ts";
import { emptyTarget, saveAll, splitByKind } from "../support/restore.ts";

const set = (replicas, more = {}) => pool(replicas, { kind: "MachineSet", ...more });

test("a scale-down puts a Machine's finalizer back before it deletes the Machine", async () => {
  const fleet = await runningFleet([set(1)]);
  const [name] = namesOf(await fleet.machines());
  // Paused, so that its own controller does not get there first.
  await fleet.annotate(Machine, name, { [Annotation.paused]: "" });
  await strip(fleet.store, Machine, name, "finalizers");
  await fleet.apply(set(0));
  await expect.poll(async () => (await fleet.get(MachineSet, "pool")).status.observedGeneration).toBe(2);
  expect((await fleet.machines()).map(isDeleting)).toEqual([true]);
});

test("a Machine's deletion puts back its InfraMachine's finalizer, also where the status has no copy", async () => {
  const fleet = await runningFleet([set(1)]);
  await fleet.stop();
  const [name] = namesOf(await fleet.machines());
  // Paused, so that its own controller does not get there first.
  await fleet.annotate(SimulatedMachine, name, { [Annotation.paused]: "" });
  await fleet.store.patch(
    SimulatedMachine,
    { namespace: "default", name },
    { status: null },
    { subresource: "status" },
  );
  await strip(fleet.store, SimulatedMachine, name, "finalizers");
  await fleet.apply(set(0));
  fleet.manage();
  await expect.poll(async () => (await fleet.list(SimulatedMachine)).map(isDeleting)).toEqual([true]);
  await fleet.annotate(SimulatedMachine, name, { [Annotation.paused]: null });
  await expect.poll(fleet.machines).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a Cluster takes with it a template whose loss of its owner the watch has not brought", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.stop();
  fleet.manage({ store: deafTo(fleet.store, "SimulatedMachineTemplate") });
  await fleet.quiet();
  await fleet.patch(SimulatedMachineTemplate, "small", { metadata: { ownerReferences: null } });
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.list(SimulatedMachineTemplate)).toEqual([]);
});

test("a Cluster takes with it a health check whose loss of its owner the watch has not brought", async () => {
  const fleet = await runningFleet([pool(1), healthCheck()]);
  await fleet.stop();
  fleet.manage({ store: deafTo(fleet.store, "MachineHealthCheck") });
  await fleet.quiet();
  await fleet.patch(MachineHealthCheck, "check", { metadata: { ownerReferences: null } });
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.list(MachineHealthCheck)).toEqual([]);
});

test("a Machine that loses its annotations before it has its parts still gets them", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), set(1, { marks: { annotations: { [Annotation.paused]: "" } } }));
  fleet.manage();
  await expect.poll(fleet.machines).toHaveLength(1);
  await fleet.stop();
  const names = namesOf(await fleet.machines());
  await strip(fleet.store, Machine, names[0], "annotations");
  await fleet.apply(set(1));
  fleet.manage();
  expect(namesOf(await fleet.settled())).toEqual(names);
});

test("a set takes back a Machine of an earlier set of its name", async () => {
  const fleet = await runningFleet([set(1)]);
  await fleet.stop();
  const [{ metadata }] = await fleet.machines();
  const ownerReferences = metadata.ownerReferences.map((owner) => ({ ...owner, uid: "an-earlier-uid" }));
  await fleet.patch(Machine, metadata.name, { metadata: { ownerReferences } });
  fleet.manage();
  await fleet.quiet();
  expect((await fleet.machines()).map((machine) => machine.metadata.ownerReferences)).toEqual([
    metadata.ownerReferences,
  ]);
});

test("a cluster takes with it a Machine whose set is gone", async () => {
  const fleet = await runningFleet([set(1)]);
  await fleet.stop();
  const [{ metadata }] = await fleet.machines();
  const ownerReferences = metadata.ownerReferences.map((owner) => ({ ...owner, name: "gone", uid: "gone" }));
  await fleet.patch(Machine, metadata.name, { metadata: { ownerReferences } });
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a NodePool whose template and user data lose their labels still scales", async () => {
  const fleet = await runningHosted();
  for (const type of [SimulatedMachineTemplate, Secret]) {
    const { metadata } = (await fleet.listTarget(type)).find((part) => part.metadata.name.startsWith("workers-"));
    await fleet.store.patch(type, metadata, { metadata: { labels: null } });
  }
  await fleet.apply(nodePool({ replicas: 3 }));
  await expect.poll(fleet.machines).toHaveLength(3);
});

test("a hosted cluster that is deleted before it has a Cluster takes its pools and health checks with it", async () => {
  const fleet = await hostedFleet();
  const annotations = { [Annotation.hostedCluster]: "default/demo" };
  await fleet.store.create(Namespace, { metadata: { name: TARGET, annotations } });
  await fleet.store.create(MachineHealthCheck, { ...healthCheck(), metadata: { namespace: TARGET, name: "check" } });
  await fleet.apply(...hostedSecrets(), hostedCluster(), nodePool());
  await deleteObject(fleet.store, await findObject(fleet.store, HostedCluster, { namespace: "default", name: "demo" }));
  fleet.manage();
  await expect.poll(() => fleet.list(HostedCluster)).toEqual([]);
  expect([await fleet.list(NodePool), await fleet.list(MachineHealthCheck)]).toEqual([[], []]);
});

test("an old Machine that has lost its status is not taken for one whose Node never came", () => {
  const machine = {
    metadata: { name: "old", creationTimestamp: new Date(0).toISOString() },
    spec: { providerID: "simulated:///old" },
  };
  const longAfter = { now: 3_600_000, infrastructureAt: 0, controlPlaneAt: 0, reconnectedAt: 0, watchingSince: 0 };
  const seen = { ...machine, status: { conditions: [{ type: "InfrastructureReady", status: "True" }] } };
  expect([machine, seen].map((one) => diagnose(one, undefined, longAfter).is)).toEqual(["unproven", "unhealthy"]);
});

test("a cluster is deleted where only the CRDs of clusters, pools and Machines are installed", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.stop();
  const isMissing = ({ kind }) => /HealthCheck|DrainRule|ResourceSet|Hosted|NodePool|ExternalInfra/.test(kind);
  const refuse = (call, type, ...rest) => {
    if (isMissing(type)) throw new StoreError("NotFound", `${type.kind} is not served`);
    return call(type, ...rest);
  };
  const store = intercepted(fleet.store, {
    discover: async (discover, kind) => (isMissing(kind) ? undefined : discover(kind)),
    list: refuse,
    watch: refuse,
  });
  await fleet.delete(Cluster, "demo");
  fleet.manage({ store: new Proxy(store, { get: (_, name) => (name === "home" ? "kubernetes" : store[name]) }) });
  await expect.poll(() => fleet.get(Cluster, "demo"), { timeout: 20_000 }).toBeUndefined();
  expect(await fleet.instances()).toEqual([]);
});

test("a set that has moved before, and is then restored ahead of its Cluster, still waits for its Machines", async () => {
  const source = await runningFleet([set(2)]);
  await source.annotate(MachineSet, "pool", { [Annotation.createdAt]: "2026-01-01T00:00:00Z" });
  const [sets, rest] = splitByKind(await saveAll(source), "MachineSet");
  const [machines, others] = splitByKind(rest, "Machine", "SimulatedMachine");
  const target = await emptyTarget(source);
  target.start();
  await target.restore([...sets, ...others, ...machines]);
  expect([namesOf(await target.settled()), target.calls]).toEqual([namesOf(await source.machines()), []]);
});

test("a deployment takes back a restored set that had lost its labels", async () => {
  const source = await runningFleet([pool(1)]);
  await source.stop();
  const [name] = namesOf(await source.list(MachineSet));
  await strip(source.store, MachineSet, name, "labels");
  const target = await emptyTarget(source);
  target.start();
  await target.restore(await saveAll(source));
  await expect
    .poll(async () => (await target.get(MachineSet, name)).metadata.ownerReferences?.[0].name, { timeout: 10_000 })
    .toBe("pool");
  expect(target.calls).toEqual([]);
});

test("a HostedCluster takes with it a NodePool that the watch has not brought", async () => {
  const fleet = await runningHosted([hostedCluster()]);
  await fleet.stop();
  fleet.manage({ store: deafTo(fleet.store, "NodePool") });
  await fleet.quiet();
  await fleet.apply(nodePool());
  await fleet.delete(HostedCluster, "demo");
  await expect.poll(() => fleet.get(HostedCluster, "demo")).toBeUndefined();
  expect(await fleet.list(NodePool)).toEqual([]);
});
