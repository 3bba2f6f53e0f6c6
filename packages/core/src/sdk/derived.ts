// Objects that exist because another one does. Controllers and `plan` apply the same patch to them.

import { applyMergePatch, combinePatches, type Fields, mergePatchBetween, nest, valueAt } from "../api/json.ts";
import { apiVersionOf, isDeleting, typeOf } from "../api/meta.ts";
import type { KubeObject, Manifest } from "../api/object.ts";
import type { Reader } from "../reconciler/read.ts";
import { WaitingError } from "../reconciler/waiting.ts";
import type { Desired } from "./desired.ts";
import { merge } from "./merge.ts";

/** `apiVersion` and `kind` for a desired object. */
export const typeMeta = (type: { group: string; version: string; kind: string }) => ({
  apiVersion: apiVersionOf(type),
  kind: type.kind,
});

const picked = (from: unknown, fields: readonly string[]) =>
  combinePatches(...fields.map((field) => nest(field.split("."), valueAt(from, field.split(".")))));

/** Owners are set only at creation. Without a record, as after a takeover, the object counts as applied before. */
export function merged(object: Desired["object"], present: KubeObject | undefined): Manifest {
  const { ownerReferences, ...metadata } = object.metadata;
  const manifest = applyMergePatch({}, { ...object, metadata }) as Manifest;
  const result = merge(present, manifest, undefined, manifest);
  return present ? result : (applyMergePatch(result, { metadata: { ownerReferences } }) as Manifest);
}

/** The merge patch that turns the stored object, if there is one, into the desired object. Pure. */
export function reconcileDerived(desired: Desired, present?: KubeObject): Fields {
  const { object, owns = ["spec"], preserves = [] } = desired;
  if (desired.merges) return (mergePatchBetween(present, merged(object, present)) ?? {}) as Fields;
  if (!present) return object;
  const preserved = preserves.filter((field) => valueAt(present, field.split(".")) !== undefined);
  const wanted = applyMergePatch(object, picked(present, preserved));
  const { labels, annotations } = object.metadata;
  return combinePatches(mergePatchBetween(picked(present, owns), picked(wanted, owns)), {
    metadata: { labels, annotations },
  });
}

/** Writes a desired object, unless it is held or being deleted. `check` can refuse a stored one by throwing. */
export async function applyDerived<T extends KubeObject>(
  { objects, types }: Reader,
  desired: Desired,
  check?: (present: T) => void,
): Promise<T | undefined> {
  const { object, heldBy, whileHeld = [] } = desired;
  const type = await types.resolve<T>(typeOf(object));
  if (!type) throw new WaitingError(`The kind ${object.kind} is not installed: add its provider`);
  const present = await objects.get(type, object.metadata);
  if (present) check?.(present);
  // A deleted Secret stays until its last user has gone, and expired credentials must be replaceable until then.
  if (present && isDeleting(present) && object.kind !== "Secret") return present;
  if (heldBy) return present && objects.patch(type, present, picked(object, whileHeld));
  const patch = reconcileDerived(desired, present);
  return present ? objects.patch(type, present, patch) : objects.create(type, applyMergePatch({}, patch) as never);
}
