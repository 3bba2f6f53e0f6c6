import { HostedCluster, listAll, Machine, systemClock } from "@ironherd/core";
import { expect, test } from "vitest";
import { hostedCluster, hostedSecrets, nodePool, TARGET } from "../../../packages/core/test/support/hosted.ts";
import { BRISK, labFolder, labProject } from "../support/openstack-lab.ts";
import { credentials, openStackFleet } from "../support/openstack.ts";

test.runIf(labFolder)(
  "on a real OpenStack: a NodePool gets its ports, a new flavor replaces its server, and the networks stay",
  { timeout: 600_000 },
  async () => {
    const [{ api, cloudsYaml, calls }, fleet] = await Promise.all([
      labProject(),
      openStackFleet({ clock: systemClock, env: BRISK, timeout: 120_000 }),
    ]);
    const networks = [];
    for (const cidr of ["10.7.0.0/24", "10.8.0.0/24"]) {
      const { network } = await api("POST", "network/v2.0/networks", { network: {} });
      await api("POST", "network/v2.0/subnets", { subnet: { network_id: network.id, cidr, ip_version: 4 } });
      networks.push({ id: network.id });
    }
    const workers = (flavor) =>
      nodePool({
        replicas: 1,
        management: { replace: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
        platform: {
          type: "OpenStack",
          openstack: { flavor, imageName: "lab-image", additionalPorts: [{ network: networks[1] }] },
        },
      });
    const platform = { type: "OpenStack", openstack: { cloudName: "lab", network: networks[0] } };
    const declared = hostedCluster({ platform, credentials: { name: "credentials" } });
    await fleet.apply(...hostedSecrets(), credentials(cloudsYaml), declared, workers("m1.small"));
    fleet.start();

    const servers = async () => (await api("GET", "compute/v2.1/servers/detail")).servers;
    const ports = async () =>
      (await api("GET", "network/v2.0/ports")).ports.filter(({ name }) => name.startsWith("workers"));
    const ids = async () =>
      (await listAll(fleet.store, Machine, { namespace: TARGET })).items.map(({ spec }) => spec.providerID);
    await fleet.poll(ids).toEqual([expect.stringMatching(/^openstack:/)]);
    const [first] = await ids();
    expect((await ports()).map((port) => [port.network_id, `openstack:///${port.device_id}`]).sort()).toEqual(
      networks.map(({ id }) => [id, first]).sort(),
    );

    await fleet.apply(workers("m1.medium"));
    await fleet.poll(async () => (await ids()).map((id) => id !== undefined && id !== first)).toEqual([true]);
    expect((await servers()).map(({ flavor }) => flavor.original_name)).toEqual(["m1.medium"]);

    await fleet.remove(HostedCluster, "demo");
    expect([await servers(), await ports()]).toEqual([[], []]);
    const written = calls.filter(({ method, service }) => method !== "GET" && service !== "identity");
    expect(new Set(written.map(({ path }) => path.split("/")[2]))).toEqual(new Set(["ports", "servers"]));
  },
);
