import { Annotation, Cluster, Label, Machine, MachineDeployment, MachineSet, Node, StoreError } from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate, SimulatedNetwork } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { deletionOrder } from "../../src/controllers/machine-set/scale.ts";
import { cluster, handWritten, intercepted, namesOf, newFleet, pool, runningFleet } from "../support/fleet.ts";

/** A store whose watches, of all kinds or of one, deliver nothing until they are released. */
function lagging(store, only?) {
  let release = () => {};
  let gate;
  const lag = {
    hold: () => void (gate = new Promise((resolve) => (release = resolve))),
    release: () => release(),
    store: intercepted(store, {
      async *watch(watch, type, options) {
        for await (const event of watch(type, options)) {
          if ((only ?? type) === type) await gate;
          yield event;
        }
      },
    }),
  };
  return lag;
}

function recording(store) {
  const writes = [];
  const record =
    (verb) =>
    (write, type, ...args) => (
      writes.push([verb, type.kind, args[0].name ?? args[0].metadata.name]),
      write(type, ...args)
    );
  return {
    writes,
    store: intercepted(store, { create: record("create"), patch: record("patch"), delete: record("delete") }),
  };
}

test("a deployment's Machines carry upstream's labels, owners and finalizers, and spread nowhere unasked", async () => {
  const fleet = await runningFleet([
    pool(1, { marks: { labels: { team: "a" }, annotations: { note: "b" } }, machine: { version: "1.34.0" } }),
  ]);
  const [[set], [machine], [infra]] = await Promise.all([MachineSet, Machine, SimulatedMachine].map(fleet.list));
  const hash = set.metadata.labels["machine-template-hash"];
  // Two releases must agree on this name, or each could make a set for the same template.
  expect(set.metadata.name).toBe("pool-130fb9d7");
  expect(machine).toMatchObject({
    metadata: {
      name: expect.stringMatching(new RegExp(`^pool-${hash}-\\w{5}$`)),
      labels: {
        team: "a",
        "cluster.x-k8s.io/cluster-name": "demo",
        "cluster.x-k8s.io/deployment-name": "pool",
        "cluster.x-k8s.io/set-name": set.metadata.name,
        "machine-template-hash": hash,
      },
      annotations: { note: "b" },
      finalizers: ["machine.cluster.x-k8s.io"],
      ownerReferences: [{ kind: "MachineSet", uid: set.metadata.uid, controller: true }],
    },
    spec: { version: "v1.34.0", providerID: infra.spec.providerID },
    status: { phase: "Running", initialization: { infrastructureProvisioned: true, bootstrapDataSecretCreated: true } },
  });
  expect(machine.spec.failureDomain).toBeUndefined();
  expect(infra.metadata).toMatchObject({
    annotations: { "cluster.x-k8s.io/cloned-from-name": "small" },
    finalizers: ["simulatedmachine.infrastructure.cluster.x-k8s.io"],
    ownerReferences: [{ kind: "Machine", uid: machine.metadata.uid, controller: true }],
  });
  expect(set.metadata).toMatchObject({
    finalizers: ["cluster.x-k8s.io/machineset"],
    annotations: { "machinedeployment.clusters.x-k8s.io/revision": "1" },
  });
  expect((await fleet.get(MachineDeployment, "pool")).status).toMatchObject({
    phase: "Running",
    replicas: 1,
    selector: "cluster.x-k8s.io/cluster-name=demo,cluster.x-k8s.io/deployment-name=pool",
  });
});

test("while every watch lags, one MachineSet is made and no Machine too many", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), pool(5));
  const lag = lagging(fleet.store);
  lag.hold();
  const { writes, store } = recording(lag.store);
  fleet.manage({ store });
  await fleet.settled();
  lag.release();
  await fleet.quiet();
  const count = (verb, kind) => writes.filter((write) => write[0] === verb && write[1] === kind).length;
  expect([count("create", "MachineSet"), count("create", "Machine"), count("delete", "Machine")]).toEqual([1, 5, 0]);
  expect(await fleet.instances()).toHaveLength(5);
});

