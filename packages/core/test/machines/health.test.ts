import {
  Annotation,
  Machine,
  MachineDeployment,
  MachineHealthCheck,
  Node,
  ProviderError,
  StoreError,
} from "@ironherd/core";
import { SimulatedInstance } from "@ironherd/core/testing";
import { eventually } from "@ironherd/tools";
import { describe, expect, test } from "vitest";
import { diagnose } from "../../src/controllers/health-check/diagnosis.ts";
import { afterRepairing, assess } from "../../src/controllers/health-check/limits.ts";
import {
  cluster,
  fastClock,
  healthCheck,
  namesOf,
  newFleet,
  pool,
  runningFleet,
  simulatedWith,
  simulatedWithWorkload,
} from "../support/fleet.ts";

const MINUTE = 60_000;
const time = (minutes) => new Date(minutes * MINUTE).toISOString();
const condition = (type, status, minutes = 0, reason = "") => ({
  type,
  status,
  reason,
  lastTransitionTime: time(minutes),
});
const checks = { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 300 }] };

const machine = ({ joined = true, conditions = [], born = 0, ...metadata } = {}) => ({
  metadata: { name: "m", creationTimestamp: time(born), ownerReferences: [{ controller: true }], ...metadata },
  spec: {},
  status: { nodeRef: joined ? { name: "n" } : undefined, conditions },
});

describe("at minute 20, a Machine", () => {
  const node = (...conditions) => ({ status: { conditions } });
  const booting = (more = {}) => machine({ joined: false, ...more });
  const cloud = (status, reason) => ({ conditions: [condition("InfrastructureReady", status, 15, reason)] });

  test.for([
    ["with a Ready Node is healthy", machine(), node(condition("Ready", "True")), {}, "healthy"],
    ["whose Node has just failed has time", machine(), node(condition("Ready", "False", 18)), {}, "unproven 23"],
    ["whose Node failed long ago is unhealthy", machine(), node(condition("Ready", "False", 15)), {}, "UnhealthyNode"],
    [
      "whose Node was out of sight gets its time again",
      machine(),
      node(condition("Ready", "False")),
      { reconnectedAt: 19 * MINUTE },
      "unproven 24",
    ],
    ["whose Node is gone is unhealthy", machine(), undefined, {}, "NodeDeleted"],
    ["that never joined is unhealthy", booting(), undefined, {}, "NodeStartupTimeout"],
    [
      "is not judged by a manager that has only just started",
      booting(),
      undefined,
      { watchingSince: 20 * MINUTE },
      "unproven 21",
    ],
    ["can be exempt", booting({ annotations: { [Annotation.skipRemediation]: "" } }), undefined, {}, "unproven"],
    ["counts its start from its launch", booting(cloud("True")), undefined, {}, "unproven 25"],
    ["counts its start from the control plane's", booting(), undefined, { controlPlaneAt: 12 * MINUTE }, "unproven 22"],
    ["is not judged without a control plane", booting(), undefined, { controlPlaneAt: undefined }, "unproven"],
    [
      "may take for ever if so declared",
      booting(),
      undefined,
      { checks: { nodeStartupTimeoutSeconds: 0 } },
      "unproven",
    ],
    [
      "whose instance is lost is unhealthy at once",
      machine(cloud("False", "InstanceLost")),
      node(),
      {},
      "InstanceLost",
    ],
    ["is spared while the cloud cannot be asked", machine(cloud("Unknown", "Transient")), undefined, {}, "unproven"],
    ["is spared while launches are unauthorized", booting(cloud("False", "Unauthorized")), undefined, {}, "unproven"],
    [
      "can be asked to be repaired",
      machine({ annotations: { [Annotation.remediateMachine]: "" } }),
      node(),
      {},
      "HasRemediateAnnotation",
    ],
    [
      "can be judged by a condition of its own",
      machine({ conditions: [condition("Disk", "False")] }),
      node(),
      { checks: { unhealthyMachineConditions: [{ type: "Disk", status: "False", timeoutSeconds: 0 }] } },
      "UnhealthyMachine",
    ],
  ])("%s", ([, patient, itsNode, circumstances, expected]) => {
    const { is, reason, until } = diagnose(patient, itsNode, {
      checks,
      now: 20 * MINUTE,
      infrastructureAt: 0,
      controlPlaneAt: 0,
      reconnectedAt: 0,
      watchingSince: 0,
      ...circumstances,
    });
    expect(reason ?? [is, until / MINUTE].filter(Boolean).join(" ")).toBe(expected);
  });
});

