import * as core from "@ironherd/core";
import { BareMetalHost, IPAddress, IPClaim, IPPool, Metal3Machine } from "@ironherd/provider-baremetal";
import { needs, readConfigDrive } from "@ironherd/tools";
import { expect, test } from "vitest";
import { Lease } from "../../core/src/api/kinds/builtin.ts";
import { intercepted, sourceOf } from "../../core/test/support/fleet.ts";
import { Metal3Data, Metal3DataClaim } from "../src/api/data.ts";
import { cluster, hostsOf, LIVE, machine, metal3, object, pool, PXE } from "./support/objects.ts";
import { addOperatorHosts, newSite, redfish, SERVING } from "./support/site.ts";

const lan = (size) =>
  object("ipam.metal3.io/v1alpha1", "IPPool", "lan", {
    namePrefix: "lan",
    pools: [{ start: "192.0.2.10", end: `192.0.2.${9 + size}` }],
    prefix: 24,
    gateway: "192.0.2.1",
    dnsServers: ["192.0.2.53"],
  });

const templateWith = (macAddress) =>
  metal3("Metal3DataTemplate", "data", {
    metaData: { ipAddressesFromPool: [{ key: "ip", name: "lan" }] },
    networkData: {
      links: { ethernets: [{ type: "phy", id: "eth0", macAddress }] },
      networks: {
        ipv4: [
          {
            id: "lan",
            link: "eth0",
            ipAddressFromIPPool: "lan",
            routes: [{ network: "0.0.0.0", gateway: { fromIPPool: "lan" } }],
          },
        ],
      },
      services: { dnsFromIPPool: "lan" },
    },
  });
const TEMPLATE = templateWith({ string: "02:00:00:00:00:01" });
const POOLED = { ...PXE, dataTemplate: { name: "data" } };

async function siteWith(hosts, ...objects) {
  const site = await newSite();
  await site.apply(...cluster(), TEMPLATE, ...objects);
  await addOperatorHosts(
    site,
    Array.from({ length: hosts }, (_, index) => ({ metadata: { name: `host-${index}` } })),
  );
  return site;
}

/** The address in the network data of each claimed host. */
async function addressesInUse(site) {
  const secrets = (await site.hosts()).flatMap(({ spec }) => (spec.consumerRef && spec.networkData?.name) || []);
  const data = await Promise.all(secrets.map((name) => site.secretText(name, "networkData")));
  return data.map((text) => JSON.parse(text).networks[0].ip_address).sort();
}

const inUse = (site) => expect.poll(() => addressesInUse(site), { timeout: 30_000 });
const whyNot = (site, name) => expect.poll(() => site.whyNot(name), { timeout: 30_000 });

test("twenty Machines get twenty addresses, with the manager killed around its writes", async () => {
  const site = await siteWith(20, lan(20), ...pool(20, POOLED));
  for (let kills = 0; kills < 12; kills++) {
    let died = false;
    let writesLeft = 1 + (kills % 4);
    async function mortal(write, type, ...rest) {
      if (type.kind === "Lease") return write(type, ...rest);
      if (writesLeft <= 0) throw new Error("killed");
      const isLast = type.group === IPPool.group && type !== IPPool && --writesLeft === 0;
      const result = await write(type, ...rest);
      if (!isLast) return result;
      died = true;
      throw new Error("killed");
    }
    const manager = site.manage({ store: intercepted(site.store, { create: mortal, patch: mortal, delete: mortal }) });
    await expect.poll(() => died, { timeout: 30_000 }).toBe(true);
    await manager.stop();
  }
  site.manage();
  await inUse(site).toEqual(Array.from({ length: 20 }, (_, index) => `192.0.2.${10 + index}`));
  expect([(await site.list(IPClaim)).length, (await site.list(IPAddress)).length]).toEqual([20, 20]);
  await expect.poll(async () => Object.keys((await site.get(IPPool, "lan")).status.indexes)).toHaveLength(20);
});

