import { applyMergePatch, equal, valueAt } from "../../api/json.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import { CLUSTER_API } from "../../api/meta.ts";
import type { ObjectRef, StringMap } from "../../api/object.ts";
import { merge, writeMerged } from "../../sdk/merge.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import type { CallOptions, Store } from "../../store/store.ts";
import type { Change, Declaration } from "./declaration.ts";
import { isTerminating } from "./edits.ts";

export interface Applied extends ObjectRef {
  kind: string;
  result: "created" | "configured" | "unchanged";
}

const MOST_ATTEMPTS = 10;

async function applyOne(
  store: Store,
  change: Declaration & Partial<Change>,
  options: CallOptions,
): Promise<Applied["result"]> {
  const { type, manifest, status, hooks } = change;
  for (let attempt = 1; ; attempt++) {
    try {
      const live = await store.get(type, manifest.metadata, options);
      // The object's deletion has finished since the input was checked.
      if (isTerminating(change) && live?.metadata.uid !== change.before?.metadata.uid) return "unchanged";
      let written = await writeMerged(store, type, live, merge(live, manifest, hooks), options);
      const present = valueAt(written, ["status"]);
      if (status !== undefined && !equal(present, applyMergePatch(present, status))) {
        written = await store.patch(type, manifest.metadata, { status }, { ...options, subresource: "status" });
      }
      if (!live) return "created";
      return written.metadata.resourceVersion === live.metadata.resourceVersion ? "unchanged" : "configured";
    } catch (error) {
      if (isTerminating(change) && isStoreError(error, "NotFound")) return "unchanged";
      // A running manager writes to the same objects.
      if (attempt === MOST_ATTEMPTS || !isStoreError(error, "Conflict", "AlreadyExists")) throw error;
    }
  }
}

/** Orders objects before those that refer to them, so that a running manager never sees half a cluster. */
function rank({ type, hooks }: Declaration): number {
  if (type.group === "") return type === Namespace ? 0 : 1;
  // Before its templates, so that a new limit on its rollouts holds for their edits too.
  if (hooks?.role === "class") return 1;
  if (hooks?.role === "cluster") return 3;
  return type.group === CLUSTER_API || hooks?.role === "pool" ? 4 : 2;
}

/** Returns whether it created the namespace. */
export async function ensureNamespace(store: Store, name: string, options: CallOptions, annotations?: StringMap) {
  // A user who may not read namespaces works in one that exists.
  const absent = await store.get(Namespace, { name }, options).then((found) => !found, ignoring("Forbidden"));
  if (!absent) return false;
  const draft = { metadata: { name, annotations } };
  return Boolean(await store.create(Namespace, draft, options).catch(ignoring("AlreadyExists")));
}

const annotationsFor = (namespace: string, changes: readonly Declaration[]) =>
  changes.map(({ hooks, manifest }) => hooks?.apply?.namespaceAnnotations?.(manifest, namespace)).find(Boolean);

/** Writes what `prepareManifests` has checked, and yields the result for each object. It is idempotent. */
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
      if (await ensureNamespace(store, namespace, options, annotationsFor(namespace, prepared.changes)))
        yield { kind: Namespace.kind, name: namespace, result: "created" };
    }
    yield { kind, namespace, name, result: await applyOne(store, declaration, options) };
  }
}
