import { Cluster, Machine, move, Namespace, Secret } from "@ironherd/core";
import openstack, { OpenStackCluster, OpenStackClusterIdentity, OpenStackMachine } from "@ironherd/provider-openstack";
import { expect, test } from "vitest";
import {
  BALANCED,
  cluster,
  credentials,
  fakeFleet,
  infra,
  machine,
  SMALL,
} from "../../../tools/test/support/openstack.ts";
import { OpenStackServer } from "../src/api/machine.ts";

const WRITE = /^(POST|PUT|DELETE) (?!identity)/;
const BASTION = { bastion: { spec: SMALL } };
const KINDS = [
  "networks",
  "subnets",
  "routers",
  "security_groups",
  "floatingips",
  "loadbalancers",
  "listeners",
  "pools",
  "healthmonitors",
  "servers",
];

test("where every create lands twice, one of each stays, and deletion leaves nothing", async () => {
  const { cloud, up, all, remove, patch, poll } = await fakeFleet();
  for (const kind of ["networks", "routers", "security-groups", "floatingips", "loadbalancers", "ports", "servers"])
    cloud.inject(new RegExp(`^POST .*/${kind}$`), async (forward) => (await forward(), forward()));
  await up([...cluster({ ...BALANCED, ...BASTION }), ...machine("cp-1")], 1);
  await patch(OpenStackCluster, "demo", { spec: { tags: ["again"] } });
  await poll(() => KINDS.map((kind) => all(kind, { project_id: "lab" }).length)).toEqual([
    1, 1, 1, 3, 2, 1, 1, 1, 1, 2,
  ]);
  await up([], 1);
  await remove(Cluster, "demo");
  expect(cloud.holdings()).toEqual([]);
});

test("of two clusters with one name in one project, one is deleted and the other untouched", async () => {
  const first = await fakeFleet();
  const objects = [...cluster({ ...BALANCED, ...BASTION }), ...machine("cp-1", { rootVolume: { sizeGiB: 1 } })];
  await first.up(objects, 1);
  const theirs = first.cloud.holdings();
  const second = await fakeFleet({ cloud: first.cloud });
  await second.up(objects, 1);
  expect(first.cloud.holdings()).toHaveLength(theirs.length * 2);
  await second.remove(Cluster, "demo");
  expect(first.cloud.holdings()).toEqual(theirs);
});

test("the user's network, router and floating IP are never changed or deleted", async () => {
  const { cloud, up, remove } = await fakeFleet();
  const add = (table, fields) =>
    cloud.state.add(table, { project_id: "lab", name: "k8s-clusterapi-cluster-default-demo", ...fields });
  const network = add("networks", {});
  const theirs = [
    network,
    add("subnets", { network_id: network.id, cidr: "10.0.0.0/24" }),
    add("routers", {}),
    add("floatingips", { floating_ip_address: "127.77.9.9", port_id: null }),
  ];
  const [before, untouched] = [cloud.holdings(), structuredClone(theirs)];
  const spec = {
    managedSubnets: undefined,
    network: { id: network.id },
    router: { id: theirs[2].id },
    tags: ["ours"],
    apiServer: { floatingIP: "127.77.9.9" },
  };
  await up([...cluster(spec), ...machine("cp-1")], 1);
  expect(theirs[3].port_id).toEqual(expect.any(String));
  await remove(Cluster, "demo");
  expect([cloud.holdings(), theirs]).toEqual([before, untouched]);
});

test("the API address follows the control plane, with a balancer or without", async () => {
  const [plain, balanced] = [await fakeFleet(), await fakeFleet()];
  for (const [fleet, spec] of [
    [plain, {}],
    [balanced, BALANCED],
  ]) {
    await fleet.up([...cluster(spec), ...machine("cp-1")], 1);
    await fleet.up([...machine("cp-2"), ...machine("worker")], 3);
    await fleet.remove(Machine, "cp-1");
  }
  const portOf = (fleet) => fleet.all("ports", { name: "cp-2-0" })[0];
  expect(plain.all("floatingips")).toMatchObject([{ port_id: portOf(plain).id }]);
  expect(balanced.all("members")).toMatchObject([
    { address: portOf(balanced).fixed_ips[0].ip_address, protocol_port: 6443 },
  ]);
});

