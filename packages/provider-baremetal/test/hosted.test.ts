import { HostedCluster, isTrue, Machine, move, Node, NodePool } from "@ironherd/core";
import { needs, validateIgnition } from "@ironherd/tools";
import { expect, test } from "vitest";
import { hostedCluster, hostedSecrets, nodePool, TARGET } from "../../core/test/support/hosted.ts";
import { hostsOf, LIVE } from "./support/objects.ts";
import { newSite, redfish, SERVING } from "./support/site.ts";

const declared = hostedCluster({ platform: { type: "BareMetal" }, credentials: undefined });
const workers = (bareMetal) => nodePool({ replicas: 1, platform: { type: "BareMetal", bareMetal } });

needs("validators")("a NodePool", () => {
  test("boots a host of the target namespace with its Ignition, moves with it and its spare, and releases it", async () => {
    const [site, target, lab] = [await newSite({ env: SERVING }), await newSite(), await redfish({ systems: 2 })];
    const hosts = hostsOf(lab).map((one) => ({ ...one, metadata: { ...one.metadata, namespace: TARGET } }));
    await site.apply(...hostedSecrets(), declared, workers(LIVE), ...hosts);
    site.manage();
    await expect.poll(async () => (await site.machines())[0]?.spec.providerID).toMatch(`metal3://${TARGET}/node`);
    const server = lab.servers.find(({ boots }) => boots.length > 0);
    const ignition = await (await fetch(new URL("user-data", server.boots[0].images[1]))).text();
    expect(JSON.parse(ignition).ignition.config.merge[0].source).toBe(declared.spec.ignitionEndpoint.url);
    expect(await validateIgnition(ignition)).toBe("");

    await site.register(server.id);
    await expect.poll(async () => (await site.get(NodePool, "workers")).status.readyReplicas).toBe(1);
    const [{ spec }] = await site.list(Machine);
    expect((await site.nodes.get(Node, { name: server.id })).spec.providerID).toBe(spec.providerID);

    await move({ source: site.store, target: target.store, registry: site.registry, namespace: "default" });
    expect(await site.hosts()).toEqual([]);
    target.manage();
    await expect.poll(async () => (await target.hosts()).map((host) => isTrue(host, "Paused"))).toEqual([false, false]);
    await target.delete(HostedCluster, "demo");
    await target.gone(HostedCluster, "demo");
    expect([server.power, server.boots.length]).toEqual(["Off", 1]);
  });
});

test("a NodePool with nothing to boot is refused", async () => {
  const applying = (await newSite()).apply(...hostedSecrets(), declared, workers({}));
  await expect(applying).rejects.toThrow("spec.platform.bareMetal.image is required");
});
