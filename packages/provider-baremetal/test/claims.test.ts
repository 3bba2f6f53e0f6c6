import { Cluster, findOrphans, Machine, MachineDeployment, Secret } from "@ironherd/core";
import { BareMetalHost, Metal3Machine } from "@ironherd/provider-baremetal";
import { describe, expect, test } from "vitest";
import { intercepted } from "../../core/test/support/fleet.ts";
import { cluster, host, hostAt, hostsOf, INFRA, ISO, LIVE, machine, pool } from "./support/objects.ts";
import { addOperatorHosts, newSite, PROVISIONED, redfish } from "./support/site.ts";

const consumer = (name, namespace = "default") => ({
  apiVersion: `${INFRA}/v1beta2`,
  kind: "Metal3Machine",
  namespace,
  name,
});
const consumers = async (site) =>
  Object.fromEntries((await site.hosts()).map(({ metadata, spec }) => [metadata.name, spec.consumerRef?.name]));

test("50 Machines race for 30 hosts: 30 claims, none double, and 20 wait with a reason", async () => {
  const [site, lab] = [await newSite({ speed: 5 }), await redfish({ systems: 30 })];
  await site.apply(...cluster(), ...hostsOf(lab), ...pool(50));
  site.manage();
  const reason = "No host is free. Passed over 30: 30 claimed";
  const tally = async () => {
    const machines = await site.machines();
    const waiting = machines.filter(({ status }) => status?.conditions?.some(({ message }) => message === reason));
    return [machines.filter(({ spec }) => spec.providerID).length, waiting.length];
  };
  await expect.poll(tally, { interval: 200 }).toEqual([30, 20]);
  const claims = Object.entries(await consumers(site)).map(([name, by]) => `metal3://default/${name}/${by}`);
  expect((await site.machines()).flatMap(({ spec }) => spec.providerID ?? []).sort()).toEqual(claims.sort());
  expect(lab.servers.map(({ boots }) => boots.length)).toEqual(Array(30).fill(1));
  expect(site.errors).toEqual([]);
});

test("a machine that loses the race for a host chooses again", async () => {
  const site = await newSite();
  await addOperatorHosts(site, [host("a"), host("b")]);
  await site.apply(...cluster(), ...machine("one"));
  const rival = { spec: { consumerRef: consumer("rival") } };
  const store = intercepted(site.store, {
    async patch(patch, type, ref, change, options) {
      if (ref.name === "a" && change.spec?.consumerRef) await patch(type, ref, rival);
      return patch(type, ref, change, options);
    },
  });
  site.manage({ store });
  await expect.poll(() => consumers(site)).toEqual({ a: "rival", b: "one" });
  expect((await site.host("a")).spec).toEqual({ online: false, ...rival.spec });
  expect(JSON.parse(await site.secretText("one-metadata", "metaData")).name).toBe("b");
});

test("a claim whose reply is lost is found again, and not made twice", async () => {
  const site = await newSite();
  await addOperatorHosts(site, [host("a"), host("b")]);
  await site.apply(...cluster(), ...machine("one"));
  const store = intercepted(site.store, {
    async patch(patch, type, ref, change, options) {
      const written = await patch(type, ref, change, options);
      if (change.spec?.consumerRef) throw new Error("socket hang up");
      return written;
    },
  });
  site.manage({ store });
  await expect.poll(async () => (await site.get(Metal3Machine, "one")).spec.providerID).toBe("metal3://default/a/one");
  expect(await consumers(site)).toEqual({ a: "one", b: undefined });
});

test("a stale annotation neither takes nor releases a host that another has claimed", async () => {
  const site = await newSite();
  await addOperatorHosts(site, [host("a", { consumerRef: consumer("other"), image: { url: ISO }, online: true })]);
  const before = await site.host("a");
  const metadata = { annotations: { "metal3.io/BareMetalHost": "default/a" } };
  const withID = { ...LIVE, providerID: "metal3://default/a/former" };
  await site.apply(...cluster(), ...machine("new", LIVE, { metadata }), ...machine("former", withID, { metadata }));
  site.manage();
  await expect.poll(() => site.whyNot("new")).toContain("1 claimed");
  await expect.poll(() => site.whyNot("former")).toContain("no longer exists");

  await addOperatorHosts(site, [host("b")]);
  await expect
    .poll(async () => (await site.get(Metal3Machine, "new")).metadata.annotations["metal3.io/BareMetalHost"])
    .toBe("default/b");
  await site.delete(Cluster, "demo");
  await site.gone(Cluster, "demo");
  expect(await site.host("a")).toEqual(before);
});

