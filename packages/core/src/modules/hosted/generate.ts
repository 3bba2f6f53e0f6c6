// Generates a HostedCluster, a NodePool and their Secrets from the user's files.

import { readFile } from "node:fs/promises";
import { codeOf, InputError, messageOf } from "../../api/errors.ts";
import { isFields } from "../../api/json.ts";
import { type Environment, substitute } from "../../api/manifest/substitute.ts";
import type { Manifest } from "../../api/object.ts";
import { decodeText } from "../../api/text.ts";
import { refusalOf } from "../../api/validate.ts";
import { typeMeta } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { serverFromTenantKubeconfig } from "../../store/kubernetes/tenant-kubeconfig.ts";
import { PULL_SECRET_KEY, SSH_KEY_KEY } from "./copies.ts";
import { parseIgnition } from "./ignition.ts";
import { HostedCluster } from "./kinds/hosted-cluster.ts";
import { NodePool } from "./kinds/node-pool.ts";

export interface HostedValues {
  name: string;
  namespace?: string;
  /** A provider's name. */
  infrastructure: string;
  replicas?: number;
  kubernetesVersion?: string;
  ignitionUrl?: string;
  /** Paths. The control plane's kubeconfig also gives the endpoint. */
  files: { kubeconfig: string } & Partial<
    Record<"credentials" | "pullSecret" | "sshKey" | "ignition" | "ignitionCa" | "ignitionToken", string>
  >;
  /** For the variables in the provider's settings. */
  env: Environment;
}

/** Each check throws if the file is clearly of another type. No message quotes the file. */
const CHECKS: Partial<Record<keyof HostedValues["files"], (text: string) => unknown>> = {
  kubeconfig: serverFromTenantKubeconfig,
  pullSecret(text) {
    const parsed = /^\s*\{/.test(text) ? (JSON.parse(text) as unknown) : undefined;
    if (!isFields(parsed) || !isFields(parsed.auths)) throw new Error('it is not JSON with "auths"');
  },
  sshKey(text) {
    if (text.includes("PRIVATE KEY")) throw new Error("it is a private key; give the public one, which ends in .pub");
    if (!/(^|\s)(ssh|ecdsa|sk)-\S+ \S+/.test(text)) throw new Error("it is not an SSH public key");
  },
};

async function readText(role: keyof HostedValues["files"], path: string): Promise<string> {
  try {
    const text = decodeText(await readFile(path));
    CHECKS[role]?.(text);
    if (role === "ignition") parseIgnition(Buffer.from(text), "that it would become");
    return text;
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new InputError(`${path} does not exist`);
    const cause = error instanceof SyntaxError ? "it is not valid JSON" : messageOf(error);
    throw new InputError(`cannot use ${path}: ${cause}`);
  }
}

/** Substitutes each string separately, so that no value can change the structure. Names all missing variables. */
function filled<T>(settings: T, name: string, env: Environment): T {
  const sources: { name: string; text: string }[] = [];
  const numbered = JSON.stringify(settings, (_, value: unknown) =>
    typeof value === "string" ? String(sources.push({ name, text: value }) - 1) : value,
  );
  const results = substitute(sources, env);
  return JSON.parse(numbered, (_, value: unknown) =>
    typeof value === "string" ? results[Number(value)]?.text || undefined : value,
  ) as T;
}

function endpointIn(kubeconfig: string) {
  const { hostname, port, protocol } = new URL(serverFromTenantKubeconfig(kubeconfig).url);
  return { host: hostname.replaceAll(/[[\]]/g, ""), port: Number(port) || (protocol === "http:" ? 80 : 443) };
}

export async function generateHostedCluster(values: HostedValues, registry: KindRegistry): Promise<Manifest[]> {
  const { name, namespace, infrastructure, files, ignitionUrl: url } = values;
  const offering = registry.providers.filter(({ platform }) => platform);
  const { platform } = offering.find((provider) => provider.name === infrastructure) ?? {};
  const names = offering.map((one) => one.name).join(", ");
  if (!platform)
    throw new InputError(`no loaded provider called ${infrastructure} has NodePools; these have: ${names}`);
  if ((files.ignition === undefined) === (url === undefined))
    throw new InputError("give either an Ignition file or an Ignition URL");
  if (url === undefined && (files.ignitionCa ?? files.ignitionToken))
    throw new InputError("an Ignition CA or token needs an Ignition URL");
  const [credentialsKey] = platform.credentialKeys ?? [];
  if (files.credentials && !credentialsKey) throw new InputError(`${platform.type} takes no credentials file`);

  const secrets: Manifest[] = [];
  const secretFrom = async (role: keyof typeof files, suffix: string, key = "") => {
    const path = files[role];
    if (path === undefined) return undefined;
    const metadata = { name: `${name}-${suffix}`, namespace };
    const data = { [key]: Buffer.from(await readText(role, path)).toString("base64") };
    secrets.push({ apiVersion: "v1", kind: "Secret", metadata, data });
    return { name: metadata.name };
  };
  const starter = platform.starter ?? { cluster: {}, pool: {} };
  const settings = filled(starter, `the settings of ${infrastructure}`, values.env);
  const clusterSpec = {
    platform: { type: platform.type, [platform.field]: settings.cluster },
    version: values.kubernetesVersion,
    controlPlaneEndpoint: endpointIn(await readText("kubeconfig", files.kubeconfig)),
    kubeconfig: await secretFrom("kubeconfig", "control-plane", "kubeconfig"),
    credentials: await secretFrom("credentials", "credentials", credentialsKey),
    pullSecret: await secretFrom("pullSecret", "pull-secret", PULL_SECRET_KEY),
    sshKey: await secretFrom("sshKey", "ssh-key", SSH_KEY_KEY),
    ignitionEndpoint: url && {
      url,
      ca: await secretFrom("ignitionCa", "ignition-ca", "ca.crt"),
      token: await secretFrom("ignitionToken", "ignition-token", "token"),
    },
  };
  const ignition = await secretFrom("ignition", "ignition", "value");
  const poolSpec = {
    clusterName: name,
    replicas: values.replicas ?? 0,
    platform: { type: platform.type, [platform.field]: settings.pool },
    bootstrap: ignition && { ignition },
  };
  const objects = [
    { ...typeMeta(HostedCluster), metadata: { name, namespace }, spec: clusterSpec },
    { ...typeMeta(NodePool), metadata: { name: `${name}-workers`, namespace }, spec: poolSpec },
  ];
  for (const { kind, metadata, spec } of objects) {
    const placed = { metadata: { ...metadata, namespace: namespace ?? "default" }, spec };
    const refusal = refusalOf(registry.kind({ ...HostedCluster, kind })!, placed);
    if (refusal) throw new InputError(refusal);
  }
  return [...secrets, ...objects];
}
