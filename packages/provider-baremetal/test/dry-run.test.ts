import { Machine } from "@ironherd/core";
import { BareMetalHost } from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { cluster, hostsOf, machine } from "./support/objects.ts";
import { newSite, redfish } from "./support/site.ts";

test("a dry run reports a whole boot and release, and neither changes the BMC nor listens", async () => {
  const lab = await redfish();
  lab.servers[0].power = "On";
  // The port is taken, so a manager that tried to listen on it would boot nothing.
  const site = await newSite({ env: { IRONHERD_BAREMETAL_DATA_LISTEN: new URL(lab.url).host } });
  const image = { url: "http://me:secret@images.invalid/node.iso?signature=a/secret", diskFormat: "live-iso" };
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one", { image }));
  const writes = site.dryRun();
  await expect.poll(() => site.stateOf("node0")).toBe("provisioned");
  await site.delete(Machine, "one");
  await site.gone(Machine, "one");
  expect([...writes]).toEqual(
    [
      /^POST \S+Reset host default\/node0: {"ResetType":"ForceOff"}$/,
      /^POST \S+InsertMedia host default\/node0: {"Image":"node.iso"}$/,
      /^POST \S+InsertMedia .*{"Image":"config-drive.img"}$/,
      /^PATCH \S+node0 .*"BootSourceOverrideTarget":"Cd"/,
      /"ResetType":"On"/,
    ].map((line) => expect.stringMatching(line)),
  );
  expect([lab.changes, lab.servers[0].power]).toEqual([[], "On"]);
  await expect.poll(() => lab.sessions.size).toBe(0);
});

test("a dry run asks at once about a host that seems settled", async () => {
  const [site, lab] = [await newSite({ speed: 1 }), await redfish()];
  await site.apply(...hostsOf(lab, { spec: { online: true } }));
  await site.setHostStatus("node0", { provisioning: { state: "available" }, poweredOn: true });
  await site.annotate(BareMetalHost, "node0", { "ironherd.io/driver": "builtin" });
  const writes = site.dryRun();
  await expect.poll(() => [...writes]).toEqual([expect.stringContaining('"ResetType":"On"')]);
});