test("the hosts that were passed over are counted by reason, and another namespace's are not among them", async () => {
  const site = await newSite();
  const labels = { rack: "7", gpus: "2" };
  const marked = (annotation) => ({ labels, annotations: { [annotation]: "" } });
  await site.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "other" } });
  await addOperatorHosts(site, [
    host("foreign", {}, { labels, namespace: "other" }),
    host("elsewhere", {}, { labels: { ...labels, rack: "8" } }),
    host("small", {}, { labels: { ...labels, gpus: "1" } }),
    host("paused", {}, marked("baremetalhost.metal3.io/paused")),
    host("sick", {}, marked("capm3.metal3.io/unhealthy")),
    ...["broken", "inspecting", "leaving"].map((name) => host(name, {}, { labels })),
    host("kept", {}, { labels: { ...labels, "infrastructure.cluster.x-k8s.io/node-reuse": "md-other" } }),
  ]);
  await site.setHostStatus("broken", { errorType: "power management error" });
  await site.setHostStatus("inspecting", { provisioning: { state: "inspecting" } });
  await site.delete(BareMetalHost, "leaving");
  const hostSelector = {
    matchLabels: { rack: "7" },
    matchExpressions: [{ key: "gpus", operator: "gt", values: ["1"] }],
  };
  await site.apply(...cluster(), ...machine("one", { ...LIVE, hostSelector }));
  site.manage();
  await expect
    .poll(() => site.whyNot("one"))
    .toBe(
      "No host is free. Passed over 8: 1 being deleted; 1 inspecting; " +
        "1 kept for another pool by the label infrastructure.cluster.x-k8s.io/node-reuse; 1 marked unhealthy; " +
        "2 not matching the hostSelector; 1 paused; 1 with a power management error",
    );
});

test("nodeReuse gives a pool back the host that it released, and a failure domain is preferred", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 3 })];
  const hosts = hostsOf(lab);
  hosts[2].metadata.labels = { "infrastructure.cluster.x-k8s.io/failure-domain": "east" };
  await site.apply(...cluster(), ...hosts.slice(4), ...pool(1, LIVE, { nodeReuse: true }));
  await site.settled("provisioned");
  await site.apply(...hosts);
  await site.patch(MachineDeployment, "pool", { spec: { replicas: 0 } });
  await site.settled("provisioned");
  expect((await site.host("node2")).metadata.labels).toEqual({
    "infrastructure.cluster.x-k8s.io/node-reuse": "md-pool",
  });

  await expect.poll(() => Promise.all(["node0", "node1"].map(site.stateOf))).toEqual(["available", "available"]);
  await site.patch(MachineDeployment, "pool", { spec: { replicas: 1 } });
  await site.apply(...machine("one", { ...LIVE, failureDomain: "east" }));
  await site.settled("provisioned");
  expect(await consumers(site)).toEqual({ node0: undefined, node1: "one", node2: expect.stringMatching(/^pool-/) });
  expect((await site.get(Machine, "one")).status.failureDomain).toBe("east");
});

