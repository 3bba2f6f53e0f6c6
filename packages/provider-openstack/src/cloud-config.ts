// From clouds.yaml to the `[Global]` section of the cloud controller's cloud.conf.

import type { CloudConfig, CloudConfigInput } from "@ironherd/core/provider";
import { viewOf } from "./api/cluster.ts";
import type { Auth, Named } from "./client/clouds-yaml.ts";
import { credentialsIn } from "./client/credentials.ts";

const CA_FILE = "cloud-ca.crt";
const SECRET_SETTING = /^[ \t]*((?:trustee-)?password|application-credential-secret)\s*=/im;

type Settings = Record<string, string | undefined>;

const quoted = (value: string) => `"${value.replaceAll(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

const globalSection = (settings: Settings) =>
  Object.entries(settings).reduce(
    (text, [key, value]) => (value === undefined ? text : `${text}${key} = ${quoted(value)}\n`),
    "[Global]\n",
  );

function naming(prefix: "user" | "tenant", named: Named): Settings {
  if ("id" in named) return { [`${prefix}-id`]: named.id };
  const domain = Object.entries(named.domain).map(([by, value]) => [`${prefix}-domain-${by}`, value] as const);
  return { [prefix === "user" ? "username" : "tenant-name"]: named.name, ...Object.fromEntries(domain) };
}

function signIn(auth: Auth): Settings {
  if (auth.method === "token")
    throw new Error("The cloud controller cannot use a token: put a password or application credential in clouds.yaml");
  if (auth.method === "password")
    return {
      ...naming("user", auth.user),
      password: auth.password,
      ...(auth.project && naming("tenant", auth.project)),
    };
  const { credential, secret } = auth;
  return {
    ...("id" in credential
      ? { "application-credential-id": credential.id }
      : { "application-credential-name": credential.name, ...naming("user", credential.user) }),
    "application-credential-secret": secret,
  };
}

/** The user's text comes last: sections of one name are merged, and the later value counts. */
export async function cloudConfig({ text, cluster }: CloudConfigInput): Promise<CloudConfig> {
  const { identityRef } = viewOf(cluster?.infraCluster).spec;
  if (!cluster || !identityRef) return { text };
  const [, exposed] = SECRET_SETTING.exec(text) ?? [];
  if (exposed) throw new Error(`The cloud config has "${exposed}", which every machine could read: remove it`);
  // A namespace may use a ClusterIdentity, but must not be able to read its credentials.
  if (identityRef.type === "ClusterIdentity")
    throw new Error("A cloud config copies credentials into the cluster, so identityRef must name a Secret of its own");

  const secret = await cluster.secret(identityRef.name);
  const at = { namespace: cluster.infraCluster.metadata.namespace, name: identityRef.name };
  const { authURL, auth, region, interface: endpoints, verify, cacert } = credentialsIn(secret, at, identityRef);
  const open = {
    "auth-url": authURL,
    region,
    "os-endpoint-type": endpoints,
    "tls-insecure": verify ? undefined : "true",
  };
  const whole = { ...open, "ca-file": cacert && `/etc/kubernetes/${CA_FILE}`, ...signIn(auth) };
  const withOwn = (settings: Settings) => globalSection(settings) + (text && `\n${text}`);
  return { text: withOwn(open), secretFiles: { "cloud.conf": withOwn(whole), ...(cacert && { [CA_FILE]: cacert }) } };
}
