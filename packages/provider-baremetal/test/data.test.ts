import { once } from "node:events";
import { createServer } from "node:net";
import { Machine, Secret } from "@ironherd/core";
import { BareMetalHost, Metal3Cluster } from "@ironherd/provider-baremetal";
import { needs, readAsCloudInit, readConfigDrive, readNoCloud } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { bootWithAndWithout } from "../../../tools/src/baremetal/judges.ts";
import {
  cluster,
  hostsOf,
  INFRA,
  LIVE,
  machine,
  metal3,
  object,
  pool,
  PXE,
  secret,
  USER_DATA,
} from "./support/objects.ts";
import { newSite, redfish, SERVING } from "./support/site.ts";

const download = async (url, options = {}) => Buffer.from(await (await fetch(url, options)).arrayBuffer());
const statusOf = async (url, options = {}) => (await fetch(url, options)).status;

const nic = { fromHostInterface: "eno1" };
const TEMPLATE = object(`${INFRA}/v1beta1`, "Metal3DataTemplate", "data", {
  clusterName: "demo",
  metaData: {
    strings: [{ key: "role", value: "yes: {{ no }}" }],
    indexes: [{ key: "local-hostname", prefix: "web-", offset: 10, step: 2 }],
    objectNames: [{ key: "machine", object: "machine" }],
    fromLabels: [{ key: "rack", object: "baremetalhost", label: "rack" }],
    fromHostInterfaces: [{ key: "mac", interface: "eno1" }],
    ipAddressesFromIPPool: [{ key: "ip", name: "lan", apiGroup: "", kind: "" }],
  },
  networkData: {
    links: {
      ethernets: [{ type: "phy", id: "eth0", macAddress: nic }],
      bonds: [{ id: "bond0", bondMode: "802.3ad", bondLinks: ["eth0"], macAddress: nic, parameters: { miimon: 100 } }],
      vlans: [{ id: "vlan7", vlanID: 7, vlanLink: "bond0", mtu: 9_000, macAddress: nic }],
    },
    networks: {
      ipv4: [
        {
          id: "lan",
          link: "vlan7",
          ipAddressFromIPPool: "lan",
          routes: [{ network: "0.0.0.0", gateway: { fromIPPool: "lan" } }],
        },
      ],
      ipv6: [{ id: "six", link: "bond0", ipAddressFromIPPool: "six" }],
    },
    services: { dns: ["192.0.2.53"] },
  },
});
const TEMPLATED = { ...LIVE, dataTemplate: { name: "data" } };

const placed = (index) => ({
  labels: { rack: "7" },
  annotations: {
    "address.ironherd.io/lan": `198.51.100.${index + 10}/26`,
    "gateway.ironherd.io/lan": "198.51.100.1",
    "address.ironherd.io/six": `2001:db8::${index + 10}/56`,
  },
});

