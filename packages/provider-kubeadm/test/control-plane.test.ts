import { Annotation, Cluster, Machine, move, Secret } from "@ironherd/core";
import { newAuthority } from "@ironherd/core/pki";
import { KubeadmConfig, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { deafTo, handWritten, namesOf, simulatedWith } from "../../core/test/support/fleet.ts";
import { controlPlane, filesIn, kubeadmCluster, kubeadmFleet, secret, unchecked, workers } from "./support/fleet.ts";

const quick = { clusterConfiguration: { encryptionAlgorithm: "ECDSA-P256" } };
const cp = (spec) => controlPlane({ replicas: 3, kubeadmConfigSpec: quick, ...spec });

async function running(spec = {}, ...more) {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster(cp(spec).spec), ...more);
  const manager = fleet.manage();
  return { ...fleet, manager, before: await fleet.settled() };
}

const domainsOf = (machines) =>
  machines
    .map(({ spec }) => spec.failureDomain.at(-1))
    .sort()
    .join("");
const says = (fleet, type) =>
  expect.poll(async () => (await fleet.condition(KubeadmControlPlane, "cp", type))?.message);

test("3 -> 5 -> a rollout -> 1 stays spread over the failure domains, and does what plan said", async () => {
  const fleet = await running();
  let machines = fleet.before;
  expect(domainsOf(machines)).toBe("abc");
  for (const [spec, totals, domains] of [
    [{ replicas: 5 }, { create: 2, replace: 0, delete: 0 }, /^aabbc$/],
    [
      { replicas: 3, kubeadmConfigSpec: { ...quick, preKubeadmCommands: ["secret"] } },
      { create: 0, replace: 3, delete: 2 },
      /^abc$/,
    ],
    [
      { replicas: 1, kubeadmConfigSpec: { ...quick, preKubeadmCommands: ["secret"] } },
      { create: 0, replace: 0, delete: 2 },
      /^.$/,
    ],
  ]) {
    const plan = await fleet.plan(...kubeadmCluster(cp(spec).spec));
    expect(plan.totals).toMatchObject(totals);
    expect(JSON.stringify(plan)).not.toContain("secret");
    await fleet.apply(cp(spec));
    const after = await fleet.settled();
    expect(namesOf(machines).filter((name) => !namesOf(after).includes(name))).toHaveLength(
      totals.replace + totals.delete,
    );
    expect(domainsOf(after)).toMatch(domains);
    expect(await fleet.instances()).toHaveLength(spec.replicas);
    machines = after;
  }
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.get(Cluster, "demo")).toBeUndefined();
  expect([await fleet.instances(), await fleet.list(KubeadmConfig), namesOf(await fleet.list(Secret))]).toEqual([
    [],
    [],
    ["bootstrap"],
  ]);
  expect(fleet.errors).toEqual([]);
});

test("plan sees a change to the control plane alone", async () => {
  const fleet = await running({ replicas: 1 });
  const { pools } = await fleet.plan(cp({ replicas: 1, version: "v1.34.1" }));
  expect(pools).toMatchObject([{ peak: 2, changes: [{ action: "replace", causes: [{ field: "spec.version" }] }] }]);
});

test("labels, timeouts, defaults spelt out and a takeover replace nothing", async () => {
  const args = [
    { name: "a", value: "1" },
    { name: "b", value: "2" },
  ];
  const config = (extraArgs) => ({ clusterConfiguration: { ...quick.clusterConfiguration, apiServer: { extraArgs } } });
  const fleet = await running({ kubeadmConfigSpec: config(args) });
  const [{ metadata }] = fleet.before;
  await fleet.annotate(Machine, metadata.name, {
    "ironherd.io/kubeadm-config": null,
    [Annotation.infrastructureTemplate]: null,
  });
  const changed = cp({
    version: "1.34.0",
    kubeadmConfigSpec: { ...config(args.toReversed()), format: "cloud-config", files: [] },
  });
  changed.spec.machineTemplate.metadata = { labels: { tier: "gold" } };
  changed.spec.machineTemplate.spec.deletion = { nodeDrainTimeoutSeconds: 7 };
  expect((await fleet.plan(...kubeadmCluster(changed.spec))).totals).toEqual({
    create: 0,
    replace: 0,
    update: 3,
    delete: 0,
  });
  await fleet.apply(changed);
  const after = await fleet.settled();
  expect(namesOf(after)).toEqual(namesOf(fleet.before));
  expect(after).toMatchObject(
    Array(3).fill({ metadata: { labels: { tier: "gold" } }, spec: { deletion: { nodeDrainTimeoutSeconds: 7 } } }),
  );
});