test.for([
  [{}, 4, 4],
  [{ unhealthyLessThanOrEqualTo: 3 }, 2, 2],
  [{ unhealthyLessThanOrEqualTo: 2 }, 2, 0],
  [{ unhealthyLessThanOrEqualTo: "39%" }, 3, 0],
  [{ unhealthyInRange: "[3-4]", unhealthyLessThanOrEqualTo: 0 }, 2, 2],
  [{ unhealthyInRange: "[3-4]" }, 1, 0],
])("with %j, one booting and %i sick of ten, %i are repaired", ([triggerIf, sick, repaired]) => {
  const targets = Array.from({ length: 10 }, (_, index) => ({
    machine: machine(),
    diagnosis: { is: index < sick ? "unhealthy" : index === 9 ? "unproven" : "healthy" },
  }));
  expect(assess(healthCheck({ remediation: { triggerIf } }), targets, MINUTE).newRepairs).toHaveLength(repaired);
});

test("each replacement that fails waits twice as long, up to an hour, and a quiet spell ends the streak", () => {
  let [now, streak] = [MINUTE, { length: 0, lastAt: -Infinity }];
  const waits = Array.from({ length: 9 }, () => {
    const replacement = machine({ born: now / MINUTE });
    const check = healthCheck();
    if (streak.length > 0)
      check.metadata.annotations = { [Annotation.repairs]: `${streak.length} until ${time(streak.lastAt / MINUTE)}` };
    const { newRepairs, recheckAt } = assess(check, [{ machine: replacement, diagnosis: { is: "unhealthy" } }], now);
    const waitMs = newRepairs.length > 0 ? 0 : recheckAt - now;
    streak = afterRepairing([replacement], streak, (now += waitMs));
    return waitMs / MINUTE;
  });
  expect(waits).toEqual([0, 1, 2, 4, 8, 16, 32, 60, 60]);
  expect(afterRepairing([machine({ born: now / MINUTE })], streak, now + 180 * MINUTE).length).toBe(1);
});

