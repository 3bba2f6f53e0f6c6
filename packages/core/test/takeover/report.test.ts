import * as core from "@ironherd/core";
import { SimulatedInstance, SimulatedMachine, simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { Pod } from "../../src/api/kinds/workload.ts";
import { copyOf } from "../../src/ops/takeover/store-copy.ts";
import { cluster, healthCheck, intercepted, pool, simulatedWith } from "../support/fleet.ts";
import { Crd, crdOf, Deployment, deploymentOf, newWorld } from "./world.ts";

/** A pool of two that is up, and that no manager attends. */
async function restingWorld(...more) {
  const world = await newWorld();
  await world.apply(...cluster(), pool(2), ...more);
  await world.settled();
  await world.stop();
  const stores = [world.cloud, await world.nodes()];
  const revisions = () => Promise.all(stores.map(async (store) => (await store.list(core.Namespace)).resourceVersion));
  return {
    ...world,
    /** Fails if anything is written to the store, the cloud or the workload cluster. */
    async dryRun(provider = simulatedProvider, options = {}) {
      const [before, { job, writes }] = [await revisions(), world.connect()];
      const report = await core.previewTakeover({ ...job, registry: new core.Registry([provider]), ...options });
      expect([writes, await revisions()]).toEqual([[], before]);
      return report;
    },
  };
}

const failures = ({ checks }) => checks.filter(({ result }) => result === "failed");

test("a fleet at rest gives no objection, and the controllers see its real identities", async () => {
  const world = await restingWorld();
  const seen = new Set();
  const noting = simulatedWith((driver, { object }) => (seen.add(object.metadata.uid), driver));
  expect(await world.dryRun(noting)).toMatchObject({ objections: [], cloudWrites: [], deletedMachines: [] });
  expect(seen).toEqual(new Set((await world.list(SimulatedMachine)).map(({ metadata }) => metadata.uid)));
});

test("Ironherd's own tags are listed without objection, and any other write is objected to", async () => {
  const world = await restingWorld();
  const writing = (ownTags) =>
    simulatedWith((driver, { host }) => ({
      ...driver,
      ensure: async ({ providerID }) => host.intercept({ action: "Tag", detail: providerID, ownTags }),
    }));
  expect(await world.dryRun(writing(true))).toMatchObject({ cloudWrites: [{ action: "Tag" }, {}], objections: [] });
  expect((await world.dryRun(writing(false))).objections).toEqual(["2 cloud writes would do more than add tags"]);
});

test("an unfinished rollout lists every Machine that it replaces, and the launch that it begins with", async () => {
  const world = await restingWorld();
  await world.apply(pool(2, { machine: { version: "v1.35.0" } }));
  const report = await world.dryRun();
  const names = (await world.machines()).map(({ metadata }) => metadata.name);
  expect(report.plan.pools).toMatchObject([{ changes: [{ action: "replace", machines: names }] }]);
  expect(report.cloudWrites).toMatchObject([{ action: "CreateInstance" }]);
  expect(report.objections).toContain("2 Machines would be replaced or deleted");
});

test("a repair that only the Nodes show is listed, and reaches neither them nor the cloud", async () => {
  const unhealthy = { checks: { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 0 }] } };
  const world = await restingWorld(healthCheck(unhealthy));
  const [{ metadata, status }] = await world.machines();
  const conditions = [{ type: "Ready", status: "False", lastTransitionTime: "2020-01-01T00:00:00Z" }];
  await (await world.nodes()).patch(core.Node, status.nodeRef, { status: { conditions } }, { subresource: "status" });
  const report = await world.dryRun();
  expect(report.deletedMachines).toEqual([`default/${metadata.name}`]);
  expect(report.cloudWrites.map(({ action }) => action)).toContain("DeleteInstance");
  expect(report.workloadWrites).toContainEqual({
    cluster: "default/demo",
    verb: "patch",
    kind: "Node",
    ...status.nodeRef,
  });
});

