import { Cluster, Machine, MachineDeployment, Node, StoreError } from "@ironherd/core";
import { expect, test } from "vitest";
import {
  cluster,
  handWritten,
  INFRA,
  namesOf,
  newFleet,
  pool,
  runningFleet,
  simulatedWith,
  simulatedWithWorkload,
} from "../support/fleet.ts";

async function linked(objects = handWritten("one"), options = {}) {
  const fleet = await runningFleet(objects, options);
  const nodes = await fleet.nodes();
  const [machine] = await fleet.machines();
  const ref = machine.status.nodeRef;
  return {
    ...fleet,
    nodes,
    machine,
    ref,
    node: () => nodes.get(Node, ref),
    says: async (type) => (await fleet.condition(Machine, machine.metadata.name, type)).message,
  };
}

test("labels, annotations, taints and timeouts reach Machines and Nodes in place, and are taken back", async () => {
  const marks = {
    labels: { "node-role.kubernetes.io/worker": "", "x.node.cluster.x-k8s.io/rack": "1", private: "yes" },
    annotations: { "node.cluster.x-k8s.io/note": "a", private: "yes" },
  };
  const taints = [
    { key: "always", effect: "NoSchedule", propagation: "Always" },
    { key: "once", effect: "NoSchedule", propagation: "OnInitialization" },
  ];
  const fleet = await linked([pool(1, { marks, machine: { taints } })]);
  const first = await fleet.node();
  expect(first.metadata.labels).toEqual({ "node-role.kubernetes.io/worker": "", "x.node.cluster.x-k8s.io/rack": "1" });
  expect(first.metadata.annotations).toMatchObject({
    "node.cluster.x-k8s.io/note": "a",
    "cluster.x-k8s.io/machine": fleet.machine.metadata.name,
    "cluster.x-k8s.io/cluster-name": "demo",
    "cluster.x-k8s.io/cluster-namespace": "default",
    "cluster.x-k8s.io/owner-kind": "MachineSet",
  });
  expect(first.spec.taints.map(({ key }) => key)).toEqual(["always", "once"]);

  const taintKeys = async () => (await fleet.node()).spec.taints.map(({ key }) => key);
  await fleet.nodes.patch(Node, fleet.ref, {
    metadata: { labels: { theirs: "1" } },
    spec: { taints: [{ key: "theirs", effect: "NoExecute" }] },
  });
  await fleet.patch(Machine, fleet.machine.metadata.name, { metadata: { labels: { theirs: "1" } } });
  await expect.poll(taintKeys).toEqual(["theirs", "always"]);

  await fleet.apply(pool(1, { machine: { deletion: { nodeDrainTimeoutSeconds: 5 } } }));
  await expect.poll(taintKeys).toEqual(["theirs"]);
  expect((await fleet.node()).metadata.labels).toEqual({ theirs: "1" });
  const [{ metadata, spec }] = await fleet.machines();
  expect([metadata.uid, metadata.labels.theirs, metadata.labels.private, spec.deletion]).toEqual([
    fleet.machine.metadata.uid,
    "1",
    undefined,
    { nodeDrainTimeoutSeconds: 5 },
  ]);
});

test("a Machine says what is wrong with its Node", async () => {
  const fleet = await linked();
  const { providerID } = fleet.machine.spec;
  await fleet.nodes.patch(
    Node,
    fleet.ref,
    { status: { conditions: [{ type: "Ready", status: "False", message: "no CNI" }] } },
    { subresource: "status" },
  );
  await expect.poll(() => fleet.says("Ready")).toBe(`Node ${fleet.ref.name} is not Ready: no CNI`);

  await fleet.nodes.create(Node, { metadata: { name: "twin" }, spec: { providerID } });
  await expect.poll(() => fleet.says("NodeReady")).toContain(`Several Nodes claim to be ${providerID}`);

  for (const name of ["twin", fleet.ref.name]) await fleet.nodes.delete(Node, { name });
  await expect.poll(() => fleet.says("NodeReady")).toBe(`Node ${fleet.ref.name} has been deleted`);
});

test("a Machine with a stale twin of its Node still drains and deletes its own", async () => {
  const fleet = await linked();
  await fleet.nodes.create(Node, { metadata: { name: "twin" }, spec: { providerID: fleet.machine.spec.providerID } });
  await expect.poll(() => fleet.says("NodeReady")).toContain("Several Nodes");
  await fleet.delete(Machine, "one");
  await expect.poll(fleet.machines).toEqual([]);
  expect(await fleet.node()).toBeUndefined();
});

