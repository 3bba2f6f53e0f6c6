// Nova's servers boot from their user data, on a config drive, and floating IPs forward to their servers' port 6443.

import type { newLabProject } from "../../openstack/project.ts";
import { mirror } from "./bridge.ts";

type Project = Awaited<ReturnType<typeof newLabProject>>;

/** As an administrator sees it. */
interface Server {
  id: string;
  name: string;
  status: string;
  "OS-EXT-AZ:availability_zone": string;
  "OS-EXT-SRV-ATTR:hostname": string;
  "OS-EXT-SRV-ATTR:user_data": string;
}

interface FloatingIP {
  id: string;
  floating_ip_address: string;
  port_details: { device_id: string } | null;
}

const DRIVE = "var/lib/cloud/seed/config_drive/openstack/latest";

const driveOf = (server: Server) => ({
  [`${DRIVE}/user_data`]: Buffer.from(server["OS-EXT-SRV-ATTR:user_data"], "base64"),
  [`${DRIVE}/meta_data.json`]: JSON.stringify({
    uuid: server.id,
    name: server.name,
    hostname: `${server["OS-EXT-SRV-ATTR:hostname"]}.novalocal`,
    availability_zone: server["OS-EXT-AZ:availability_zone"],
  }),
});

/** The OpenStack lab's own floating IPs are loopback addresses, which would lead each machine to itself. */
export async function addExternalNetwork({ asAdmin }: Project): Promise<string> {
  const network = { name: "machine-lab", "router:external": true };
  const { id } = (await asAdmin("POST", "network/v2.0/networks", { network })).network!;
  const subnet = { network_id: id, ip_version: 4, cidr: "10.77.1.0/24", enable_dhcp: false };
  await asAdmin("POST", "network/v2.0/subnets", { subnet });
  return id;
}

export const bridgeOpenStack = ({ id: project, api, asAdmin }: Project, version: string) =>
  mirror(async () => {
    const listing = await asAdmin("GET", `compute/v2.1/servers/detail?all_tenants=1&project_id=${project}`);
    const servers = (listing.servers as unknown as Server[]).filter(({ status }) => status === "ACTIVE");
    const addresses = (await api("GET", "network/v2.0/floatingips")).floatingips as unknown as FloatingIP[];
    return {
      machines: new Map(servers.map((server) => [server.id, async () => ({ version, files: driveOf(server) })])),
      balancers: addresses.map(({ id, floating_ip_address: address, port_details: port }) => ({
        name: id,
        endpoint: `${address}:6443`,
        members: port?.device_id ? [port.device_id] : [],
      })),
    };
  });
