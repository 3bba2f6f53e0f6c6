import * as core from "@ironherd/core";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { startEngine } from "../../src/manager/engine.ts";
import { GlobalInClusterIPPool, InClusterIPPool } from "../../src/modules/ipam/in-cluster-pool.ts";
import { sizeOf, spanOf, without } from "../../src/modules/ipam/ranges.ts";
import { intercepted, newFleet } from "../support/fleet.ts";
import { emptyTarget, saveAll, splitByKind } from "../support/restore.ts";
import { linesOf, plant } from "../support/stored.ts";

const { IPAddress, IPAddressClaim } = core;
const IPAM = IPAddress.group;

const lan = (addresses, spec = {}, kind = "InClusterIPPool") => ({
  apiVersion: `${IPAM}/v1alpha2`,
  kind,
  metadata: { name: "lan" },
  spec: { addresses: [addresses].flat(), prefix: 24, gateway: "192.0.2.1", ...spec },
});
const claim = (name, metadata = {}, kind = "InClusterIPPool") => ({
  apiVersion: `${IPAM}/v1beta2`,
  kind: "IPAddressClaim",
  metadata: { name, ...metadata },
  spec: { poolRef: { apiGroup: IPAM, kind, name: "lan" } },
});
const claims = (length) => Array.from({ length }, (_, index) => claim(`claim-${index}`));
const from10 = (length) => Array.from({ length }, (_, index) => `192.0.2.${10 + index}`);

const addressesIn = async (fleet) => (await fleet.list(IPAddress)).map(({ spec }) => spec.address).sort();
const given = (fleet) => expect.poll(() => addressesIn(fleet), { timeout: 30_000 });
const holdersIn = async (fleet) =>
  Object.fromEntries((await fleet.list(IPAddress)).map(({ spec }) => [spec.claimRef.name, spec.address]));
const readiness = (fleet, name) =>
  expect.poll(() => fleet.condition(IPAddressClaim, name, "Ready"), { timeout: 30_000 });

async function fleetWith(...objects) {
  const fleet = await newFleet();
  await fleet.apply(...objects);
  fleet.manage();
  return fleet;
}

test.for([
  ["192.0.2.0/30", {}, ["192.0.2.2", "192.0.2.3"]],
  ["192.0.2.0/30", { prefix: 30, allocateReservedIPAddresses: true }, ["192.0.2.0", "192.0.2.2", "192.0.2.3"]],
  [["192.0.2.253-192.0.2.255", "192.0.2.254"], { excludedAddresses: ["192.0.2.253"] }, ["192.0.2.254"]],
  ["2001:db8::/126", { prefix: 64, gateway: "2001:DB8:0::1" }, ["2001:db8::2", "2001:db8::3"]],
])("a pool of %j with %j gives %j, and then says that it is empty", async ([addresses, spec, expected]) => {
  const fleet = await fleetWith(lan(addresses, spec), ...claims(expected.length));
  await given(fleet).toEqual(expected);
  await fleet.apply(claim("late"));
  await readiness(fleet, "late").toMatchObject({
    reason: "PoolExhausted",
    message: expect.stringContaining("InClusterIPPool lan has no free address"),
  });
  await expect
    .poll(async () => (await fleet.get(InClusterIPPool, "lan")).status?.ipAddresses)
    .toEqual({ total: expected.length, used: expected.length, free: 0, outOfRange: 0 });
});

test.for([
  ["192.0.2.9-192.0.2.7", "must be an address, a range"],
  [["192.0.2.7", "2001:db8::7"], "must be all IPv4 or all IPv6"],
  [["192.0.2.7", "192.0.3.7"], "must all be in one subnet"],
])("a pool of %j is refused", async ([addresses, message]) => {
  await expect((await newFleet()).apply(lan(addresses))).rejects.toThrow(message);
});

test("what is left of some ranges without others has each such address once", () => {
  const spans = fc.array(
    fc.tuple(fc.nat(30), fc.nat(8)).map(([first, more]) => spanOf(`10.0.0.${first}-10.0.0.${first + more}`)),
  );
  const listed = (some) =>
    some.flatMap((span) => Array.from({ length: sizeOf([span]) }, (_, index) => Number(span.first) + index));
  const property = fc.property(spans, spans, (all, holes) => {
    const left = [...new Set(listed(all))].filter((one) => !listed(holes).includes(one));
    expect(listed(without(all, holes))).toEqual(left.sort((a, b) => a - b));
  });
  fc.assert(property, { seed: 22 });
});

test("twenty claims get twenty addresses, with the manager killed after each kind of write", async () => {
  const fleet = await newFleet();
  await fleet.apply(lan("192.0.2.10-192.0.2.29"), ...claims(20));
  for (let kills = 0; kills < 20; kills++) {
    let [writesLeft, died] = [1 + (kills % 5), false];
    async function mortal(write, type, ...rest) {
      if (type.group !== IPAM) return write(type, ...rest);
      if (writesLeft <= 0) throw new Error("killed");
      const isLast = --writesLeft === 0;
      const result = await write(type, ...rest).finally(() => (died ||= isLast));
      if (isLast) throw new Error("killed");
      return result;
    }
    const manager = fleet.manage({ store: intercepted(fleet.store, { create: mortal, patch: mortal }) });
    await expect.poll(() => died, { timeout: 30_000 }).toBe(true);
    await manager.stop();
  }
  fleet.manage();
  await given(fleet).toEqual(from10(20));
});

