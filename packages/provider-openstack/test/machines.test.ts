import { randomBytes } from "node:crypto";
import dns from "node:dns";
import { gunzipSync } from "node:zlib";
import {
  Cluster,
  findOrphans,
  Machine,
  Node,
  openEmbeddedStore,
  prepareManifests,
  runDoctor,
  Secret,
} from "@ironherd/core";
import openstack, { OpenStackCluster, OpenStackMachine, OpenStackMachineTemplate } from "@ironherd/provider-openstack";
import { loseReply } from "@ironherd/tools";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import {
  cluster,
  credentials,
  fakeFleet,
  machine,
  named,
  pool,
  secret,
  USER_DATA,
} from "../../../tools/test/support/openstack.ts";
import { sourceOf } from "../../core/test/support/fleet.ts";

const BOOT = /^POST .*\/servers$/;
const refusal = (status, message) => () => ({ status, body: { error: { message } } });

async function emptyCluster(options?) {
  const fleet = await fakeFleet(options);
  await fleet.up(cluster(), 0);
  return { ...fleet, before: fleet.cloud.holdings() };
}

describe("exactly one server", () => {
  test("after a lost reply, the server is found by its mark", async () => {
    const { cloud, up, all } = await emptyCluster();
    cloud.inject(BOOT, loseReply);
    const [{ spec }] = await up(machine("a"), 1);
    expect([all("servers").map(({ id }) => `openstack:///${id}`), cloud.count(BOOT)]).toEqual([[spec.providerID], 1]);
  });

  test("a create that lands after the settling time makes a twin, which goes; the survivor gets its port back", async () => {
    const { cloud, up, all, poll, readyOf } = await emptyCluster();
    let late;
    cloud.inject(BOOT, (forward) => void (late = forward));
    cloud.inject(BOOT, async (forward) => (await Promise.all([forward(), late()]))[0]);
    await up(machine("a"), 1);
    await poll(() => all("servers").map(({ id, status }) => [status, all("ports", { device_id: id }).length])).toEqual([
      ["ACTIVE", 1],
    ]);
    expect([cloud.count(BOOT), cloud.count(/action$/), (await readyOf("a")).status]).toEqual([2, 1, "True"]);
  });

  test("a late server is found even though the retry was refused", async () => {
    const { cloud, up, all } = await emptyCluster();
    let late;
    cloud.inject(BOOT, (forward) => void (late = forward));
    cloud.inject(BOOT, async () => (await late(), refusal(403, "Quota exceeded for instances")()));
    await up(machine("a"), 1);
    expect([all("servers").length, cloud.count(BOOT)]).toEqual([1, 2]);
  });

  test("a port that lands late is gone before its machine is", async () => {
    const { cloud, apply, poll, delete: remove, get, readyOf, before, skip } = await emptyCluster({ settle: "3600" });
    let late;
    cloud.inject(/^POST .*\/ports$/, (forward) => void (late ??= forward), Infinity);
    await apply(...machine("a"));
    await poll(() => late).toBeDefined();
    await remove(Machine, "a");
    await poll(async () => (await readyOf("a"))?.reason).toBe("CreateInDoubt");
    await late();
    skip(3_600_000);
    await poll(() => get(Machine, "a")).toBeUndefined();
    expect(cloud.holdings()).toEqual(before);
  });
});