test("rules, ports of the balancer and the bastion follow the spec", async () => {
  const { cloud, up, all, poll } = await fakeFleet();
  const rule = {
    name: "bgp",
    direction: "ingress",
    protocol: "tcp",
    portRangeMin: 179,
    portRangeMax: 179,
    remoteManagedGroups: ["worker"],
  };
  await up([...cluster(BALANCED), ...machine("cp-1")], 1);
  const before = cloud.holdings();
  const apiServer = { managedLoadBalancer: { additionalPorts: [443], allowedCIDRs: ["127.1.2.3"] } };
  await up(cluster({ ...BASTION, apiServer, managedSecurityGroups: { clusterNodesSecurityGroupRules: [rule] } }), 1);
  await poll(() => all("members").map(({ protocol_port }) => protocol_port)).toEqual([6443, 443]);
  expect(all("security_group_rules", { port_range_min: 179 })).toHaveLength(2);
  expect(all("listeners")[0].allowed_cidrs).toEqual(expect.arrayContaining(["10.6.0.0/24", "127.1.2.3/32"]));
  await up(cluster(BALANCED), 1);
  expect(cloud.holdings()).toEqual(before);
});

test("a stranger's port holds up deletion, and is named", async () => {
  const { cloud, up, all, poll, ...fleet } = await fakeFleet();
  await up(cluster(), 0);
  const { id } = cloud.state.add("ports", {
    network_id: all("subnets")[0].network_id,
    name: "service-vip",
    device_owner: "Octavia",
    device_id: "lb",
    security_groups: [],
  });
  await fleet.delete(Cluster, "demo");
  await poll(fleet.describe).toContain(`still in use by port service-vip (${id})`);
  cloud.state.remove("ports", { id });
  await poll(() => cloud.holdings()).toEqual([]);
});

/** A cluster as the Go provider leaves it: no mark in the cloud, and IDs in the objects. */
async function goCluster(provider = openstack) {
  const maker = await fakeFleet();
  const spec = { ...BALANCED, ...BASTION };
  const made = await maker.up([...cluster(spec), ...machine("cp-1"), ...machine("young")], 2);
  await maker.stop();
  for (const item of [...KINDS, "ports", "members"].flatMap((table) => maker.all(table)))
    Object.assign(item, {
      tags: [],
      metadata: {},
      description: "Created by cluster-api-provider-openstack cluster default-demo",
    });

  const fleet = await fakeFleet({ cloud: maker.cloud, provider });
  const ref = (name) => ({ namespace: "default", name });
  async function leftByGo(type, name, { status, ...rest }) {
    await fleet.patch(type, name, { ...rest, metadata: { finalizers: [`${type.kind.toLowerCase()}.${type.group}`] } });
    if (status) await fleet.store.patch(type, ref(name), { status }, { subresource: "status" });
  }
  await fleet.apply(...cluster(spec), ...machine("cp-1"), ...machine("young"));
  const {
    spec: { controlPlaneEndpoint },
    status,
  } = await maker.get(OpenStackCluster, "demo");
  await leftByGo(OpenStackCluster, "demo", { spec: { controlPlaneEndpoint }, status: { ...status, conditions: [] } });
  const [cp, young] = ["cp-1", "young"].map(
    (name) => made.find(({ metadata }) => metadata.name === name).status.instanceID,
  );
  await leftByGo(OpenStackMachine, "cp-1", { spec: { providerID: `openstack:////${cp}` } });
  await leftByGo(OpenStackMachine, "young", {});
  for (const [type, owner, name, instanceID] of [
    [OpenStackMachine, "cp-1", "cp-1", cp],
    [OpenStackMachine, "young", "young", young],
    [OpenStackCluster, "demo", "demo-bastion", status.bastion.id],
  ]) {
    const {
      apiVersion,
      kind,
      metadata: { uid },
    } = await fleet.get(type, owner);
    await fleet.store.create(OpenStackServer, {
      metadata: { ...ref(name), ownerReferences: [{ apiVersion, kind, name: owner, uid }] },
      spec: {},
    });
    await leftByGo(OpenStackServer, name, {
      status: {
        instanceID,
        resources: { ports: maker.all("ports", { device_id: instanceID }).map(({ id }) => ({ id })) },
      },
    });
  }
  return { ...fleet, cp, young };
}

test("what the Go provider made is adopted by its IDs, nothing is made again, and all goes in the end", async () => {
  const { cloud, up, all, remove, list, cp, young } = await goCluster();
  const before = cloud.holdings();
  const machines = await up([], 2);
  expect(machines.map(({ spec }) => spec.providerID)).toEqual([`openstack:////${cp}`, `openstack:///${young}`]);
  expect(cloud.holdings()).toEqual(before);
  expect(
    ["servers", "networks", "floatingips", "loadbalancers"]
      .flatMap((table) => all(table, { project_id: "lab" }))
      .filter(({ tags }) => tags.length === 0),
  ).toEqual([]);
  await remove(Cluster, "demo");
  expect([cloud.holdings(), await list(OpenStackServer)]).toEqual([[], []]);
});