/** Instances whose Nodes the test registers itself, or not at all. */
const withoutNodes = (rest = {}) => {
  const provider = simulatedWith((driver, { identity }) => {
    const instance = { providerID: "metal://region/host-1", state: "running", identity };
    return { ...driver, create: async () => instance, observe: async () => [instance] };
  });
  return { ...provider, machine: { ...provider.machine, ...rest } };
};

test("provider IDs must be equal, and a near miss is named with both", async () => {
  const fleet = await newFleet({ providers: [withoutNodes()] });
  await fleet.apply(...cluster(), ...handWritten("one"));
  await fleet.settled("provisioned");
  await (await fleet.nodes()).create(Node, { metadata: { name: "near" }, spec: { providerID: "metal:///host-1" } });
  await expect
    .poll(async () => (await fleet.condition(Machine, "one", "NodeReady")).message)
    .toMatch(/metal:\/\/region\/host-1; Node near has metal:\/\/\/host-1/);
  expect((await fleet.get(Machine, "one")).status.nodeRef).toBeUndefined();
});

test("a Node that the provider recognises is given its provider ID", async () => {
  const fleet = await newFleet({
    providers: [withoutNodes({ recognizesNode: (infra, node) => node.metadata.labels?.host === infra.metadata.name })],
  });
  await fleet.apply(...cluster(), ...handWritten("one"));
  await fleet.settled("provisioned");
  const nodes = await fleet.nodes();
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  for (const host of ["two", "one"]) await nodes.create(Node, { metadata: { name: host, labels: { host } }, status });
  await fleet.settled();
  expect((await nodes.list(Node)).items.map(({ spec }) => spec?.providerID)).toEqual([
    "metal://region/host-1",
    undefined,
  ]);
});

test("readiness gates and minReadySeconds hold a Machine back", async () => {
  const fleet = await newFleet();
  await fleet.apply(
    ...cluster(),
    pool(1, { machine: { minReadySeconds: 5, readinessGates: [{ conditionType: "Warm" }] } }),
  );
  const [{ metadata }] = await fleet.settled("provisioned");
  await expect
    .poll(async () => (await fleet.condition(Machine, metadata.name, "Ready")).message)
    .toBe("Waiting for the condition Warm");

  const { status } = await fleet.get(Machine, metadata.name);
  await fleet.store.patch(
    Machine,
    metadata,
    { status: { conditions: [...status.conditions, { type: "Warm", status: "True" }] } },
    { subresource: "status" },
  );
  await expect.poll(() => fleet.condition(MachineDeployment, "pool", "Available")).toMatchObject({ status: "True" });
  const [ready, available] = await Promise.all(
    ["Ready", "Available"].map((type) => fleet.condition(Machine, metadata.name, type)),
  );
  expect(Date.parse(available.lastTransitionTime) - Date.parse(ready.lastTransitionTime)).toBeGreaterThanOrEqual(5_000);
});

test("hooks hold a deletion before the drain and before the instance goes", async () => {
  const hooks = ["pre-drain", "pre-terminate"].map((stage) => `${stage}.delete.hook.machine.cluster.x-k8s.io/backup`);
  const fleet = await linked(
    handWritten("one", { annotations: Object.fromEntries(hooks.map((hook) => [hook, "someone"])) }),
  );
  await fleet.delete(Machine, "one");
  for (const [index, hook] of hooks.entries()) {
    await expect.poll(() => fleet.says("Deleting")).toContain(hook);
    expect([(await fleet.node()).spec.unschedulable, (await fleet.instances()).length]).toEqual([
      [undefined, true][index],
      1,
    ]);
    await fleet.annotate(Machine, "one", { [hook]: null });
  }
  await expect.poll(fleet.machines).toEqual([]);
  expect([await fleet.node(), await fleet.instances()]).toEqual([undefined, []]);
});

test("a drained Machine's instance goes after its last hook, even if that has stopped the API server", async () => {
  const hook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/leave-etcd";
  let serving = true;
  const list = (original, ...args) =>
    serving ? original(...args) : Promise.reject(new StoreError("Unavailable", "etcd is gone"));
  const providers = [simulatedWithWorkload({ list })];
  const fleet = await linked(handWritten("one", { annotations: { [hook]: "" } }), { providers });
  await fleet.delete(Machine, "one");
  await expect.poll(() => fleet.says("Deleting")).toContain(hook);
  serving = false;
  await fleet.annotate(Machine, "one", { [hook]: null });
  await expect.poll(fleet.instances, { timeout: 20_000 }).toEqual([]);
});