test("two managers that draw from one pool at once give no address twice", async () => {
  const fleet = await newFleet();
  const spaces = ["a", "b"];
  for (const name of spaces) await fleet.store.create(core.Namespace, { metadata: { name } });
  const each = spaces.flatMap((namespace) =>
    claims(8).map(({ metadata }) => claim(metadata.name, { namespace }, "GlobalInClusterIPPool")),
  );
  await fleet.apply(lan("192.0.2.10-192.0.2.25", {}, "GlobalInClusterIPPool"), ...each);
  // The embedded store elects one manager, where an API server elects one for each namespace.
  for (const namespace of spaces) {
    const engine = startEngine({ ...fleet, namespace }, { lost: new AbortController().signal, check() {} });
    onTestFinished(() => engine.stop(0));
  }
  await given(fleet).toEqual(from10(16));
  expect(await fleet.list(GlobalInClusterIPPool)).toHaveLength(1);
});

test("an address is freed only when its claim has no other finalizer, and its pool waits for that", async () => {
  const fleet = await fleetWith(lan("192.0.2.10"), claim("one", { finalizers: ["example.com/machine"] }));
  await given(fleet).toEqual(from10(1));
  await fleet.apply(claim("two"));
  await fleet.delete(IPAddressClaim, "one");
  await fleet.delete(IPAddress, "one");
  await fleet.quiet();
  expect(await holdersIn(fleet)).toEqual({ one: "192.0.2.10" });

  const { metadata } = await fleet.get(IPAddressClaim, "one");
  await fleet.patch(IPAddressClaim, "one", { metadata: { finalizers: metadata.finalizers.slice(1) } });
  await expect.poll(() => holdersIn(fleet)).toEqual({ two: "192.0.2.10" });
  await fleet.delete(InClusterIPPool, "lan");
  await fleet.quiet();
  expect(await fleet.list(InClusterIPPool)).toHaveLength(1);
  await fleet.delete(IPAddressClaim, "two");
  await expect.poll(() => fleet.list(InClusterIPPool)).toEqual([]);
});

test("a released address rests for the pool's grace period", async () => {
  const fleet = await fleetWith(lan("192.0.2.10-192.0.2.11", { addressReuseGracePeriodSeconds: 3_600 }), claim("one"));
  await given(fleet).toEqual(from10(1));
  await fleet.delete(IPAddressClaim, "one");
  await given(fleet).toEqual([]);
  await fleet.apply(claim("two"));
  await given(fleet).toEqual(["192.0.2.11"]);
});

test("while the Go controller holds its Lease, its claims are left to it, and its answer is kept afterwards", async () => {
  const fleet = await newFleet();
  const name = `7bb7acb4.${IPAM}`;
  const spec = { holderIdentity: "go", leaseDurationSeconds: 3_600, renewTime: new Date().toISOString() };
  await fleet.store.create(Lease, { metadata: { namespace: "default", name }, spec });
  await fleet.apply(lan("192.0.2.10-192.0.2.11"), claim("one"));
  fleet.manage();
  await expect.poll(async () => (await fleet.get(IPAddressClaim, "one")).metadata.finalizers).toHaveLength(1);
  await fleet.quiet();
  expect(await addressesIn(fleet)).toEqual([]);

  const answer = { address: "192.0.2.11", prefix: 24, claimRef: { name: "one" }, ...claim("one").spec };
  await fleet.store.create(IPAddress, { metadata: { namespace: "default", name: "one" }, spec: answer });
  await fleet.delete(Lease, name);
  await fleet.apply(claim("two"));
  await expect.poll(() => holdersIn(fleet)).toEqual({ one: "192.0.2.11", two: "192.0.2.10" });
});

test("a claim on another project's pool is not touched", async () => {
  const fleet = await fleetWith(lan("192.0.2.10"), claim("theirs", {}, "InfobloxIPPool"), claim("ours"));
  await readiness(fleet, "ours").toMatchObject({ status: "True" });
  await fleet.quiet();
  const { metadata, status } = await fleet.get(IPAddressClaim, "theirs");
  expect([metadata.finalizers, status]).toEqual([undefined, undefined]);
});

test("a restored pool gives out nothing until its claims are back, and each keeps its address", async () => {
  const source = await fleetWith(lan("192.0.2.10-192.0.2.12"), ...claims(2));
  await given(source).toEqual(from10(2));
  await source.quiet();
  const before = await holdersIn(source);
  const [pool, rest] = splitByKind(await saveAll(source), "InClusterIPPool");
  const target = await emptyTarget(source);
  target.start();
  await target.restore(pool);
  await target.apply(claim("new"));
  await readiness(target, "new").toMatchObject({ message: expect.stringContaining("was restored") });
  await target.restore(rest);
  await expect.poll(() => holdersIn(target)).toEqual({ ...before, new: "192.0.2.12" });
});

test("a pool moves with its claims, and goes on where it left off", async () => {
  const source = await fleetWith(lan("192.0.2.10-192.0.2.12"), ...claims(2));
  await given(source).toEqual(from10(2));
  await source.quiet();
  const [before, target] = [await holdersIn(source), await newFleet()];
  await core.move({ source: source.store, target: target.store, registry: source.registry, namespace: "default" });
  expect([await addressesIn(source), await source.list(InClusterIPPool)]).toEqual([[], []]);
  await target.apply(claim("new"));
  target.manage();
  await expect.poll(() => holdersIn(target)).toEqual({ ...before, new: "192.0.2.12" });
});

// In the fixture, "pinned" has lost its IPAddress, "begun" is only in the pool's record, and .12 is resting.
test("addresses-1 opens with each address where it was", async () => {
  const fleet = await newFleet();
  await plant(fleet, linesOf(new URL("../stored/fixtures/addresses-1.jsonl", import.meta.url)));
  await fleet.apply(claim("a-new-one"));
  fleet.manage();
  await expect
    .poll(() => holdersIn(fleet))
    .toEqual({ pinned: "192.0.2.10", begun: "192.0.2.11", "a-new-one": "192.0.2.13" });
});
