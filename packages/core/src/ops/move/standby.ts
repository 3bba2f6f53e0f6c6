// A standby has the same machines as a cluster that may be live elsewhere. Its objects are paused and have the move
// annotation. A ConfigMap for each cluster, its standby record, keeps the hold if someone overwrites those.

import { standbyRecordOf } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { keyOf, sameKind } from "../../api/meta.ts";
import { ignoring } from "../../store/errors.ts";
import { ensureNamespace } from "../apply/apply.ts";
import { type Holder, isRestored } from "./annotations.ts";
import { FORMAT_VERSION } from "./formats.ts";
import { topClustersOf, type Vertex } from "./graph.ts";
import { isAnyCluster, type Item, sourceOf } from "./item.ts";
import type { Site } from "./site.ts";

/** The namespace of the cluster that the user declared, which a derived Cluster need not share. */
export const rootNamespaceOf = (item: Item) => (sourceOf(item) ?? item.object.metadata).namespace;

export async function recordStandby({ store, call }: Site, items: readonly Item[], holder: Holder): Promise<void> {
  for (const item of items.filter(isAnyCluster)) {
    const namespace = rootNamespaceOf(item) ?? store.defaultNamespace;
    const metadata = standbyRecordOf(item.object.metadata);
    const data = { version: String(FORMAT_VERSION), cluster: item.object.metadata.name, ...holder, namespace };
    await ensureNamespace(store, metadata.namespace ?? namespace, call);
    await store.create(ConfigMap, { metadata, data }, call).catch(ignoring("AlreadyExists"));
  }
}

export async function standbyRecords({ store, call }: Site, items: readonly Item[]): Promise<ConfigMap[]> {
  const found = items
    .filter(isAnyCluster)
    .map(({ object }) => store.get(ConfigMap, standbyRecordOf(object.metadata), call));
  return (await Promise.all(found)).filter((record) => record !== undefined);
}

export async function dropRecords({ store, call }: Site, records: readonly ConfigMap[]): Promise<void> {
  for (const { metadata } of records) await store.delete(ConfigMap, metadata, call);
}

/** Returns a test for a standby or a part of one. `items` is everything that was read from the store. */
export function standbyAmong(items: readonly Item[]) {
  const maps = new Set(items.filter(({ type }) => sameKind(type, ConfigMap)).map((map) => keyOf(map.object.metadata)));
  return (vertex: Vertex) =>
    [vertex, ...topClustersOf(vertex)].some(isRestored) ||
    topClustersOf(vertex).some(({ object }) => maps.has(keyOf(standbyRecordOf(object.metadata))));
}
