import { Annotation, Machine, MachineDeployment, MachineSet, Node, Registry } from "@ironherd/core";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { applyMergePatch } from "../../src/api/json.ts";
import { forecastPool } from "../../src/controllers/machine-deployment/forecast.ts";
import { boundsOf } from "../../src/controllers/machine-deployment/rollout.ts";
import { planSets } from "../../src/controllers/machine-deployment/sets.ts";
import { newMachine, scaleSet } from "../../src/controllers/machine-set/scale.ts";
import { cluster, namesOf, newFleet, pool, runningFleet, simulated } from "../support/fleet.ts";

const rolling = (maxSurge?, maxUnavailable?) => ({
  rollout: { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge, maxUnavailable } } },
});

test.for([
  [10, undefined, undefined, 11, 10],
  [10, "25%", "25%", 13, 8],
  [10, 0, 0, 10, 9],
  [3, 0, "10%", 3, 2],
  [2, 0, 5, 2, 0],
  [0, "50%", 0, 0, 0],
])(
  "%i replicas with surge %s and unavailability %s allow at most %i and need %i available",
  ([replicas, surge, unavailable, most, leastAvailable]) => {
    expect(boundsOf(pool(replicas, rolling(surge, unavailable)))).toEqual({ replicas, most, leastAvailable });
  },
);

/**
 * The two controllers' decisions on a world that a schedule moves one step at a time. They keep no state
 * between steps, so cutting a step short is all that a crash can do to them.
 */
class World {
  members = [];
  peak = 0;
  #serial = 0;

  constructor(deployment) {
    this.deployment = { ...deployment, metadata: { ...deployment.metadata, uid: "pool" } };
    this.settle();
  }

  get machines() {
    return this.members.flatMap(({ machines }) => machines);
  }

  get available() {
    return this.machines.filter(({ metadata, status }) => status && !metadata.deletionTimestamp).length;
  }

  edit(spec) {
    this.deployment = applyMergePatch(this.deployment, { spec });
  }

