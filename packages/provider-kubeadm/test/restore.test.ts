import { Cluster, Machine, MachineHealthCheck } from "@ironherd/core";
import { SimulatedMachineTemplate, simulatedProvider } from "@ironherd/core/testing";
import kubeadm, { KubeadmConfigTemplate, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { strip, stripStatus } from "../../core/test/support/careless.ts";
import { fastClock, healthCheck, namesOf, simulatedWith } from "../../core/test/support/fleet.ts";
import { emptyTarget, saveAll, splitByKind } from "../../core/test/support/restore.ts";
import { kubeadmCluster, kubeadmFleet, workers } from "./support/fleet.ts";

const kubeadmConfigSpec = { clusterConfiguration: { encryptionAlgorithm: "ECDSA-P256" } };

async function backedUp(replicas, options = {}) {
  const source = await kubeadmFleet();
  await source.apply(...kubeadmCluster({ replicas, kubeadmConfigSpec }));
  const names = namesOf(await source.settled());
  const [machines, rest] = splitByKind(await saveAll(source), "Machine");
  const target = await emptyTarget(source, { providers: [kubeadm], ...options });
  target.start();
  return { source, names, machines, rest, target };
}

test("a control plane that is restored before its Machines launches and terminates nothing", async () => {
  const { names, machines, rest, target } = await backedUp(3);
  await target.restore([...rest, ...machines]);
  expect([namesOf(await target.settled()), target.calls]).toEqual([names, []]);
});

test("a restored control plane never starts a second cluster, however late its Machine is", async () => {
  const { names, machines, rest, target } = await backedUp(1, { clock: fastClock(100) });
  await target.restore(rest);
  const said = async () => (await target.condition(KubeadmControlPlane, "cp", "ScalingUp"))?.message;
  await expect.poll(said, { timeout: 20_000 }).toContain("a new one would start an empty cluster");
  await target.restore(machines);
  expect([namesOf(await target.settled()), target.calls]).toEqual([names, []]);
});

test("a control plane gives up the Machine that it made for one that came very late", async () => {
  const { names, machines, rest, target } = await backedUp(3, { clock: fastClock(50) });
  await target.restore([...rest, ...machines.slice(1)]);
  await target.settled();
  await target.restore(machines.slice(0, 1));
  await expect.poll(async () => namesOf(await target.machines()), { timeout: 20_000 }).toEqual(names);
});

const neverReady = {
  ...simulatedProvider,
  cluster: {
    ...simulatedProvider.cluster,
    connect: async (context) => ({
      ...(await simulatedProvider.cluster.connect(context)),
      ensure: async () => ({ waitingFor: "a quota" }),
    }),
  },
};

test("a cluster whose infrastructure never became ready takes its control plane's template with it", async () => {
  const fleet = await kubeadmFleet({ infrastructure: neverReady });
  await fleet.apply(...kubeadmCluster());
  fleet.manage();
  await expect.poll(() => fleet.condition(KubeadmControlPlane, "cp", "ScalingUp")).toBeDefined();
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(await fleet.list(SimulatedMachineTemplate)).toEqual([]);
});

test("a cluster that no manager has seen takes its templates and health checks with it", async () => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster(), ...workers(), healthCheck());
  await fleet.patch(Cluster, "demo", { metadata: { finalizers: ["cluster.cluster.x-k8s.io"] } });
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  for (const type of [SimulatedMachineTemplate, KubeadmConfigTemplate, MachineHealthCheck, KubeadmControlPlane])
    expect([type.kind, await fleet.list(type)]).toEqual([type.kind, []]);
});

test("a control-plane Machine that loses its labels gets them back, and is not made up for", async () => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec }));
  const [{ metadata }] = await fleet.settled();
  await strip(fleet.store, Machine, metadata.name, "labels");
  await fleet.quiet();
  expect((await fleet.machines()).map((machine) => machine.metadata.labels)).toEqual([metadata.labels]);
});

test.for([
  ["finalizer", async () => {}],
  ["finalizer and status", stripStatus],
])("a cluster can be deleted whose control plane has just lost its %s", async ([, stripMore]) => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec }));
  await fleet.settled();
  await fleet.stop();
  await strip(fleet.store, KubeadmControlPlane, "cp", "finalizers");
  await stripMore(fleet.store, KubeadmControlPlane, "cp");
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a cluster can be deleted whose control-plane Machine has just lost its labels", async () => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec }));
  const [{ metadata }] = await fleet.settled();
  await fleet.stop();
  await strip(fleet.store, Machine, metadata.name, "labels");
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a control plane that is restored in the middle of a rollout waits for its new Machine", async () => {
  let soldOut = false;
  const infrastructure = simulatedWith((driver) =>
    soldOut ? { ...driver, resolve: () => Promise.reject(new Error("sold out")) } : driver,
  );
  const source = await kubeadmFleet({ infrastructure });
  await source.apply(...kubeadmCluster({ kubeadmConfigSpec }));
  const [old] = namesOf(await source.settled());
  soldOut = true;
  await source.patch(KubeadmControlPlane, "cp", { spec: { version: "v1.34.2" } });
  await expect.poll(() => source.data()).toHaveLength(2);
  const [surge] = namesOf(await source.machines()).filter((name) => name !== old);
  const saved = await saveAll(source);
  const isLate = (entry) => splitByKind([entry], "Machine")[0].length > 0 && JSON.stringify(entry).includes(surge);

  const target = await emptyTarget(source, { providers: [kubeadm] });
  target.start();
  await target.restore(saved.filter((entry) => !isLate(entry)));
  const said = async () => (await target.condition(KubeadmControlPlane, "cp", "RollingOut"))?.message;
  await expect.poll(said, { timeout: 20_000 }).toContain("waits for the new Machine that its rollout may have made");
  expect(namesOf(await target.machines())).toEqual([old]);
  await target.restore(saved.filter(isLate));
  expect(namesOf(await target.settled())).toEqual([surge]);
});
