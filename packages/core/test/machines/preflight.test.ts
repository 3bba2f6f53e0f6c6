// A pool creates and repairs Machines only while its control plane would let them join.

import { Annotation, Machine, MachineDeployment, MachineSet } from "@ironherd/core";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { controlPlane, kubeadmCluster, kubeadmFleet, workers } from "../../../provider-kubeadm/test/support/fleet.ts";
import { preflightFailure, readControlPlane } from "../../src/controllers/machine-set/preflight.ts";
import { healthCheck, namesOf, pool } from "../support/fleet.ts";

const SKIP = "machineset.cluster.x-k8s.io/skip-preflight-checks";
const skipping = (checks) => ({ metadata: { annotations: { [SKIP]: checks } } });
const kubeadm = { configRef: { apiGroup: "bootstrap.cluster.x-k8s.io", kind: "KubeadmConfigTemplate", name: "t" } };
const at = (version, running = version) => ({ spec: { version }, status: { version: running } });

test.for([
  ["is steady", at("v1.34.2"), {}, undefined],
  ["is not named", undefined, { ref: null }, undefined],
  ["does not exist", undefined, {}, "Foreign cp does not exist"],
  ["declares no version", { spec: {} }, {}, undefined],
  ["has no status yet, or has lost it", { spec: { version: "v1.34.0" } }, {}, "is provisioning"],
  [
    "has started, and reports no version",
    { spec: { version: "v1.34.0" }, status: { initialized: true } },
    {},
    undefined,
  ],
  ["is ours, and has not started", at("v1.34.0"), { ours: true }, "is provisioning"],
  ["is upgrading", at("v1.34.10", "v1.34.9"), {}, "is upgrading from v1.34.9 to v1.34.10"],
  [
    "still lists an old version",
    { spec: { version: "v1.34.0" }, status: { versions: [{ version: "v1.33.0" }, { version: "v1.34.0" }] } },
    {},
    "is upgrading from v1.33.0",
  ],
  ["runs a later patch than it declares", at("1.34", "v1.34.5-eks-1"), {}, undefined],
  ["is older", at("v1.33.9"), {}, "v1.34.0 is newer than the control plane's v1.33.9: first raise spec.version"],
  ["is three minor versions ahead", at("v1.37.0"), {}, undefined],
  ["is four ahead", at("v1.38.0"), {}, "more than 3 minor versions behind"],
  ["is one ahead of kubeadm", at("v1.35.0"), { bootstrap: kubeadm }, "set the pool's version to v1.35.0"],
  ["declares a version that it cannot reach", at("v1.36.0", "v1.34.0"), { bootstrap: kubeadm }, undefined],
  ["is upgrading, with all checks skipped", at("v1.33.1", "v1.33.0"), { set: skipping("All") }, undefined],
  [
    "is upgrading, with another check skipped",
    at("v1.34.1", "v1.34.0"),
    { set: skipping("KubeadmVersionSkew") },
    "upgrading",
  ],
  [
    "fails two checks that the bootstrap template skips",
    at("v1.35.0", "v1.34.0"),
    { bootstrap: kubeadm, template: skipping("ControlPlaneIsStable, KubeadmVersionSkew") },
    undefined,
  ],
])("a set at v1.34.0 whose control plane %s", async ([, object, given, failure = /^passes$/]) => {
  const { ref = { apiGroup: "example.com", kind: "Foreign", name: "cp" }, bootstrap = {}, ours, set, template } = given;
  const read = { get: async () => object && { metadata: {}, ...object }, list: async () => [] };
  const registry = { providerOf: () => ours && { controlPlane: { reconcile() {} } }, refusalOf() {} };
  const facts = await readControlPlane(read, { name: "demo" }, ref ?? undefined, registry);
  const found = preflightFailure(facts, { ...pool(1, { machine: { bootstrap } }), ...set }, template);
  expect(found ?? "passes").toMatch(failure);
});

const kubeadmConfigSpec = { clusterConfiguration: { encryptionAlgorithm: "ECDSA-P256" } };
const cp = (version) => controlPlane({ kubeadmConfigSpec, version });
const workersAt = (version, replicas = 1, metadata = {}) => {
  const [template, deployment] = workers({}, version);
  return [template, { ...deployment, metadata: { name: "pool", ...metadata }, spec: { ...deployment.spec, replicas } }];
};

async function running(...objects) {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ kubeadmConfigSpec }), ...objects);
  await fleet.settled();
  return {
    ...fleet,
    workers: async () => namesOf(await fleet.machines()).filter((name) => name.startsWith("pool-")),
    says: (type) => expect.poll(async () => (await fleet.condition(MachineDeployment, "pool", type))?.message),
    planned: async (...edits) => (await fleet.plan(...edits)).pools.find(({ name }) => name === "pool"),
  };
}