test("the copy of a workload cluster sends no eviction and opens no port-forward", async () => {
  const [source, sent, writes] = [await core.openEmbeddedStore(), [], []];
  const pod = { namespace: "default", name: "etcd" };
  await source.create(Pod, { metadata: pod });
  const send = async () => void sent.push(pod);
  const real = intercepted(source, { evict: send, forward: send });
  const copy = copyOf(real, core.openEmbeddedStore(), (write) => writes.push(write));
  await expect(copy.forward(pod, 2379)).rejects.toThrow("a dry run opens no port-forward");
  await copy.evict(pod);
  expect([sent, writes]).toEqual([[], [{ verb: "delete", kind: "Pod", ...pod }]]);
  expect([await copy.get(Pod, pod), await source.get(Pod, pod)]).toMatchObject([undefined, { metadata: pod }]);
});

test("a provider that cannot intercept its writes is not called, and is objected to", async () => {
  const world = await restingWorld();
  const calls = [];
  const called = (name) => () => (calls.push(name), []);
  const { machine, cluster: actuator } = simulatedProvider;
  const report = await world.dryRun({
    ...simulatedProvider,
    interceptsWrites: undefined,
    machine: { ...machine, connect: called("machine"), capacity: called("capacity") },
    cluster: { ...actuator, connect: called("cluster"), openWorkload: called("workload") },
    controllers: called("controllers"),
  });
  expect(calls).toEqual([]);
  expect(report).toMatchObject({
    unknownProviders: ["simulated"],
    objections: ["the provider simulated cannot list its writes"],
  });
});

test("a cloud that cannot be asked, or that lacks an instance, never looks clean", async () => {
  const world = await restingWorld();
  const refused = new core.ProviderError("Unauthorized", "no key");
  const denying = simulatedWith((driver) => ({ ...driver, observe: () => Promise.reject(refused) }));
  expect(failures(await world.dryRun(denying))).toMatchObject(
    Array(2).fill({ message: expect.stringMatching(/no key$/) }),
  );

  await world.cloud.delete(SimulatedInstance, (await world.instances())[0].metadata);
  expect(failures(await world.dryRun())).toMatchObject([{ message: expect.stringContaining("would not be ready") }]);
});

test("unsupported fields, and kinds that would lose their controller, fail their checks", async () => {
  const world = await restingWorld();
  await world.patch(core.Cluster, "demo", { spec: { novel: 1 } });
  const Novelty = { ...core.Machine, kind: "Novelty", plural: "novelties" };
  await world.store.create(Crd, crdOf(Novelty, "cluster-api"));
  await world.store.create(Novelty, { metadata: { namespace: "default", name: "spot" } });
  expect(failures(await world.dryRun())).toMatchObject([
    { subject: "Cluster", message: expect.stringContaining("spec.novel") },
    { subject: "Novelty", message: "Ironherd lacks this kind, so nothing would reconcile default/spot" },
  ]);
});

test("a Go provider that stays and reads v1beta1 needs Ironherd's conversion webhook", async () => {
  const world = await restingWorld();
  const kind = { ...SimulatedMachine, kind: "OtherMachine", plural: "othermachines" };
  await world.store.create(Crd, crdOf(kind, "infrastructure-other", { "cluster.x-k8s.io/v1beta1": "v1alpha1" }));
  await world.store.create(Deployment, deploymentOf("other", "infrastructure-other"));
  const report = await world.dryRun();
  expect([report.keptProviders, failures(report)]).toMatchObject([
    ["infrastructure-other"],
    [{ subject: "Go provider infrastructure-other" }],
  ]);
  const converting = { takeOverCrds: true, manager: { image: "ironherd:test" } };
  expect((await world.dryRun(simulatedProvider, converting)).objections).toEqual([]);
});

test("an undo objects to kinds that no Go controller has", async () => {
  const world = await restingWorld();
  await world.store.delete(Crd, { name: "simulatedmachinetemplates.infrastructure.cluster.x-k8s.io" });
  await world.takeOver({ backup: false });
  expect((await core.previewUndo(world.connect().job)).checks).toContainEqual({
    subject: "SimulatedMachineTemplate",
    result: "failed",
    message: "no Go controller would reconcile default/small",
  });
});