test("an empty pool says so, and an address is given again only once its host is free", async () => {
  const site = await siteWith(2, lan(1), ...machine("one", POOLED));
  site.manage();
  await inUse(site).toEqual(["192.0.2.10"]);
  await site.apply(...machine("two", POOLED));
  await whyNot(site, "two").toContain("IPPool lan has no free address");

  const { metadata } = (await site.hosts()).find(({ spec }) => spec.consumerRef);
  await site.setHostStatus(metadata.name, { provisioning: { state: "provisioned" } });
  await site.delete(core.Machine, "one");
  await expect.poll(async () => (await site.host(metadata.name)).spec.customDeploy).toBeUndefined();
  await site.after(5_000);
  expect((await site.list(IPAddress)).map(({ spec }) => spec.claim.name)).toEqual(["one-lan"]);

  await site.setHostStatus(metadata.name, { provisioning: { state: "available" } });
  await site.gone(Metal3Machine, "one");
  await expect.poll(async () => (await site.list(IPAddress)).map(({ spec }) => spec.claim.name)).toEqual(["two-lan"]);
  await inUse(site).toEqual(["192.0.2.10"]);
});

test.for([
  [IPAddress, "lan-192-0-2-10"],
  [IPClaim, "one-lan"],
])("deleting the $0.kind of a running host frees nothing", async ([type, name]) => {
  const site = await siteWith(2, lan(2), ...machine("one", POOLED));
  site.manage();
  await inUse(site).toEqual(["192.0.2.10"]);
  await site.delete(type, name);
  await site.quiet();
  await site.apply(...machine("two", POOLED));
  await inUse(site).toEqual(["192.0.2.10", "192.0.2.11"]);
});

test("while Metal3's address manager holds its Lease, that one answers the claims", async () => {
  const site = await siteWith(1, lan(5), ...machine("one", POOLED));
  const spec = { holderIdentity: "go", leaseDurationSeconds: 3_600, renewTime: new Date().toISOString() };
  await site.store.create(Lease, {
    metadata: { namespace: "default", name: "controller-leader-election-ipam-capm3" },
    spec,
  });
  site.manage();
  await whyNot(site, "one").toBe("Waiting for an address from IPPool lan");
  await site.quiet();
  expect(await site.list(IPAddress)).toEqual([]);

  const answer = {
    address: "192.0.2.13",
    prefix: 24,
    gateway: "192.0.2.1",
    pool: { name: "lan" },
    claim: { name: "one-lan" },
  };
  const { metadata } = await site.store.create(IPAddress, {
    metadata: { namespace: "default", name: "x" },
    spec: answer,
  });
  const status = { address: { name: "x" } };
  await site.store.patch(IPClaim, { ...metadata, name: "one-lan" }, { status }, { subresource: "status" });
  await inUse(site).toEqual(["192.0.2.13"]);
});

test("an address that Metal3's manager has given to a claim of Cluster API is not given again", async () => {
  const site = await siteWith(1, lan(2), ...machine("one", POOLED));
  const spec = { address: "192.0.2.10", poolRef: { apiGroup: IPPool.group, kind: "IPPool", name: "lan" } };
  await site.store.create(core.IPAddress, { metadata: { namespace: "default", name: "other" }, spec });
  site.manage();
  await inUse(site).toEqual(["192.0.2.11"]);
});

test("hosts that have their addresses in annotations keep them beside an IPPool of that name", async () => {
  const site = await siteWith(1, lan(5), ...machine("one", POOLED));
  const own = { address: "192.0.2.99/24", gateway: "192.0.2.1", dns: "192.0.2.53" };
  const annotations = Object.fromEntries(
    Object.entries(own).map(([part, value]) => [`${part}.ironherd.io/lan`, value]),
  );
  await site.annotate(BareMetalHost, "host-0", annotations);
  site.manage();
  await inUse(site).toEqual(["192.0.2.99"]);
  expect(await site.list(IPClaim)).toEqual([]);
});

test("a pool moves with all of its claims or not at all, and goes on where it left off", async () => {
  const other = [...cluster({ name: "other" }), ...machine("two", POOLED, { clusterName: "other" })];
  const source = await siteWith(3, lan(3), ...machine("one", POOLED), ...other);
  source.manage();
  await inUse(source).toHaveLength(2);
  await source.quiet();
  const target = await newSite();
  const options = { source: source.store, target: target.store, registry: source.registry, namespace: "default" };
  await expect(core.move({ ...options, clusters: ["demo"] })).rejects.toThrow(/IPPool lan and .* different managers/);

  await core.move(options);
  expect([await source.list(IPAddress), await source.list(IPPool)]).toEqual([[], []]);
  await target.apply(...machine("three", POOLED));
  target.manage();
  await inUse(target).toEqual(["192.0.2.10", "192.0.2.11", "192.0.2.12"]);
});