test("a lost reply to a create, with the watch lagging too, makes no Machine too many", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), pool(3));
  const lag = lagging(fleet.store);
  lag.hold();
  let created = 0;
  const create = async (write, type, ...args) => {
    const object = await write(type, ...args);
    if (type === Machine && ++created <= 2) throw new StoreError("Unavailable", "connection reset");
    return object;
  };
  fleet.manage({ store: intercepted(lag.store, { create }) });
  await fleet.settled();
  expect(created).toBe(3);
});

describe("a selector that never matches the pool's own Machines", () => {
  const selector = { matchLabels: { tier: "gold" } };

  test("is refused by up", async () => {
    await expect((await newFleet()).apply(...cluster(), pool(2, { selector }))).rejects.toThrow(
      "spec.selector does not match spec.template.metadata.labels",
    );
  });

  test.for([MachineSet, MachineDeployment])("creates nothing where a $kind arrives another way", async (type) => {
    const fleet = await runningFleet([]);
    await fleet.store.create(type, pool(2, { selector, metadata: { namespace: "default" } }));
    await expect
      .poll(() => fleet.condition(type, "pool", "SpecAccepted"))
      .toMatchObject({ status: "False", message: expect.stringContaining("spec.selector") });
    await fleet.quiet();
    expect(await fleet.machines()).toEqual([]);
  });

  test("cannot be had by relabelling them: a set counts what it owns", async () => {
    const fleet = await runningFleet([pool(2, { kind: "MachineSet" })]);
    const before = namesOf(await fleet.machines());
    for (const name of before) await fleet.patch(Machine, name, { metadata: { labels: null } });
    await fleet.quiet();
    expect((await fleet.machines()).map(({ metadata }) => [metadata.name, metadata.labels[Label.setName]])).toEqual(
      before.map((name) => [name, "pool"]),
    );
  });
});

describe("scaling down", () => {
  const machine = (name, day, { annotations = {}, deleting = false, conditions = [], joined = true } = {}) => ({
    metadata: {
      name,
      annotations,
      creationTimestamp: `2030-01-0${day}T00:00:00Z`,
      deletionTimestamp: deleting ? "now" : undefined,
    },
    spec: {},
    status: { conditions, nodeRef: joined ? { name } : undefined },
  });
  const machines = [
    machine("b", 1),
    machine("a", 2),
    machine("c", 3),
    machine("sick", 4, { conditions: [{ type: "NodeHealthy", status: "False" }] }),
    machine("booting", 5, { joined: false }),
    machine("updating", 1, { conditions: [{ type: "Updating", status: "True" }] }),
    machine("marked", 1, { annotations: { [Annotation.deleteMachine]: "" } }),
    machine("leaving", 1, { deleting: true }),
  ];

  test.for([
    [undefined, "booting sick a b c"],
    ["Oldest", "sick booting b a c"],
    ["Newest", "booting sick c a b"],
  ])("follows upstream's order with the policy %s", ([order, rest]) => {
    const names = deletionOrder(pool(0, { deletion: { order } }), machines).map(({ metadata }) => metadata.name);
    expect(names.join(" ")).toBe(`leaving marked updating ${rest}`);
  });

  test("takes the marked Machine even if the mark has not come through the watch", async () => {
    const fleet = await newFleet();
    await fleet.apply(...cluster(), pool(3));
    const lag = lagging(fleet.store, Machine);
    fleet.manage({ store: lag.store });
    const [a, b, marked] = namesOf(await fleet.settled());
    lag.hold();
    await fleet.annotate(Machine, marked, { [Annotation.deleteMachine]: "now" });
    await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 2 } });
    expect(namesOf(await fleet.settled())).toEqual([a, b]);
  });
});

