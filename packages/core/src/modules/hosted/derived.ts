// Objects derived from a HostedCluster or NodePool. An object without the ownership labels is never changed.

import { Namespace, Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { annotationOf, beside, keyOf, Label, labelOf, titleOf } from "../../api/meta.ts";
import type { DraftMeta, KubeObject, ObjectRef, ResourceType, StringMap } from "../../api/object.ts";
import type { Read, Reader } from "../../reconciler/read.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { waiting, WaitingError } from "../../reconciler/waiting.ts";
import type { Client } from "../../runtime/client.ts";
import { applyDerived, typeMeta } from "../../sdk/derived.ts";
import type { Desired } from "../../sdk/desired.ts";
import { targetOf } from "./kinds/hosted-cluster.ts";
import { HostedAnnotation, HostedLabel } from "./names.ts";

export const invalid = (message: string) => waiting("InvalidConfiguration", message);

export async function readSecret(read: Read, user: KubeObject, name: string): Promise<Secret> {
  const secret = await read.get(Secret, beside(user, name));
  if (!secret) throw new WaitingError(`The Secret ${name} does not exist`);
  return secret;
}

/** Returns the value of the first of these keys that the Secret has. */
export async function readKey(read: Read, user: KubeObject, name: string, ...keys: string[]): Promise<Buffer> {
  const secret = await readSecret(read, user, name);
  const value = keys.map((key) => secretBytes(secret, key)).find((bytes) => bytes?.length);
  if (!value) throw new WaitingError(`The Secret ${name} has no key ${keys.map((key) => `"${key}"`).join(" or ")}`);
  return value;
}

export const derivedMeta = (hosted: ObjectRef, name: string, labels: StringMap = {}): DraftMeta => ({
  namespace: targetOf(hosted).namespace,
  name,
  labels: { [Label.clusterName]: hosted.name, [HostedLabel.hostedCluster]: hosted.name, ...labels },
});

/**
 * Whether the target namespace is annotated for this HostedCluster, or undefined if it does not exist. Without this
 * check, a tenant could write to another's namespace by choosing a matching name.
 */
export async function isOwnNamespace(objects: Client, hosted: ObjectRef): Promise<boolean | undefined> {
  const namespace = await objects.get(Namespace, { name: targetOf(hosted).namespace });
  return namespace && annotationOf(namespace, HostedAnnotation.hostedCluster) === keyOf(hosted);
}

export function assertDerived(present: KubeObject, wanted: { metadata: Pick<DraftMeta, "labels"> }): void {
  const differs = (label: string) => labelOf(recovered(present), label) !== wanted.metadata.labels?.[label];
  if (differs(HostedLabel.hostedCluster) || differs(HostedLabel.nodePool))
    throw new WaitingError(`${titleOf(present)} exists and is someone else's: remove it, or choose another name`);
}

/** Creates a derived object, or brings it up to date. */
export const applyOwn = <T extends KubeObject>(ctx: Reader, desired: Desired) =>
  applyDerived<T>(ctx, desired, (present) => assertDerived(present, desired.object));

export const desiredSecret = (metadata: DraftMeta, data: StringMap | undefined, type?: string): Desired => ({
  object: { ...typeMeta(Secret), metadata, type, data },
  owns: ["data"],
});

/** Deletes the objects with these labels, except `spared`. It lists from the store, since Secrets are not cached. */
export async function deleteLabelled(
  objects: Client,
  type: ResourceType,
  like: DraftMeta,
  spared: readonly string[] = [],
) {
  const found = await objects.fetchAll(type, { namespace: like.namespace, selector: { matchLabels: like.labels } });
  for (const object of found) if (!spared.includes(object.metadata.name)) await objects.delete(type, object);
}
