// A project of its own in the lab, for one test or example.

import { execFile } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Answer, type Backend, type Json, startGateway } from "./gateway.ts";

/** In the order of the lab's ports. */
const SERVICES = ["identity", "image", "placement", "compute", "network", "volume", "load-balancer"];

const LISTINGS = [
  "server",
  "port",
  "network",
  "subnet",
  "router",
  "floating ip",
  "security group",
  "security group rule",
  "network trunk",
  "volume",
  "loadbalancer",
  "loadbalancer listener",
  "loadbalancer pool",
  "loadbalancer healthmonitor",
];

/** The real client's own entry point, once for each listing: a new process for each would take ten times as long. */
const CLIENT = `
import sys
from openstackclient.shell import main
for kind in sys.argv[1:]:
    print("#", kind, flush=True)
    if main([*kind.split(), "list", "-f", "value", "-c", "id" if "loadbalancer" in kind else "ID"]):
        sys.exit(1)
`;

interface Facts {
  authUrl: string;
  externalNetworkId: string;
  admin: { name: string; password: string };
}

function sshPublicKey(): string {
  const key = generateKeyPairSync("ed25519").publicKey.export({ format: "der", type: "spki" }).subarray(-32);
  return `ssh-ed25519 ${Buffer.concat([Buffer.from("\0\0\0\x0bssh-ed25519\0\0\0\x20"), key]).toString("base64")}`;
}

export async function newLabProject(folder: string) {
  const { authUrl, admin, externalNetworkId } = JSON.parse(readFileSync(join(folder, "lab.json"), "utf8")) as Facts;
  const originOf = (service: string) => `http://127.0.0.1:${Number(new URL(authUrl).port) + SERVICES.indexOf(service)}`;

  async function send(
    method: string,
    service: string,
    path: string,
    headers: Record<string, string>,
    body?: unknown,
  ): Promise<Answer> {
    const reply = await fetch(originOf(service) + path, { method, headers, body: JSON.stringify(body) });
    const [words, token] = [await reply.text(), reply.headers.get("x-subject-token")];
    const isJson = words && reply.headers.get("content-type")?.includes("json");
    return {
      status: reply.status,
      body: isJson ? (JSON.parse(words) as Json) : words,
      headers: token ? { "x-subject-token": token } : {},
    };
  }

  /** Calls as that user, around the gateway: `api("GET", "compute/v2.1/servers")`. */
  async function signIn(name: string, password: string) {
    const headers = { "content-type": "application/json", "x-openstack-nova-api-version": "2.60" };
    const who = { name, domain: { id: "default" } };
    const auth = {
      identity: { methods: ["password"], password: { user: { ...who, password } } },
      scope: { project: who },
    };
    const token =
      (await send("POST", "identity", "/v3/auth/tokens", headers, { auth })).headers?.["x-subject-token"] ?? "";
    return async (method: string, address: string, body?: object) => {
      const [service = ""] = address.split("/");
      const reply = await send(
        method,
        service,
        address.slice(service.length),
        { ...headers, "x-auth-token": token },
        body,
      );
      if (reply.status >= 300) throw new Error(`${method} ${address}: ${reply.status} ${JSON.stringify(reply.body)}`);
      return reply.body as Record<string, { id: string } & { id: string; name: string }[]>;
    };
  }

  const [name, password] = [`test-${randomBytes(4).toString("hex")}`, randomBytes(12).toString("hex")];
  const asAdmin = await signIn(admin.name, admin.password);
  const id = (await asAdmin("POST", "identity/v3/projects", { project: { name, domain_id: "default" } })).project!.id;
  const userID = (await asAdmin("POST", "identity/v3/users", { user: { name, domain_id: "default", password } })).user!
    .id;
  for (const role of (await asAdmin("GET", "identity/v3/roles")).roles!)
    if (role.name.endsWith("member"))
      await asAdmin("PUT", `identity/v3/projects/${id}/users/${userID}/roles/${role.id}`);
  const api = await signIn(name, password);
  await api("POST", "compute/v2.1/os-keypairs", { keypair: { name: "lab-key", public_key: sshPublicKey() } });
  // Neutron makes a project's default group at the first look.
  await api("GET", "network/v2.0/security-groups");

  const backend: Backend = async ({ method, service, path, query, headers, body }, prefix) => {
    const answer = await send(method, service, `${path}?${query.toString()}`, headers, body);
    if (service !== "identity") return answer;
    const moved = SERVICES.reduce(
      (json, one) => json.replaceAll(originOf(one), `${prefix}/${one}`),
      JSON.stringify(answer.body),
    );
    return { ...answer, body: JSON.parse(moved) as Json };
  };
  const gateway = await startGateway(backend);
  const auth = {
    auth_url: `${gateway.url}/identity`,
    username: name,
    password,
    project_name: name,
    user_domain_name: "Default",
  };
  const cloudsYaml = JSON.stringify({ clouds: { lab: { auth } } });

  return {
    ...gateway,
    id,
    userID,
    api,
    asAdmin,
    auth,
    cloudsYaml,
    /** For the templates' variables. */
    variables: {
      OPENSTACK_CLOUD: "lab",
      OPENSTACK_CLOUD_YAML_B64: Buffer.from(cloudsYaml).toString("base64"),
      OPENSTACK_CLOUD_CACERT_B64: "Cg==",
      OPENSTACK_EXTERNAL_NETWORK_ID: externalNetworkId,
      OPENSTACK_DNS_NAMESERVERS: "127.0.0.53",
      OPENSTACK_FAILURE_DOMAIN: "nova",
      OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR: "m1.small",
      OPENSTACK_NODE_MACHINE_FLAVOR: "m1.small",
      OPENSTACK_IMAGE_NAME: "lab-image",
      OPENSTACK_SSH_KEY_NAME: "lab-key",
    },
    /** The IDs of all that the project holds, by kind, as the `openstack` client lists them. */
    async listing(): Promise<Record<string, string[]>> {
      const env = {
        HOME: folder,
        OS_AUTH_URL: authUrl,
        OS_USERNAME: name,
        OS_PASSWORD: password,
        OS_PROJECT_ID: id,
        OS_USER_DOMAIN_ID: "default",
      };
      const { stdout } = await promisify(execFile)("/usr/bin/python3", ["-c", CLIENT, ...LISTINGS], { env, cwd: "/" });
      const sections = stdout
        .split("# ")
        .slice(1)
        .map((section) => section.trim().split("\n"));
      return Object.fromEntries(sections.map(([kind = "", ...ids]) => [kind, ids.toSorted()]));
    },
  };
}
