// The balancer's listener, pool and monitor for each port. Octavia refuses a duplicate of each.

import { apiPorts, type OpenStackClusterSpec } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import { Listeners, Monitors, Pools } from "../client/resources.ts";
import { type Balancer, type DesiredBalancer, listenersOf, settledBalancer } from "./balancer.ts";
import { canonicalRange } from "./ranges.ts";

function allowedRanges({ vip_address }: Balancer, { allowedCIDRs = [] }: DesiredBalancer, trusted: string[]) {
  const ranges = [...allowedCIDRs, ...trusted].filter((range) => range.includes(":") === vip_address.includes(":"));
  return allowedCIDRs.length > 0 ? [...new Set(ranges.map(canonicalRange))].toSorted() : [];
}

const checksOf = ({ monitor: { delay, timeout, maxRetries, maxRetriesDown } = {} }: DesiredBalancer) => ({
  delay: delay || 10,
  timeout: timeout || 5,
  max_retries: maxRetries || 5,
  max_retries_down: maxRetriesDown || 3,
});

/** Yields after each change, because Octavia takes the next only once the balancer is active again. */
async function* makeChanges(
  cloud: Cloud,
  balancer: Balancer,
  ports: number[],
  desired: DesiredBalancer,
  trusted: string[],
) {
  const listeners = await listenersOf(cloud, balancer.id);
  const [allowed, checks] = [allowedRanges(balancer, desired, trusted), checksOf(desired)];
  const nameFor = (port: number) => `${balancer.name}-${port}`;

  for (const port of ports) {
    const name = nameFor(port);
    let listener = listeners.find((one) => one.protocol_port === port);
    if (!listener) {
      const fields = { name, loadbalancer_id: balancer.id, protocol: "TCP", protocol_port: port };
      yield (listener = await cloud.create(
        Listeners,
        allowed.length > 0 ? { ...fields, allowed_cidrs: allowed } : fields,
      ));
    } else if (String(listener.allowed_cidrs?.toSorted() ?? []) !== String(allowed))
      yield cloud.update(Listeners, listener.id, { allowed_cidrs: allowed });

    let pool = listener.default_pool_id && (await cloud.find(Pools, listener.default_pool_id));
    const lb_algorithm = balancer.provider === "ovn" ? "SOURCE_IP_PORT" : "ROUND_ROBIN";
    if (!pool)
      yield (pool = await cloud.create(Pools, { name, listener_id: listener.id, protocol: "TCP", lb_algorithm }));

    const monitor = pool.healthmonitor_id && (await cloud.find(Monitors, pool.healthmonitor_id));
    if (!monitor) yield cloud.create(Monitors, { name, pool_id: pool.id, type: "TCP", ...checks });
    else if (Object.entries(checks).some(([key, value]) => monitor[key] !== value))
      yield cloud.update(Monitors, monitor.id, checks);
  }

  for (const { id, name, protocol_port: port, default_pool_id: pool } of listeners) {
    if (ports.includes(port) || name !== nameFor(port)) continue;
    if (pool) yield cloud.remove(Pools, pool);
    yield cloud.remove(Listeners, id);
  }
}

/** Resolves with what it still waits for. `trusted` may reach the API server whatever `allowedCIDRs` says. */
export async function ensureListeners(
  cloud: Cloud,
  id: string,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  trusted: string[],
) {
  for (let changes: AsyncGenerator | undefined; ;) {
    const balancer = await settledBalancer(cloud, id);
    if (balancer?.provisioning_status === "ERROR")
      return `load balancer ${id}, which Octavia has put in ERROR: fail it over, or delete it to have it made again`;
    if (balancer?.provisioning_status !== "ACTIVE")
      return `load balancer ${id}, which is ${balancer?.provisioning_status ?? "gone"}`;
    changes ??= makeChanges(cloud, balancer, [...new Set(apiPorts(spec))], desired, trusted);
    if ((await changes.next()).done) return undefined;
  }
}
