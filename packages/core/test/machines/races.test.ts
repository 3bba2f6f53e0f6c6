// Races, each reduced to its one schedule.

import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import {
  cluster,
  deafTo,
  handWritten,
  intercepted,
  newFleet,
  pool,
  runningFleet,
  simulatedWith,
} from "../support/fleet.ts";
import { hostedCluster, hostedFleet, hostedSecrets, nodePool } from "../support/hosted.ts";

test("a set that is still creating Machines gives up no room to the next", async () => {
  const fleet = await newFleet();
  const gate = {};
  gate.promise = new Promise((resolve) => (gate.resolve = resolve));
  let held = 0;
  const store = intercepted(fleet.store, {
    async create(create, type, draft, options) {
      if (type.kind === "Machine" && draft.spec.version === "v1.34.0" && ++held) await gate.promise;
      return create(type, draft, options);
    },
  });
  const rollout = { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } };
  await fleet.apply(...cluster(), pool(3, { rollout }));
  fleet.manage({ store });
  await expect.poll(() => held).toBe(3);

  await fleet.apply(pool(3, { rollout, machine: { version: "v1.35.0" } }));
  const sizes = async () =>
    Object.fromEntries(
      (await fleet.list(core.MachineSet)).map(({ spec }) => [spec.template.spec.version, spec.replicas]),
    );
  await expect.poll(async () => (await fleet.get(core.MachineDeployment, "pool")).status.observedGeneration).toBe(2);
  expect(await sizes()).toEqual({ "v1.34.0": 2, "v1.35.0": 0 });
  gate.resolve();
  expect((await fleet.settled()).map(({ spec }) => spec.version)).toEqual(Array(3).fill("v1.35.0"));
});

test("a Machine that no manager has seen takes its InfraMachine with it", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), ...handWritten("one"));
  const target = await core.findObject(fleet.store, core.Machine, { namespace: "default", name: "one" });
  expect(await core.deleteObject(fleet.store, target)).toBe(true);
  fleet.manage();
  await expect.poll(() => fleet.list(SimulatedMachine)).toEqual([]);
});

test("a cluster does not go before a Machine that the watch has yet to bring", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster());
  fleet.manage({ store: deafTo(fleet.store, "Machine") });
  await fleet.settled();
  await fleet.apply(...handWritten("late"));
  await fleet.delete(core.Cluster, "demo");
  await expect.poll(() => fleet.list(SimulatedCluster)).toEqual([]);
  expect([await fleet.machines(), await fleet.list(SimulatedMachine)]).toEqual([[], []]);
});

test("infrastructure that has moved does not go before a Machine that the watch has yet to bring", async () => {
  const [source, target] = [await runningFleet(handWritten("one")), await newFleet()];
  target.manage({ store: deafTo(target.store, "Machine") });
  await target.quiet();
  await core.move({ source: source.store, target: target.store, registry: source.registry, namespace: "default" });
  await target.delete(SimulatedCluster, "demo");
  const said = async () => (await target.condition(SimulatedCluster, "demo", "Ready"))?.message;
  await expect.poll(said).toBe("Waiting for 1 Machine to go");
});

test("a pool that is still being made when its HostedCluster is deleted leaves nothing for the next of that name", async () => {
  const fleet = await hostedFleet();
  async function deleteCluster() {
    await fleet.delete(core.HostedCluster, "demo");
    await expect.poll(() => fleet.list(core.Cluster)).toEqual([]);
  }
  const store = intercepted(fleet.store, {
    async create(create, type, draft, options) {
      if (type.kind === "MachineDeployment") await deleteCluster();
      return create(type, draft, options);
    },
  });
  await fleet.apply(...hostedSecrets(), hostedCluster(), nodePool());
  fleet.manage({ store });
  await expect.poll(() => fleet.list(core.HostedCluster)).toEqual([]);
  for (const type of [core.MachineDeployment, SimulatedMachineTemplate]) expect(await fleet.list(type)).toEqual([]);
});

test("an instance that a stale request failed to delete, and a stale search then missed, is not taken for gone", async () => {
  const cloud = { stale: false, missed: 0 };
  const provider = simulatedWith((driver) => ({
    ...driver,
    settleMs: 1e9,
    observe: async () => (cloud.stale && ++cloud.missed ? [] : driver.observe()),
    delete: async (id) => (cloud.missed > 0 ? driver.delete(id) : void (cloud.stale = true)),
  }));
  const fleet = await runningFleet(handWritten("one"), { providers: [provider] });
  await fleet.delete(core.Machine, "one");
  await expect.poll(async () => cloud.missed > 1 || (await fleet.machines()).length === 0).toBe(true);
  cloud.stale = false;
  expect(await fleet.machines()).toHaveLength(1);
  await expect.poll(fleet.instances).toEqual([]);
});

test("a Machine that was removed by force gets no new InfraMachine while the watch still shows it", async () => {
  const refusing = simulatedWith((driver) => ({
    ...driver,
    create: () => Promise.reject(new core.ProviderError("NoCapacity", "full")),
  }));
  const fleet = await newFleet({ providers: [refusing] });
  await fleet.apply(...cluster(), pool(1));
  fleet.manage();
  await expect.poll(async () => JSON.stringify(await fleet.machines())).toContain("NoCapacity");
  await fleet.stop();
  const [
    {
      metadata: { name },
    },
  ] = await fleet.machines();
  const created = [];
  const create = (original, type, draft, ...rest) => (
    created.push(draft.metadata.name),
    original(type, draft, ...rest)
  );
  fleet.manage({ store: intercepted(deafTo(fleet.store, "Machine"), { create }) });
  await fleet.quiet();
  await fleet.patch(core.Machine, name, { metadata: { finalizers: null } });
  await fleet.patch(SimulatedMachine, name, { metadata: { finalizers: null } });
  await fleet.delete(core.Machine, name);
  await fleet.quiet();
  expect(created).not.toContain(name);
});
