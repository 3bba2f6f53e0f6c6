// The fixtures were written by 408f452, and may never be changed: a cluster with one server that boots from a volume,
// and all that its cloud held.

import { Cluster } from "@ironherd/core";
import { expect, test } from "vitest";
import { fakeFleet } from "../../../tools/test/support/openstack.ts";
import { linesOf, plant } from "../../core/test/support/stored.ts";

const fixture = (name) => linesOf(new URL(`fixtures/${name}.jsonl`, import.meta.url));

test("what an earlier release has built is found by its marks, left as it is, and deleted whole", async () => {
  const fleet = await fakeFleet();
  const { cloud } = fleet;
  for (const table of ["images", "flavors", "networks"]) cloud.state.remove(table, {});
  for (const [table, item] of fixture("cloud-1")) cloud.state.add(table, item);
  await plant(fleet, fixture("fleet-1"));

  const [{ spec }] = await fleet.up([], 1);
  await expect.poll(() => [/^GET .*\/servers/, /^GET .*\/routers/].every((call) => cloud.count(call))).toBe(true);
  await fleet.quiet();
  expect(spec.providerID).toBe(`openstack:///${fleet.all("servers")[0].id}`);
  expect(cloud.count(/^(PUT|DELETE|POST (?!.*tokens))/)).toBe(0);

  await fleet.remove(Cluster, "demo");
  expect(cloud.holdings()).toEqual([]);
});
