// Upstream's own examples and end-to-end tests give its template a disk image, which only Metal3's operator writes.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { generateCluster, prepareManifests, runDoctor } from "@ironherd/core";
import { BareMetalHost } from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import { needs, sharedFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { sourceOf } from "../../core/test/support/fleet.ts";
import { cluster, hostsOf, machine, PXE } from "./support/objects.ts";
import { newSite, redfish } from "./support/site.ts";

const RAW = { image: { url: "http://images.invalid/node.img", diskFormat: "raw" } };
const FOR_OPERATOR = { metadata: { annotations: { "ironherd.io/driver": "metal3" } } };
const NOT_WRITTEN = /disk image, which the built-in driver does not write.*node0.*customDeploy/;

function upstreamCluster({ registry }, format = "raw") {
  const text = readFileSync(join(sharedFolder(), "upstream/templates/metal3.yaml"), "utf8");
  const env = {
    CLUSTER_APIENDPOINT_HOST: "127.0.0.1",
    CLUSTER_APIENDPOINT_PORT: "9",
    IMAGE_URL: RAW.image.url,
    IMAGE_FORMAT: format,
    IMAGE_CHECKSUM: `${RAW.image.url}.sha256sum`,
    IMAGE_CHECKSUM_TYPE: "sha256",
    CTLPLANE_KUBEADM_EXTRA_CONFIG: "",
    WORKERS_KUBEADM_EXTRA_CONFIG: "",
  };
  const values = { clusterName: "demo", kubernetesVersion: "v1.34.0", workerMachineCount: 0, env };
  return generateCluster({ name: "metal3.yaml", text }, values, registry).objects;
}

/** What is said of disk images about this input, before it is applied. */
async function warningsAbout(site, objects) {
  const prepared = await prepareManifests([sourceOf(objects)], site);
  const checks = [];
  await runDoctor({ ...site, prepared }, ({ result, message }) => result === "warning" && checks.push(message));
  const ofImages = (messages) => messages.filter((message) => message.includes("disk image"));
  return { doctor: ofImages(checks), upAndPlan: ofImages(prepared.warnings.map(({ message }) => message)) };
}

const warnings = (times) => Array(times).fill(expect.stringMatching(NOT_WRITTEN));
const warned = (times) => ({ doctor: warnings(Math.min(times, 1)), upAndPlan: warnings(times) });

needs("shared")("upstream's template with a disk image", () => {
  test("is warned about for the built-in driver, and not for Metal3's operator or an ISO", async () => {
    const [site, lab] = [await newSite({ beside: [kubeadm] }), await redfish()];
    expect(await warningsAbout(site, [...hostsOf(lab), ...upstreamCluster(site)])).toEqual(warned(2));
    expect(await warningsAbout(site, [...hostsOf(lab, FOR_OPERATOR), ...upstreamCluster(site)])).toEqual(warned(0));
    expect(await warningsAbout(site, [...hostsOf(lab), ...upstreamCluster(site, "live-iso")])).toEqual(warned(0));
  });

  test("boots a host from the network, which is not called provisioned", async () => {
    const [site, lab] = [await newSite({ beside: [kubeadm] }), await redfish()];
    await site.apply(...hostsOf(lab), ...upstreamCluster(site));
    site.manage();
    await expect.poll(async () => (await site.machines())[0]?.spec.providerID).toContain("/node0/");
    expect([lab.servers[0].boots[0].from, await site.stateOf("node0")]).toEqual(["Pxe", "provisioning"]);
  });
});

test("a disk image is not warned about where the site installs, or the machine selects the operator's hosts", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 2 })];
  const [ours, theirs] = [hostsOf(lab).slice(0, 2), hostsOf(lab, FOR_OPERATOR).slice(2)];
  theirs[0].metadata.labels = { by: "operator" };
  await site.apply(...ours, ...theirs);
  const about = (spec) => warningsAbout(site, [...cluster(), ...machine("one", { ...RAW, ...spec })]);
  expect(await about({})).toEqual(warned(1));
  expect(await about(PXE)).toEqual(warned(0));
  expect(await about({ hostSelector: { matchLabels: { by: "operator" } } })).toEqual(warned(0));
});

test("a host with a disk image is provisioned once its Node has joined, and is booted once", async () => {
  const [site, lab] = [await newSite(), await redfish()];
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one", RAW));
  await site.settled("provisioned");
  expect(await site.stateOf("node0")).toBe("provisioning");
  expect((await site.condition(BareMetalHost, "node0", "DiskImageWritten")).message).toContain("until its Node joins");
  expect(site.logged.join()).toMatch(NOT_WRITTEN);
  await site.register("node0");
  await site.settled();
  await expect.poll(() => site.stateOf("node0")).toBe("provisioned");
  expect(lab.servers[0].boots).toHaveLength(1);
});