test("a dry run sends no write, and reports all of them: tags apart from the rest, and without user data", async () => {
  const writes = [];
  const intercept = (write) => writes.push(write);
  const { cloud, up, apply, patch, poll, all } = await goCluster({
    ...openstack,
    controllers: (host) => (Object.assign(host, { intercept }), []),
  });
  const said = (ownTags) => [
    ...new Set(writes.filter((one) => Boolean(one.ownTags) === ownTags).map((one) => `${one.action}: ${one.detail}`)),
  ];
  cloud.calls.length = 0;
  await up([], 2);
  expect(said(false)).toEqual([]);
  for (const { id } of ["servers", "networks", "loadbalancers"].flatMap((table) => all(table, { project_id: "lab" })))
    expect(said(true).join()).toContain(`(${id}) with ironherd=`);

  const byHand = { direction: "ingress", ethertype: "IPv4", protocol: "udp", port_range_min: 53 };
  cloud.state.add("security_group_rules", {
    ...byHand,
    project_id: "lab",
    security_group_id: all("security_groups")[0].id,
  });
  await patch(OpenStackCluster, "demo", {
    spec: { tags: ["team"], apiServer: { managedLoadBalancer: { additionalPorts: [443] } } },
  });
  await apply(...machine("new", { serverMetadata: [{ key: "note", value: "private" }] }));
  const expected = [
    /^PUT .*\/networks\/.*\/tags: tag network .* with ironherd=.*, team$/,
    /^POST .*security-group-rules: add rules to .*controlplane: .*protocol=tcp port_range_min=443/,
    /^DELETE .*: delete a rule of .*protocol=udp port_range_min=53/,
    /^POST .*listeners: .*protocol_port=443/,
    /^POST .*pools: .*-443/,
    /^POST .*healthmonitors: .*-443/,
    /^POST .*\/v2.0\/ports: create a port: .*name=new-0/,
    /^POST .*servers: create a server: name=new$/,
  ];
  await poll(() => expected.filter((line) => !said(false).some((one) => line.test(one)))).toEqual([]);
  expect(cloud.count(WRITE)).toBe(0);
});

test("without the Go provider's status, its network is neither taken by name nor built again", async () => {
  const { cloud, store, start, poll, clusterReady, all } = await goCluster();
  await store.patch(
    OpenStackCluster,
    { namespace: "default", name: "demo" },
    { status: { network: null } },
    { subresource: "status" },
  );
  start();
  await poll(async () => (await clusterReady())?.message).toContain("its name does not prove ownership");
  expect([all("networks", { project_id: "lab" }).map(({ tags }) => tags), cloud.count(/^POST .*networks$/)]).toEqual([
    [[]],
    1,
  ]);
});

test("an identity lends its Secret only to the namespaces that it selects", async () => {
  const { cloud, apply, up, start, poll, clusterReady, store, list } = await fakeFleet();
  const lent = { ...credentials(cloud.cloudsYaml()), metadata: { name: "lent", namespace: "platform" } };
  const spec = { secretRef: lent.metadata, namespaceSelector: { matchLabels: { team: "a" } } };
  await apply(
    lent,
    infra(OpenStackClusterIdentity.kind, "shared", spec, "v1alpha1"),
    ...cluster({ identityRef: { type: "ClusterIdentity", name: "shared", cloudName: "lab" } }),
  );
  start();
  await poll(async () => (await clusterReady())?.message).toContain("does not select the namespace default");
  expect([cloud.calls, (await list(Secret)).length]).toEqual([[], 3]);
  await store.patch(Namespace, { name: "default" }, { metadata: { labels: { team: "a" } } });
  await up([], 0);
});

test("a move carries a Secret that has no label, and causes no write in the cloud", async () => {
  const source = await fakeFleet();
  await source.up([...cluster({ ...BALANCED, ...BASTION }), ...machine("cp-1")], 1);
  const target = await fakeFleet({ cloud: source.cloud });
  await target.delete(Secret, "credentials");
  await move({ ...source, source: source.store, target: target.store, namespace: "default" });
  source.cloud.calls.length = 0;
  await target.up([], 1);
  await target.poll(() => source.cloud.count(/members$/) * source.cloud.count(/healthmonitors/)).toBeGreaterThan(0);
  expect(source.cloud.count(WRITE)).toBe(0);
  await target.remove(Cluster, "demo");
  expect(source.cloud.holdings()).toEqual([]);
});