needs("validators", "bmc")("the real cloud-init", () => {
  test("reads the config drive and the NoCloud URL, with each host's own metadata and static network", async () => {
    const [site, lab] = [await newSite({ env: SERVING }), await redfish({ systems: 3 })];
    const hosts = hostsOf(lab);
    for (const index of [1, 2]) Object.assign(hosts[2 * index].metadata, placed(index));
    const userData = `## template: jinja\n${USER_DATA}bootcmd: ["{{ ds.meta_data.name }} {{ ds.meta_data.uuid }}"]\n#${"x".repeat(5_000)}\n`;
    await site.apply(
      ...cluster().slice(0, 2),
      secret("demo-bootstrap", { value: userData }),
      TEMPLATE,
      ...hosts,
      ...machine("one", TEMPLATED),
    );
    site.manage();
    await expect.poll(() => Promise.all(lab.servers.map(({ id }) => site.stateOf(id)))).toContain("provisioned");
    await site.apply(...machine("two", TEMPLATED));
    await site.settled("provisioned");
    await site.apply(...machine("three", TEMPLATED));
    await expect.poll(() => site.whyNot("three")).toContain("2 claimed; 1 with no annotation address.ironherd.io/lan");

    const { metadata } = (await site.hosts()).find(({ spec }) => spec.consumerRef?.name === "two");
    const server = lab.servers.find(({ id }) => id === metadata.name);
    const [mac, ip] = [server.mac.toLowerCase(), `198.51.100.${server.index + 10}`];
    const [drive, seed] = await Promise.all([
      download(server.boots[0].images[1]).then((image) => readConfigDrive(image, { [mac]: "enp1s0" })),
      site.secretText(`${server.id}-ironherd-data`, "url").then(readNoCloud),
    ]);
    const metaData = {
      uuid: metadata.uid,
      name: server.id,
      "local-hostname": "web-12",
      role: "yes: {{ no }}",
      machine: "two",
      rack: "7",
      mac,
      ip,
    };
    expect(drive).toMatchObject({ label: "config-2", userData, metaData });
    expect(seed).toMatchObject({ userData, metaData });
    expect(drive.network.config).toMatchObject([
      { type: "physical", name: "enp1s0" },
      {
        type: "bond",
        bond_interfaces: ["enp1s0"],
        params: { bond_mode: "802.3ad", bond_miimon: 100 },
        subnets: [{ address: `2001:db8::${server.index + 10}`, netmask: "ffff:ffff:ffff:ff00:0:0:0:0" }],
      },
      {
        type: "vlan",
        vlan_id: 7,
        mtu: 9_000,
        subnets: [{ type: "static", address: ip, netmask: "255.255.255.192", routes: [{ gateway: "198.51.100.1" }] }],
      },
      { type: "nameserver", address: "192.0.2.53" },
    ]);
    const { config } = await readAsCloudInit(drive.userData, { ds: { meta_data: drive.metaData } });
    expect(config.bootcmd).toEqual([`${server.id} ${metadata.uid}`]);
    expect((await site.get(Machine, "two")).status.addresses).toContainEqual({ type: "InternalIP", address: ip });
  });

  test("keeps a joined host's identity and static network through a power cycle without the config drive", async () => {
    const [site, lab] = [await newSite({ env: SERVING }), await redfish()];
    const [server] = lab.servers;
    await site.apply(
      ...cluster(),
      TEMPLATE,
      ...hostsOf(lab, { metadata: placed(0) }),
      ...machine("one", { ...TEMPLATED, ...PXE }),
    );
    await site.settled("provisioned");
    const drive = await download(server.boots[0].images[1]);
    await site.register("web-10");
    await expect.poll(() => server.drives[1].image).toBeUndefined();
    await site.annotate(BareMetalHost, "node0", { "reboot.metal3.io": "" });
    await expect.poll(() => server.boots[1]).toMatchObject({ from: "Hdd", images: [undefined, undefined] });

    const [first, second] = await bootWithAndWithout(drive, { [server.mac.toLowerCase()]: "enp1s0" });
    expect(JSON.stringify(first.network)).toContain("198.51.100.10");
    expect(second).toEqual({ instanceID: first.instanceID, network: null, enabledWithoutDrive: true });
  });
});