test("a machine draws from an InClusterIPPool, and gives the address back once its host is free", async () => {
  const fromPoolRef = { apiGroup: core.IPAddress.group, kind: "InClusterIPPool", name: "lan" };
  const networks = { ipv4: [{ id: "lan", link: "eth0", fromPoolRef }] };
  const template = metal3("Metal3DataTemplate", "data", {
    networkData: { links: TEMPLATE.spec.networkData.links, networks },
  });
  const inCluster = object(`${fromPoolRef.apiGroup}/v1alpha2`, fromPoolRef.kind, "lan", {
    addresses: ["192.0.2.10"],
    prefix: 24,
  });
  const site = await newSite();
  await site.apply(...cluster(), template, inCluster, ...machine("one", POOLED));
  await addOperatorHosts(site, [{ metadata: { name: "host-0" } }]);
  site.manage();
  await inUse(site).toEqual(["192.0.2.10"]);
  await addOperatorHosts(site, [{ metadata: { name: "host-1" } }]);
  await site.apply(...machine("two", POOLED));
  await whyNot(site, "two").toContain("InClusterIPPool lan has no free address");

  await site.setHostStatus("host-0", { provisioning: { state: "provisioned" } });
  await site.delete(core.IPAddressClaim, "one-lan");
  await site.delete(core.Machine, "one");
  await expect.poll(async () => (await site.host("host-0")).spec.customDeploy).toBeUndefined();
  await site.after(5_000);
  const holders = async () => (await site.list(core.IPAddress)).map(({ spec }) => spec.claimRef.name);
  expect(await holders()).toEqual(["one-lan"]);
  await site.setHostStatus("host-0", { provisioning: { state: "available" } });
  await expect.poll(holders).toEqual(["two-lan"]);
});

test("the Go provider's data and address are freed with their machine", async () => {
  const site = await siteWith(1, lan(2), ...machine("one", POOLED));
  const recordOf = (type, name, spec, finalizer, owner?) =>
    site.store.create(type, {
      metadata: {
        namespace: "default",
        name,
        finalizers: [`${finalizer}.${type.group.replace(IPPool.group, Metal3Data.group)}`],
        ownerReferences: owner && [core.controlledBy(owner)],
      },
      spec,
    });
  const template = { name: "data" };
  const request = await recordOf(
    Metal3DataClaim,
    "one",
    { template },
    "metal3dataclaim",
    await site.get(Metal3Machine, "one"),
  );
  const data = await recordOf(Metal3Data, "data-0", { template, claim: { name: "one" } }, "metal3data", request);
  await recordOf(IPClaim, "data-0-lan", { pool: { name: "lan" } }, "metal3data", data);
  site.manage();
  await expect.poll(() => site.list(IPAddress)).toHaveLength(2);
  await expect.poll(async () => (await site.host("host-0")).spec.consumerRef).toBeDefined();
  await site.delete(core.Machine, "one");
  await site.gone(core.Machine, "one");
  expect(await Promise.all([Metal3DataClaim, Metal3Data, IPClaim, IPAddress].map(site.list))).toEqual([[], [], [], []]);
});

test("up warns of a pool that does not exist", async () => {
  const site = await newSite();
  const warningsOf = async (...objects) => (await core.prepareManifests([sourceOf(objects)], site)).warnings;
  expect(await warningsOf(TEMPLATE)).toMatchObject([
    { message: expect.stringContaining("names the pool lan, which is no IPPool") },
  ]);
  expect(await warningsOf(TEMPLATE, lan(1))).toEqual([]);
});

needs("validators", "bmc")("the real cloud-init", () => {
  test("renders a network from a pool", async () => {
    const [site, lab] = [await newSite({ env: SERVING }), await redfish({ systems: 1 })];
    const template = templateWith({ fromHostInterface: "eno1" });
    await site.apply(
      ...cluster(),
      template,
      lan(1),
      ...hostsOf(lab),
      ...machine("one", { ...LIVE, dataTemplate: { name: "data" } }),
    );
    await site.settled("provisioned");
    const [{ boots, mac }] = lab.servers;
    const image = Buffer.from(await (await fetch(boots[0].images[1])).arrayBuffer());
    const { network, metaData } = await readConfigDrive(image, { [mac.toLowerCase()]: "enp1s0" });
    expect(metaData.ip).toBe("192.0.2.10");
    expect(network.config).toMatchObject([
      {
        name: "enp1s0",
        subnets: [{ address: "192.0.2.10", netmask: "255.255.255.0", routes: [{ gateway: "192.0.2.1" }] }],
      },
      { type: "nameserver", address: "192.0.2.53" },
    ]);
  });
});
