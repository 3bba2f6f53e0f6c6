import * as core from "@ironherd/core";
import { SimulatedMachinePool } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { simulated } from "../support/fleet.ts";
import { classFleet, clusterOf, replacedIn } from "./fleet.ts";

async function poolClass() {
  const fleet = await classFleet();
  const template = simulated("SimulatedMachinePoolTemplate", "group", { template: { spec: {} } });
  const { apiVersion, kind } = template;
  const { workers, patches } = fleet.definition.spec;
  const { bootstrap } = workers.machineDeployments[0];
  workers.machinePools = [
    { class: "group", bootstrap, infrastructure: { templateRef: { apiVersion, kind, name: "group" } } },
  ];
  const selector = { apiVersion, kind, matchResources: { machinePoolClass: { names: ["group"] } } };
  const jsonPatches = [{ op: "add", path: "/spec/template/spec/cpus", valueFrom: { variable: "cpus" } }];
  patches.push({ name: "group", definitions: [{ selector, jsonPatches }] });
  return { ...fleet, template };
}

const withPool = (more = {}, topology = {}) =>
  clusterOf("demo", {
    workers: { machinePools: [{ class: "group", name: "spot", replicas: 2, ...more }] },
    ...topology,
  });

test("a class makes a MachinePool, rolls it for a variable and an upgrade, and deletes it", async () => {
  const fleet = await poolClass();
  const instances = async () => (await fleet.settled(), (await fleet.list(core.MachinePool))[0].spec.providerIDList);
  await fleet.apply(...fleet.parts, fleet.template, withPool());
  const first = await instances();
  expect(first).toHaveLength(2);

  const variables = { overrides: [{ name: "cpus", value: 8 }] };
  expect(replacedIn(await fleet.plan(withPool({ variables })))).toEqual(first);
  await fleet.apply(withPool({ variables }));
  const second = await instances();
  expect([second.filter((id) => first.includes(id)), (await fleet.list(SimulatedMachinePool))[0].spec.cpus]).toEqual([
    [],
    8,
  ]);

  await fleet.apply(withPool({ variables }, { version: "v1.35.0" }));
  expect((await instances()).filter((id) => second.includes(id))).toEqual([]);

  const without = clusterOf("demo", { pools: [], version: "v1.35.0" });
  expect((await fleet.plan(without)).totals).toMatchObject({ delete: 2, replace: 0 });
  await fleet.apply(without);
  await expect
    .poll(async () => [await fleet.list(core.MachinePool), await fleet.list(SimulatedMachinePool)])
    .toEqual([[], []]);
  expect(await fleet.instances()).toHaveLength((await fleet.machines()).length);
});

test("a missing template of a MachinePool matters only to a Cluster that uses one", async () => {
  const fleet = await poolClass();
  expect((await fleet.plan(...fleet.parts, clusterOf())).totals.create).toBeGreaterThan(0);
  await expect(fleet.plan(...fleet.parts, withPool())).rejects.toThrow(
    "SimulatedMachinePoolTemplate group, which does not exist",
  );
});
