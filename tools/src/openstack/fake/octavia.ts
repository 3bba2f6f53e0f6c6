import type { Answer, Json } from "../gateway.ts";
import { newPort } from "./neutron.ts";
import { type FakeState, type Item, refuseIf, type Request, serveCollection } from "./state.ts";

const PARENTS: Record<string, [table: string, key: string, backlink?: string]> = {
  listeners: ["loadbalancers", "loadbalancer_id"],
  pools: ["listeners", "listener_id", "default_pool_id"],
  healthmonitors: ["pools", "pool_id", "healthmonitor_id"],
  members: ["pools", "pool_id"],
};

/** After each change a balancer is busy, and refuses others, until it has been looked at. */
export function octavia(state: FakeState, request: Request): Answer {
  const { project, query, steps } = request;
  function occupy(balancer: Item): void {
    refuseIf(
      balancer.provisioning_status !== "ACTIVE",
      409,
      `Load Balancer ${balancer.id} is immutable and cannot be updated.`,
    );
    balancer.provisioning_status = "PENDING_UPDATE";
  }

  /** OVN's driver raises UnsupportedOptionError for these, which Octavia answers with 501. */
  function refuseUnsupported(table: string, fields: Json, balancerID: unknown): void {
    if (state.get("loadbalancers", balancerID, project).provider !== "ovn") return;
    const unsupported = (condition: unknown, what: string) =>
      refuseIf(condition, 501, `Provider 'ovn' does not support a requested option: ${what}`);
    unsupported((fields.allowed_cidrs as string[] | undefined)?.length, "allowed_cidrs");
    unsupported(table === "pools" && fields.lb_algorithm !== "SOURCE_IP_PORT", "the algorithm");
    unsupported(table === "healthmonitors" && !state.settings.ovnHealthChecks, "health checks");
  }

  function creating(table: string, fields: Json): Json {
    const [parents, key = "", backlink] = PARENTS[table] ?? [];
    if (!parents) {
      const { network_id } = state.get("subnets", fields.vip_subnet_id, project);
      const port = state.add("ports", newPort(state, { project_id: project, network_id, device_owner: "Octavia" }));
      return {
        provisioning_status: "PENDING_CREATE",
        vip_port_id: port.id,
        provider: fields.provider ?? state.settings.balancerProvider,
        vip_address: fields.vip_address ?? (port.fixed_ips as Json[])[0]?.ip_address,
      };
    }
    const parent = state.get(parents, fields[key], project);
    const [id, loadbalancer_id] = [crypto.randomUUID(), parent.loadbalancer_id ?? parent.id];
    refuseUnsupported(table, fields, loadbalancer_id);
    refuseIf(
      state.all(table, { [key]: parent.id, protocol_port: fields.protocol_port, address: fields.address })[0],
      409,
      "Duplicate.",
    );
    occupy(state.get("loadbalancers", loadbalancer_id, project));
    if (backlink) parent[backlink] = id;
    return { id, loadbalancer_id, loadbalancers: [{ id: loadbalancer_id }] };
  }

  function deleting(table: string, item: Item): void {
    const { id, loadbalancer_id = id } = item;
    refuseIf(
      state.all("listeners", { loadbalancer_id: id })[0] && !query.has("cascade"),
      400,
      "Cannot delete Load Balancer with children",
    );
    occupy(state.get("loadbalancers", loadbalancer_id, project));
    for (const child of Object.keys(PARENTS))
      state.remove(child, table === "pools" ? { pool_id: id } : { loadbalancer_id: id });
    for (const listener of state.all("listeners", { default_pool_id: id })) listener.default_pool_id = null;
    state.remove("ports", { id: item.vip_port_id });
  }

  function show(table: string, item: Item): Item {
    const seen = { ...item };
    if (table === "loadbalancers" && request.method === "GET") item.provisioning_status = "ACTIVE";
    return seen;
  }

  if (request.method === "PUT" && steps[0] === "listeners")
    refuseUnsupported(
      "listeners",
      request.body?.listener as Json,
      state.get("listeners", steps[1], project).loadbalancer_id,
    );
  const nested = steps[2] === "members";
  return serveCollection(
    state,
    { ...request, steps: steps.slice(nested ? 2 : 0) },
    { creating, deleting, show },
    nested ? { pool_id: steps[1] } : {},
  );
}
