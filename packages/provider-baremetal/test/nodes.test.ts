import { Machine, Node } from "@ironherd/core";
import { expect, test } from "vitest";
import { cluster, host, machine } from "./support/objects.ts";
import { addOperatorHosts, newSite, PROVISIONED } from "./support/site.ts";

const idOf = (name) => `metal3://default/host-${name}/${name}`;

/** A provisioned Machine for each name, whose host has this inventory. */
async function provisioned(inventories, spec = {}) {
  const site = await newSite();
  await site.apply(...cluster({ spec }));
  const manager = site.manage();
  for (const [name, hardware] of Object.entries(inventories)) {
    await addOperatorHosts(site, [host(`host-${name}`)]);
    await site.apply(...machine(name));
    await expect.poll(async () => (await site.host(`host-${name}`)).spec.consumerRef).toBeDefined();
    await site.setHostStatus(`host-${name}`, { ...PROVISIONED, hardware });
  }
  await site.settled("provisioned");
  return {
    ...site,
    manager,
    labelsOf: async (name) => ({ "metal3.io/uuid": (await site.host(`host-${name}`)).metadata.uid }),
    verdict: (name) => site.condition(Machine, name, "NodeReady"),
    ids: async () =>
      Object.fromEntries(
        (await site.nodes.list(Node)).items.map((node) => [node.metadata.name, node.spec?.providerID]),
      ),
  };
}

const at = (address) => ({ addresses: [{ type: "InternalIP", address }] });

test("a Node is found by annotation, by label, by address or by name, and the better evidence wins", async () => {
  const site = await provisioned({
    a: {},
    b: { hostname: "localhost" },
    c: { nics: [{ ip: "192.0.2.3" }] },
    d: { hostname: "Dee" },
  });
  expect(await site.verdict("a")).toMatchObject({ status: "False", reason: "NodeDoesNotExist" });
  await site.register("localhost");
  await site.register("noted", { annotations: { "cluster.x-k8s.io/machine": "a" } });
  // It has the address of c, and is certain to be b's.
  await site.register("labelled", { labels: await site.labelsOf("b"), ...at("192.0.2.3") });
  await site.quiet();
  await site.register("addressed", at("192.0.2.3"));
  await site.register("dee");
  await expect
    .poll(site.ids)
    .toEqual({ localhost: undefined, noted: idOf("a"), labelled: idOf("b"), addressed: idOf("c"), dee: idOf("d") });
  expect(site.errors).toEqual([]);
});

test("an ambiguous match is refused, whichever side has two", async () => {
  const twin = { nics: [{ ip: "192.0.2.9" }] };
  const site = await provisioned({ a: twin, b: twin, c: {} });
  await site.register("shared", at("192.0.2.9"));
  await expect
    .poll(() => site.verdict("a"))
    .toMatchObject({ reason: "AmbiguousNode", message: expect.stringContaining("Metal3Machine b") });
  await site.manager.stop();
  const labels = await site.labelsOf("c");
  await Promise.all([site.register("first", { labels }), site.register("second", { labels })]);
  site.manage();
  await expect.poll(() => site.verdict("c")).toMatchObject({ reason: "DuplicateNodes" });
  expect(await site.ids()).toEqual({ first: undefined, second: undefined, shared: undefined });
});

test("another provider ID is reported, and never overwritten", async () => {
  const site = await provisioned({ a: {} });
  await site.register("taken", { labels: await site.labelsOf("a"), spec: { providerID: "other://1" } });
  await expect
    .poll(() => site.verdict("a"))
    .toMatchObject({
      reason: "NodeHasOtherProviderID",
      message: expect.stringContaining("taken has the provider ID other://1"),
    });
  await site.delete(Machine, "a");
  await site.setHostStatus("host-a", { provisioning: { state: "available" } });
  await site.gone(Machine, "a");
  expect(await site.ids()).toEqual({ taken: "other://1" });
});

test("with cloudProviderEnabled the Node is left alone until something else names it", async () => {
  const site = await provisioned({ a: {} }, { cloudProviderEnabled: true });
  const node = await site.register("host-a", { labels: await site.labelsOf("a") });
  await site.after(2_000);
  expect(await site.nodes.get(Node, node.metadata)).toEqual(node);
  await site.nodes.patch(Node, node.metadata, { spec: { providerID: idOf("a") } });
  expect((await site.settled())[0].status.nodeRef.name).toBe("host-a");
});
