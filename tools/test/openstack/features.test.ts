import { Cluster, findOrphans, Machine, prepareManifests, runDoctor, systemClock } from "@ironherd/core";
import { OpenStackCluster, OpenStackFloatingIPPool } from "@ironherd/provider-openstack";
import { expect, test } from "vitest";
import { sourceOf } from "../../../packages/core/test/support/fleet.ts";
import { BRISK, labFolder, labProject } from "../support/openstack-lab.ts";
import {
  cluster,
  credentials,
  floatingIPPool,
  FROM_POOL,
  machine,
  named,
  openStackFleet,
  SMALL,
  USER_DATA,
} from "../support/openstack.ts";

const fleetOnLab = () => openStackFleet({ clock: systemClock, env: BRISK, timeout: 180_000 });

test.runIf(labFolder)(
  "on a real OpenStack: a bastion, volumes, ports, quota, capacity and soft delete",
  { timeout: 900_000 },
  async () => {
    const [project, fleet] = await Promise.all([labProject(), fleetOnLab()]);
    const { api, asAdmin } = project;
    const before = await project.listing();
    const { application_credential: key } = await api(
      "POST",
      `identity/v3/users/${project.userID}/application_credentials`,
      { application_credential: { name: "key" } },
    );
    const auth = {
      auth_url: `${project.auth.auth_url}/v3/`,
      application_credential_id: key.id,
      application_credential_secret: key.secret,
    };
    const { server_group: group } = await api("POST", "compute/v2.1/os-server-groups", {
      server_group: { name: "together", policies: ["affinity"] },
    });
    const objects = [
      credentials(JSON.stringify({ clouds: { lab: { auth } } })),
      ...cluster({ bastion: { spec: SMALL }, tags: ["team"], managedNetwork: { mtu: 1_400 } }),
      ...machine("rich", {
        sshKeyName: "lab-key",
        serverGroup: named("together"),
        serverMetadata: [{ key: "role", value: "rich" }],
        securityGroups: [named("default")],
        rootVolume: { sizeGiB: 1 },
        additionalBlockDevices: [{ name: "etcd", sizeGiB: 2, storage: { type: "Volume" } }],
        ports: [
          {
            description: "the first",
            trunk: true,
            fixedIPs: [{ ipAddress: "10.6.0.200" }],
            allowedAddressPairs: [{ ipAddress: "10.6.0.250" }],
          },
          { nameSuffix: "open", enablePortSecurity: false, tags: ["open"] },
        ],
      }),
      ...machine("big", { flavor: named("m1.impossible"), rootVolume: { sizeGiB: 1 } }),
    ];
    await fleet.apply(...objects);
    fleet.start();
    await fleet.poll(async () => (await fleet.readyOf("rich"))?.reason).toBe("InstanceRunning");
    await fleet.poll(fleet.describe).toContain("no host with room for it");

    const [server] = (await api("GET", "compute/v2.1/servers/detail?name=rich")).servers;
    expect(server).toMatchObject({
      key_name: "lab-key",
      metadata: { role: "rich" },
      tags: expect.arrayContaining(["team"]),
      image: "",
    });
    expect(server["os-extended-volumes:volumes_attached"]).toHaveLength(2);
    expect((await api("GET", `compute/v2.1/os-server-groups/${group.id}`)).server_group.members).toEqual([server.id]);
    const { ports } = await api("GET", `network/v2.0/ports?device_id=${server.id}&sort_key=name&sort_dir=asc`);
    expect(ports).toMatchObject([
      {
        name: "rich-0",
        description: "the first",
        fixed_ips: [{ ip_address: "10.6.0.200" }],
        security_groups: [expect.any(String), expect.any(String)],
        trunk_details: {},
      },
      {
        name: "rich-open",
        port_security_enabled: false,
        security_groups: [],
        tags: expect.arrayContaining(["open", "team"]),
      },
    ]);
    expect((await fleet.get(OpenStackCluster, "demo")).status.bastion).toMatchObject({
      state: "ACTIVE",
      floatingIP: expect.stringMatching(/^127\.77\./),
    });
    expect(await project.listing()).toMatchObject({
      server: { length: 3 },
      volume: { length: 3 },
      "network trunk": { length: 1 },
    });
    expect((await findOrphans(fleet)).orphans).toEqual([]);

    await asAdmin("PUT", `compute/v2.1/os-quota-sets/${project.id}`, { quota_set: { instances: 3 } });
    const over = machine("over", {
      additionalBlockDevices: [{ name: "data", sizeGiB: 1, storage: { type: "Volume" } }],
    });
    const checks = [];
    await runDoctor({ ...fleet, prepared: await prepareManifests([sourceOf(over)], fleet) }, (check) =>
      checks.push(check),
    );
    expect(checks.filter(({ result }) => result === "failed")).toMatchObject([
      { message: expect.stringMatching(/^instances: \d needed, 0 of 3 free/) },
    ]);
    await fleet.apply(...over);
    await fleet.poll(fleet.describe).toMatch(/Quota exceeded for instances.*ask the cloud's operator/);
    expect(await fleet.everythingSaid()).not.toContain(Buffer.from(USER_DATA).toString("base64"));

    await api("DELETE", `compute/v2.1/servers/${server.id}`);
    await expect
      .poll(async () => (await api("GET", `compute/v2.1/servers/${server.id}`)).server.status, { interval: 500 })
      .toBe("SOFT_DELETED");
    await fleet.remove(Machine, "rich");
    await expect(api("GET", `compute/v2.1/servers/${server.id}`)).rejects.toThrow("404");
    await fleet.remove(Cluster, "demo");
    expect(await project.listing()).toEqual(before);
  },
);

test.runIf(labFolder)(
  "on a real OpenStack: a floating IP of a pool passes to the next server",
  { timeout: 600_000 },
  async () => {
    const [project, fleet] = await Promise.all([labProject(), fleetOnLab()]);
    const before = await project.listing();
    const addressOf = async (name) => {
      const { servers } = await project.api("GET", `compute/v2.1/servers?name=${name}`);
      const { ports } = await project.api("GET", `network/v2.0/ports?device_id=${servers[0].id}`);
      return (await project.api("GET", `network/v2.0/floatingips?port_id=${ports[0].id}`)).floatingips.map(
        ({ id }) => id,
      );
    };
    const keys = credentials(JSON.stringify({ clouds: { lab: { auth: project.auth } } }));
    await fleet.up(
      [keys, ...cluster(), floatingIPPool({ reclaimPolicy: "Retain", maxIPs: 1 }), ...machine("first", FROM_POOL)],
      1,
    );
    const address = await addressOf("first");
    await fleet.apply(...machine("second", FROM_POOL));
    await fleet.poll(fleet.describe).toContain("has no free address");
    await fleet.remove(Machine, "first");
    await fleet.up([], 1);
    expect([address.length, await addressOf("second")]).toEqual([1, address]);
    await fleet.remove(Cluster, "demo");
    await fleet.delete(OpenStackFloatingIPPool, "public");
    await fleet.poll(() => fleet.list(OpenStackFloatingIPPool)).toEqual([]);
    expect(await project.listing()).toEqual(before);
  },
);
