// The three-way merge of `kubectl apply`: declared fields win, fields that are no longer declared are removed, and
// fields that others have set stay.

import {
  applyMergePatch,
  equal,
  type Fields,
  isFields,
  mapValues,
  mergePatchBetween,
  nonEmpty,
  readJson,
  valueAt,
} from "../api/json.ts";
import { Secret } from "../api/kinds/builtin.ts";
import { Annotation, annotationOf, isDeleting, sameKind, typeOf } from "../api/meta.ts";
import type { KubeObject, Manifest, ResourceType } from "../api/object.ts";
import { pinnedTo, type Store, type WriteOptions } from "../store/store.ts";
import { PROVIDER_GROUPS } from "./foreign-kinds.ts";

/** The engine or the autoscaler owns these fields once they exist, and removing one could delete or leak machines. */
const NEVER_REMOVED = new Set([
  "metadata.finalizers",
  "metadata.ownerReferences",
  "metadata.namespace",
  `metadata.annotations.${Annotation.identity}`,
  `metadata.annotations.${Annotation.launch}`,
  "spec.replicas",
  "spec.providerID",
  "spec.providerIDList",
  "spec.controlPlaneEndpoint",
  "status",
]);

function withoutDropped(live: unknown, last: unknown, declared: unknown, path: string): unknown {
  if (last === undefined || NEVER_REMOVED.has(path)) return live;
  if (!isFields(live) || !isFields(last)) return declared === undefined ? undefined : live;
  const fields = mapValues(live, (field, key) =>
    withoutDropped(field, valueAt(last, [key]), valueAt(declared, [key]), path ? `${path}.${key}` : key),
  );
  const kept = Object.fromEntries(Object.entries(fields).filter(([, field]) => field !== undefined));
  return declared === undefined ? nonEmpty(kept) : kept;
}

/** A provider may fill in the entries of a declared list, as with the IDs of the subnets that it has made. */
function withFilledLists(declared: unknown, last: unknown, live: unknown): unknown {
  if (isFields(declared))
    return mapValues(declared, (field, key) => withFilledLists(field, valueAt(last, [key]), valueAt(live, [key])));
  if (!Array.isArray(declared) || !Array.isArray(live) || !equal(declared, last)) return declared;
  const asDeclared = (entry: unknown, index: number) => equal(entry, applyMergePatch(entry, declared[index]));
  return live.length === declared.length && live.every(asDeclared) ? live : declared;
}

/** The last-applied annotation. A Secret's values are left out of it, since the merge needs only their keys. */
function recordOf(manifest: Manifest): string {
  const { data } = manifest;
  if (!sameKind(typeOf(manifest), Secret) || !isFields(data)) return JSON.stringify(manifest);
  return JSON.stringify({ ...manifest, data: mapValues(data, () => "") });
}

const isControllerFinalizer = (finalizer: string) =>
  [PROVIDER_GROUPS, /(^|\.)ironherd\.io$/].some((group) => group.test(finalizer.split("/")[0]!));

/** On a deleting object, drops the finalizers that only the manifest added, because nothing else would remove them. */
function keptFinalizers(live: KubeObject, last: unknown): string[] {
  const declared = isDeleting(live) ? [valueAt(last, ["metadata", "finalizers"])].flat() : [];
  return (live.metadata.finalizers ?? []).filter((name) => !declared.includes(name) || isControllerFinalizer(name));
}

type Clearing = { apply?: { clears?(manifest: Manifest): Fields | undefined } };

/** The object as it will be after the manifest is applied to it. `assumed` stands in for a missing last-applied record. */
export function merge(live: KubeObject | undefined, manifest: Manifest, hooks?: Clearing, assumed = {}): Manifest {
  const last = live && (readJson(annotationOf(live, Annotation.lastApplied)) ?? assumed);
  const merged = live && withoutDropped(live, last, manifest, "");
  const kept = merged && applyMergePatch(merged, hooks?.apply?.clears?.(manifest) ?? {});
  const spec = withFilledLists(manifest.spec, valueAt(last, ["spec"]), valueAt(live, ["spec"]));
  const { ownerReferences = [] } = live?.metadata ?? {};
  const finalizers = live ? keptFinalizers(live, last) : [];
  const owners = [...ownerReferences, ...(manifest.metadata.ownerReferences ?? [])];
  const metadata = {
    ...manifest.metadata,
    annotations: { ...manifest.metadata.annotations, [Annotation.lastApplied]: recordOf(manifest) },
    finalizers: nonEmpty([...new Set([...finalizers, ...(manifest.metadata.finalizers ?? [])])]) ?? null,
    ownerReferences: nonEmpty([...new Map(owners.map((owner) => [owner.uid, owner])).values()]),
  };
  return applyMergePatch(kept, { ...manifest, metadata, spec }) as Manifest;
}

export async function writeMerged(
  store: Store,
  type: ResourceType,
  live: KubeObject | undefined,
  merged: Manifest,
  options: WriteOptions,
) {
  if (!live) return store.create(type, merged, { ...options, strict: true });
  const patch = mergePatchBetween(live, merged) as Fields | undefined;
  if (!patch) return live;
  return store.patch(type, live.metadata, pinnedTo(live, patch), { ...options, strict: true });
}