describe("failures from the field", () => {
  test("a create that keeps failing reuses its port and volume, which go without a server", async () => {
    const { cloud, apply, poll, remove, all, before, describe: tree } = await emptyCluster();
    await apply(...machine("a", { sshKeyName: "missing", rootVolume: { sizeGiB: 1 } }));
    await poll(() => cloud.count(BOOT)).toBeGreaterThan(1);
    expect([all("ports", { name: "a-0" }).length, all("volumes").length]).toEqual([1, 1]);
    expect(await tree()).toContain("Invalid key_name");
    await remove(Machine, "a");
    expect(cloud.holdings()).toEqual(before);
  });

  test("an ambiguous image lists the matches, and nothing is made", async () => {
    const { cloud, apply, poll, all, before, describe: tree } = await emptyCluster();
    cloud.state.settings.pageSize = 1;
    cloud.state.add("images", { name: "lab-image", status: "active" });
    await apply(...machine("a"));
    await poll(tree).toMatch(
      new RegExp(
        `2 images match.*${all("images")
          .map(({ id }) => id)
          .join(".*")}`,
      ),
    );
    expect(cloud.holdings()).toEqual(before);
  });

  test("an application credential is sent without a scope, and the token tells the project", async () => {
    const { cloud, up } = await fakeFleet();
    const auth = {
      application_credential_id: "id",
      application_credential_secret: cloud.account.password,
      project_name: "ignored",
    };
    const [{ metadata }] = await up(
      [credentials(cloud.cloudsYaml(auth, { auth_type: "v3applicationcredential" })), ...cluster(), ...machine("a")],
      1,
    );
    expect(JSON.parse(metadata.annotations["ironherd.io/launch"]).account).toBe("project lab in RegionOne");
  });

  test("deletion finishes though the Secret was deleted with the cluster, and the image and flavor before it", async () => {
    const fleet = await fakeFleet();
    await fleet.up([...cluster(), ...machine("a")], 1);
    for (const table of ["images", "flavors"]) fleet.cloud.state.remove(table, {});
    await fleet.delete(Secret, "credentials");
    await fleet.delete(OpenStackCluster, "demo");
    await fleet.remove(Cluster, "demo");
    expect(fleet.cloud.holdings()).toEqual([]);
    await fleet.poll(() => fleet.get(Secret, "credentials")).toBeUndefined();
  });

  test("soft delete is forced, and explained where that is forbidden", async () => {
    const { cloud, up, remove, poll, all, before, ...fleet } = await emptyCluster();
    cloud.state.settings.softDelete = true;
    await up([...machine("a"), ...machine("b")], 2);
    await remove(Machine, "a");
    expect(all("servers").map(({ name }) => name)).toEqual(["b"]);

    const forbidden = cloud.inject(/action$/, refusal(403, "Policy doesn't allow os-deferred-delete:force"), Infinity);
    await fleet.delete(Machine, "b");
    await poll(fleet.describe).toContain("soft-deleted and refuses to force it");
    forbidden.end();
    await poll(() => cloud.holdings()).toEqual(before);
  });

  test("a name that does not resolve shows in the condition, which clears by itself", async () => {
    const { cloud, apply, start, poll, up, clusterReady } = await fakeFleet();
    const { lookup } = dns;
    const resolver = vi
      .spyOn(dns, "lookup")
      .mockImplementation((_, __, answer) => answer(new Error("getaddrinfo EAI_AGAIN keystone.test")));
    onTestFinished(() => resolver.mockRestore());
    await apply(
      credentials(cloud.cloudsYaml({ auth_url: `${cloud.url.replace("127.0.0.1", "keystone.test")}/identity` })),
      ...cluster(),
    );
    start();
    await poll(async () => (await clusterReady())?.message).toMatch(/No answer from keystone.test.*EAI_AGAIN/);
    resolver.mockImplementation((_, options, answer) => lookup("127.0.0.1", options, answer));
    await up([], 0);
  });

  test("a Node whose provider ID lacks the Machine's region is reported with both", async () => {
    const nodes = await openEmbeddedStore(undefined);
    const provider = { ...openstack, cluster: { ...openstack.cluster, openWorkload: async () => nodes } };
    const { up, poll, condition } = await fakeFleet({ provider });
    const [{ status }] = await up(
      [...cluster(), ...machine("a", { identityRef: { name: "credentials", cloudName: "lab", region: "RegionOne" } })],
      1,
    );
    await nodes.create(Node, { metadata: { name: "a" }, spec: { providerID: `openstack:///${status.instanceID}` } });
    await poll(async () => (await condition(Machine, "a", "NodeReady"))?.message).toContain(
      `openstack://RegionOne/${status.instanceID}; Node a has openstack:///${status.instanceID}`,
    );
  });

  test("quota and capacity are told in plain words, and no secret is ever repeated", async () => {
    const { cloud, apply, poll, everythingSaid, describe: tree } = await emptyCluster();
    await apply(...machine("big", { flavor: named("m1.impossible") }));
    await poll(tree).toContain("no host with room for it");
    cloud.state.quotas.servers = 1;
    await apply(...machine("a"));
    await poll(tree).toMatch(/Quota exceeded for instances.*ask the cloud's operator/);
    const encoded = Buffer.from(USER_DATA).toString("base64");
    cloud.inject(
      BOOT,
      (_, { headers }) =>
        refusal(400, `${cloud.account.password} ${headers["x-auth-token"]} Invalid user_data. Value: ${encoded}`)(),
      Infinity,
    );
    await poll(tree).toContain("Invalid user_data");
    const said = await everythingSaid();
    expect(
      [encoded, "a-secret-of", cloud.account.password, ...cloud.tokens.keys()].filter((word) => said.includes(word)),
    ).toEqual([]);
  });
});

describe("what cannot be told is not gone", () => {
  test("with another project's credentials, or a proxy's 404, deletion waits; rotation needs no restart", async () => {
    const { cloud, up, apply, poll, readyOf, all, before, ...fleet } = await emptyCluster();
    await up(machine("a"), 1);
    await apply(...machine("unborn", { sshKeyName: "missing" }));
    await poll(() => all("ports", { name: "unborn-0" }).length).toBe(1);
    await apply(credentials(cloud.cloudsYaml({ project_name: "other" })));
    for (const name of ["a", "unborn"]) await fleet.delete(Machine, name);
    for (const name of ["a", "unborn"]) await poll(async () => (await readyOf(name))?.reason).toBe("WrongAccount");

    const proxy = cloud.inject(
      /servers/,
      (_, { path }) =>
        path.endsWith("detail") ? { status: 200, body: { servers: [] } } : { status: 404, body: "<h1>Not Found</h1>" },
      Infinity,
    );
    cloud.account.password = "rotated-password";
    cloud.tokens.clear();
    await apply(credentials(cloud.cloudsYaml()));
    await poll(async () => (await readyOf("a"))?.message).toContain("HTTP 404");
    proxy.end();
    await poll(() => cloud.holdings()).toEqual(before);
  });
});

test("a pool at rest costs one paged search and no write, and its template tells its capacity", async () => {
  const { cloud, up, poll, get, stop, start } = await emptyCluster();
  await up(pool(12), 12);
  await poll(async () => (await get(OpenStackMachineTemplate, "pool")).status).toMatchObject({
    capacity: { cpu: "2", memory: "4096Mi" },
    nodeInfo: { architecture: "amd64" },
  });
  await stop();
  cloud.state.settings.pageSize = 10;
  cloud.calls.length = 0;
  start();
  const searches = () => cloud.calls.filter(({ query }) => query.get("tags-any")?.split(",").length === 12);
  await poll(() => searches().filter(({ query }) => query.has("marker")).length).toBeGreaterThan(0);
  expect([cloud.count(/servers\/(?!detail)/), cloud.count(/^(POST|PUT|DELETE) (?!identity)/)]).toEqual([0, 0]);
  // A new manager looks at the cluster's own ports, and not at each machine's.
  expect(cloud.count(/ports/)).toBeLessThan(12);
});

test("machines run in a managed-by cluster that has no status and outlive it, and only cloud-init data is gzipped", async () => {
  const { cloud, up, apply, poll, all, describe: tree, ...fleet } = await fakeFleet();
  const network = cloud.state.add("networks", { name: "theirs" });
  const [, subnet] = ["first", "second"].map((name) => cloud.state.add("subnets", { name, network_id: network.id }));
  const [owner, infrastructure] = cluster({ managedSubnets: undefined, subnets: [named("second")] });
  infrastructure.metadata.annotations = { "cluster.x-k8s.io/managed-by": "external", "ironherd.io/ready": "true" };
  await up([owner, infrastructure, secret("bootstrap", { value: "{}", format: "ignition" }), ...machine("a")], 1);
  expect(all("ports")).toMatchObject([{ network_id: network.id, fixed_ips: [{ subnet_id: subnet.id }] }]);

  const long = randomBytes(30_000).toString("hex");
  await apply(secret("bootstrap", { value: long, format: "ignition" }), ...machine("b"));
  await poll(tree).toContain("has 60000 bytes, and Nova takes at most 49149");
  await up([secret("bootstrap", { value: long, format: "cloud-config" })], 2);
  const [first, second] = all("servers").map(({ user_data }) => Buffer.from(user_data, "base64"));
  expect([String(first), String(gunzipSync(second))]).toEqual(["{}", long]);

  await fleet.delete(Secret, "credentials");
  await fleet.remove(OpenStackCluster, "demo");
  await fleet.remove(Cluster, "demo");
  expect(cloud.holdings()).toEqual([]);
  await poll(() => fleet.get(Secret, "credentials")).toBeUndefined();
});

test("doctor holds the manifest against the quota, and orphans names what has lost its object", async () => {
  const fleet = await emptyCluster();
  await fleet.up(machine("a", { rootVolume: { sizeGiB: 1 } }), 1);
  await fleet.stop();
  async function checks(...objects) {
    const all = [];
    await runDoctor({ ...fleet, prepared: await prepareManifests([sourceOf(objects)], fleet) }, (check) =>
      all.push(check),
    );
    return all.filter(({ result }) => result === "failed").map(({ subject, message }) => `${subject}: ${message}`);
  }
  fleet.cloud.state.quotas.servers = 3;
  expect(await checks(...pool(2))).toEqual([]);
  expect(await checks(...pool(3))).toEqual([expect.stringContaining("instances: 3 needed, 2 of 3 free")]);
  expect(await checks(...pool(1, { image: named("typo") }))).toEqual([expect.stringContaining("No image matches")]);
  expect(await checks(credentials(fleet.cloud.cloudsYaml({ password: "wrong" })), ...pool(1))).toEqual([
    expect.stringContaining("refuses the credentials"),
  ]);

  expect((await findOrphans(fleet)).orphans).toEqual([]);
  for (const type of [OpenStackMachine, Machine]) {
    await fleet.patch(type, "a", { metadata: { finalizers: null } });
    await fleet.delete(type, "a");
  }
  const names = (await findOrphans(fleet)).orphans.map(({ name }) => name).sort();
  expect(names).toEqual([/^openstack:/, /^port a-0/, /^volume a-root/].map((name) => expect.stringMatching(name)));
});