test("an unsafe change is held with its reason, and touches no Machine", async () => {
  const fleet = await running({ replicas: 1 }, ...unchecked(workers({}, "v1.31.0")));
  const external = { endpoints: ["https://etcd:2379"], caFile: "/ca", certFile: "/crt", keyFile: "/key" };
  for (const [spec, reason] of [
    [{ version: "v1.36.0" }, "v1.34 cannot go straight to v1.36.0: upgrade to v1.35 first"],
    [{ version: "v1.33.9" }, "v1.34 cannot go back to v1.33.9"],
    [{ version: "v1.35.0" }, "is too old for v1.35.0: upgrade it from v1.31.0 first"],
    [
      { kubeadmConfigSpec: { clusterConfiguration: { etcd: { external } } } },
      "etcd cannot change between local and external",
    ],
  ]) {
    await fleet.patch(KubeadmControlPlane, "cp", { spec: { version: "v1.34.0", ...spec } });
    await says(fleet, "RollingOut").toContain(reason);
  }
  expect(namesOf(await fleet.machines())).toEqual(namesOf(fleet.before));
});

test("a worker newer than the control plane waits for it", async () => {
  const fleet = await running({ replicas: 1 });
  await fleet.apply(...unchecked(workers({}, "v1.35.0")));
  await expect
    .poll(async () => JSON.stringify(await fleet.machines()))
    .toContain("v1.35.0 is newer than the control plane's v1.34.0: first raise spec.version");
  await fleet.apply(cp({ replicas: 1, version: "v1.35.0" }));
  expect((await fleet.settled()).map(({ spec }) => spec.version)).toEqual(["v1.35.0", "v1.35.0"]);
});

test("with external etcd, machines get the user's client certificate and no etcd key, and two are allowed", async () => {
  const [ca, client] = await Promise.all(
    ["ca", "client"].map((name) => newAuthority(name, { now: Date.now(), days: 9, algorithm: "ECDSA-P256" })),
  );
  const external = {
    endpoints: ["https://etcd:2379"],
    caFile: "/etcd/ca.crt",
    certFile: "/etcd/me.crt",
    keyFile: "/etcd/me.key",
  };
  const fleet = await running(
    { replicas: 2, kubeadmConfigSpec: { clusterConfiguration: { ...quick.clusterConfiguration, etcd: { external } } } },
    secret("demo-etcd", { "tls.crt": ca.certificate }),
    secret("demo-apiserver-etcd-client", { "tls.crt": client.certificate, "tls.key": client.key }),
  );
  const all = (await fleet.data()).map(filesIn);
  const etcdFiles = (files) => Object.fromEntries(Object.entries(files).filter(([path]) => path.includes("etcd")));
  expect(all.map(etcdFiles)).toEqual(
    Array(2).fill({ "/etcd/ca.crt": ca.certificate, "/etcd/me.crt": client.certificate, "/etcd/me.key": client.key }),
  );
  expect(
    parseAllDocuments(all.map((files) => files["/run/kubeadm/kubeadm.yaml"]).find(Boolean))[0].toJS().etcd,
  ).toEqual({ external });
});

test("the only Machine, once deleted, stays until another has joined", async () => {
  const fleet = await running({ replicas: 1 });
  await fleet.delete(Machine, fleet.before[0].metadata.name);
  const after = await fleet.settled();
  expect(namesOf(after)).not.toEqual(namesOf(fleet.before));
  expect(await fleet.data()).toEqual([expect.stringContaining("kubeadm join")]);
});

