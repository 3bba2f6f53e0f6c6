import { Cluster, IPAddressClaim, Machine } from "@ironherd/core";
import { OpenStackFloatingIPPool } from "@ironherd/provider-openstack";
import { expect, test } from "vitest";
import {
  cluster,
  fakeFleet,
  floatingIPPool,
  FROM_POOL,
  machine,
  SMALL,
} from "../../../tools/test/support/openstack.ts";

/** Each floating IP that a server has, by the server's name. */
function attached({ all }) {
  const serverOf = (id) => all("servers").find((server) => all("ports", { id })[0]?.device_id === server.id);
  return Object.fromEntries(
    all("floatingips").flatMap((one) =>
      one.port_id && serverOf(one.port_id) ? [[serverOf(one.port_id).name, one.floating_ip_address]] : [],
    ),
  );
}

test.for(["Retain", "Delete"])(
  "with %s, each server has its own address, an empty pool says so, and nothing is left",
  async (reclaimPolicy) => {
    const fleet = await fakeFleet();
    await fleet.up(
      [
        ...cluster(),
        floatingIPPool({ reclaimPolicy, maxIPs: 2 }),
        ...machine("a", FROM_POOL),
        ...machine("b", FROM_POOL),
      ],
      2,
    );
    const { a, b } = attached(fleet);
    expect(new Set([a, b, undefined]).size).toBe(3);

    await fleet.apply(...machine("c", FROM_POOL));
    await fleet.poll(fleet.describe).toContain("has no free address: raise its maxIPs");
    expect(fleet.all("servers")).toHaveLength(2);
    const [{ id }] = fleet.all("floatingips", { floating_ip_address: a });
    await fleet.remove(Machine, "a");
    await fleet.up([], 2);
    expect(attached(fleet)).toEqual({ b, c: expect.stringContaining(reclaimPolicy === "Retain" ? a : ".") });
    expect(fleet.all("floatingips", { id })).toHaveLength(reclaimPolicy === "Retain" ? 1 : 0);

    await fleet.remove(Cluster, "demo");
    await fleet.delete(OpenStackFloatingIPPool, "public");
    await fleet.poll(() => fleet.list(OpenStackFloatingIPPool)).toEqual([]);
    expect([fleet.cloud.holdings(), await fleet.list(IPAddressClaim)]).toEqual([[], []]);
  },
);

test("a bastion gets the user's own address from a pool, which never deletes it", async () => {
  const fleet = await fakeFleet();
  const [{ id: floating_network_id }] = fleet.all("networks");
  const own = "203.0.113.200";
  fleet.cloud.state.add("floatingips", {
    floating_network_id,
    floating_ip_address: own,
    port_id: null,
    tags: [],
    description: "",
  });
  const pool = floatingIPPool({ reclaimPolicy: "Delete", preAllocatedFloatingIPs: [own] });
  await fleet.up([pool, ...cluster({ bastion: { spec: { ...SMALL, ...FROM_POOL } } })], 0);
  await fleet.poll(() => Object.values(attached(fleet))).toEqual([own]);
  await fleet.remove(Cluster, "demo");
  await fleet.delete(OpenStackFloatingIPPool, "public");
  await fleet.poll(() => fleet.list(OpenStackFloatingIPPool)).toEqual([]);
  expect(fleet.all("floatingips").map((one) => one.floating_ip_address)).toEqual([own]);
});
