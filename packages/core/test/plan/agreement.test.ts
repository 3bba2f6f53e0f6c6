// What plan says is what the controllers then do.

import { Annotation, HostedCluster, Machine, MachineSet, NodePool } from "@ironherd/core";
import { SimulatedMachine, simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { handWritten, healthCheck, namesOf, pool, runningFleet, simulated, simulatedWith } from "../support/fleet.ts";
import { hostedCluster, nodePool, runningHosted } from "../support/hosted.ts";

const withMachineActuator = (more) => ({ ...simulatedProvider, machine: { ...simulatedProvider.machine, ...more } });

test.for([
  [["cpus"], 1, []],
  [[], 0, [expect.stringContaining("spec.cpus does nothing")]],
  [undefined, 0, [expect.stringContaining("its provider does not say")]],
])("an edit to a launched InfraMachine whose provider applies %j in place", async ([inPlaceFields, update, notes]) => {
  const fleet = await runningFleet(handWritten("solo"), { providers: [withMachineActuator({ inPlaceFields })] });
  const { providerID } = (await fleet.get(SimulatedMachine, "solo")).spec;
  const plan = await fleet.plan(simulated("SimulatedMachine", "solo", { providerID, cpus: 8 }));
  expect([plan.totals.update, plan.notes]).toEqual([update, notes]);
  expect(plan.pools.flatMap(({ changes }) => changes)).toEqual(
    Array(update).fill({ action: "update", machines: ["solo"], causes: [{ field: "spec.cpus", to: 8 }] }),
  );
});

test.for([
  [HostedCluster, "demo", "HostedCluster demo has the annotation"],
  [NodePool, "workers", "It has the annotation"],
])("a replacement that the pause of a hosted kind holds back is planned as held: %#", async ([kind, name, message]) => {
  const fleet = await runningHosted();
  await fleet.annotate(kind, name, { [Annotation.paused]: "" });
  const { pools } = await fleet.plan(nodePool({ version: "v1.35.0" }));
  expect(pools).toMatchObject([{ kind: "NodePool", changes: [{ action: "replace" }] }]);
  expect(pools[0].notes).toEqual([expect.stringMatching(new RegExp(`^${message}.*only once the pause ends`))]);
});

test("a pool that an edit to its HostedCluster rolls names that edit", async () => {
  const fleet = await runningHosted();
  const { pools } = await fleet.plan(hostedCluster({ version: "v1.35.0" }));
  expect(pools).toMatchObject([{ kind: "NodePool", editedBy: ["HostedCluster default/demo"] }]);
});

const noRepair = { remediation: { triggerIf: { unhealthyLessThanOrEqualTo: 0 } } };

test.for([
  { given: "a health check", checks: [healthCheck()], replace: 1 },
  { given: "a health check that allows no repair", checks: [healthCheck(noRepair)], replace: 0 },
  { given: "no health check", checks: [], replace: 0 },
])("a request to remediate a Machine, with $given", async ({ checks, replace }) => {
  const fleet = await runningFleet([pool(2), ...checks]);
  const [machine] = await fleet.machines();
  const { apiVersion, kind, spec, metadata } = machine;
  const requested = {
    apiVersion,
    kind,
    metadata: { name: metadata.name, annotations: { [Annotation.remediateMachine]: "" } },
    spec,
  };
  const { totals, pools } = await fleet.plan(requested);
  expect(totals).toEqual({ create: 0, replace, update: 0, delete: 0 });
  expect(pools.flatMap(({ changes }) => changes.flatMap(({ machines }) => machines))).toEqual(
    Array(replace).fill(metadata.name),
  );

  await fleet.apply(requested);
  await fleet.quiet();
  await expect.poll(async () => namesOf(await fleet.machines()).includes(metadata.name)).toBe(replace === 0);
});

test("in the middle of a rollout, the Machine whose replacement exists goes because it is outdated", async () => {
  const cloud = { stuck: false };
  const slow = simulatedWith((driver) => ({
    ...driver,
    create: (...args) => (cloud.stuck ? Promise.reject(new Error("not yet")) : driver.create(...args)),
  }));
  const fleet = await runningFleet([pool(4)], { providers: [slow] });
  cloud.stuck = true;
  const next = pool(4, { machine: { version: "v1.34.1" } });
  await fleet.apply(next);
  await expect.poll(() => fleet.list(Machine)).toHaveLength(5);
  const { totals, pools } = await fleet.plan(next);
  expect(totals).toEqual({ create: 0, replace: 3, update: 0, delete: 1 });
  expect(pools[0].changes.flatMap(({ causes }) => causes.map(({ field }) => field))).toEqual(
    Array(2).fill("spec.template.spec.version"),
  );
});

test("the Machines of a MachineSet that is being deleted are planned as replaced, once", async () => {
  const fleet = await runningFleet([pool(2)]);
  await fleet.quiet();
  await fleet.stop();
  const [set] = await fleet.list(MachineSet);
  await fleet.delete(MachineSet, set.metadata.name);
  const { totals, pools } = await fleet.plan(pool(3));
  expect(totals).toEqual({ create: 1, replace: 2, update: 0, delete: 0 });
  expect(pools[0].changes[0].causes).toMatchObject([
    { field: `MachineSet ${set.metadata.name}: metadata.deletionTimestamp` },
  ]);
});