test("a deployment with a field that is refused neither grows nor rolls, and still shrinks", async () => {
  const fleet = await runningFleet([pool(3)]);
  const before = namesOf(await fleet.machines());
  await fleet.patch(MachineDeployment, "pool", {
    spec: { replicas: 5, overlay: true, template: { spec: { version: "v1.35.0" } } },
  });
  await expect
    .poll(() => fleet.condition(MachineDeployment, "pool", "SpecAccepted"))
    .toMatchObject({ status: "False" });
  await fleet.quiet();
  expect(namesOf(await fleet.machines())).toEqual(before);
  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 2 } });
  await expect.poll(async () => namesOf(await fleet.machines())).toEqual(before.slice(1));
});

test("a spread pool stays level over the failure domains as it grows, shrinks and rolls", async () => {
  const spread = (replicas, version = "v1.34.0") =>
    pool(replicas, { machine: { version }, metadata: { annotations: { [Annotation.spread]: "true" } } });
  const fleet = await runningFleet([spread(7)]);
  const loads = async () => {
    const machines = await fleet.settled();
    return ["zone-a", "zone-b", "zone-c"]
      .map((zone) => machines.filter(({ status }) => status.failureDomain === zone).length)
      .sort();
  };
  expect(await loads()).toEqual([2, 2, 3]);
  await fleet.apply(spread(3));
  expect(await loads()).toEqual([1, 1, 1]);
  await fleet.apply(spread(4, "v1.35.0"));
  expect(await loads()).toEqual([1, 1, 2]);
});

test("a set takes back its own orphans, and never a hand-written Machine", async () => {
  const fleet = await runningFleet([pool(1, { kind: "MachineSet" }), ...handWritten("mine")]);
  const [, own] = namesOf(await fleet.machines());
  await fleet.annotate(MachineSet, "pool", { [Annotation.paused]: "" });
  await expect.poll(() => fleet.condition(MachineSet, "pool", "Paused")).toMatchObject({ status: "True" });
  await fleet.patch(Machine, own, { metadata: { ownerReferences: null } });
  await fleet.quiet();
  await fleet.annotate(MachineSet, "pool", { [Annotation.paused]: null });
  await fleet.quiet();
  expect(namesOf(await fleet.machines())).toEqual(["mine", own]);

  await fleet.patch(MachineSet, "pool", { spec: { replicas: 0 } });
  expect(namesOf(await fleet.settled())).toEqual(["mine"]);
});

test("a pool that is deleted with --cascade=orphan keeps its Machines", async () => {
  const fleet = await runningFleet([pool(1, { kind: "MachineSet" })]);
  const [name] = namesOf(await fleet.machines());
  // The test plays the API server and its garbage collector.
  await fleet.patch(MachineSet, "pool", { metadata: { finalizers: ["cluster.x-k8s.io/machineset", "orphan"] } });
  await fleet.delete(MachineSet, "pool");
  await fleet.quiet();
  await fleet.patch(Machine, name, { metadata: { ownerReferences: null } });
  await expect.poll(async () => (await fleet.get(MachineSet, "pool")).metadata.finalizers).toEqual(["orphan"]);
  await fleet.patch(MachineSet, "pool", { metadata: { finalizers: null } });
  expect(namesOf(await fleet.settled())).toEqual([name]);
});

test("replicas that are not declared start at the autoscaler's minimum, and survive being taken out of the manifest", async () => {
  const annotations = { [Annotation.minSize]: "2", [Annotation.maxSize]: "9" };
  const fleet = await runningFleet([pool(undefined, { metadata: { annotations } })]);
  expect(await fleet.machines()).toHaveLength(2);
  await fleet.apply(pool(4, { metadata: { annotations } }));
  await fleet.settled();
  await fleet.apply(pool(undefined, { metadata: { annotations } }));
  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: null } });
  expect(await fleet.settled()).toHaveLength(4);
});

