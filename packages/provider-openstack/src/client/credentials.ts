import {
  matchesSelector,
  Namespace,
  type ObjectRef,
  type Client,
  ProviderError,
  Secret,
  secretBytes,
} from "@ironherd/core/provider";
import { OpenStackClusterIdentity } from "../api/cluster.ts";
import type { IdentityRef } from "../api/references.ts";
import { type Credentials, parseCloudsYaml } from "./clouds-yaml.ts";

/** A stored object is replaced when it changes, so this never outlives a rotation. */
const parsed = new WeakMap<Secret, Map<string, Credentials>>();

async function identitySecret(objects: Client, name: string, namespace: string) {
  const identity = await objects.get(OpenStackClusterIdentity, { name });
  if (!identity) throw new ProviderError("InvalidSpec", `The OpenStackClusterIdentity ${name} does not exist`);
  // A misspelt selector must not allow every namespace to use the Secret.
  const { namespaceSelector = {}, secretRef, ...stray } = identity.spec;
  const { matchLabels, matchExpressions, ...misspelt } = namespaceSelector;
  const [unknown] = Object.keys({ ...stray, ...misspelt });
  if (unknown)
    throw new ProviderError("InvalidSpec", `The OpenStackClusterIdentity ${name} has the unknown field ${unknown}`);
  const labels =
    (matchLabels ?? matchExpressions) && (await objects.get(Namespace, { name: namespace }))?.metadata.labels;
  if (matchesSelector(namespaceSelector, { ...labels, "kubernetes.io/metadata.name": namespace })) return secretRef;
  throw new ProviderError(
    "Unauthorized",
    `The OpenStackClusterIdentity ${name} does not select the namespace ${namespace}`,
  );
}

export function credentialsIn(secret: Secret | undefined, at: ObjectRef, ref: IdentityRef): Credentials {
  const file = secretBytes(secret, "clouds.yaml");
  if (!secret || !file) {
    const problem = secret ? 'has no key "clouds.yaml"' : "does not exist";
    throw new ProviderError("InvalidSpec", `The Secret ${at.namespace}/${at.name} ${problem}`);
  }
  const clouds = parsed.get(secret) ?? new Map<string, Credentials>();
  const credentials = clouds.get(ref.cloudName) ?? parseCloudsYaml(file, ref.cloudName, secretBytes(secret, "cacert"));
  parsed.set(secret, clouds.set(ref.cloudName, credentials));
  return { ...credentials, region: ref.region || credentials.region };
}

/** What an `identityRef` in this namespace leads to. */
export async function readCredentials(objects: Client, namespace: string, ref: IdentityRef): Promise<Credentials> {
  const at =
    ref.type === "ClusterIdentity" ? await identitySecret(objects, ref.name, namespace) : { namespace, name: ref.name };
  return credentialsIn(await objects.get(Secret, at), at, ref);
}