test("a volume that never detaches and a Node that cannot be deleted each hold a Machine until their timeout", async () => {
  const refuse = () => Promise.reject(new StoreError("Forbidden", "Nodes are precious"));
  const providers = [simulatedWithWorkload({ delete: refuse })];
  const fleet = await linked(handWritten("one", {}, { deletion: { nodeDeletionTimeoutSeconds: 0 } }), { providers });
  const limit = (deletion) => fleet.patch(Machine, "one", { spec: { deletion } });
  await fleet.nodes.patch(
    Node,
    fleet.ref,
    { status: { volumesAttached: [{ name: "disk" }] } },
    { subresource: "status" },
  );
  // Its own watch must have brought the volume before the deletion begins.
  await fleet.nodes.patch(
    Node,
    fleet.ref,
    { status: { conditions: [{ type: "Ready", status: "False" }] } },
    { subresource: "status" },
  );
  await expect.poll(() => fleet.says("Ready")).toContain("is not Ready");

  await fleet.delete(Machine, "one");
  await expect.poll(() => fleet.says("Deleting")).toContain("to detach disk");
  await limit({ nodeVolumeDetachTimeoutSeconds: 1 });
  await expect.poll(() => fleet.says("Deleting")).toBe("Nodes are precious");
  expect(await fleet.instances()).toEqual([]);
  await limit({ nodeDeletionTimeoutSeconds: 1 });
  await expect.poll(fleet.machines).toEqual([]);
});

test.for([
  ["v1beta1", { ready: true }, { ready: true, dataSecretName: "data" }],
  [
    "v1beta2",
    { initialization: { provisioned: true } },
    { initialization: { dataSecretCreated: true }, dataSecretName: "data" },
  ],
])(
  "providers that no plugin claims work through the %s field contract alone",
  async ([, provisioned, bootstrapped]) => {
    const fleet = await newFleet({ providers: [] });
    const type = (kind) => ({
      group: INFRA,
      version: "v1",
      kind,
      plural: `${kind.toLowerCase()}s`,
      namespaced: true,
      hasStatus: true,
    });
    const [GoCluster, GoMachine, GoConfig] = ["GoCluster", "GoMachine", "GoConfig"].map(type);
    const create = (of, name, spec) => fleet.store.create(of, { metadata: { namespace: "default", name }, spec });
    const report = (of, name, status) =>
      fleet.store.patch(of, { namespace: "default", name }, { status }, { subresource: "status" });
    const ref = (kind, name) => ({ apiGroup: INFRA, kind, name });
    await create(GoCluster, "demo", { controlPlaneEndpoint: { host: "api.test", port: 443 } });
    for (const of of [GoMachine, GoConfig]) {
      await create(type(`${of.kind}Template`), "t", { template: { spec: { theirs: { deep: 1 } } } });
      // The embedded store learns of a kind from its first object.
      await fleet.store.delete(of, (await create(of, "first", {})).metadata);
    }
    const machine = {
      infrastructureRef: ref("GoMachineTemplate", "t"),
      bootstrap: { configRef: ref("GoConfigTemplate", "t") },
    };
    await fleet.apply(cluster({ infrastructureRef: ref("GoCluster", "demo") })[0], pool(1, { machine }));
    fleet.manage();

    await expect
      .poll(() => fleet.list(GoMachine))
      .toMatchObject([{ spec: { theirs: { deep: 1 } }, metadata: { ownerReferences: [{ kind: "Machine" }] } }]);
    const [name] = namesOf(await fleet.machines());
    await report(GoCluster, "demo", provisioned);
    await report(GoConfig, name, bootstrapped);
    await fleet.patch(GoMachine, name, { spec: { providerID: "go:///1" } });
    await report(GoMachine, name, provisioned);
    expect(await fleet.settled("provisioned")).toMatchObject([
      { spec: { providerID: "go:///1", bootstrap: { dataSecretName: "data" } } },
    ]);
    expect((await fleet.get(Cluster, "demo")).spec.controlPlaneEndpoint).toEqual({ host: "api.test", port: 443 });

    await fleet.delete(Cluster, "demo");
    await expect
      .poll(async () => (await Promise.all([Cluster, GoCluster, GoMachine, GoConfig].map(fleet.list))).flat())
      .toEqual([]);
  },
);