test("during an upgrade an unhealthy worker stays and the pool only shrinks, and afterwards it catches up", async () => {
  const fleet = await running(...workersAt("v1.34.0", 3), healthCheck());
  const [unhealthy, leaving, third] = await fleet.workers();
  await fleet.annotate(KubeadmControlPlane, "cp", { [Annotation.paused]: "" });
  await fleet.patch(KubeadmControlPlane, "cp", { spec: { version: "v1.34.1" } });
  await fleet.quiet();
  await fleet.annotate(Machine, unhealthy, { [Annotation.remediateMachine]: "" });
  const upgrading = "KubeadmControlPlane cp is upgrading from v1.34.0 to v1.34.1";
  await fleet.says("Remediating").toContain(upgrading);

  await fleet.annotate(Machine, leaving, { [Annotation.deleteMachine]: "" });
  await fleet.apply(...workersAt("v1.34.0", 2));
  await expect.poll(fleet.workers).toEqual([unhealthy, third]);
  expect(await fleet.planned(...workersAt("v1.34.0", 3))).toMatchObject({
    create: 1,
    changes: [{ action: "replace", machines: [unhealthy] }],
    notes: [expect.stringContaining(upgrading)],
  });
  await fleet.apply(...workersAt("v1.34.0", 3));
  await fleet.says("ScalingUp").toContain(upgrading);
  expect(await fleet.workers()).toEqual([unhealthy, third]);

  await fleet.annotate(KubeadmControlPlane, "cp", { [Annotation.paused]: null });
  await fleet.settled();
  expect(await fleet.workers()).toHaveLength(3);
  expect(await fleet.workers()).not.toContain(unhealthy);
});

test("a kubeadm pool that the control plane leaves behind is held as planned, until it skips the check", async () => {
  const fleet = await running(...workersAt("v1.34.0"));
  const remedy = "set the pool's version to v1.35.0";
  const held = { create: 0, changes: [], notes: [expect.stringContaining(remedy)] };
  expect(await fleet.planned(cp("v1.35.0"))).toMatchObject(held);
  await fleet.apply(cp("v1.35.0"));
  await fleet.settled();
  expect(await fleet.planned(...workersAt("v1.34.0", 2))).toMatchObject(held);
  await fleet.apply(...workersAt("v1.34.0", 2));
  await fleet.says("ScalingUp").toContain(remedy);
  expect(await fleet.workers()).toHaveLength(1);

  const skipped = workersAt("v1.34.0", 2, skipping("KubeadmVersionSkew").metadata);
  expect(await fleet.planned(...skipped)).toMatchObject({ create: 1, notes: [] });
  await fleet.apply(...skipped);
  await fleet.settled();
  expect(await fleet.workers()).toHaveLength(2);
});

test("a held rollout is planned to delete only what maxUnavailable allows", async () => {
  const fleet = await running(...workersAt("v1.34.0", 2));
  const [, tooNew] = workersAt("v1.35.0", 2);
  tooNew.spec.rollout = { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } };
  const [before, { create, changes }] = [await fleet.workers(), await fleet.planned(tooNew)];
  expect([create, changes]).toMatchObject([0, [{ action: "delete", machines: [expect.any(String)] }]]);
  await fleet.apply(tooNew);
  await fleet.says("ScalingUp").toContain("first raise spec.version of KubeadmControlPlane cp");
  await expect.poll(fleet.workers).toEqual(before.filter((name) => name !== changes[0].machines[0]));
});

test("workers that an upgrade waits for can be rolled to the running version", async () => {
  const fleet = await running(...workersAt("v1.31.0", 1, skipping("KubeadmVersionSkew").metadata));
  const [old] = await fleet.workers();
  await fleet.apply(cp("v1.35.0"));
  expect(await fleet.planned(...workersAt("v1.35.0"))).toMatchObject({ create: 0, changes: [] });
  await fleet.apply(...workersAt("v1.35.0"));
  await fleet.says("ScalingUp").toContain(`its upgrade waits for Machine ${old}, so first bring that to v1.34.0`);

  const next = workersAt("v1.34.0");
  expect(await fleet.planned(...next)).toMatchObject({ changes: [{ action: "replace", machines: [old] }] });
  await fleet.apply(...next);
  expect((await fleet.settled()).map(({ spec }) => spec.version).toSorted()).toEqual(["v1.34.0", "v1.35.0"]);
  expect(await fleet.list(MachineSet)).toHaveLength(1);
});
