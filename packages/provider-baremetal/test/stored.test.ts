// The fixtures may never be changed. 408f452 wrote a host that has booted for its Machine, and the tombstone that it
// left when it moved. replaced-1 is such a host after `kubectl replace`, with its claim only in its recovery copy.

import { Machine } from "@ironherd/core";
import { BareMetalHost, IPAddress, IPClaim } from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { linesOf, plant } from "../../core/test/support/stored.ts";
import { hostsOf } from "./support/objects.ts";
import { newSite, redfish } from "./support/site.ts";

const fixture = (name, edit?) => linesOf(new URL(`fixtures/${name}.jsonl`, import.meta.url), edit);

test.for(["claimed-1", "replaced-1"])(
  "the host of %s is not booted again, and is turned off with its Machine",
  async (name) => {
    const [site, lab] = [await newSite(), await redfish({ systems: 1 })];
    const [server] = lab.servers;
    server.power = "On";
    const objects = fixture(name, (text) => text.replaceAll(/redfish-\w+\+http:[^"\\]+/g, lab.addressOf(server)));
    await plant(site, objects);
    await site.apply(hostsOf(lab)[1]);

    const [{ spec }] = await site.settled("provisioned");
    await expect.poll(() => lab.calls.length).toBeGreaterThan(0);
    await site.quiet();
    expect(spec.providerID).toBe(objects.find(({ kind }) => kind === "Machine").spec.providerID);
    expect([server.power, server.boots, await site.stateOf("node0")]).toEqual(["On", [], "provisioned"]);

    await site.delete(Machine, "one");
    await site.gone(Machine, "one");
    expect([server.power, (await site.host("node0")).spec.consumerRef]).toEqual(["Off", undefined]);
  },
);

test.for([
  ["stopping", "On", 1],
  ["starting", "Off", 1],
  ["starting", "On", 0],
  ["booted", "On", 0],
  ["joined", "On", 0],
])("a host that was left %s and %s goes on from there, and keeps its ISO", async ([phase, power, boots]) => {
  const [site, lab] = [await newSite(), await redfish({ systems: 1 })];
  const [server] = lab.servers;
  const edit = (text) =>
    text.replaceAll(/redfish-\w+\+http:[^"\\]+/g, lab.addressOf(server)).replaceAll(/(?<=")booted(?=\\?")/g, phase);
  const objects = fixture("claimed-1", edit);
  const { url } = objects.find(({ kind }) => kind === "BareMetalHost").spec.image;
  [server.power, server.drives[0].image] = [power, url];
  await plant(site, objects);
  await site.apply(hostsOf(lab)[1]);
  await site.register("node0");
  await site.settled();
  await expect.poll(async () => (await site.host("node0")).metadata.annotations["ironherd.io/boot"]).toBe("joined");
  expect([server.power, server.boots.length, server.drives[0].image]).toEqual(["On", boots, url]);
});

test("a host that was called provisioned on a disk image waits for its Node, and is not booted again", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 1 })];
  const [server] = lab.servers;
  server.power = "On";
  const edit = (text) =>
    text.replaceAll(/redfish-\w+\+http:[^"\\]+/g, lab.addressOf(server)).replaceAll("live-iso", "raw");
  await plant(site, fixture("claimed-1", edit));
  await site.apply(hostsOf(lab)[1]);
  site.manage();
  await expect.poll(() => site.stateOf("node0")).toBe("provisioning");
  await site.register("node0");
  await site.settled();
  await expect.poll(() => site.stateOf("node0")).toBe("provisioned");
  expect([server.power, server.boots]).toEqual(["On", []]);
});

test.for(["1", "2"])("a tombstone of version %s holds the host's name", async (version) => {
  const [site, lab] = [await newSite(), await redfish({ systems: 1 })];
  await plant(
    site,
    fixture("moved-1", (text) => text.replace('"version":"1"', `"version":"${version}"`)),
  );
  await site.apply(...hostsOf(lab));
  site.manage();
  await expect
    .poll(async () => (await site.condition(BareMetalHost, "node0", "Paused"))?.message)
    .toContain("This BareMetalHost was moved to the embedded store in memory");
  expect(lab.calls).toEqual([]);
});

test("the address of pooled-1 is given back to its host if its object is deleted, and is free once its Machine is gone", async () => {
  const site = await newSite();
  await plant(site, fixture("pooled-1"));
  await site.settled("provisioned");
  await site.delete(IPAddress, "lan-192-0-2-10");
  await expect.poll(async () => (await site.list(IPAddress)).map(({ spec }) => spec.claim.name)).toEqual(["one-lan"]);

  await site.delete(Machine, "one");
  await expect.poll(async () => (await site.host("host-0")).spec.customDeploy).toBeUndefined();
  await site.setHostStatus("host-0", { provisioning: { state: "available" } });
  await site.gone(Machine, "one");
  expect([await site.list(IPClaim), await site.list(IPAddress)]).toEqual([[], []]);
});
