import type { Answer, Json } from "../gateway.ts";
import { type Behaviour, type FakeState, type Item, ok, refuseIf, type Request, serveCollection } from "./state.ts";

const RULE = [
  "security_group_id",
  "direction",
  "ethertype",
  "protocol",
  "port_range_min",
  "port_range_max",
  "remote_group_id",
  "remote_ip_prefix",
];

export function newPort(state: FakeState, fields: Json): Json {
  const wishes = (fields.fixed_ips ?? [{}]) as Json[];
  const fixed_ips = wishes.map((wish) => ({
    subnet_id: wish.subnet_id ?? state.all("subnets", { network_id: fields.network_id })[0]?.id,
    ip_address: wish.ip_address ?? `10.6.${state.next() >> 8}.${state.next() & 255}`,
  }));
  return { device_id: "", device_owner: "", security_groups: [], ...fields, fixed_ips };
}

function created(state: FakeState, table: string, fields: Json, project: string): Json {
  switch (table) {
    case "ports":
      state.get("networks", fields.network_id, project);
      return newPort(state, fields);
    case "subnets":
      refuseIf(
        state.all(table, { network_id: fields.network_id, cidr: fields.cidr })[0],
        400,
        "Requested subnet overlaps with another subnet.",
      );
      return {};
    case "floatingips":
      return {
        floating_ip_address: fields.floating_ip_address ?? `127.77.${state.next() >> 8}.${state.next() & 255}`,
        port_id: null,
      };
    case "security_group_rules":
      refuseIf(
        state.all(table, Object.fromEntries(RULE.map((key) => [key, fields[key]])))[0],
        409,
        "Security group rule already exists.",
      );
      return {};
    default:
      return {};
  }
}

function deleting(state: FakeState, table: string, { id, network_id }: Item): void {
  const users = state
    .all("ports")
    .filter((port) =>
      [port.network_id, port.device_id, ...(port.security_groups as string[])].includes(
        table === "subnets" ? network_id : id,
      ),
    );
  refuseIf(users[0] ?? state.all("trunks", { port_id: id })[0], 409, `${table} ${id} is in use.`);
  state.remove("subnets", { network_id: id });
  state.remove("security_group_rules", { security_group_id: id });
  state.remove("security_group_rules", { remote_group_id: id });
  for (const floating of state.all("floatingips", { port_id: id }))
    Object.assign(floating, { port_id: null, fixed_ip_address: undefined });
}

function shown(state: FakeState, table: string, item: Item): Item {
  const [trunk] = state.all("trunks", { port_id: item.id });
  if (trunk) return { ...item, trunk_details: { trunk_id: trunk.id } };
  if (table === "networks")
    return { ...item, subnets: state.all("subnets", { network_id: item.id }).map(({ id }) => id) };
  return table === "security_groups"
    ? { ...item, security_group_rules: state.all("security_group_rules", { security_group_id: item.id }) }
    : item;
}

export function neutron(state: FakeState, request: Request): Answer {
  const {
    body,
    project,
    steps: [collection, id, action],
  } = request;
  if (collection === "quotas")
    return ok({ quota: { port: { limit: state.quotas.ports ?? -1, used: state.visible("ports", project).length } } });
  if (action === "add_router_interface") {
    const { network_id } = state.get("subnets", body?.subnet_id, project);
    refuseIf(state.all("ports", { network_id, device_id: id })[0], 400, "Router already has a port on subnet.");
    return ok(
      state.add(
        "ports",
        newPort(state, { project_id: project, network_id, device_id: id, device_owner: "network:router_interface" }),
      ),
    );
  }
  if (action === "remove_router_interface") {
    state.remove("ports", { id: body?.port_id, device_id: id });
    return ok({});
  }
  return serveCollection(state, request, {
    // Tags are dropped on create, without a word.
    creating: (table, fields) => ({ ...created(state, table, fields, project), tags: [] }),
    deleting: (table, item) => deleting(state, table, item),
    show: (table, item) => shown(state, table, item),
  } satisfies Behaviour);
}