test("data is served for one host, across a restart, until its Node joins", async () => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish({ systems: 2 })];
  await site.apply(...cluster(), ...hostsOf(lab), ...pool(2, PXE));
  const manager = site.manage();
  await site.settled("provisioned");
  const urlOf = (name) => site.secretText(`${name}-ironherd-data`, "url");
  const [first, second] = [await urlOf("node0"), await urlOf("node1")];
  const nameAt = async (url) => JSON.parse(await download(`${url}meta-data`)).name;
  expect([await nameAt(first), await nameAt(second)]).toEqual(["node0", "node1"]);
  const guesses = [
    "/",
    "/user-data",
    "/node0/user-data",
    `/${"0".repeat(48)}/user-data`,
    `${first}..%2fuser-data`,
    `${first}constructor`,
  ];
  for (const guess of guesses) expect(await statusOf(new URL(guess, first))).toBe(404);
  expect(await statusOf(`${first}user-data`, { method: "POST" })).toBe(405);
  expect(await site.everythingSaid()).not.toContain(new URL(first).pathname.slice(1, -1));

  const image = await download(`${first}config-drive.iso`);
  const range = (Range) => ({ headers: { Range } });
  expect(await download(`${first}config-drive.iso`, range("bytes=32769-32773"))).toEqual(Buffer.from("CD001"));
  expect(await statusOf(`${first}config-drive.iso`, range(`bytes=${image.length}-`))).toBe(416);
  expect((await fetch(`${first}config-drive.iso`, { method: "HEAD" })).headers.get("content-length")).toBe(
    `${image.length}`,
  );

  await manager.stop();
  site.manage({ env: { IRONHERD_BAREMETAL_DATA_LISTEN: new URL(first).host } });
  await expect.poll(async () => String(await download(`${first}user-data`))).toBe(USER_DATA);
  await site.register("node0");
  await expect.poll(() => statusOf(`${first}user-data`)).toBe(404);
  await site.gone(Secret, "node0-ironherd-data");
  expect(await statusOf(`${second}user-data`)).toBe(200);
  expect(lab.servers.map(({ boots }) => boots.length)).toEqual([1, 1]);
});

test("no host is booted while its data cannot be served", async () => {
  const taken = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void taken.close());
  await once(taken, "listening");
  const env = { IRONHERD_BAREMETAL_DATA_LISTEN: `127.0.0.1:${taken.address().port}` };
  const [site, lab] = [await newSite({ env, speed: 100 }), await redfish()];
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one", { ...LIVE, networkData: { name: "network" } }));
  site.manage();
  await expect.poll(() => site.errorOf("node0")).toMatch(/cannot serve data on 127.0.0.1:\d+: .*EADDRINUSE/);
  taken.close();
  await expect.poll(() => site.errorOf("node0")).toContain("The Secret network does not exist");
  expect(lab.changes).toEqual([]);
  await site.apply(secret("network", { networkData: "links: []" }));
  await site.settled("provisioned");
  expect(String(await download(new URL("network_data.json", lab.servers[0].boots[0].images[1])))).toBe('{"links":[]}');
});

test("a host cannot be given another namespace's Secret", async () => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish()];
  const theirs = { ...secret("private", { value: "theirs" }), metadata: { name: "private", namespace: "other" } };
  await site.apply(theirs, ...hostsOf(lab));
  const spec = { ...PXE, userData: { name: "private", namespace: "other" } };
  await site.patch(BareMetalHost, "node0", { spec });
  site.manage();
  await expect.poll(() => site.errorOf("node0")).toContain("The Secret private does not exist");
  expect((await site.condition(BareMetalHost, "node0", "SpecAccepted")).message).toContain(
    "userData.namespace must be default",
  );
  expect(lab.changes).toEqual([]);
});

test("a managed-by Metal3Cluster without a status is enough, and Ignition data is served as it is", async () => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish({ drives: [["CD"]] })];
  const ignition = '{"ignition":{"version":"3.2.0"}}';
  const annotations = { "cluster.x-k8s.io/managed-by": "external", "ironherd.io/ready": "true" };
  await site.apply(
    cluster()[0],
    metal3("Metal3Cluster", "demo", {}, { annotations }),
    secret("demo-bootstrap", { value: ignition, format: "ignition" }),
    ...hostsOf(lab),
    ...machine("one"),
  );
  await site.settled("provisioned");
  expect((await site.condition(BareMetalHost, "node0", "DataServed")).reason).toBe("NoSecondDrive");
  expect(String(await download(`${await site.secretText("node0-ironherd-data", "url")}user-data`))).toBe(ignition);
  await site.register("node0");
  expect((await site.settled())[0].status.phase).toBe("Running");
  expect((await site.get(Metal3Cluster, "demo")).status).toBeUndefined();
});
