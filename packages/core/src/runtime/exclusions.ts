// Which objects a label shard leaves out of its lists and watches. Pure.
//
// Only clusters carry the shard's label, so their parts are selected by namespace and by cluster name. The selectors
// name the other shards' clusters, so that an object without a label, or of a new cluster, is never missed.

import { MAX_LABEL_LENGTH } from "../api/meta.ts";
import type { ObjectRef } from "../api/object.ts";
import type { Exclusions } from "../store/store.ts";

/** Keeps a request's URL far below the API server's limit. Clusters beyond it are cached. */
const MOST_NAMES = 2_000;

const listOf = (names: string[]) => [...new Set(names)].toSorted().slice(0, MOST_NAMES);

export interface Division {
  /** The shard's Clusters. */
  own: readonly ObjectRef[];
  others: readonly ObjectRef[];
  /** The shard's objects that each make a Cluster of their name in another namespace. */
  makers: readonly ObjectRef[];
}

function neededBy({ own, others, makers }: Division) {
  const made = new Set(makers.map(({ name }) => name));
  const clusters = [...own, ...others.filter(({ name }) => made.has(name))];
  return {
    namespaces: new Set(clusters.map(({ namespace }) => namespace)),
    names: new Set([...made, ...own.map(({ name }) => name)]),
  };
}

export function exclusionsFor(division: Division): Exclusions {
  const { namespaces, names } = neededBy(division);
  const neighbours = division.others.filter(({ namespace }) => namespaces.has(namespace));
  return {
    namespaces: listOf(division.others.flatMap(({ namespace = "" }) => (namespaces.has(namespace) ? [] : namespace))),
    // A name that is too long for a label cannot be in a selector.
    clusters: listOf(neighbours.flatMap(({ name }) => (names.has(name) || name.length > MAX_LABEL_LENGTH ? [] : name))),
  };
}

/** Whether these exclusions leave out objects that the shard needs now. */
export function hidesOwn(exclusions: Exclusions, division: Division): boolean {
  const { namespaces, names } = neededBy(division);
  return exclusions.namespaces.some((one) => namespaces.has(one)) || exclusions.clusters.some((one) => names.has(one));
}

export function excludesMore(after: Exclusions, before: Exclusions): boolean {
  const adds = (is: readonly string[], was: Set<string>) => is.some((name) => !was.has(name));
  return adds(after.namespaces, new Set(before.namespaces)) || adds(after.clusters, new Set(before.clusters));
}
