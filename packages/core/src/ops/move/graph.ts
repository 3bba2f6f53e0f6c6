// The graph of owners and references among objects. Pure.

import { closure, groupBy } from "../../api/collections.ts";
import { valueAt } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { CLUSTER_API, sameKind } from "../../api/meta.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { SECRET_OF_CLUSTER } from "../references.ts";
import { isAnyCluster, isCluster, isClusterSource, type Item, sourceOf, uidOf } from "./item.ts";
import { type Link, linkAt, linksOf, mayLeaveNamespace } from "./references.ts";

export interface Vertex extends Item {
  /** By owner reference. */
  owners: Vertex[];
  /** Its owners, and what it belongs to by a label, a name or a claim. */
  holders: Vertex[];
  dependants: Vertex[];
  needs: Vertex[];
  /** References to objects that are absent, or in a namespace that it may not refer to. */
  dangling: Link[];
}

function softOwners(item: Item): Link[] {
  const [{ type, hooks }, object] = [item, recovered(item.object)];
  const source = sourceOf(item);
  if (isAnyCluster(item)) return source ? [{ ...source, declared: true }] : [];
  if (hooks.partOf) return [{ group: hooks.partOf.group, kind: hooks.partOf.kind, name: clusterNameOf(object) ?? "" }];
  const { name, ownerReferences } = object.metadata;
  const byName = sameKind(type, Secret) && !ownerReferences ? SECRET_OF_CLUSTER.exec(name)?.[1] : undefined;
  const cluster = clusterNameOf(object) ?? byName;
  const consumer = linkAt("consumerRef", valueAt(object, ["spec", "consumerRef"]));
  const links = cluster ? [{ group: CLUSTER_API, kind: "Cluster", name: cluster }] : [];
  return consumer ? [...links, consumer] : links;
}

function resolver(vertices: readonly Vertex[]) {
  const byName = groupBy(vertices, ({ type, object }) => `${type.kind} ${object.metadata.name}`);
  return ({ object }: Item, link: Link) => {
    const own = object.metadata.namespace;
    const wanted = link.namespace ?? own;
    const reachable = wanted === own || mayLeaveNamespace(object, link);
    return byName(`${link.kind} ${link.name}`)
      .filter(({ type }) => (link.group ?? type.group) === type.group)
      .find(({ type, object: { metadata } }) => {
        if (!type.namespaced) return true;
        // An identity names its Secret without saying where that is, and owns it.
        if (!wanted) return metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid);
        return reachable && metadata.namespace === wanted;
      });
  };
}

export function graphOf(items: readonly Item[], registry: KindRegistry): Vertex[] {
  const unlinked = (item: Item): Vertex => ({
    ...item,
    owners: [],
    holders: [],
    dependants: [],
    needs: [],
    dangling: [],
  });
  const vertices = items.map(unlinked);
  const byUid = new Map(vertices.map((vertex) => [uidOf(vertex), vertex]));
  const resolve = resolver(vertices);
  for (const vertex of vertices) {
    vertex.owners = vertex.object.metadata.ownerReferences?.flatMap(({ uid }) => byUid.get(uid) ?? []) ?? [];
    const soft = softOwners(vertex).flatMap((link) => resolve(vertex, link) ?? []);
    vertex.holders = [...new Set([...vertex.owners, ...soft])];
    for (const holder of vertex.holders) holder.dependants.push(vertex);
    for (const link of linksOf(vertex.object, registry)) {
      const needed = resolve(vertex, link);
      if (!needed) vertex.dangling.push(link);
      else if (!vertex.needs.includes(needed)) vertex.needs.push(needed);
    }
  }
  return vertices;
}

/** An object from which a Cluster is derived, or a Cluster that has no such source among the objects read. */
export const isTopCluster = (vertex: Vertex) =>
  isClusterSource(vertex) || (isCluster(vertex) && !vertex.holders.some(isClusterSource));

/** The clusters that it is part of. */
export const topClustersOf = (vertex: Vertex) =>
  [...closure([vertex], (from) => (isTopCluster(from) ? [] : from.holders))].filter(isTopCluster);

/** Groups items so that each comes after its owners and after every cluster. Ownership cycles are left out. */
export function ownersFirst<T extends Item>(items: readonly T[]): T[][] {
  const groups: T[][] = [];
  const waiting = new Map(items.map((item) => [uidOf(item), item]));
  for (;;) {
    const free = [...waiting.values()].filter(
      ({ object }) => !object.metadata.ownerReferences?.some(({ uid }) => waiting.has(uid)),
    );
    const group = [free.filter(isClusterSource), free.filter(isCluster)].find((some) => some.length > 0) ?? free;
    if (group.length === 0) return groups;
    for (const { object } of group) waiting.delete(object.metadata.uid);
    groups.push(group);
  }
}
