import type { Answer, Json } from "../gateway.ts";
import { type FakeState, hasTags, type Item, ok, refuseIf, type Request, serveCollection } from "./state.ts";

const hasMicroversion = ({ headers }: Request) => Number(headers["x-openstack-nova-api-version"]?.split(".")[1]) >= 52;

function boot(state: FakeState, request: Request): Answer {
  const { project } = request;
  const fields = request.body?.server as Json & { user_data?: string; networks: { port: string }[] };
  const { user_data: data = "" } = fields;
  refuseIf(
    data.length > 65_535,
    400,
    `Invalid input for field/attribute user_data. Value: ${data}. '${data}' is too long`,
  );
  refuseIf(
    fields.tags && !hasMicroversion(request),
    400,
    "Additional properties are not allowed ('tags' was unexpected)",
  );
  refuseIf(fields.key_name && !state.all("keypairs", { id: fields.key_name })[0], 400, "Invalid key_name provided.");
  refuseIf(
    state.isFull("servers", project),
    403,
    `Quota exceeded for instances: Requested 1, but already used ${state.quotas.servers} of ${state.quotas.servers} instances`,
  );
  const ports = fields.networks.map(({ port }) => state.get("ports", port, project));
  for (const { id, device_id } of ports) refuseIf(device_id, 409, `Port ${id} is still in use.`);
  const { id } = state.add("servers", {
    ...fields,
    project_id: project,
    status: "BUILD",
    "OS-EXT-AZ:availability_zone": fields.availability_zone ?? "nova",
  });
  return ok({ server: { id } }, 202);
}

const volumesOf = (state: FakeState, { block_device_mapping_v2: disks = [] }: Item) =>
  (disks as Json[]).flatMap(({ uuid }) => state.all("volumes", { id: uuid }));

/** Ports are bound only now, so two creates on one port are both accepted. The loser unbinds it as it fails. */
function build(state: FakeState, server: Item): void {
  const ports = (server.networks as Json[]).flatMap(({ port }) => state.all("ports", { id: port }));
  const tooBig =
    state.all("flavors", { id: server.flavorRef, name: "m1.impossible" })[0] && "No valid host was found. ";
  const message = tooBig ?? (ports.some((port) => port.device_id) ? "Port is still in use." : undefined);
  for (const port of ports)
    Object.assign(port, message ? { device_id: "" } : { device_id: server.id, device_owner: "compute:nova" });
  if (!message) for (const volume of volumesOf(state, server)) volume.status = "in-use";
  Object.assign(server, message ? { status: "ERROR", fault: { message } } : { status: "ACTIVE" });
}

function shown(state: FakeState, server: Item): Item {
  const own = state.all("ports", { device_id: server.id }).flatMap((port) => port.fixed_ips as Json[]);
  const { user_data: _hidden, ...seen } = server;
  return {
    ...seen,
    addresses: { net: own.map(({ ip_address }) => ({ addr: ip_address, "OS-EXT-IPS:type": "fixed" })) },
  };
}

function destroy(state: FakeState, server: Item): void {
  for (const port of state.all("ports", { device_id: server.id }))
    Object.assign(port, { device_id: "", device_owner: "" });
  if (server.status !== "ERROR") for (const { id } of volumesOf(state, server)) state.remove("volumes", { id });
  state.remove("servers", { id: server.id });
}

function servers(state: FakeState, request: Request): Answer {
  const {
    method,
    project,
    query,
    body,
    steps: [, id, action],
  } = request;
  if (id === undefined) return boot(state, request);
  if (id === "detail") {
    for (const server of state.all("servers", { status: "BUILD" })) build(state, server);
    // Without a microversion the filter is ignored, and every server comes back.
    const listed = state
      .visible("servers", project)
      .filter((one) => one.status !== "SOFT_DELETED" && (!hasMicroversion(request) || hasTags(one, query)));
    return state.page(
      "servers",
      listed.map((server) => ({ ...shown(state, server), fault: undefined })),
      request,
    );
  }
  const server = state.get("servers", id, project);
  if (method === "GET") return ok({ server: shown(state, server) });
  if (body && "os-getConsoleOutput" in body) return ok({ output: "FAKE CONSOLE OUTPUT\nANOTHER\nLAST LINE" });
  if (action === "tags") server.tags = body?.tags as string[];
  else if (action === "os-interface")
    state.get("ports", (body?.interfaceAttachment as Json | undefined)?.port_id, project).device_id = id;
  else if (method === "DELETE" && state.settings.softDelete) server.status = "SOFT_DELETED";
  else destroy(state, server);
  return ok();
}

export function nova(state: FakeState, request: Request): Answer {
  const {
    project,
    steps: [collection = "", ...rest],
  } = request;
  switch (collection) {
    case "":
      return ok({ version: { version: state.settings.microversion, min_version: "2.1" } });
    case "servers":
      return servers(state, request);
    case "limits":
      return ok({ limits: {} });
    case "os-availability-zone":
      return ok({ availabilityZoneInfo: [{ zoneName: "nova", zoneState: { available: true } }] });
    case "os-quota-sets":
      return ok({
        quota_set: {
          instances: { limit: state.quotas.servers ?? -1, in_use: state.visible("servers", project).length },
        },
      });
    default:
      return serveCollection(state, { ...request, steps: [collection.replace("os-", ""), ...rest] });
  }
}
