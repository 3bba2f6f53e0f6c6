// The three-way merge of `kubectl apply`: what the manifest says wins, what it has stopped saying is removed,
// and what others have set stays. Pure.

import {
  applyMergePatch,
  equal,
  type Fields,
  isFields,
  mergePatchBetween,
  nonEmpty,
  readJson,
  valueAt,
} from "../api/json.ts";
import { Secret } from "../api/kinds/builtin.ts";
import { Annotation } from "../api/names.ts";
import {
  annotationOf,
  isDeleting,
  type KubeObject,
  type Manifest,
  type ResourceType,
  sameKind,
  typeOf,
} from "../api/object.ts";
import { PROVIDER_GROUPS } from "../sdk/foreign-kinds.ts";
import type { KindHooks } from "../sdk/hooks.ts";
import { pinnedTo, type Store, type WriteOptions } from "../store/store.ts";

/** Once they exist they are the engine's or the autoscaler's, and losing one would cost machines. */
const NEVER_REMOVED = new Set([
  "metadata.finalizers",
  "metadata.ownerReferences",
  "metadata.namespace",
  `metadata.annotations.${Annotation.identity}`,
  `metadata.annotations.${Annotation.launch}`,
  "spec.replicas",
  "spec.providerID",
  "spec.controlPlaneEndpoint",
  "status",
]);

function withoutDropped(live: unknown, last: unknown, declared: unknown, path: string): unknown {
  if (last === undefined || NEVER_REMOVED.has(path)) return live;
  if (!isFields(live) || !isFields(last)) return declared === undefined ? undefined : live;
  const kept = Object.entries(live)
    .map(
      ([key, field]) =>
        [
          key,
          withoutDropped(field, valueAt(last, [key]), valueAt(declared, [key]), path ? `${path}.${key}` : key),
        ] as const,
    )
    .filter(([, field]) => field !== undefined);
  return declared === undefined ? nonEmpty(Object.fromEntries(kept)) : Object.fromEntries(kept);
}

/** A provider may fill in the entries of a declared list, as with the IDs of the subnets that it has made. */
function withFilledLists(declared: unknown, last: unknown, live: unknown): unknown {
  if (isFields(declared)) {
    const filled = (key: string) => withFilledLists(declared[key], valueAt(last, [key]), valueAt(live, [key]));
    return Object.fromEntries(Object.keys(declared).map((key) => [key, filled(key)]));
  }
  if (!Array.isArray(declared) || !Array.isArray(live) || !equal(declared, last)) return declared;
  const asDeclared = (entry: unknown, index: number) => equal(entry, applyMergePatch(entry, declared[index]));
  return live.length === declared.length && live.every(asDeclared) ? live : declared;
}

/** Only a record's keys matter, so a Secret's values are not copied into its annotation. */
function recordOf(manifest: Manifest): string {
  const { data } = manifest;
  if (!sameKind(typeOf(manifest), Secret) || !isFields(data)) return JSON.stringify(manifest);
  return JSON.stringify({ ...manifest, data: Object.fromEntries(Object.keys(data).map((key) => [key, ""])) });
}

const isControllers = (finalizer: string) =>
  [PROVIDER_GROUPS, /(^|\.)ironherd\.io$/].some((group) => group.test(finalizer.split("/")[0]!));

/** A finalizer that only the manifest has put there would hold a deletion for ever. */
function keptFinalizers(live: KubeObject, last: unknown): string[] {
  const declared = isDeleting(live) ? [valueAt(last, ["metadata", "finalizers"])].flat() : [];
  return (live.metadata.finalizers ?? []).filter((name) => !declared.includes(name) || isControllers(name));
}

/** The object as it will be after the manifest is applied to it. */
export function merge(live: KubeObject | undefined, manifest: Manifest, hooks?: KindHooks): Manifest {
  const last = live && (readJson(annotationOf(live, Annotation.lastApplied)) ?? {});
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
