import fc from "fast-check";
import { expect, test } from "vitest";
import { addressName, allocate } from "../src/ipam/allocation.ts";

const poolOf = (spec) => ({ metadata: { name: "lan" }, spec: { namePrefix: "lan", prefix: 24, ...spec } });

function drain(pool) {
  const held = [];
  for (let next; typeof (next = allocate(pool, `c${held.length}`, held)) !== "string";)
    held.push({ claim: `c${held.length}`, address: next.address });
  return held.map(({ address }) => address);
}

test.each([
  [{ pools: [{ start: "10.0.0.254", end: "10.0.1.0" }] }, ["10.0.0.254", "10.0.0.255", "10.0.1.0"]],
  [{ pools: [{ subnet: "10.0.0.0/30" }] }, ["10.0.0.1", "10.0.0.2"]],
  [{ pools: [{ subnet: "10.0.0.0/30" }], gateway: "10.0.0.1" }, ["10.0.0.2"]],
  [{ pools: [{ start: "10.0.0.2", end: "10.0.0.9", subnet: "10.0.0.0/30" }] }, ["10.0.0.2", "10.0.0.3"]],
  [{ pools: [{ start: "10.0.0.9", end: "10.0.0.2" }] }, []],
  [{ pools: [{ subnet: "10.0.0.0/30" }, { start: "10.0.0.2", end: "10.0.0.2" }] }, ["10.0.0.1", "10.0.0.2"]],
  [{ pools: [{ start: "fd00::a", end: "fd00::c" }], preAllocations: { x: "FD00:0::B" } }, ["fd00::a", "fd00::c"]],
  [{}, []],
])("the pool %j gives %j", (spec, addresses) => {
  expect(drain(poolOf(spec))).toEqual(addresses);
});

test("a random pool gives each address once, too", () => {
  const property = fc.property(fc.integer({ min: 1, max: 60 }), (last) => {
    const pools = [{ start: "10.0.0.1", end: `10.0.0.${last}` }];
    expect(drain(poolOf({ pools, allocationStrategy: "random" })).sort()).toEqual(drain(poolOf({ pools })).sort());
  });
  fc.assert(property, { seed: 22, numRuns: 20 });
});

test("a claim gets the address that is kept for it, with its range's settings, unless that is impossible", () => {
  const range = { subnet: "fd00::/48", prefix: 48, gateway: "fd00::1" };
  const pool = poolOf({ pools: [range], dnsServers: ["fd00::53"], preAllocations: { a: "fd00::ff:0", b: "fd01::1" } });
  expect(allocate(pool, "a", [])).toEqual({
    address: "fd00::ff:0",
    prefix: 48,
    gateway: "fd00::1",
    dnsServers: ["fd00::53"],
  });
  expect(allocate(pool, "a", [{ claim: "c", address: "fd00::ff:0" }])).toContain("belongs to IPClaim c");
  expect(allocate(pool, "b", [])).toBe("fd01::1 is in no range of IPPool lan");
  expect(addressName(pool, "fd00::")).toBe("lan-fd00");
});