describe("in a running fleet", () => {
  const atOnce = { checks: { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 0 }] } };
  const HOOK = "pre-drain.delete.hook.machine.cluster.x-k8s.io/test";
  const setReady = async (fleet, { status: { nodeRef } }, status) =>
    (await fleet.nodes()).patch(
      Node,
      nodeRef,
      { status: { conditions: [{ type: "Ready", status }] } },
      { subresource: "status" },
    );

  test("an instance that vanished is replaced, and no other", async () => {
    const fleet = await runningFleet([pool(2), healthCheck()], { clock: fastClock(100) });
    const [lost, kept] = await fleet.machines();
    await fleet.cloud.delete(SimulatedInstance, { name: lost.spec.providerID.split("/").at(-1) });
    await expect.poll(() => fleet.get(Machine, lost.metadata.name)).toBeUndefined();
    expect(namesOf(await fleet.settled())).toContain(kept.metadata.name);
    expect(await fleet.instances()).toHaveLength(2);
  });

  test("maxInFlight queues repairs, and a Machine that recovers in the queue is spared", async () => {
    const fleet = await runningFleet([
      pool(3, { remediation: { maxInFlight: 1 }, marks: { annotations: { [HOOK]: "" } } }),
      healthCheck(atOnce),
    ]);
    const sick = (await fleet.machines()).slice(0, 2);
    for (const one of sick) await setReady(fleet, one, "False");
    await expect
      .poll(() => Promise.all(sick.map(({ metadata }) => fleet.condition(Machine, metadata.name, "OwnerRemediated"))))
      .toMatchObject([{}, {}]);
    await fleet.quiet();
    const now = await Promise.all(sick.map(({ metadata }) => fleet.get(Machine, metadata.name)));
    const [queued, ...others] = now.filter(({ metadata }) => !metadata.deletionTimestamp);
    expect([Boolean(queued), others]).toEqual([true, []]);

    await setReady(fleet, queued, "True");
    await expect
      .poll(() => fleet.condition(Machine, queued.metadata.name, "HealthCheckSucceeded"))
      .toMatchObject({ status: "True" });
    await fleet.apply(pool(3, { remediation: { maxInFlight: 1 } }));
    expect(namesOf(await fleet.settled())).toContain(queued.metadata.name);
  });

  test("a Machine that joins while another's repair is being confirmed is not taken to have lost its Node", async () => {
    let meanwhile;
    const list = async (read, type, options) => {
      const page = await read(type, options);
      const work = type === Node && options.limit > 1 ? meanwhile : undefined;
      if (work) meanwhile = undefined;
      await work?.();
      return page;
    };
    const fleet = await runningFleet([pool(1), healthCheck(atOnce)], {
      providers: [simulatedWithWorkload({ list })],
    });
    const [sick] = await fleet.machines();
    let joined;
    meanwhile = async () => {
      await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 2 } });
      joined = await eventually("a new Node", async () =>
        (await fleet.machines()).find(({ metadata, status }) => status?.nodeRef && metadata.uid !== sick.metadata.uid),
      );
    };
    await setReady(fleet, sick, "False");
    await expect.poll(() => fleet.get(Machine, sick.metadata.name)).toBeUndefined();
    expect(namesOf(await fleet.settled())).toContain(joined.metadata.name);
  });

  test("nothing is repaired while the Nodes cannot be seen, even before that is known", async () => {
    let cutOff = false;
    const refuse = (call, ...args) =>
      cutOff ? Promise.reject(new StoreError("Unavailable", "no route")) : call(...args);
    const providers = [simulatedWithWorkload({ list: refuse, get: refuse })];
    const fleet = await runningFleet([pool(3), healthCheck(atOnce)], { providers, clock: fastClock(20) });
    const before = await fleet.machines();
    cutOff = true;
    for (const one of before) await setReady(fleet, one, "False");
    await expect
      .poll(() => fleet.condition(MachineHealthCheck, "check", "RemediationAllowed"))
      .toMatchObject({ status: "False", message: expect.stringContaining("no route") });

    for (const one of before) await setReady(fleet, one, "True");
    cutOff = false;
    await expect
      .poll(() => fleet.condition(MachineHealthCheck, "check", "RemediationAllowed"))
      .toMatchObject({ status: "True" });
    expect(namesOf(await fleet.settled())).toEqual(namesOf(before));
  });

  test("nothing is repaired while the cloud cannot be asked", async () => {
    let throttled = false;
    const provider = simulatedWith((driver) =>
      throttled ? { ...driver, observe: () => Promise.reject(new ProviderError("Throttled", "slow down")) } : driver,
    );
    const fleet = await runningFleet([pool(1), healthCheck(atOnce)], { providers: [provider], clock: fastClock(100) });
    const [only] = await fleet.machines();
    throttled = true;
    await expect
      .poll(() => fleet.condition(Machine, only.metadata.name, "InfrastructureReady"))
      .toMatchObject({ status: "Unknown", reason: "Throttled" });
    await setReady(fleet, only, "False");
    await expect.poll(async () => (await fleet.get(MachineHealthCheck, "check")).status.currentHealthy).toBe(0);
    expect((await fleet.get(Machine, only.metadata.name)).metadata.deletionTimestamp).toBeUndefined();
    throttled = false;
    await expect.poll(() => fleet.get(Machine, only.metadata.name)).toBeUndefined();
  });

  test("a template that never gives a Node is not burnt through", async () => {
    const fleet = await newFleet({
      clock: fastClock(50),
      providers: [
        simulatedWith((driver) => ({
          ...driver,
          create: () => Promise.reject(new ProviderError("InvalidSpec", "no such image")),
        })),
      ],
    });
    await fleet.apply(...cluster(), pool(1), healthCheck({ checks: { nodeStartupTimeoutSeconds: 1 } }));
    fleet.manage();
    const messages = async () =>
      (await fleet.machines()).flatMap(({ status }) => status?.conditions.map(({ message }) => message)).join();
    await expect
      .poll(async () => (await fleet.get(MachineHealthCheck, "check")).metadata.annotations[Annotation.repairs])
      .toMatch(/^[2-9] until/);
    await expect.poll(messages).toContain("No repair: replacements keep failing");
  });

  test("an external remediation is asked for once, and withdrawn on recovery; a second check does not fight the first", async () => {
    const type = (kind) => ({
      group: "example.com",
      version: "v1",
      kind,
      plural: `${kind.toLowerCase()}s`,
      namespaced: true,
      hasStatus: false,
    });
    const [Reboot, RebootTemplate] = ["Reboot", "RebootTemplate"].map(type);
    const fleet = await newFleet();
    await fleet.store.create(RebootTemplate, {
      metadata: { namespace: "default", name: "hard" },
      spec: { template: { spec: { tries: 2 } } },
    });
    await fleet.store.delete(
      Reboot,
      (await fleet.store.create(Reboot, { metadata: { namespace: "default", name: "first" } })).metadata,
    );
    const templateRef = { apiVersion: "example.com/v1", kind: "RebootTemplate", name: "hard" };
    await fleet.apply(
      ...cluster(),
      pool(1),
      healthCheck({ ...atOnce, remediation: { templateRef } }),
      healthCheck({}, "lenient"),
    );
    const [only] = await fleet.settled();

    await setReady(fleet, only, "False");
    await expect
      .poll(() => fleet.list(Reboot))
      .toMatchObject([
        { metadata: { name: only.metadata.name, ownerReferences: [{ uid: only.metadata.uid }] }, spec: { tries: 2 } },
      ]);
    await fleet.quiet();
    await setReady(fleet, only, "True");
    await expect.poll(() => fleet.list(Reboot)).toEqual([]);
    expect(namesOf(await fleet.settled())).toEqual([only.metadata.name]);
  });
});