  steer(writes = Infinity) {
    for (const change of planSets(this.deployment, this.members, ++this.#serial * 1_000).slice(0, writes)) {
      const member =
        this.members.find(({ set }) => set === change.set) ?? this.members[this.members.push({ machines: [] }) - 1];
      if (change.do === "delete") this.members.splice(this.members.indexOf(member), 1);
      else member.set = applyMergePatch(change.set, change.patch);
    }
  }

  scale(member, writes = Infinity) {
    const { create, remove } = scaleSet(member.set, member.machines);
    for (const machine of remove.slice(0, writes)) this.patch(machine, { metadata: { deletionTimestamp: "now" } });
    for (let made = 0; made < Math.min(create, writes); made++) {
      const machine = newMachine(member.set, String(++this.#serial));
      member.machines.push({
        ...machine,
        metadata: {
          ...machine.metadata,
          uid: machine.metadata.name,
          creationTimestamp: new Date(this.#serial * 1_000).toISOString(),
        },
      });
    }
    this.peak = Math.max(this.peak, this.machines.length);
  }

  /** As in a store, no object changes in place. */
  patch(machine, patch) {
    for (const member of this.members)
      member.machines = member.machines.map((one) => (one === machine ? applyMergePatch(one, patch) : one));
  }

  /** A booting Machine joins, or a leaving one is gone. */
  progress(machine) {
    if (machine.metadata.deletionTimestamp)
      for (const member of this.members) member.machines = member.machines.filter((other) => other !== machine);
    else this.patch(machine, { status: { nodeRef: {}, conditions: [{ type: "Available", status: "True" }] } });
  }

  settle() {
    for (let before, rounds = 0; before !== (before = JSON.stringify(this.members));) {
      if (++rounds > 200) throw new Error("it does not converge");
      this.steer();
      for (const member of this.members) this.scale(member);
      for (const machine of this.machines) this.progress(machine);
    }
  }

  /** The controllers' and the cloud's share of a schedule. */
  step({ act, pick, writes }) {
    const of = (items) => items[pick % items.length];
    if (act === "steer") this.steer(writes);
    if (act === "scale" && of(this.members)) this.scale(of(this.members), writes);
    if (act === "progress" && of(this.machines)) this.progress(of(this.machines));
  }
}

function forecastIn({ deployment, members }, before) {
  const owned = (object, { metadata: { uid } }) => ({
    ...object,
    metadata: { ...object.metadata, ownerReferences: [{ uid, controller: true }] },
  });
  const stored = {
    MachineSet: members.map(({ set }) => owned(set, deployment)),
    Machine: members.flatMap(({ set, machines }) => machines.map((machine) => owned(machine, set))),
  };
  const read = { list: async ({ kind }) => stored[kind] ?? [], now: () => 1e9 };
  return forecastPool(deployment, read, { before, cluster: { metadata: {}, spec: {} } }, new Registry());
}

describe("under any schedule", () => {
  const amount = fc.oneof(fc.nat(3), fc.constantFrom("25%", "50%"));
  const replicas = fc.nat(8);
  const version = fc.constantFrom("v1.1.0", "v1.2.0", "v1.3.0");
  const steps = (...acts) =>
    fc.array(
      fc.record({
        act: fc.constantFrom(...acts),
        pick: fc.nat(30),
        writes: fc.constantFrom(1, 2, Infinity),
        replicas,
        version,
      }),
      { maxLength: 120, size: "max" },
    );
  const WORK = ["steer", "steer", "scale", "scale", "scale", "progress", "progress", "progress"];
  const start = fc
    .tuple(replicas, amount, amount)
    .map(([size, surge, unavailable]) =>
      pool(size, { ...rolling(surge, unavailable), machine: { version: "v1.1.0" } }),
    );

  test("a rollout keeps its bounds through edits, failures and crashes, and converges", () => {
    fc.assert(
      fc.property(start, steps(...WORK, "edit", "fail"), (deployment, schedule) => {
        const world = new World(deployment);
        const { most, leastAvailable } = boundsOf(deployment);
        for (const step of schedule) {
          const failing = world.machines[step.pick % world.machines.length];
          if (step.act === "edit") world.edit({ template: { spec: { version: step.version } } });
          if (step.act === "fail" && failing) world.patch(failing, { status: null });
          const before = world.available;
          const failed = schedule.slice(0, schedule.indexOf(step)).some(({ act }) => act === "fail");
          world.step(step);
          expect(world.machines.length).toBeLessThanOrEqual(most);
          // A failure between the decision to shrink and the deletion is beyond any controller.
          expect(world.available).toBeGreaterThanOrEqual(failed ? 0 : Math.min(before, leastAvailable));
        }
        world.settle();
        expect(world.machines.map(({ spec }) => spec.version)).toEqual(
          Array(deployment.spec.replicas).fill(world.deployment.spec.template.spec.version),
        );
        expect(world.members).toHaveLength(1);
      }),
      { seed: 1, numRuns: 400 },
    );
  });

  test("with scaling in between it never exceeds the largest bound, and converges", () => {
    fc.assert(
      fc.property(start, steps(...WORK, "edit", "resize", "fail"), (deployment, schedule) => {
        const world = new World(deployment);
        let { most } = boundsOf(deployment);
        for (const step of schedule) {
          if (step.act === "edit") world.edit({ template: { spec: { version: step.version } } });
          if (step.act === "resize") world.edit({ replicas: step.replicas });
          if (step.act === "fail")
            world.machines.slice(0, step.pick % 3).forEach((machine) => world.patch(machine, { status: null }));
          most = Math.max(most, boundsOf(world.deployment).most);
          world.step(step);
          expect(world.machines.length).toBeLessThanOrEqual(most);
        }
        world.settle();
        const { spec } = world.deployment;
        expect(world.machines.map((machine) => machine.spec.version)).toEqual(
          Array(spec.replicas).fill(spec.template.spec.version),
        );
      }),
      { seed: 2, numRuns: 400 },
    );
  });

  test("what plan said is what happens", async () => {
    await fc.assert(
      fc.asyncProperty(
        start,
        replicas,
        version,
        fc.constantFrom("Random", "Oldest", "Newest"),
        steps(...WORK),
        async (deployment, size, next, order, schedule) => {
          const world = new World(deployment);
          const before = namesOf(world.machines);
          world.edit({ replicas: size, deletion: { order }, template: { spec: { version: next } } });
          const { create, changes, peak } = await forecastIn(world, deployment);
          for (const step of schedule) world.step(step);
          world.settle();

          const after = namesOf(world.machines);
          const named = (...actions) =>
            changes.flatMap(({ action, machines }) => (actions.includes(action) ? machines : [])).sort();
          expect(before.filter((name) => !after.includes(name))).toEqual(named("replace", "delete"));
          expect(after.filter((name) => !before.includes(name))).toHaveLength(create + named("replace").length);
          expect(world.peak).toBeLessThanOrEqual(peak);
          expect(peak).toBeLessThanOrEqual(Math.max(before.length, boundsOf(world.deployment).most));
        },
      ),
      { seed: 3, numRuns: 400 },
    );
  });
});

test("a template whose Machines never become available costs no more than maxUnavailable", () => {
  const world = new World(pool(5, rolling(2, 1)));
  world.edit({ template: { spec: { version: "v2.0.0" } } });
  for (let round = 0; round < 20; round++) {
    world.steer();
    for (const member of world.members) world.scale(member);
    for (const machine of world.machines) if (machine.metadata.deletionTimestamp) world.progress(machine);
  }
  expect([world.available, world.machines.length]).toEqual([4, 7]);
});

describe("with the real controllers", () => {
  const NEXT = { version: "v1.35.0" };
  const versions = (machines) =>
    machines
      .map(({ spec }) => spec.version.slice(3, 5))
      .sort()
      .join(" ");

  test("plan names the Machines that a change replaces and the field that causes it", async () => {
    const fleet = await runningFleet([pool(3)]);
    const before = namesOf(await fleet.machines());
    const edit = pool(4, { machine: NEXT });
    const plan = await fleet.plan(edit);
    expect(plan).toEqual({
      totals: { create: 1, replace: 3, update: 0, delete: 0 },
      notes: [],
      pools: [
        {
          cluster: "demo",
          kind: "MachineDeployment",
          namespace: "default",
          name: "pool",
          current: 3,
          peak: 5,
          create: 1,
          notes: [],
          changes: [
            {
              action: "replace",
              machines: before,
              causes: [{ field: "spec.template.spec.version", from: "v1.34.0", to: "v1.35.0" }],
            },
          ],
        },
      ],
    });
    expect(await fleet.plan(edit)).toEqual(plan);

    await fleet.apply(edit);
    expect(versions(await fleet.settled())).toBe("35 35 35 35");
    expect((await fleet.list(MachineSet)).map(({ metadata }) => metadata.annotations[Annotation.revision])).toEqual([
      "2",
    ]);
    expect((await fleet.plan(edit)).pools).toEqual([]);
  });

  test("plan tells in-place updates, deletions and edits that do nothing apart", async () => {
    const fleet = await runningFleet([pool(3)]);
    const [first, ...rest] = namesOf(await fleet.machines());
    const template = simulated("SimulatedMachineTemplate", "small", { template: { spec: { cpus: 16 } } });
    const { pools, notes } = await fleet.plan(template, pool(2, { marks: { labels: { team: "a" } } }));
    expect(pools[0].changes).toEqual([
      { action: "delete", machines: [first], causes: [{ field: "spec.replicas", from: 3, to: 2 }] },
      {
        action: "update",
        machines: rest,
        causes: [{ field: "spec.template.metadata.labels.team", from: undefined, to: "a" }],
      },
    ]);
    expect(notes).toEqual([
      expect.stringContaining("the edit to spec.template.spec.cpus reaches only Machines that are created later"),
    ]);
  });

  test("plan says that a new template for a lone MachineSet replaces nothing", async () => {
    const fleet = await runningFleet([pool(1, { kind: "MachineSet" })]);
    const { pools, notes } = await fleet.plan(pool(1, { kind: "MachineSet", machine: NEXT }));
    expect([pools, notes]).toEqual([[], [expect.stringContaining("reaches only Machines that are created later")]]);
  });

  test("a set with another manager's name and hash is kept, and nothing rolls", async () => {
    const fleet = await newFleet();
    const labels = { "cluster.x-k8s.io/deployment-name": "pool", "machine-template-hash": "2216-go7xk" };
    await fleet.apply(
      ...cluster(),
      pool(2, { kind: "MachineSet", name: "pool-go7xk", metadata: { labels }, marks: { labels } }),
    );
    const before = namesOf(await fleet.settled());
    await fleet.apply(pool(2, { machine: { version: "1.34.0" } }));
    expect(namesOf(await fleet.settled())).toEqual(before);
    expect(await fleet.list(MachineSet)).toMatchObject([{ metadata: { name: "pool-go7xk", labels } }]);
  });

  test.for(["34", "35"])(
    "in the middle of a rollout, the Machine of version %s with the delete annotation is the one that goes",
    async (minor) => {
      const gated = { ...NEXT, readinessGates: [{ conditionType: "Never" }] };
      const fleet = await runningFleet([pool(3, rolling(2, 0))]);
      await fleet.apply(pool(3, { ...rolling(2, 0), machine: gated }));
      await expect
        .poll(async () => versions((await fleet.machines()).filter(({ status }) => status?.nodeRef)))
        .toBe("34 34 34 35 35");
      const before = await fleet.machines();
      const marked = before.findLast(({ spec }) => spec.version.includes(minor)).metadata.name;

      await fleet.annotate(Machine, marked, { [Annotation.deleteMachine]: "now" });
      await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 2 } });
      await expect.poll(() => fleet.get(Machine, marked)).toBeUndefined();
      await fleet.quiet();
      expect((await fleet.machines()).filter(({ spec }) => spec.version.includes("34"))).toHaveLength(2);
    },
  );

  test("OnDelete replaces only what someone deletes, and marks outdated Nodes", async () => {
    const onDelete = { rollout: { strategy: { type: "OnDelete" } } };
    const fleet = await runningFleet([pool(2, onDelete)]);
    const [first, second] = await fleet.machines();
    expect((await fleet.plan(pool(2, { ...onDelete, machine: NEXT }))).pools[0].notes).toEqual([
      expect.stringContaining("2 outdated Machines will stay"),
    ]);
    await fleet.apply(pool(2, { ...onDelete, machine: NEXT }));
    await fleet.quiet();
    expect(versions(await fleet.settled())).toBe("34 34");
    expect((await (await fleet.nodes()).get(Node, second.status.nodeRef)).spec.taints).toEqual([
      { key: "node.cluster.x-k8s.io/outdated-revision", effect: "PreferNoSchedule" },
    ]);

    await fleet.delete(Machine, first.metadata.name);
    await expect.poll(async () => versions(await fleet.machines())).toBe("34 35");
  });

  test("a paused rollout scales and replaces nothing until it is resumed", async () => {
    const fleet = await runningFleet([pool(2)]);
    await fleet.apply(pool(3, { paused: true, machine: NEXT }));
    expect(versions(await fleet.settled())).toBe("34 34 34");
    await fleet.apply(pool(3, { machine: NEXT }));
    expect(versions(await fleet.settled())).toBe("35 35 35");
  });

  test("rollout.after replaces every Machine once, when its time has come", async () => {
    const fleet = await runningFleet([pool(2)]);
    const before = namesOf(await fleet.machines());
    const at = Math.ceil(fleet.clock.now() / 1_000) * 1_000 + 10_000;
    await fleet.apply(pool(2, { rollout: { after: new Date(at).toISOString() } }));
    await expect.poll(async () => namesOf(await fleet.machines()).filter((name) => before.includes(name))).toEqual([]);
    await fleet.settled();
    const [set] = await fleet.list(MachineSet);
    expect(Date.parse(set.metadata.creationTimestamp)).toBeGreaterThanOrEqual(at);
    expect(set.metadata.annotations[Annotation.revision]).toBe("2");
  });
});
