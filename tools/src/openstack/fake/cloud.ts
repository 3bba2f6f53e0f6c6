// OpenStack in this process, for speed and for faults, with the traps that the real one has shown.

import { randomUUID } from "node:crypto";
import { type Answer, type Backend, type Json, type OpenStackCall, startGateway } from "../gateway.ts";
import { neutron } from "./neutron.ts";
import { nova } from "./nova.ts";
import { octavia } from "./octavia.ts";
import { FakeState, ok, Refusal, refuseIf, type Request, serveCollection } from "./state.ts";

interface SignIn {
  scope?: { project: { name?: string; id?: string } };
  identity: {
    password?: { user: { password: string } };
    token?: { id: string };
    application_credential?: { id: string; secret: string };
  };
}

function cinder(state: FakeState, request: Request): Answer {
  const answer = structuredClone(
    serveCollection(state, request, {
      creating: () => ({ status: "creating" }),
      deleting: (_, { status }) => refuseIf(status === "in-use", 400, "Volume status must be available or error."),
    }),
  );
  if (request.method === "GET")
    for (const volume of state.all("volumes", { status: "creating" })) volume.status = "available";
  return answer;
}

const SERVICES = {
  compute: { listed: "/v2.1", root: "/v2.1", serve: nova },
  network: { listed: "/", root: "/v2.0", serve: neutron },
  image: { listed: "", root: "/v2", serve: serveCollection },
  volumev3: { listed: "/v3", root: "/v3", serve: cinder },
  "load-balancer": { listed: "", root: "/v2/lbaas", serve: octavia },
};

const HELD = [
  "servers",
  "ports",
  "trunks",
  "volumes",
  "networks",
  "subnets",
  "routers",
  "floatingips",
  "security_groups",
  "security_group_rules",
  "loadbalancers",
  "listeners",
  "pools",
  "healthmonitors",
  "members",
];

export type FakeOpenStack = Awaited<ReturnType<typeof startFakeOpenStack>>;

/** Any project name signs in with the password. It has `lab-image`, `lab-key`, `m1.small`, `m1.impossible` and `public`. */
export async function startFakeOpenStack(options: { tls?: { cert: string; key: string } } = {}) {
  const state = new FakeState();
  state.add("images", { name: "lab-image", status: "active", architecture: "x86_64" });
  state.add("keypairs", { id: "lab-key" });
  for (const name of ["m1.small", "m1.impossible"]) state.add("flavors", { name, vcpus: 2, ram: 4_096, disk: 20 });
  const external = state.add("networks", { name: "public", "router:external": true });
  const account = { password: "correct-horse-battery" };
  /** The project of each valid token. */
  const tokens = new Map<string, string>();

  function keystone({ path, body }: OpenStackCall, prefix: string): Answer {
    refuseIf(path !== "/v3/auth/tokens", 404, "The resource could not be found.");
    const { identity, scope } = body!.auth as SignIn;
    const { password, token, application_credential: credential } = identity;
    const proven = token ? tokens.has(token.id) : (password?.user.password ?? credential?.secret) === account.password;
    refuseIf(!proven || (credential && scope), 401, "The request you have made requires authentication.");
    const [id, project] = [randomUUID(), credential ? "lab" : (scope?.project.id ?? scope?.project.name)];
    if (project) tokens.set(id, project);
    const catalog = Object.entries(SERVICES).map(([type, { listed }]) => ({
      type,
      endpoints: [{ interface: "public", region_id: "RegionOne", url: `${prefix}/${type}${listed}` }],
    }));
    const times = { issued_at: new Date(0), expires_at: new Date(state.settings.tokenSeconds * 1_000) };
    return {
      status: 201,
      headers: { "x-subject-token": id },
      body: { token: { ...times, catalog, project: project && { id: project } } },
    };
  }

  const backend: Backend = (call, prefix) => {
    try {
      if (call.service === "identity") return keystone(call, prefix);
      const project = tokens.get(call.headers["x-auth-token"] ?? "") ?? "";
      refuseIf(!project, 401, "The request you have made requires authentication.");
      const { root, serve } = SERVICES[call.service as keyof typeof SERVICES];
      refuseIf(!call.path.startsWith(root), 404, "The resource could not be found.");
      return structuredClone(serve(state, { ...call, project, steps: call.path.slice(root.length + 1).split("/") }));
    } catch (error) {
      if (error instanceof Refusal) return ok({ error: { message: error.message } }, error.status);
      throw error;
    }
  };
  const gateway = await startGateway(backend, options.tls);

  return {
    ...gateway,
    state,
    account,
    tokens,
    externalNetworkID: external.id,
    /** With one cloud, "lab". */
    cloudsYaml(auth: Json = {}, cloud: Json = {}) {
      const usual = {
        auth_url: `${gateway.url}/identity`,
        username: "lab",
        password: account.password,
        project_name: "lab",
      };
      return JSON.stringify({ clouds: { lab: { ...cloud, auth: { ...usual, ...auth } } } });
    },
    /** All that projects hold, as "collection ID". */
    holdings: () =>
      HELD.flatMap((table) =>
        state
          .all(table)
          .filter((item) => item.project_id)
          .map(({ id }) => `${table} ${id}`),
      ),
  };
}