test("a first Machine that joins only after it has been let go does not count as the cluster's start", async () => {
  const cloud = { late: undefined, deletes: false };
  const infrastructure = simulatedWith((driver) => ({
    ...driver,
    create: cloud.late
      ? driver.create
      : () => ((cloud.late = () => driver.create()), Promise.reject(new Error("timeout"))),
    idempotent: false,
    settleMs: 1e9,
    steady: true,
    delete: async (id) => cloud.deletes && driver.delete(id),
  }));
  const fleet = await kubeadmFleet({ infrastructure });
  await fleet.apply(...kubeadmCluster(cp({ replicas: 1 }).spec));
  fleet.manage();
  await expect.poll(() => cloud.late).toBeDefined();
  const [{ metadata }] = await fleet.machines();
  await fleet.delete(Machine, metadata.name);
  const reason = async () => (await fleet.condition(Machine, metadata.name, "Deleting")).reason;
  await expect.poll(reason).toBe("WaitingForInfrastructureDeletion");
  await cloud.late();
  await expect.poll(async () => (await fleet.get(Machine, metadata.name)).status.nodeRef).toBeDefined();
  await fleet.quiet();

  expect((await fleet.get(KubeadmControlPlane, "cp")).status.initialization).toBeUndefined();
  cloud.deletes = true;
  expect(namesOf(await fleet.settled())).not.toContain(metadata.name);
  expect(await fleet.data()).toEqual([expect.stringContaining("kubeadm init")]);
});

test("a restore without status and owners starts no second cluster, and a stranger's Machine stops all change", async () => {
  const fleet = await running();
  await fleet.manager.stop();
  for (const name of namesOf(fleet.before)) await fleet.patch(Machine, name, { metadata: { ownerReferences: null } });
  for (const type of [Cluster, KubeadmControlPlane, KubeadmConfig, Machine]) {
    for (const { metadata } of await fleet.list(type))
      await fleet.store.patch(type, metadata, { status: null }, { subresource: "status" });
  }
  fleet.manage();
  const after = await fleet.settled();
  expect(
    after.map(({ metadata }) => [metadata.name, metadata.ownerReferences.find(({ controller }) => controller).name]),
  ).toEqual(namesOf(fleet.before).map((name) => [name, "cp"]));

  await fleet.apply(...handWritten("stranger", { labels: { "cluster.x-k8s.io/control-plane": "" } }));
  await fleet.apply(cp({ replicas: 1 }));
  await says(fleet, "ScalingDown").toContain(
    "Machine stranger is part of the control plane, but does not belong to this",
  );
  expect(await fleet.machines()).toHaveLength(4);
});

test("a control plane that is deleted before the target's watch has brought its Machines takes them with it", async () => {
  const [source, target] = [await running({ replicas: 1 }), await kubeadmFleet()];
  target.manage({ store: deafTo(target.store, "Machine") });
  await target.quiet();
  await source.patch(Cluster, "demo", { spec: { paused: true } });
  await move({ source: source.store, target: target.store, registry: source.registry, namespace: "default" });
  await target.delete(KubeadmControlPlane, "cp");
  await target.patch(Cluster, "demo", { spec: { paused: null } });
  await expect.poll(() => target.list(KubeadmControlPlane)).toEqual([]);
  expect([await target.machines(), await source.instances()]).toEqual([[], []]);
});

test("a cluster is deleted although its control plane's Machine has lost both its owner and its labels", async () => {
  const fleet = await running({ replicas: 1 });
  await fleet.manager.stop();
  await fleet.patch(Machine, namesOf(fleet.before)[0], { metadata: { ownerReferences: null, labels: null } });
  await fleet.delete(Cluster, "demo");
  fleet.manage();
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("deleting the control plane alone waits for the workers", async () => {
  const fleet = await running({ replicas: 1 }, ...workers());
  await fleet.delete(KubeadmControlPlane, "cp");
  await says(fleet, "Deleting").toContain("The cluster still has 1 worker");
  expect(await fleet.instances()).toHaveLength(2);
});
