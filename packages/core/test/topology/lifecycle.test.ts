import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";
import kubeadm, { KubeadmConfigTemplate, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { namesOf } from "../support/fleet.ts";
import { emptyTarget, saveAll, splitByKind } from "../support/restore.ts";
import { classFleet, clusterOf, POOL_NAME, replacedIn, runningClass, workerPatch, workers } from "./fleet.ts";

const { Cluster, ClusterClass, MachineDeployment, MachineHealthCheck } = core;
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

const gone = (before, after) => namesOf(before).filter((name) => !namesOf(after).includes(name));
const copiesIn = async (fleet, type) =>
  (await fleet.list(type)).filter(({ metadata }) => metadata.name.startsWith("demo"));
const versionsOf = (machines) =>
  machines.map(({ metadata, spec }) => `${metadata.labels[POOL_NAME] ?? "head"} ${spec.version}`).sort();

test("a Cluster comes up as planned, with its variables, and is deleted without its class", async () => {
  const fleet = await classFleet();
  const pools = [workers(), workers("big", { replicas: 2, variables: { overrides: [{ name: "cpus", value: 8 }] } })];
  const manifest = [...fleet.parts, clusterOf("demo", { pools })];
  const plan = await fleet.plan(...manifest);
  expect(plan.totals).toEqual({ create: 4, replace: 0, update: 0, delete: 0 });

  await fleet.apply(...manifest);
  expect(await fleet.settled()).toHaveLength(4);
  expect(plan.pools.map(({ name }) => name).sort()).toEqual(
    namesOf([...(await fleet.list(KubeadmControlPlane)), ...(await fleet.list(MachineDeployment))]),
  );
  const sizes = (await fleet.list(SimulatedMachine)).map(({ spec }) => `${spec.cpus}/${spec.memoryGiB}`);
  expect(sizes.sort()).toEqual(["2/4", "8/16", "8/16", "undefined/undefined"]);
  expect(
    (await fleet.list(MachineHealthCheck)).map(({ status }) => status.expectedMachines).sort((a, b) => a - b),
  ).toEqual([1, 2]);
  expect([await fleet.verdict(), (await fleet.plan(...manifest)).pools]).toMatchObject([{ status: "True" }, []]);
  expect(new Set(await fleet.apply(...manifest))).toEqual(new Set(["unchanged"]));

  const target = await core.findObject(fleet.store, ClusterClass, { namespace: "default", name: "standard" });
  await expect(core.deleteObject(fleet.store, target, fleet.registry)).rejects.toThrow("in use by default/demo");
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  for (const type of [SimulatedCluster, SimulatedMachineTemplate, KubeadmConfigTemplate, MachineHealthCheck])
    expect(await copiesIn(fleet, type)).toEqual([]);
  expect([await fleet.instances(), namesOf(await fleet.list(KubeadmConfigTemplate)), fleet.errors]).toEqual([
    [],
    ["standard-worker"],
    [],
  ]);
});

test("an edit to a template replaces what plan says, names its cause, and leaves no old copy", async () => {
  const fleet = await runningClass();
  const before = await fleet.machines();
  fleet.head.spec.template.spec.cpus = 16;
  fleet.bootstrap.spec.template.spec.preKubeadmCommands = ["login canary-5ecret"];
  const plan = await fleet.plan(fleet.head, fleet.bootstrap);
  expect(plan.pools.map(({ changes: [{ causes }] }) => causes)).toEqual([
    [{ field: "SimulatedMachineTemplate spec.template.spec.cpus", to: 16 }],
    [{ field: "KubeadmConfigTemplate spec.template.spec.preKubeadmCommands", to: expect.stringMatching(/^[\da-f]+$/) }],
  ]);
  await fleet.apply(fleet.head, fleet.bootstrap);
  expect(gone(before, await fleet.settled())).toEqual(replacedIn(plan));
  expect(replacedIn(plan)).toHaveLength(2);
  await expect.poll(() => copiesIn(fleet, SimulatedMachineTemplate)).toHaveLength(2);
  await expect.poll(() => copiesIn(fleet, KubeadmConfigTemplate)).toHaveLength(1);
});

test("metadata and timeouts reach the Machines in place, and go again", async () => {
  const fleet = await runningClass();
  const before = await fleet.machines();
  const [pool] = fleet.definition.spec.workers.machineDeployments;
  pool.metadata = fleet.definition.spec.controlPlane.metadata = { labels: { team: "a", tier: "class" } };
  pool.deletion = { nodeDrainTimeoutSeconds: 60 };
  const own = clusterOf("demo", { pools: [workers("general", { metadata: { labels: { tier: "own" } } })] });
  await fleet.apply(fleet.definition, own);
  const marks = async () =>
    (await fleet.machines())
      .map(({ metadata: { labels }, spec }) =>
        [labels.team, labels.tier, spec.deletion?.nodeDrainTimeoutSeconds].join(),
      )
      .sort();
  await expect.poll(marks).toEqual(["a,class,", "a,own,60"]);

  delete pool.metadata;
  delete pool.deletion;
  delete pool.healthCheck;
  await fleet.apply(fleet.definition);
  await expect.poll(marks).toEqual([",own,", "a,class,"]);
  await expect.poll(() => fleet.list(MachineHealthCheck)).toEqual([]);
  expect(namesOf(await fleet.settled())).toEqual(namesOf(before));
});

test("replicas that the topology leaves out are the autoscaler's, and those that it has cannot be scaled", async () => {
  const fleet = await runningClass(clusterOf("demo", { pools: [workers("auto", { replicas: undefined }), workers()] }));
  const scale = async (name) =>
    core.scalePool(
      fleet.store,
      await core.findObject(fleet.store, MachineDeployment, (await fleet.pool(name)).metadata),
      3,
    );
  await scale("auto");
  await expect(scale("general")).rejects.toThrow("change its replicas in spec.topology");
  fleet.bootstrap.spec.template.spec.preKubeadmCommands = ["true"];
  await fleet.apply(fleet.bootstrap);
  expect([(await fleet.settled()).length, (await fleet.pool("auto")).spec.replicas]).toEqual([5, 3]);

  const shrunk = clusterOf("demo");
  expect((await fleet.plan(shrunk)).totals).toMatchObject({ delete: 3, replace: 0 });
  await fleet.apply(shrunk);
  await expect.poll(async () => versionsOf(await fleet.machines())).toEqual(["general v1.34.0", "head v1.34.0"]);
  await expect.poll(() => copiesIn(fleet, KubeadmConfigTemplate)).toHaveLength(1);
});

test.for([
  [1, {}],
  [2, { "topology.cluster.x-k8s.io/upgrade-concurrency": "2" }],
])(
  "an upgrade takes the control plane first, and then %i pool at a time, but for those that are held",
  async ([most, annotations]) => {
    const marked = (name, annotation) =>
      workers(name, { metadata: { annotations: { [`topology.cluster.x-k8s.io/${annotation}`]: "" } } });
    const pools = [
      workers("a"),
      marked("b", "defer-upgrade"),
      workers("c"),
      workers("d"),
      marked("e", "hold-upgrade-sequence"),
      workers("f"),
    ];
    const at = (version, listed = pools) => clusterOf("demo", { version, pools: listed, metadata: { annotations } });
    const fleet = await runningClass(at("v1.34.0"));
    const [before, plan] = [await fleet.machines(), await fleet.plan(at("v1.34.2"))];
    expect(plan.notes.join()).toMatch(/the pool b stays.*defer-upgrade.*the pool f stays.*hold-upgrade-sequence of e/);

    const signal = AbortSignal.any([]);
    const { items, resourceVersion } = await fleet.store.list(core.Machine);
    await fleet.apply(at("v1.34.2"));
    const after = await fleet.settled();
    expect(gone(before, after)).toEqual(replacedIn(plan));
    expect(versionsOf(after).filter((line) => line.endsWith("2"))).toEqual(
      ["a", "c", "d", "head"].map((name) => `${name} v1.34.2`),
    );
    expect(await fleet.verdict()).toMatchObject({ reason: "UpgradeDeferred" });

    // Replays the history, and notes which parts have had Machines of both versions at once.
    const [live, overlaps] = [new Map(items.map((one) => [one.metadata.name, one])), new Set()];
    for await (const { type, object } of fleet.store.watch(core.Machine, { resourceVersion, signal })) {
      if (type === "applied") live.set(object.metadata.name, object);
      if (type === "deleted") live.delete(object.metadata.name);
      const parts = [...new Set(versionsOf([...live.values()]))].map((line) => line.split(" ")[0]);
      overlaps.add(parts.filter((part, index) => parts.indexOf(part) < index).join("+"));
      if (String(namesOf([...live.values()])) === String(namesOf(after))) break;
    }
    const steps = [...overlaps].filter(Boolean);
    expect([steps[0], steps.slice(1).join().includes("head")]).toEqual(["head", false]);
    expect(Math.max(...steps.map((step) => step.split("+").length))).toBe(most);

    await fleet.apply(
      at(
        "v1.34.2",
        pools.map(({ name }) => workers(name)),
      ),
    );
    expect(new Set((await fleet.settled()).map(({ spec }) => spec.version))).toEqual(new Set(["v1.34.2"]));
  },
);

test("a Cluster can change to a class in another namespace, and names follow its patterns only for new objects", async () => {
  const fleet = await runningClass();
  const [before, { spec: refs }] = [await fleet.machines(), await fleet.get(Cluster, "demo")];
  for (const { metadata } of fleet.parts) metadata.namespace = "classes";
  const {
    controlPlane,
    workers: {
      machineDeployments: [pool],
    },
  } = fleet.definition.spec;
  controlPlane.naming = { template: "{{ .cluster.name }}-cp" };
  pool.naming = { template: "pool-{{ .machineDeployment.topologyName | upper | lower }}" };
  const classRef = { namespace: "classes", name: "standard" };
  await fleet.apply(...fleet.parts, clusterOf("demo", { classRef, pools: [workers(), workers("more")] }));
  expect(gone(before, await fleet.settled())).toEqual([]);
  expect((await fleet.get(Cluster, "demo")).spec.controlPlaneRef).toEqual(refs.controlPlaneRef);
  expect((await fleet.pool("more")).metadata.name).toBe("pool-more");

  fleet.worker.spec.template.spec = {};
  fleet.definition.spec.variables[0].schema.openAPIV3Schema.default = 4;
  expect((await fleet.plan(fleet.definition)).totals.replace).toBe(2);
});

test("a patch may name another template of its pool, and a change then replaces the Machines once", async () => {
  const fleet = await classFleet();
  const valueFrom = { template: '["echo {{ .builtin.machineDeployment.infrastructureRef.name }}"]' };
  const patch = workerPatch("name", [{ op: "add", path: "/spec/template/spec/preKubeadmCommands", valueFrom }]);
  const { apiVersion, kind } = fleet.bootstrap;
  Object.assign(patch.definitions[0].selector, { apiVersion, kind });
  fleet.definition.spec.patches.push(patch);
  await fleet.apply(...fleet.parts, clusterOf());
  await fleet.settled();
  await fleet.apply(clusterOf("demo", { variables: [{ name: "cpus", value: 4 }] }));
  await fleet.settled();
  const {
    metadata,
    spec: {
      template: { spec },
    },
  } = await fleet.pool();
  const copy = await fleet.get(KubeadmConfigTemplate, spec.bootstrap.configRef.name);
  expect(copy.spec.template.spec.preKubeadmCommands).toEqual([`echo ${spec.infrastructureRef.name}`]);
  expect(metadata.annotations["machinedeployment.clusters.x-k8s.io/revision"]).toBe("2");
});

test("a class that breaks or goes changes nothing, and its Clusters say why", async () => {
  const fleet = await runningClass();
  const before = await fleet.machines();
  const patches = [workerPatch("typo", [{ op: "add", path: "/spec/template/spec/cpu", value: 4 }])];
  await fleet.patch(ClusterClass, "standard", {
    spec: { patches, controlPlane: { metadata: { labels: { a: "b" } } } },
  });
  await expect.poll(async () => (await fleet.verdict()).message).toMatch(/spec.template.spec.cpu is not a known field/);
  await fleet.delete(ClusterClass, "standard");
  await expect
    .poll(async () => (await fleet.verdict()).message)
    .toContain("ClusterClass default/standard does not exist");
  await fleet.quiet();
  expect(await fleet.machines()).toEqual(before);
});

test("stripped labels and annotations, and a Cluster that has lost its references, make nothing twice", async () => {
  const fleet = await runningClass();
  const before = await fleet.machines();
  await fleet.stop();
  for (const type of [MachineDeployment, SimulatedCluster, KubeadmControlPlane, MachineHealthCheck])
    for (const { metadata } of await fleet.list(type))
      await fleet.patch(type, metadata.name, {
        metadata:
          type === MachineDeployment
            ? { labels: null, annotations: { [LAST_APPLIED]: null } }
            : { annotations: { [LAST_APPLIED]: null } },
      });
  // Other patterns give other names, as the Go controller's random ones would be.
  const naming = { template: "other-{{ .random }}" };
  await fleet.patch(ClusterClass, "standard", { spec: { infrastructure: { naming }, controlPlane: { naming } } });
  await fleet.patch(Cluster, "demo", {
    metadata: { annotations: null, labels: null },
    spec: { infrastructureRef: null, controlPlaneRef: null },
  });
  fleet.manage();
  await expect.poll(async () => (await fleet.get(Cluster, "demo")).spec.controlPlaneRef).toBeDefined();
  expect(namesOf(await fleet.settled())).toEqual(namesOf(before));
  expect(
    await Promise.all(
      [SimulatedCluster, KubeadmControlPlane, MachineDeployment].map(async (type) => (await fleet.list(type)).length),
    ),
  ).toEqual([1, 1, 1]);
});

test.for(["SimulatedCluster", "KubeadmControlPlane", "MachineDeployment", "KubeadmConfigTemplate"])(
  "a restore that brings the %s last launches and terminates nothing",
  async (kind) => {
    const source = await runningClass();
    const before = await source.machines();
    const [late, early] = splitByKind(await saveAll(source), kind);
    const target = await emptyTarget(source, { providers: [kubeadm] });
    target.start();
    await target.restore([...early, ...late]);
    await expect.poll(() => target.condition(Cluster, "demo", "TopologyReconciled")).toMatchObject({ status: "True" });
    expect([namesOf(await target.settled()), target.calls]).toEqual([namesOf(before), []]);
    const stored = await target.list(late[0].type);
    expect(stored.map(({ metadata }) => metadata.name).sort()).toEqual(
      late.map(({ draft }) => draft.metadata.name).sort(),
    );
  },
);

test("moving one of two clusters that share a class leaves both working", async () => {
  const source = await runningClass(clusterOf("demo"), clusterOf("other"));
  const before = await source.machines();
  const target = await classFleet();
  await core.move({
    source: source.store,
    target: target.store,
    registry: source.registry,
    namespace: "default",
    clusters: ["demo"],
  });
  target.manage({ stateDirectory: source.stateDirectory });
  expect(namesOf([...(await source.settled()), ...(await target.settled())])).toEqual(namesOf(before));

  for (const [fleet, name] of [
    [source, "other"],
    [target, "demo"],
  ]) {
    fleet.bootstrap.spec.template.spec.preKubeadmCommands = ["true"];
    const machines = await fleet.machines();
    await fleet.apply(fleet.bootstrap, clusterOf(name, { pools: [workers("general", { replicas: 2 })] }));
    const after = await fleet.settled();
    expect([after.map(({ spec }) => spec.clusterName), gone(machines, after).length]).toEqual([Array(3).fill(name), 1]);
  }
  expect(await source.instances()).toHaveLength(6);
});
