// The API server's Octavia balancer, which takes one change at a time.

import { apiPorts, type ClusterStatus, type OpenStackClusterSpec } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import { pause } from "../client/http.ts";
import {
  BalancerFlavors,
  Balancers,
  Listeners,
  Monitors,
  Networks,
  Pools,
  type Shape,
  Subnets,
} from "../client/resources.ts";
import { inNeutron, lookUp } from "../lookup.ts";
import { canonicalRange } from "./ranges.ts";
import type { ClusterScope } from "./scope.ts";

type Balancer = Shape<typeof Balancers>;
type DesiredBalancer = NonNullable<NonNullable<OpenStackClusterSpec["apiServer"]>["managedLoadBalancer"]>;

/** A small change is over in moments, so it is waited for, within bounds. */
export async function settledBalancer(cloud: Cloud, id: string): Promise<Balancer | undefined> {
  for (let polls = 1; ; polls++) {
    const balancer = await cloud.find(Balancers, id);
    if (balancer?.provisioning_status !== "PENDING_UPDATE" || polls === 10) return balancer;
    await pause(cloud.client.host.clock, cloud.timing.pollMs / 2);
  }
}

export const listenersOf = async (cloud: Cloud, id: string) =>
  (await cloud.list(Listeners, { loadbalancer_id: id })).filter(({ loadbalancers }) =>
    loadbalancers.some((one) => one.id === id),
  );

async function requestFor(
  { cloud, names }: ClusterScope,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  status: ClusterStatus,
) {
  const network = desired.network && (await inNeutron(cloud, Networks, desired.network));
  const ref = desired.subnets?.[0] ?? (network ? undefined : spec.primarySubnet);
  const subnet = ref && (await inNeutron(cloud, Subnets, ref, { network_id: network?.id ?? status.network?.id }));
  const flavor = desired.flavor
    ? await lookUp(cloud, BalancerFlavors, { filter: { name: desired.flavor } })
    : undefined;
  const usual = status.network?.subnets?.find(({ cidr }) => !cidr?.includes(":")) ?? status.network?.subnets?.[0];
  return {
    name: names.balancer,
    vip_network_id: network?.id,
    vip_subnet_id: subnet?.id ?? (network ? undefined : usual?.id),
    vip_address: spec.apiServer?.fixedIP,
    provider: desired.provider,
    flavor_id: flavor?.id,
    availability_zone: desired.availabilityZone,
    tags: spec.tags,
  };
}

export async function ensureBalancer(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  status: ClusterStatus,
) {
  const { cloud, view } = scope;
  const found = await scope.owned(Balancers);
  const kept = found.find(({ id }) => id === view.status.apiServerManagedLoadBalancer?.id) ?? found[0];
  const duplicates = found.filter((one) => one !== kept);
  for (const duplicate of duplicates) await removeBalancer(cloud, duplicate);
  // Octavia takes no tag while it is busy.
  if (kept && kept.provisioning_status !== "ACTIVE") return { balancer: kept, duplicates };
  const request = kept ? {} : await requestFor(scope, spec, desired, status);
  return { balancer: await scope.ensureOne(Balancers, kept ? [kept] : [], request, Boolean), duplicates };
}

export async function removeBalancer(cloud: Cloud, { id, provisioning_status: state }: Balancer): Promise<void> {
  if (!state.startsWith("PENDING")) await cloud.remove(Balancers, id, "?cascade=true");
}

/** The next change that the listeners, pools and monitors need, if any. Octavia refuses a duplicate of each. */
async function nextChange(
  cloud: Cloud,
  balancer: Balancer,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  trusted: string[],
) {
  const listeners = await listenersOf(cloud, balancer.id);
  const ports = apiPorts(spec);
  const ranges = [...(desired.allowedCIDRs ?? []), ...trusted].filter(
    (range) => range.includes(":") === balancer.vip_address.includes(":"),
  );
  const allowed = desired.allowedCIDRs?.length ? [...new Set(ranges.map(canonicalRange))].toSorted() : [];
  const { delay, timeout, maxRetries, maxRetriesDown } = desired.monitor ?? {};
  const checks = {
    delay: delay || 10,
    timeout: timeout || 5,
    max_retries: maxRetries || 5,
    max_retries_down: maxRetriesDown || 3,
  };

  for (const port of ports) {
    const name = `${balancer.name}-${port}`;
    const listener = listeners.find((one) => one.protocol_port === port);
    const access = allowed.length > 0 ? { allowed_cidrs: allowed } : {};
    if (!listener)
      return () =>
        cloud.create(Listeners, {
          name,
          loadbalancer_id: balancer.id,
          protocol: "TCP",
          protocol_port: port,
          ...access,
        });
    if (String(listener.allowed_cidrs?.toSorted() ?? []) !== String(allowed))
      return () => cloud.update(Listeners, listener.id, { allowed_cidrs: allowed });
    const pool = listener.default_pool_id && (await cloud.find(Pools, listener.default_pool_id));
    const lb_algorithm = balancer.provider === "ovn" ? "SOURCE_IP_PORT" : "ROUND_ROBIN";
    if (!pool) return () => cloud.create(Pools, { name, listener_id: listener.id, protocol: "TCP", lb_algorithm });
    const monitor = pool.healthmonitor_id && (await cloud.find(Monitors, pool.healthmonitor_id));
    if (!monitor) return () => cloud.create(Monitors, { name, pool_id: pool.id, type: "TCP", ...checks });
    if (Object.entries(checks).some(([key, value]) => monitor[key] !== value))
      return () => cloud.update(Monitors, monitor.id, checks);
  }
  const dropped = listeners.find(
    ({ name, protocol_port: port }) => !ports.includes(port) && name === `${balancer.name}-${port}`,
  );
  const pool = dropped?.default_pool_id;
  return dropped && (() => (pool ? cloud.remove(Pools, pool) : cloud.remove(Listeners, dropped.id)));
}

/** Resolves with what it still waits for. `trusted` may reach the API server whatever `allowedCIDRs` says. */
export async function ensureListeners(
  cloud: Cloud,
  id: string,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  trusted: string[],
) {
  for (let changes = 0; changes < 10; changes++) {
    const balancer = await settledBalancer(cloud, id);
    if (balancer?.provisioning_status === "ERROR")
      return `load balancer ${id}, which Octavia has put in ERROR: fail it over, or delete it to have it made again`;
    if (balancer?.provisioning_status !== "ACTIVE")
      return `load balancer ${id}, which is ${balancer?.provisioning_status ?? "gone"}`;
    const change = await nextChange(cloud, balancer, spec, desired, trusted);
    if (!change) return undefined;
    await change();
  }
  return `the listeners of load balancer ${id}`;
}