test("a paused cluster acknowledges the pause everywhere, and then nothing changes, deletions included", async () => {
  const fleet = await runningFleet([pool(2)]);
  const [first, second] = namesOf(await fleet.machines());
  await fleet.patch(Cluster, "demo", { spec: { paused: true } });
  const everything = async () =>
    (
      await Promise.all(
        [Cluster, MachineDeployment, MachineSet, Machine, SimulatedMachine, SimulatedCluster].map(fleet.list),
      )
    ).flat();
  await expect
    .poll(async () =>
      (await everything()).map(({ status }) => status.conditions.find(({ type }) => type === "Paused").status),
    )
    .toEqual(Array(8).fill("True"));

  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 3 } });
  await fleet.delete(Machine, first);
  await fleet.quiet();
  expect([namesOf(await fleet.machines()), (await fleet.instances()).length]).toEqual([[first, second], 2]);

  await fleet.patch(Cluster, "demo", { spec: { paused: null } });
  const after = namesOf(await fleet.settled());
  expect([after.length, after.includes(first)]).toEqual([3, false]);
  await expect
    .poll(async () =>
      (await everything()).filter(({ status }) =>
        status.conditions.some(({ type, status }) => type === "Paused" && status === "True"),
      ),
    )
    .toEqual([]);
});

test("a cluster goes in order: workers, control plane, infrastructure, and nothing stays", async () => {
  const fleet = await newFleet();
  await fleet.apply(
    ...cluster(),
    pool(2),
    ...handWritten("worker"),
    ...handWritten("control", { labels: { [Label.controlPlane]: "" } }),
  );
  const present = [];
  const remove = async (write, type, ref, options) => {
    if (ref.name === "control" || type === SimulatedCluster) present.push([type.kind, namesOf(await fleet.machines())]);
    return write(type, ref, options);
  };
  fleet.manage({ store: intercepted(fleet.store, { delete: remove }) });
  await fleet.settled();
  await expect
    .poll(async () => (await fleet.get(Cluster, "demo")).status)
    .toMatchObject({
      phase: "Provisioned",
      initialization: { controlPlaneInitialized: true },
      controlPlane: { desiredReplicas: 1, readyReplicas: 1 },
      workers: { desiredReplicas: 3, readyReplicas: 3 },
    });
  const nodes = await fleet.nodes();

  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
  expect(present).toEqual([
    ["Machine", ["control"]],
    ["SimulatedMachine", ["control"]],
    ["SimulatedCluster", []],
  ]);
  const left = [
    fleet.instances(),
    fleet.list(SimulatedMachineTemplate),
    fleet.cloud.list(SimulatedNetwork),
    nodes.list(Node),
  ];
  expect((await Promise.all(left)).flatMap((result) => result.items ?? result)).toEqual([]);
  expect(fleet.errors).toEqual([]);
});

test("a manager for named clusters touches no other", async () => {
  const fleet = await newFleet();
  const other = JSON.parse(
    JSON.stringify(
      [...cluster(), pool(1, { name: "other" })].filter(({ metadata }) => ["demo", "other"].includes(metadata.name)),
    ).replaceAll("demo", "other"),
  );
  await fleet.apply(...cluster(), pool(1), ...other);
  const { writes, store } = recording(fleet.store);
  fleet.manage({ store, clusters: [{ namespace: "default", name: "demo" }] });
  await fleet.settled();
  await fleet.quiet();
  expect(writes.filter(([, , name]) => name.startsWith("other"))).toEqual([]);
  expect(await fleet.instances()).toHaveLength(1);
});

test("a fleet at rest is not written to, not even by a new manager", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), pool(3), ...handWritten("one"));
  const first = fleet.manage();
  await fleet.settled();
  await expect.poll(async () => (await fleet.get(Cluster, "demo")).status.workers.availableReplicas).toBe(4);
  await fleet.quiet();
  await first.stop();
  const { writes, store } = recording(fleet.store);
  fleet.manage({ store });
  await fleet.quiet();
  expect(writes).toEqual([]);
});
