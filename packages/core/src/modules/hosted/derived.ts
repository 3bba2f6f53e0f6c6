// Objects that exist only because a HostedCluster or NodePool does. What is not marked as such is never touched.

import { hasTag, TaggedError } from "../../api/errors.ts";
import { type Fields, mergePatchBetween, valueAt } from "../../api/json.ts";
import { Namespace, Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { Annotation, Label } from "../../api/names.ts";
import {
  annotationOf,
  beside,
  type Draft,
  type DraftMeta,
  type GroupKind,
  isDeleting,
  type KubeObject,
  keyOf,
  labelOf,
  type ObjectRef,
  type ResourceType,
  type StringMap,
  titleOf,
} from "../../api/object.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { type Reader, readReferenced } from "../../reconciler/references.ts";
import type { Client } from "../../runtime/client.ts";
import { targetOf } from "./kinds/hosted-cluster.ts";

/** Something that only a person can mend. A change to what was read causes another pass. */
export class Obstacle extends TaggedError {
  constructor(message: string) {
    super("Obstacle", message);
  }
}

/** For `catch`: an obstacle's words, while any other error goes on. */
export function wordsOf(error: unknown): string {
  if (!hasTag(error, "Obstacle")) throw error;
  return (error as Obstacle).message;
}

/** A controller reads the store, and `plan` the store as it will be. */
export type Read = <T extends KubeObject>(kind: GroupKind, ref: ObjectRef) => Promise<T | undefined>;

export const readerOf =
  (ctx: Reader): Read =>
  ({ group: apiGroup, kind }, ref) =>
    readReferenced(ctx, { metadata: ref }, { apiGroup, kind, name: ref.name });

/** The first of the keys that the Secret has. */
export async function readKey(read: Read, user: KubeObject, name: string, ...keys: string[]): Promise<Buffer> {
  const secret = await read<Secret>(Secret, beside(user, name));
  if (!secret) throw new Obstacle(`The Secret ${name} does not exist`);
  const value = keys.map((key) => secretBytes(secret, key)).find((bytes) => bytes?.length);
  if (!value) throw new Obstacle(`The Secret ${name} has no key ${keys.map((key) => `"${key}"`).join(" or ")}`);
  return value;
}

export const derivedMeta = (hosted: ObjectRef, name: string, labels: StringMap = {}): DraftMeta => ({
  namespace: targetOf(hosted).namespace,
  name,
  labels: { [Label.clusterName]: hosted.name, [Label.hostedCluster]: hosted.name, ...labels },
});

/**
 * A tenant must not gain a foothold in another's namespace by choosing a name. Its owner consents by annotation.
 * Undefined where the target namespace does not exist.
 */
export async function isOwnNamespace(objects: Client, hosted: ObjectRef): Promise<boolean | undefined> {
  const namespace = await objects.get(Namespace, { name: targetOf(hosted).namespace });
  return namespace && annotationOf(namespace, Annotation.hostedCluster) === keyOf(hosted);
}

export function assertDerived(present: KubeObject, wanted: { metadata: DraftMeta }): void {
  if (
    [Label.hostedCluster, Label.nodePool].some((label) => labelOf(recovered(present), label) !== labelOf(wanted, label))
  )
    throw new Obstacle(`${titleOf(present)} exists and is someone else's: remove it, or choose another name`);
}

/** The patch that makes these fields exactly as drafted, and adds the draft's labels and annotations. */
export function catchingUp(present: KubeObject, draft: { metadata: DraftMeta }, exactly: readonly string[]): Fields {
  const { labels, annotations } = draft.metadata;
  const changes = exactly.map((field) => [
    field,
    mergePatchBetween(valueAt(present, [field]), valueAt(draft, [field])),
  ]);
  return { ...(Object.fromEntries(changes) as Fields), metadata: { labels, annotations } };
}

/** Creates the object, or brings the named fields of it up to date. */
export async function keep<T extends KubeObject>(
  objects: Client,
  type: ResourceType<T>,
  draft: Draft<NoInfer<T>>,
  exactly: readonly string[] = [],
): Promise<T> {
  const present = await objects.get(type, draft.metadata);
  if (!present) return objects.create(type, draft);
  assertDerived(present, draft);
  return isDeleting(present) && type !== (Secret as ResourceType)
    ? present
    : objects.patch(type, present, catchingUp(present, draft, exactly));
}

/** Asks the store itself, and deletes what carries the labels and is not among those to spare. */
export async function sweep(objects: Client, type: ResourceType, like: DraftMeta, spared: readonly string[] = []) {
  const found = await objects.fetchAll(type, { namespace: like.namespace, selector: { matchLabels: like.labels } });
  for (const object of found) if (!spared.includes(object.metadata.name)) await objects.delete(type, object);
}
