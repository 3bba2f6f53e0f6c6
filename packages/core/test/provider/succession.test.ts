// One manager follows another: with a clock that differs, after a slow election, or while the first is frozen.

import { Cluster, Machine, Namespace } from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { MANAGER_LEASE } from "../../src/runtime/shards.ts";
import { cluster, fastClock, handWritten, intercepted, newFleet, simulatedWith } from "../support/fleet.ts";

/** Without its lock, the embedded store elects through a Lease, as Kubernetes does. */
async function withLease(store, replacements = {}) {
  await store.create(Namespace, { metadata: { name: MANAGER_LEASE.namespace } });
  return new Proxy(intercepted(store, replacements), {
    get: (all, name) => (name === "tryLock" ? undefined : all[name]),
  });
}

/** Time that passes without any timer's hearing of it, as it does for a frozen process. */
function leaping(clock = fastClock(1)) {
  let aheadMs = 0;
  return { now: () => clock.now() + aheadMs, after: clock.after, leap: (ms) => (aheadMs += ms) };
}

const withNetwork = (driver) => ({
  ...simulatedProvider,
  cluster: {
    ...simulatedProvider.cluster,
    connect: async () => ({ account: "one", settleMs: 120_000, pollMs: 20, delete: async () => {}, ...driver }),
  },
});

/** A manager runs until `hasActed`, and then one whose clock is four minutes ahead until it has searched twice. */
async function handOver(fleet, cloud, hasActed, meanwhile = async () => {}) {
  const first = fleet.manage();
  await expect.poll(hasActed).toBeTruthy();
  await first.stop();
  await meanwhile();
  cloud.searches = 0;
  fleet.clock.leap(240_000);
  fleet.manage();
  await expect.poll(() => cloud.searches).toBeGreaterThan(1);
}

test("a clock that is ahead waits out the whole settling time of another's machine", async () => {
  const cloud = { creates: 0, searches: 0 };
  const provider = simulatedWith((driver) => ({
    ...driver,
    idempotent: false,
    settleMs: 120_000,
    observe: async () => (cloud.searches++, []),
    create: async () => Promise.reject(new Error(`reply ${++cloud.creates} was lost`)),
  }));
  const fleet = await newFleet({ providers: [provider], clock: leaping() });
  await fleet.apply(...cluster(), ...handWritten("one"));
  await handOver(fleet, cloud, () => cloud.creates);
  expect(cloud.creates).toBe(1);
});

test("a clock that is ahead waits out the whole settling time of another's network", async () => {
  const cloud = { creates: 0, searches: 0 };
  const provider = withNetwork({
    recordsCreates: true,
    async ensure(_, creates) {
      cloud.searches++;
      await creates.send("network", async () => ({ id: ++cloud.creates }));
      return { waitingFor: "the network to show" };
    },
  });
  const fleet = await newFleet({ providers: [provider], clock: leaping() });
  await fleet.apply(...cluster());
  await handOver(fleet, cloud, () => cloud.creates);
  expect(cloud.creates).toBe(1);
});

test("an empty search from before a slow delete is no proof that the instance is gone", async () => {
  const cloud = { deletes: 0 };
  const clock = leaping();
  const provider = simulatedWith((driver) => ({
    ...driver,
    settleMs: 120_000,
    pollMs: 100_000,
    observe: async () => (cloud.deletes > 0 ? driver.observe() : []),
    async delete(providerID) {
      // The first request reaches a server that does not know the instance yet, and outlasts the settling time.
      if (cloud.deletes++ > 0) await driver.delete(providerID);
      else clock.leap(200_000);
    },
  }));
  const fleet = await newFleet({ providers: [provider], clock });
  await fleet.apply(...cluster(), ...handWritten("one"));
  fleet.manage();
  await expect.poll(async () => (await fleet.get(Machine, "one")).spec.providerID).toBeDefined();
  await fleet.stop();
  await fleet.delete(Machine, "one");

  fleet.manage();
  await expect.poll(() => cloud.deletes).toBeGreaterThan(0);
  await fleet.annotate(SimulatedMachine, "one", { example: "queues a reconcile before the next poll" });
  await expect.poll(() => fleet.instances()).toEqual([]);
});

