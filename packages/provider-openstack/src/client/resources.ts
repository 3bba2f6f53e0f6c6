// OpenStack's resources, with only the fields that are used.

import type { Service } from "./keystone.ts";

export interface Resource {
  id: string;
  name?: string;
  description?: string | null;
  tags?: string[];
  created_at?: string;
}

export interface Collection<T extends Resource = Resource> {
  service: Service;
  path: string;
  /** Where the list with all fields is, if not at `path`. */
  listAt?: string;
  /** The keys of a reply. */
  one: string;
  many: string;
  readonly shape?: T;
}

function collection<T = unknown>(service: Service, path: string, detail = false): Collection<Resource & T> {
  const many = path.replace(/^.*\/(os-)?/, "").replaceAll("-", "_");
  return { service, path, listAt: detail ? `${path}/detail` : undefined, many, one: many.slice(0, -1) };
}

export interface Server extends Resource {
  status: string;
  metadata?: Record<string, string>;
  fault?: { message: string };
  addresses?: Record<string, { addr: string; "OS-EXT-IPS:type"?: string }[]>;
  "OS-EXT-AZ:availability_zone"?: string;
  "OS-EXT-STS:task_state"?: string | null;
}

export interface Port extends Resource {
  network_id: string;
  device_id: string;
  device_owner: string;
  fixed_ips: { subnet_id: string; ip_address: string }[];
  security_groups: string[];
  trunk_details?: { trunk_id: string };
}

export interface Rule {
  direction: string;
  ethertype: string;
  protocol?: string | null;
  port_range_min?: number | null;
  port_range_max?: number | null;
  remote_group_id?: string | null;
  remote_ip_prefix?: string | null;
  description?: string | null;
}

export type Shape<C> = C extends Collection<infer T> ? T : never;

export const Servers = collection<Server>("compute", "/servers", true);
export const Flavors = collection<{ vcpus: number; ram: number; disk: number }>("compute", "/flavors", true);
export const ServerGroups = collection("compute", "/os-server-groups");
export const Images = collection<{ status: string; architecture?: string; hw_architecture?: string }>(
  "image",
  "/images",
);
export const Volumes = collection<{ status: string; metadata?: Record<string, string> }>("volume", "/volumes", true);
export const Networks = collection<{ subnets: string[]; port_security_enabled?: boolean }>("network", "/networks");
export const Subnets = collection<{ network_id: string; cidr: string; dns_nameservers: string[] }>(
  "network",
  "/subnets",
);
export const Routers = collection<{
  external_gateway_info?: { network_id: string; external_fixed_ips?: Port["fixed_ips"] } | null;
}>("network", "/routers");
export const Ports = collection<Port>("network", "/ports");
export const Trunks = collection("network", "/trunks");
export const Groups = collection<{ security_group_rules: (Rule & Resource)[] }>("network", "/security-groups");
export const Rules = collection("network", "/security-group-rules");
export const FloatingIPs = collection<{ floating_ip_address: string; port_id: string | null }>(
  "network",
  "/floatingips",
);
export const Balancers = collection<{
  provisioning_status: string;
  provider: string;
  vip_address: string;
  vip_port_id: string;
  listeners?: Resource[];
}>("load-balancer", "/loadbalancers");
export const BalancerFlavors = collection("load-balancer", "/flavors");
export const Listeners = collection<{
  protocol_port: number;
  default_pool_id: string | null;
  allowed_cidrs?: string[] | null;
  loadbalancers: Resource[];
}>("load-balancer", "/listeners");
export const Pools = collection<{ healthmonitor_id: string | null }>("load-balancer", "/pools");
export const Monitors = collection<Record<string, unknown>>("load-balancer", "/healthmonitors");
export const membersOf = (pool: string) => collection<{ address: string }>("load-balancer", `/pools/${pool}/members`);

const WORDS: Record<string, string> = {
  floatingip: "floating IP",
  loadbalancer: "load balancer",
  healthmonitor: "health monitor",
};
export const wordFor = ({ one }: Collection) => WORDS[one] ?? one.replaceAll("_", " ");
export const titleOf = (of: Collection, { id, name }: Resource) => `${wordFor(of)} ${name ? `${name} (${id})` : id}`;
