// From an `identityRef` to where its credentials come from, if the namespace may use them.

import {
  isStoreError,
  type KubeObject,
  matchesSelector,
  messageOf,
  Namespace,
  type ObjectRef,
  type Client,
  type ResourceType,
  Secret,
  secretBytes,
} from "@ironherd/core/provider";
import {
  type AllowedNamespaces,
  AWSClusterControllerIdentity,
  AWSClusterRoleIdentity,
  AWSClusterStaticIdentity,
  DEFAULT_IDENTITY,
  type IdentityRef,
  secretNamespaceOf,
} from "../api/identities.ts";
import { invalid, unauthorized } from "../aws/errors.ts";
import { readCredentialsFile, textOf } from "./file.ts";
import { keysFrom, type Source } from "./source.ts";

const LONGEST_CHAIN = 10;

/** A store without the kind has no such object. Any other failure must reach the user, and allows nothing. */
function read<T extends KubeObject>(objects: Client, type: ResourceType<T>, ref: ObjectRef): Promise<T | undefined> {
  return objects.get(type, ref).catch((error: unknown) => {
    if (isStoreError(error, "NotFound")) return undefined;
    if (!isStoreError(error, "Forbidden")) throw error;
    throw unauthorized(`Cannot read ${type.kind} ${ref.name}: ${messageOf(error)}`);
  });
}

async function allows(objects: Client, allowed: AllowedNamespaces, namespace: string): Promise<boolean> {
  if (!allowed) return false;
  const { list, selector = {} } = allowed;
  if (list?.includes(namespace)) return true;
  const selects = Object.keys(selector.matchLabels ?? {}).length + (selector.matchExpressions?.length ?? 0) > 0;
  if (!selects) return !list;
  const { labels } = (await read(objects, Namespace, { name: namespace }))?.metadata ?? {};
  return matchesSelector(selector, { ...labels, "kubernetes.io/metadata.name": namespace });
}

async function secretAt(objects: Client, ref: ObjectRef) {
  const secret = await read(objects, Secret, ref);
  const title = `Secret ${ref.namespace}/${ref.name}`;
  if (!secret) throw unauthorized(`The ${title} does not exist`);
  const text = (key: string) =>
    textOf(secretBytes(secret, key) ?? Buffer.alloc(0), `The key "${key}" of the ${title}`).trim();
  return { secret, title, text };
}

async function fromFile(objects: Client, ref: ObjectRef): Promise<Source> {
  const { secret, title, text } = await secretAt(objects, ref);
  const file = secretBytes(secret, "credentials");
  if (!file) throw unauthorized(`The ${title} has no key "credentials"`);
  return readCredentialsFile(file, `The key "credentials" of the ${title}`, text("profile"));
}

/** As upstream has it, each identity of a chain must allow the namespace. */
export async function sourceOf(objects: Client, namespace: string, ref: IdentityRef, depth = 0): Promise<Source> {
  const { kind, name } = ref;
  async function admit(identity: { spec?: { allowedNamespaces?: AllowedNamespaces } } | undefined) {
    if (!identity) throw unauthorized(`${kind} ${name} does not exist`);
    if (!(await allows(objects, identity.spec?.allowedNamespaces, namespace)))
      throw unauthorized(`${kind} ${name} does not allow the namespace ${namespace} in its spec.allowedNamespaces`);
  }

  switch (kind) {
    case "Secret":
      if (depth > 0) throw invalid("The source of a role cannot be a Secret: use an AWSClusterStaticIdentity");
      return fromFile(objects, { namespace, name });
    case "AWSClusterControllerIdentity": {
      if (name !== DEFAULT_IDENTITY.name) throw invalid(`The only ${kind} is called ${DEFAULT_IDENTITY.name}`);
      const identity = await read(objects, AWSClusterControllerIdentity, { name });
      if (identity) await admit(identity);
      return { roles: [] };
    }
    case "AWSClusterStaticIdentity": {
      const identity = await read(objects, AWSClusterStaticIdentity, { name });
      await admit(identity);
      const where = { namespace: secretNamespaceOf(identity!), name: identity!.spec.secretRef };
      const { title, text } = await secretAt(objects, where);
      return { keys: keysFrom(text, ["AccessKeyID", "SecretAccessKey", "SessionToken"], `The ${title}`), roles: [] };
    }
    case "AWSClusterRoleIdentity": {
      if (depth >= LONGEST_CHAIN) throw invalid(`The sourceIdentityRef of ${kind} ${name} forms a cycle`);
      const identity = await read(objects, AWSClusterRoleIdentity, { name });
      await admit(identity);
      const { spec } = identity!;
      const { keys, roles } = await sourceOf(objects, namespace, spec.sourceIdentityRef ?? DEFAULT_IDENTITY, depth + 1);
      const role = {
        RoleArn: spec.roleARN,
        RoleSessionName: spec.sessionName || undefined,
        ExternalId: spec.externalID || undefined,
        DurationSeconds: spec.durationSeconds,
        Policy: spec.inlinePolicy || undefined,
        PolicyArns: spec.policyARNs?.length ? spec.policyARNs.map((arn) => ({ arn })) : undefined,
      };
      return { keys, roles: [...roles, role] };
    }
    default:
      throw invalid(`${String(kind)} is not a kind of identity`);
  }
}
