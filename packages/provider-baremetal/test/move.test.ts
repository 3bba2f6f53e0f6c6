import { ConfigMap, isTrue, Machine, move, Node, Secret } from "@ironherd/core";
import { BareMetalHost } from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { deafTo, intercepted } from "../../core/test/support/fleet.ts";
import { cluster, hostsOf, machine, pool } from "./support/objects.ts";
import { newSite, redfish, SERVING } from "./support/site.ts";

const lasting = ({ status: { conditions, ...status } }) => [
  status,
  conditions.map(({ type, reason }) => [type, reason]),
];

const moveAll = (source, target, options = {}) =>
  move({ source: source.store, target: target.store, registry: source.registry, namespace: "default", ...options });

async function twoSites({ env = {}, speed = 5 } = {}) {
  const source = await newSite({ env, speed });
  const target = await newSite({ env, speed, nodes: source.nodes });
  const lab = await redfish({ systems: 2 });
  await source.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
  await source.settled("provisioned");
  await expect.poll(() => Promise.all(["node0", "node1"].map(source.stateOf))).not.toContain("registering");
  await source.quiet();
  const claimed = (await source.hosts()).find(({ spec }) => spec.consumerRef);
  return { source, target, lab, claimed };
}

test("a move keeps hosts' status, touches no BMC, and changes the UID but not the provider ID", async () => {
  // At the real speed, so that no routine look at the power falls within the test.
  const { source, target, lab, claimed } = await twoSites({ speed: 1 });
  const [before, { spec }] = [await source.hosts(), await source.get(Machine, "one")];
  lab.calls.length = 0;
  const written = [];
  const store = intercepted(target.store, {
    async patch(patch, type, ...rest) {
      const object = await patch(type, ...rest);
      if (type.kind === BareMetalHost.kind) written.push(object.status?.provisioning.state);
      return object;
    },
  });
  target.manage({ store });
  await moveAll(source, target);
  await expect.poll(async () => (await target.hosts()).filter((host) => isTrue(host, "Paused"))).toEqual([]);
  await target.quiet();
  expect((await target.hosts()).map(lasting)).toEqual(before.map(lasting));
  expect(written.filter((state) => !["available", "provisioned"].includes(state))).toEqual([]);
  expect(lab.calls).toEqual([]);
  expect([await source.hosts(), await source.list(Secret)]).toEqual([[], []]);

  const arrived = await target.host(claimed.metadata.name);
  expect(arrived.metadata.uid).not.toBe(claimed.metadata.uid);
  expect(arrived.metadata.annotations["baremetalhost.metal3.io/paused"]).toBe("ironherd.io/driver");
  const { metadata } = await target.register("late", { labels: { "metal3.io/uuid": claimed.metadata.uid } });
  expect((await target.settled())[0].spec.providerID).toBe(spec.providerID);
  expect((await target.nodes.get(Node, metadata)).spec.providerID).toBe(spec.providerID);
  await target.delete(Machine, "one");
  await target.gone(Machine, "one");
  expect(lab.servers.map(({ power }) => power)).toEqual(["Off", "Off"]);
});

test("a host that the target's watch has yet to bring is not taken for lost", async () => {
  const { source, target, claimed } = await twoSites();
  target.manage({ store: deafTo(target.store, BareMetalHost.kind) });
  await target.quiet();
  await moveAll(source, target);
  await target.after(15_000);
  expect(await target.condition(Machine, "one", "InfrastructureReady")).toMatchObject({ status: "True" });
  await target.delete(Machine, "one");
  await target.gone(Machine, "one");
  expect((await target.host(claimed.metadata.name)).spec.consumerRef).toBeUndefined();
});

test("hosts that are declared again at the source are held, until they move back", async () => {
  const { source, target, lab } = await twoSites();
  await moveAll(source, target);
  lab.calls.length = 0;
  await source.apply(...hostsOf(lab, { spec: { online: false } }));
  await expect
    .poll(async () => (await source.condition(BareMetalHost, "node0", "Paused"))?.message)
    .toContain("This BareMetalHost was moved to");
  await source.quiet();
  expect(lab.calls).toEqual([]);

  for (const { id } of lab.servers) await source.delete(BareMetalHost, id);
  await moveAll(target, source);
  await source.settled("provisioned");
  await expect.poll(async () => (await source.hosts()).map((host) => isTrue(host, "Paused"))).toEqual([false, false]);
  expect(await source.list(ConfigMap)).toEqual([]);
});

test("a move waits for a call to a BMC that is in flight, and for a Node whose data is being served", async () => {
  const { source, target, lab, claimed } = await twoSites({ env: SERVING });
  const waits = new Set();
  const onProgress = ({ waitingFor = [] }) => waitingFor.forEach((what) => waits.add(what));
  const moving = moveAll(source, target, { onProgress });
  await expect.poll(() => [...waits].join()).toContain("serves its data until its Node joins");

  const spare = lab.servers.find(({ id }) => id !== claimed.metadata.name);
  const held = [];
  lab.intercept = ({ path }, response) => path.includes(`${spare.id}/Actions`) && Boolean(held.push(response));
  await source.patch(BareMetalHost, spare.id, { spec: { online: true } });
  await expect.poll(() => held).toHaveLength(1);
  await source.register(claimed.metadata.name);
  await expect.poll(() => [...waits]).toContain(`BareMetalHost default/${spare.id} has not acknowledged the pause`);
  expect(await target.hosts()).toEqual([]);
  held[0].writeHead(204).end();
  await moving;
  expect(await target.hosts()).toHaveLength(2);
});

test("a host that is restored without its status gets it back, and is not booted again", async () => {
  const [site, lab] = [await newSite(), await redfish()];
  await site.apply(...cluster(), ...hostsOf(lab), ...pool(1));
  const manager = site.manage();
  await site.settled("provisioned");
  await manager.stop();
  const { metadata } = await site.host("node0");
  await site.store.patch(BareMetalHost, metadata, { status: null }, { subresource: "status" });
  lab.changes.length = 0;
  site.manage();
  await expect
    .poll(async () => (await site.host("node0")).status)
    .toMatchObject({ poweredOn: true, provisioning: { state: "provisioned" }, hardware: { cpu: { count: 32 } } });
  expect(lab.changes).toEqual([]);
});
