// What the API server and its garbage collector do on a write. Each function runs inside one transaction.

import { randomUUID } from "node:crypto";
import { applyMergePatch, equal, type Fields, nonEmpty, valueAt, withoutNulls } from "../../api/json.ts";
import { Namespace, Node, normalizeSecret, Secret } from "../../api/kinds/builtin.ts";
import { apiVersionOf, contentOf, isDeleting, keyOf, sameKind, timestamp, titleOf, typeOf } from "../../api/meta.ts";
import type { DraftMeta, KubeObject, ObjectRef, ResourceType, Unstructured } from "../../api/object.ts";
import { formatProblem, metadataProblems } from "../../api/validate.ts";
import { StoreError } from "../errors.ts";
import type { DeleteOptions } from "../store.ts";
import type { Tables } from "./tables.ts";

function admit(object: Unstructured): Unstructured {
  const [problem] = metadataProblems(object.metadata, typeOf(object).group);
  if (problem) throw new StoreError("Invalid", `${titleOf(object)} is invalid: ${formatProblem(problem)}`);
  const { labels, annotations, finalizers, ownerReferences } = object.metadata;
  const metadata = {
    ...object.metadata,
    labels: nonEmpty(labels),
    annotations: nonEmpty(annotations),
    finalizers: nonEmpty(finalizers),
    ownerReferences: nonEmpty(ownerReferences),
  };
  const admitted = { ...object, metadata };
  return sameKind(typeOf(object), Secret) ? { type: "Opaque", ...normalizeSecret(admitted) } : admitted;
}

export function create(tables: Tables, type: ResourceType, draft: { metadata: DraftMeta }, now: number) {
  const { name, labels, annotations, finalizers, ownerReferences } = draft.metadata;
  const namespace = type.namespaced ? (draft.metadata.namespace ?? "") : undefined;
  if (namespace !== undefined && !tables.get(Namespace, { name: namespace })) {
    throw new StoreError("NotFound", `the namespace "${namespace}" does not exist`);
  }
  if (tables.get(type, { namespace, name })) {
    throw new StoreError("AlreadyExists", `${type.kind} ${keyOf({ namespace, name })} already exists`);
  }
  const generated = { uid: randomUUID(), generation: 1, creationTimestamp: timestamp(now) };
  const metadata = { name, namespace, labels, annotations, finalizers, ownerReferences, ...generated };
  // A kubelet registers its Node with a status. No other kind may be created with one.
  const withoutStatus = type.hasStatus && !sameKind(type, Node) && { status: undefined };
  const typeFields = { apiVersion: apiVersionOf(type), kind: type.kind };
  const object = { ...typeFields, ...draft, ...typeFields, metadata, ...withoutStatus };
  tables.addKind(type);
  return tables.record(admit(withoutNulls(object) as Unstructured), "save");
}

function assertPreconditions(object: KubeObject, expected: { uid?: unknown; resourceVersion?: unknown }): void {
  const { uid, resourceVersion } = object.metadata;
  if ((expected.uid ?? uid) !== uid || (expected.resourceVersion ?? resourceVersion) !== resourceVersion) {
    throw new StoreError("Conflict", `${titleOf(object)} has been changed since it was read`);
  }
}

function patched(type: ResourceType, before: Unstructured, change: Fields): Unstructured {
  const merged = applyMergePatch(before, change) as Unstructured;
  const { labels, annotations, finalizers, ownerReferences } = merged.metadata;
  if (isDeleting(before) && finalizers?.some((name) => !before.metadata.finalizers?.includes(name))) {
    throw new StoreError("Invalid", `${titleOf(before)} is being deleted, so it takes no new finalizer`);
  }
  const after = admit({
    ...merged,
    apiVersion: before.apiVersion,
    kind: before.kind,
    metadata: { ...before.metadata, labels, annotations, finalizers, ownerReferences },
    status: type.hasStatus ? before.status : merged.status,
  });
  return equal(contentOf(before), contentOf(after)) ? after : nextGeneration(after);
}

const nextGeneration = <T extends KubeObject>(object: T): T => ({
  ...object,
  metadata: { ...object.metadata, generation: (object.metadata.generation ?? 0) + 1 },
});

export function patch(
  tables: Tables,
  type: ResourceType,
  ref: ObjectRef,
  change: Fields,
  part: "main" | "status",
  now: number,
) {
  const before = tables.get(type, ref) as Unstructured | undefined;
  if (!before || (part === "status" && !type.hasStatus)) {
    throw new StoreError("NotFound", `${type.kind} ${keyOf(ref)} does not exist`);
  }
  assertPreconditions(before, { resourceVersion: valueAt(change, ["metadata", "resourceVersion"]) });
  const after =
    part === "status"
      ? (applyMergePatch(before, { status: change.status }) as Unstructured)
      : patched(type, before, change);
  if (isDeleting(after) && !after.metadata.finalizers) return erase(tables, after, now);
  return equal(before, after) ? before : tables.record(after, "save", before);
}

export function remove(
  tables: Tables,
  object: KubeObject,
  expected: DeleteOptions,
  now: number,
): KubeObject | undefined {
  assertPreconditions(object, expected);
  if (sameKind(typeOf(object), Namespace) && tables.countIn(object.metadata.name) > 0) {
    throw new StoreError("Forbidden", `${titleOf(object)} is not empty: delete what it holds first`);
  }
  if (isDeleting(object)) return object;
  if (!object.metadata.finalizers) return void erase(tables, object, now);
  const deleting = { ...object, metadata: { ...object.metadata, deletionTimestamp: timestamp(now) } };
  return tables.record(nextGeneration(deleting), "save");
}

/** Removes an object, and deletes each dependant that has no other owner. */
function erase(tables: Tables, object: KubeObject, now: number): KubeObject {
  const erased = tables.record(object, "remove");
  for (const listed of tables.dependantsOf(object.metadata.uid)) {
    // An earlier iteration may have changed or removed the dependant.
    const dependant = tables.get(typeOf(listed), listed.metadata);
    if (!dependant) continue;
    const ownerReferences = dependant.metadata.ownerReferences?.filter((owner) => tables.exists(owner.uid)) ?? [];
    if (ownerReferences.length === 0) remove(tables, dependant, {}, now);
    else tables.record({ ...dependant, metadata: { ...dependant.metadata, ownerReferences } }, "save");
  }
  return erased;
}
