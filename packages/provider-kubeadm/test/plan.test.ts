import { Cluster, Machine } from "@ironherd/core";
import { SimulatedCluster } from "@ironherd/core/testing";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { INFRA, intercepted, namesOf, simulated } from "../../core/test/support/fleet.ts";
import { controlPlane, kubeadmCluster, kubeadmFleet, unchecked, workers } from "./support/fleet.ts";

const kubeadmConfigSpec = { clusterConfiguration: { encryptionAlgorithm: "ECDSA-P256" } };
const infrastructureRef = { apiGroup: INFRA, kind: "SimulatedMachineTemplate", name: "small" };

async function running(spec, ...more) {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec, ...spec }), ...more);
  return { ...fleet, before: await fleet.settled() };
}

test("a label that leaves the machine template is planned as an update, and then goes", async () => {
  const labelled = (labels) => ({
    kubeadmConfigSpec,
    machineTemplate: { metadata: { labels }, spec: { infrastructureRef } },
  });
  const fleet = await running(labelled({ team: "a", tier: "gold" }));
  const { pools } = await fleet.plan(controlPlane(labelled({ team: "a" })));
  expect(pools[0]?.changes).toEqual([
    {
      action: "update",
      machines: namesOf(fleet.before),
      causes: [{ field: "spec.machineTemplate.metadata.labels.tier", from: "gold" }],
    },
  ]);
  await fleet.apply(controlPlane(labelled({ team: "a" })));
  await expect.poll(async () => (await fleet.machines())[0].metadata.labels.tier).toBeUndefined();
});

test("Machines that have lost their labels still count in a plan", async () => {
  const fleet = await running({ replicas: 1 }, ...workers());
  await fleet.stop();
  for (const name of namesOf(fleet.before)) await fleet.patch(Machine, name, { metadata: { labels: null } });
  const { totals } = await fleet.plan(controlPlane({ kubeadmConfigSpec, replicas: 3 }));
  expect(totals).toMatchObject({ create: 2, replace: 0, delete: 0 });
});

test.for([0, 1, 2])(
  "after all failure domains but number %i are withdrawn, a scale-down names the right Machines",
  async (kept) => {
    const fleet = await running({ replicas: 3 });
    const zone = (await fleet.get(SimulatedCluster, "demo")).status.failureDomains[kept].name;
    await fleet.apply(simulated("SimulatedCluster", "demo", { zones: [zone] }));
    await expect.poll(async () => (await fleet.get(Cluster, "demo")).status.failureDomains).toHaveLength(1);
    const smaller = controlPlane({ kubeadmConfigSpec, replicas: 1 });
    const [{ machines: planned }] = (await fleet.plan(smaller)).pools[0].changes;
    await fleet.apply(smaller);
    const after = namesOf(await fleet.settled());
    expect(planned).toEqual(namesOf(fleet.before).filter((name) => !after.includes(name)));
  },
);

test("workers newer than the control plane are planned as stuck, and say what to do", async () => {
  const fleet = await running({}, ...workers());
  expect(await fleet.plan(...workers({}, "v1.36.0"))).toMatchObject({
    totals: { create: 0, replace: 0 },
    pools: [{ notes: [expect.stringContaining("creation and repair are held")] }],
  });

  const newer = unchecked(workers({}, "v1.36.0"));
  const { totals, pools } = await fleet.plan(...newer);
  const remedy =
    "v1.36.0 is newer than the control plane's v1.34.0: first raise spec.version of KubeadmControlPlane cp";
  expect([totals, pools[0].notes]).toEqual([
    { create: 1, replace: 0, update: 0, delete: 0 },
    [expect.stringContaining(remedy)],
  ]);
  await fleet.apply(...newer);
  await expect.poll(async () => JSON.stringify(await fleet.machines())).toContain(remedy);
  expect(await fleet.machines()).toHaveLength(fleet.before.length + 1);
});

test("a control plane lists only its own cluster's Machines, and none while it has nothing to do", async () => {
  const fleet = await kubeadmFleet();
  const selectors = [];
  const list = (original, type, options) => {
    if (type === Machine && options.selector) selectors.push(options.selector);
    return original(type, options);
  };
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec }));
  fleet.manage({ store: intercepted(fleet.store, { list }) });
  await fleet.settled();
  await fleet.quiet();
  expect(new Set(selectors.splice(0).map(({ matchLabels }) => matchLabels?.["cluster.x-k8s.io/cluster-name"]))).toEqual(
    new Set(["demo"]),
  );
  await fleet.annotate(KubeadmControlPlane, "cp", { "example.com/note": "" });
  await fleet.quiet();
  expect(selectors).toEqual([]);
});
