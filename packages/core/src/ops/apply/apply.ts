import { applyMergePatch, equal, type Fields, mergePatchBetween, valueAt } from "../../api/json.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import { namesItsCluster } from "../../api/kinds/core.ts";
import { merge } from "../../api/manifest/merge.ts";
import { Annotation, CLUSTER_API } from "../../api/names.ts";
import {
  keyOf,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  type ResourceType,
  sameKind,
  type StringMap,
} from "../../api/object.ts";
import { HostedCluster, targetOf } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { type CallOptions, pinnedTo, type Store, type WriteOptions } from "../../store/store.ts";
import type { Declaration } from "./declaration.ts";
import { isGoing } from "./deleting.ts";

export interface Applied extends ObjectRef {
  kind: string;
  result: "created" | "configured" | "unchanged";
}

const MOST_ATTEMPTS = 10;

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

async function applyOne(
  store: Store,
  change: Declaration & { before?: KubeObject },
  options: CallOptions,
): Promise<Applied["result"]> {
  const { type, manifest, status } = change;
  for (let attempt = 1; ; attempt++) {
    try {
      const live = await store.get(type, manifest.metadata, options);
      // Its deletion has ended since the input was checked.
      if (isGoing(change) && live?.metadata.uid !== change.before?.metadata.uid) return "unchanged";
      let written = await writeMerged(store, type, live, merge(live, manifest), options);
      const present = valueAt(written, ["status"]);
      if (status !== undefined && !equal(present, applyMergePatch(present, status))) {
        written = await store.patch(type, manifest.metadata, { status }, { ...options, subresource: "status" });
      }
      if (!live) return "created";
      return written.metadata.resourceVersion === live.metadata.resourceVersion ? "unchanged" : "configured";
    } catch (error) {
      if (isGoing(change) && isStoreError(error, "NotFound")) return "unchanged";
      // A running manager writes to the same objects.
      if (attempt === MOST_ATTEMPTS || !isStoreError(error, "Conflict", "AlreadyExists")) throw error;
    }
  }
}

/** What is named goes before what names it, so that a running manager never sees half a cluster. */
function rank({ type }: Declaration): number {
  if (type.group === "") return type === Namespace ? 0 : 1;
  if (namesItsCluster(type)) return 3;
  return type.group === CLUSTER_API || sameKind(type, NodePool) ? 4 : 2;
}

export async function ensureNamespace(
  store: Store,
  name: string,
  options: CallOptions,
  annotations?: StringMap,
): Promise<boolean> {
  // Someone who may not read namespaces works in one that exists.
  const exists = await store
    .get(Namespace, { name }, options)
    .then(Boolean, (error: unknown) => !ignoring("Forbidden")(error));
  return (
    !exists &&
    Boolean(
      await store.create(Namespace, { metadata: { name, annotations } }, options).catch(ignoring("AlreadyExists")),
    )
  );
}

/** An input that puts hosts into its own HostedCluster's target namespace must not lock that cluster out of it. */
function consentFor(namespace: string, changes: readonly Declaration[]): StringMap | undefined {
  const hosted = changes.find(
    ({ type, manifest }) => sameKind(type, HostedCluster) && targetOf(manifest.metadata).namespace === namespace,
  );
  return hosted && { [Annotation.hostedCluster]: keyOf(hosted.manifest.metadata) };
}

/** Writes what `prepareManifests` has checked, and tells of each object as it goes. Doing it again is harmless. */
export async function* applyManifests(
  store: Store,
  prepared: { changes: readonly Declaration[] },
  options: CallOptions = {},
): AsyncGenerator<Applied> {
  const namespaces = new Set<string>();
  for (const declaration of prepared.changes.toSorted((a, b) => rank(a) - rank(b))) {
    const { kind, metadata } = declaration.manifest;
    const { namespace, name } = metadata;
    if (namespace !== undefined && !namespaces.has(namespace)) {
      namespaces.add(namespace);
      if (await ensureNamespace(store, namespace, options, consentFor(namespace, prepared.changes)))
        yield { kind: Namespace.kind, name: namespace, result: "created" };
    }
    yield { kind, namespace, name, result: await applyOne(store, declaration, options) };
  }
}