test("a search that began within the settling time is no proof, however late its answer comes", async () => {
  const cloud = { creates: 0, searches: 0, isLate: false };
  const clock = leaping();
  const provider = withNetwork({
    recordsCreates: true,
    async ensure(_, creates) {
      if (cloud.isLate) return { waitingFor: "the test to end" };
      if (++cloud.searches === 2) clock.leap(120_000);
      await creates.send("network", async () => ({ id: ++cloud.creates }));
      cloud.isLate = cloud.searches === 2;
      return { waitingFor: "the network to show" };
    },
  });
  const fleet = await newFleet({ providers: [provider], clock });
  await fleet.apply(...cluster());
  fleet.manage();
  await expect.poll(() => cloud.isLate).toBe(true);
  expect(cloud.creates).toBe(1);
});

test("a cluster that another manager has only just built is not let go on an empty search", async () => {
  const cloud = { searches: 0 };
  const provider = withNetwork({
    ensure: async () => ({ endpoint: { host: "demo.invalid", port: 6443 } }),
    observe: async () => (cloud.searches++, []),
  });
  const fleet = await newFleet({ providers: [provider], clock: leaping() });
  await fleet.apply(...cluster());
  const isBuilt = async () => (await fleet.condition(SimulatedCluster, "demo", "Ready"))?.status === "True";
  await handOver(fleet, cloud, isBuilt, () => fleet.delete(Cluster, "demo"));
  expect(await fleet.list(SimulatedCluster)).toHaveLength(1);
  fleet.clock.leap(120_000);
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
});

test("a manager that loses its lease aborts its calls, and waits for it like any other", async () => {
  let signal;
  const hang = (given) =>
    new Promise((_, reject) => (signal = given).addEventListener("abort", () => reject(given.reason)));
  const provider = simulatedWith((driver, context) => ({ ...driver, create: () => hang(context.signal) }));
  const fleet = await newFleet({ providers: [provider], clock: fastClock(1) });
  await fleet.apply(...cluster(), ...handWritten("one"));
  const manager = fleet.manage({ store: await withLease(fleet.store), leaseSeconds: 10 });
  await expect.poll(() => signal).toBeDefined();
  await fleet.store.patch(Lease, MANAGER_LEASE, { spec: { holderIdentity: "another", leaseDurationSeconds: 3_600 } });
  await expect.poll(() => manager.role).toBe("standby");
  expect(signal.reason.message).toBe("another manager has taken the lease");
});

test("a manager whose election outlasts its lease stands again", async () => {
  const fleet = await newFleet({ clock: leaping() });
  const store = await withLease(fleet.store, {
    create: (create, type, ...rest) => (type.kind === "Lease" && fleet.clock.leap(12_000), create(type, ...rest)),
  });
  await fleet.apply(...cluster(), ...handWritten("one"));
  fleet.manage({ store });
  await expect.poll(fleet.instances).toHaveLength(1);
  expect(fleet.errors).toContain("no longer leading: the lease could not be renewed in time");
});

test("a manager that is frozen beyond its lease does not send the create that it had recorded", async () => {
  const aborted = [];
  const provider = simulatedWith((driver, { signal }) => ({
    ...driver,
    create: async () => (aborted.push(signal.aborted), signal.throwIfAborted(), driver.create()),
  }));
  const fleet = await newFleet({ providers: [provider], clock: leaping() });
  const store = await withLease(fleet.store, {
    async patch(patch, type, ref, change, options) {
      const patched = await patch(type, ref, change, options);
      const isLaunch = type.kind === "SimulatedMachine" && JSON.stringify(change).includes("sentAt");
      if (isLaunch && aborted.length === 0) fleet.clock.leap(60_000);
      return patched;
    },
  });
  await fleet.apply(...cluster(), ...handWritten("one"));
  fleet.manage({ store });
  await expect.poll(fleet.instances).toHaveLength(1);
  expect(aborted).toEqual([true, false]);
});
