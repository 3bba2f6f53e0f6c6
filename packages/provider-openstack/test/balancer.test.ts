import dns from "node:dns/promises";
import { prepareManifests } from "@ironherd/core";
import { OpenStackCluster } from "@ironherd/provider-openstack";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { BALANCED, cluster, fakeFleet } from "../../../tools/test/support/openstack.ts";
import { sourceOf } from "../../core/test/support/fleet.ts";

/** Returns the records, which a test may edit. */
function resolver(records = {}) {
  const lookup = vi.spyOn(dns, "lookup").mockImplementation(async (name) => {
    if (records[name]) return { address: records[name], family: 4 };
    throw new Error(`getaddrinfo ENOTFOUND ${name}`);
  });
  onTestFinished(() => lookup.mockRestore());
  return records;
}

const declaring = (host, apiServer = {}) =>
  cluster({ controlPlaneEndpoint: { host, port: 6443 }, apiServer: { ...BALANCED.apiServer, ...apiServer } });

describe("a declared endpoint", () => {
  test.for(["10.6.0.77", "api.test"])("%s is the balancer's own address where floating IPs are off", async (host) => {
    resolver({ "api.test": "10.6.0.77" });
    const { up, all } = await fakeFleet();
    await up(declaring(host, { enableFloatingIP: false }), 0);
    expect([all("loadbalancers").map(({ vip_address }) => vip_address), all("floatingips")]).toEqual([
      ["10.6.0.77"],
      [],
    ]);
  });

  test("names the balancer's floating IP, and is not looked up again once that is attached", async () => {
    const records = resolver();
    const { cloud, apply, start, up, all, poll, clusterReady } = await fakeFleet();
    cloud.state.add("floatingips", { project_id: "lab", floating_ip_address: "127.77.9.9", port_id: null });
    await apply(...declaring("api.test"));
    start();
    await poll(async () => (await clusterReady())?.message).toMatch(/controlPlaneEndpoint.*ENOTFOUND api.test/);
    expect(all("floatingips")).toMatchObject([{ port_id: null }]);

    records["api.test"] = "127.77.9.9";
    await up([], 0);
    delete records["api.test"];
    await up(declaring("api.test", { managedLoadBalancer: { additionalPorts: [443] } }), 0);
    expect(all("floatingips")).toMatchObject([{ port_id: all("loadbalancers")[0].vip_port_id }]);
  });
});

describe("Octavia's OVN provider", () => {
  const restricted = (more = {}) =>
    cluster({ apiServer: { managedLoadBalancer: { allowedCIDRs: ["192.0.2.0/24"], ...more } } });

  async function onOvn() {
    const fleet = await fakeFleet();
    Object.assign(fleet.cloud.state.settings, { balancerProvider: "ovn", ovnHealthChecks: false });
    /** The Ready condition, once a reconcile of the present spec has ended other than in a wait. */
    async function outcome() {
      const isCurrent = async ({ reason, observedGeneration } = {}) =>
        observedGeneration === (await fleet.get(OpenStackCluster, "demo")).metadata.generation &&
        reason !== "Provisioning";
      fleet.start();
      await fleet.poll(async () => isCurrent(await fleet.clusterReady())).toBe(true);
      return fleet.clusterReady();
    }
    return { ...fleet, outcome };
  }

  test("does without a monitor, and keeps a listener on which allowedCIDRs cannot be enforced", async () => {
    const { apply, outcome, all, everythingSaid } = await onOvn();
    await apply(...cluster(BALANCED));
    expect(await outcome()).toMatchObject({ status: "True" });
    await apply(...restricted());
    expect(await outcome()).toMatchObject({ status: "True" });
    expect([all("pools").length, all("healthmonitors")]).toEqual([1, []]);
    expect(await everythingSaid()).toContain("cannot enforce allowedCIDRs, so port 6443 is open to every address");
  });

  test("gets no new listener on which allowedCIDRs cannot be enforced", async () => {
    const fleet = await onOvn();
    const { warnings } = await prepareManifests([sourceOf(restricted({ provider: "ovn" }))], fleet);
    await fleet.apply(...restricted());
    expect(await fleet.outcome()).toMatchObject({
      reason: "InvalidSpec",
      message: expect.stringContaining("cannot enforce allowedCIDRs, so port 6443 is not opened"),
    });
    expect(fleet.all("listeners")).toEqual([]);
    expect(warnings).toMatchObject([{ message: expect.stringContaining("allowedCIDRs cannot be enforced") }]);
  });
});
