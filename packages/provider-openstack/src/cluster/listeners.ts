// The balancer's listener, pool and monitor for each port. Octavia refuses a duplicate of each.

import { ProviderError } from "@ironherd/core/provider";
import { apiPorts, type OpenStackClusterSpec } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import { Listeners, Monitors, Pools, type Shape } from "../client/resources.ts";
import { type Balancer, type DesiredBalancer, listenersOf, settledBalancer } from "./balancer.ts";
import { canonicalRange } from "./ranges.ts";
import type { ClusterScope } from "./scope.ts";

type Listener = Shape<typeof Listeners>;

const nameFor = (balancer: Balancer, port: number) => `${balancer.name}-${port}`;

function allowedRanges({ vip_address }: Balancer, { allowedCIDRs = [] }: DesiredBalancer, trusted: string[]) {
  const ranges = [...allowedCIDRs, ...trusted].filter((range) => range.includes(":") === vip_address.includes(":"));
  return allowedCIDRs.length > 0 ? [...new Set(ranges.map(canonicalRange))].toSorted() : [];
}

export const checksOf = ({ monitor: { delay, timeout, maxRetries, maxRetriesDown } = {} }: DesiredBalancer) => ({
  delay: delay || 10,
  timeout: timeout || 5,
  max_retries: maxRetries || 5,
  max_retries_down: maxRetriesDown || 3,
});

/** Yields after each change, because Octavia takes the next only once the balancer is active again. */
type Changes<Result = void> = AsyncGenerator<unknown, Result>;

/** OVN restricts no listener. One that is open stays, as the cluster depends on it, but no other is opened. */
async function* ensureListener(
  { cloud, context }: ClusterScope,
  balancer: Balancer,
  { port, allowed }: { port: number; allowed: string[] },
  existing: Listener | undefined,
): Changes<Listener> {
  if (allowed.length > 0 && balancer.provider === "ovn") {
    const cause = `Octavia's provider ovn cannot enforce allowedCIDRs, so port ${port}`;
    if (!existing) throw new ProviderError("InvalidSpec", `${cause} is not opened. Remove the field to open it to all`);
    context.log.warn({}, `${cause} is open to every address`);
    return existing;
  }
  if (existing) {
    if (String(existing.allowed_cidrs?.toSorted() ?? []) !== String(allowed))
      yield cloud.update(Listeners, existing.id, { allowed_cidrs: allowed });
    return existing;
  }
  const created = await cloud.create(Listeners, {
    name: nameFor(balancer, port),
    loadbalancer_id: balancer.id,
    protocol: "TCP",
    protocol_port: port,
    allowed_cidrs: allowed.length > 0 ? allowed : undefined,
  });
  yield;
  return created;
}

async function* ensurePool(cloud: Cloud, balancer: Balancer, listener: Listener, desired: DesiredBalancer): Changes {
  const name = nameFor(balancer, listener.protocol_port);
  const lb_algorithm = balancer.provider === "ovn" ? "SOURCE_IP_PORT" : "ROUND_ROBIN";
  let pool = listener.default_pool_id && (await cloud.find(Pools, listener.default_pool_id));
  if (!pool) {
    pool = await cloud.create(Pools, { name, listener_id: listener.id, protocol: "TCP", lb_algorithm });
    yield;
  }

  const checks = checksOf(desired);
  const monitor = pool.healthmonitor_id && (await cloud.find(Monitors, pool.healthmonitor_id));
  if (!monitor) {
    // A provider without health checks answers 501, and its pools work without them.
    const body = { healthmonitor: { name, pool_id: pool.id, type: "TCP", ...checks } };
    yield cloud.call(Monitors.service, { method: "POST", url: Monitors.path, body }, "create a health monitor", 501);
  } else if (Object.entries(checks).some(([key, value]) => monitor[key] !== value))
    yield cloud.update(Monitors, monitor.id, checks);
}

async function* ensurePorts(
  scope: ClusterScope,
  balancer: Balancer,
  ports: number[],
  desired: DesiredBalancer,
  trusted: string[],
): Changes {
  const { cloud } = scope;
  const listeners = await listenersOf(cloud, balancer.id);
  const allowed = allowedRanges(balancer, desired, trusted);
  for (const port of ports) {
    const existing = listeners.find((one) => one.protocol_port === port);
    const listener = yield* ensureListener(scope, balancer, { port, allowed }, existing);
    yield* ensurePool(cloud, balancer, listener, desired);
  }
  for (const { id, name, protocol_port: port, default_pool_id: pool } of listeners) {
    if (ports.includes(port) || name !== nameFor(balancer, port)) continue;
    if (pool) yield cloud.remove(Pools, pool);
    yield cloud.remove(Listeners, id);
  }
}

/** Resolves with what it still waits for. `trusted` may reach the API server whatever `allowedCIDRs` says. */
export async function ensureListeners(
  scope: ClusterScope,
  id: string,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  trusted: string[],
) {
  for (let changes: Changes | undefined; ;) {
    const balancer = await settledBalancer(scope.cloud, id);
    if (balancer?.provisioning_status === "ERROR")
      return `load balancer ${id}, which Octavia has put in ERROR: fail it over, or delete it to have it made again`;
    if (balancer?.provisioning_status !== "ACTIVE")
      return `load balancer ${id}, which is ${balancer?.provisioning_status ?? "gone"}`;
    changes ??= ensurePorts(scope, balancer, apiPorts(spec), desired, trusted);
    if ((await changes.next()).done) return undefined;
  }
}