describe("beside Metal3's operator", () => {
  test("its host is claimed and released through the spec alone", async () => {
    const [site, lab] = [await newSite(), await redfish()];
    const [declared, credentials] = hostsOf(lab);
    await addOperatorHosts(site, [declared]);
    const image = { url: "http://images.invalid/a.qcow2", checksum: "ab", checksumType: "sha256" };
    const spec = { image: { ...image, diskFormat: "qcow2" }, automatedCleaningMode: "disabled" };
    await site.apply(...cluster(), credentials, ...machine("one", spec));
    site.manage();
    await expect
      .poll(async () => (await site.host("node0")).spec)
      .toEqual({
        bmc: declared.spec.bmc,
        consumerRef: consumer("one"),
        online: true,
        automatedCleaningMode: "disabled",
        image: { ...image, format: "qcow2" },
        userData: { namespace: "default", name: "demo-bootstrap" },
        metaData: { namespace: "default", name: "one-metadata" },
      });
    await site.setHostStatus("node0", PROVISIONED);
    await site.settled("provisioned");
    await site.patch(BareMetalHost, "node0", { spec: { online: false } });
    await expect.poll(async () => (await site.host("node0")).spec.online).toBe(true);

    await site.delete(Machine, "one");
    await expect.poll(async () => (await site.host("node0")).spec.image).toBeUndefined();
    await site.after(5_000);
    expect(await consumers(site)).toEqual({ node0: "one" });
    await site.setHostStatus("node0", { provisioning: { state: "available" } });
    await site.gone(Machine, "one");
    const { metadata, spec: after, status } = await site.host("node0");
    expect(after).toEqual({ bmc: declared.spec.bmc, online: false, automatedCleaningMode: "disabled" });
    expect([metadata.finalizers, status.conditions, lab.calls]).toEqual([["baremetalhost.metal3.io"], undefined, []]);
    expect((await site.get(Secret, "node0-bmc")).metadata.finalizers).toBeUndefined();
  });

  test("a new host is left to it where it is installed, and fenced from it where it is declared built-in", async () => {
    const [site, lab] = [await newSite(), await redfish({ systems: 2 })];
    const Lease = { group: "coordination.k8s.io", version: "v1", kind: "Lease", plural: "leases", namespaced: true };
    await site.store.create(Lease, { metadata: { namespace: "default", name: "baremetal-operator" } });
    const hosts = hostsOf(lab);
    hosts[2].metadata.annotations = { "ironherd.io/driver": "builtin" };
    await site.apply(...hosts);
    const untouched = await site.host("node0");
    site.manage();
    await expect.poll(() => site.stateOf("node1")).toBe("available");
    expect((await site.host("node1")).metadata.annotations).toHaveProperty(["baremetalhost.metal3.io/paused"]);
    expect(await site.host("node0")).toEqual(untouched);

    await site.annotate(BareMetalHost, "node1", { "ironherd.io/driver": "metal3" });
    await expect
      .poll(async () => (await site.host("node1")).metadata.annotations)
      .not.toHaveProperty(["baremetalhost.metal3.io/paused"]);
    lab.calls.length = 0;
    await site.patch(BareMetalHost, "node1", { spec: { online: true } });
    await site.quiet();
    expect(lab.calls).toEqual([]);
  });

  test("whichever writes to a new host first has it", async () => {
    const [site, lab] = [await newSite(), await redfish()];
    await site.apply(...hostsOf(lab));
    const store = intercepted(site.store, {
      async patch(patch, type, ref, change, options) {
        await patch(type, ref, { metadata: { finalizers: ["baremetalhost.metal3.io"] } });
        return patch(type, ref, change, options);
      },
    });
    site.manage({ store });
    await expect.poll(async () => (await site.host("node0")).metadata.finalizers).toBeDefined();
    await site.quiet();
    expect((await site.host("node0")).metadata.annotations).not.toHaveProperty(["baremetalhost.metal3.io/paused"]);
    expect(lab.calls).toEqual([]);
  });

  test("what Metal3's own provider claimed is adopted, with the provider ID that it has", async () => {
    const site = await newSite();
    const claimed = (name) =>
      host(name, { consumerRef: consumer(name), image: { url: "http://images.invalid/old" }, online: true });
    await addOperatorHosts(site, [host("a-spare"), claimed("old"), claimed("unfinished")]);
    for (const name of ["old", "unfinished"]) await site.setHostStatus(name, PROVISIONED);
    const providerID = "metal3://0b6f1c1e-uid-of-long-ago";
    await site.apply(...cluster(), ...machine("old", { ...LIVE, providerID }), ...machine("unfinished"));
    const machines = await site.settled("provisioned");
    expect(machines.map(({ spec }) => spec.providerID)).toEqual([providerID, "metal3://default/unfinished/unfinished"]);
    expect((await site.hosts()).map(({ spec }) => spec.image?.url.slice(-3))).toEqual([undefined, "old", "old"]);
    await site.quiet();
    expect((await findOrphans(site)).orphans).toEqual([]);
    await site.delete(Machine, "old");
    await expect.poll(async () => (await site.host("old")).spec.online).toBe(false);
  });
});

test("a command that waits for one cluster registers spare hosts, and leaves another cluster's alone", async () => {
  const [site, theirs, spare] = [await newSite(), await redfish(), await redfish({ systems: 2 })];
  await site.apply(
    ...cluster({ name: "other" }),
    ...hostsOf(theirs),
    ...machine("theirs", LIVE, { clusterName: "other" }),
  );
  const first = site.manage({ clusters: [{ namespace: "default", name: "other" }] });
  await expect.poll(() => site.stateOf("node0")).toBe("provisioned");
  await site.quiet();
  await first.stop();
  theirs.calls.length = 0;
  await site.annotate(BareMetalHost, "node0", { "reboot.metal3.io": "" });

  await site.apply(...cluster(), ...hostsOf(spare).slice(2), ...machine("one"));
  site.manage({ clusters: [{ namespace: "default", name: "demo" }] });
  await site.settled("provisioned");
  await site.quiet();
  expect([await consumers(site), theirs.calls]).toEqual([{ node0: "theirs", node1: "one" }, []]);
});

test("a second host object for the same server is neither claimed nor driven", async () => {
  const [site, lab] = [await newSite(), await redfish()];
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
  await site.settled("provisioned");
  const address = `${lab.addressOf(lab.servers[0]).replace("-virtualmedia", "")}/`;
  await site.apply(...hostAt("a-copy", address, lab, { spec: { online: false } }), ...machine("two"));
  await expect.poll(() => site.whyNot("two")).toContain("1 claimed; 1 with a registration error");
  expect(await site.errorOf("a-copy")).toBe("Host node0 has the same BMC address");
  expect(lab.servers[0].power).toBe("On");
});

test("a host in another manager's share is not claimed", async () => {
  const [site, lab] = [await newSite(), await redfish()];
  const metadata = { labels: { "cluster.x-k8s.io/watch-filter": "theirs" } };
  await site.apply(...cluster(), ...hostsOf(lab, { metadata }), ...machine("one"));
  site.manage();
  await expect.poll(() => site.whyNot("one")).toContain("1 with another cluster.x-k8s.io/watch-filter");
});
