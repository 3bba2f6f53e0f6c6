// Finds the clusters that an input affects. A command waits for these, and may run their controllers.

import { closure, groupBy } from "../../api/collections.ts";
import { choosesCluster, ClusterResourceSet } from "../../api/kinds/cluster-resource-set.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { beside, CLUSTER_API, IRONHERD_API, keyOf, titleOf } from "../../api/meta.ts";
import type { KubeObject, Manifest, ObjectRef, ResourceType } from "../../api/object.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";
import { referencedTitles } from "../references.ts";
import type { Change } from "./declaration.ts";

/** The clusters that the input's ClusterResourceSets choose. */
async function recipientsOf(changes: readonly Change[], store: Store): Promise<ObjectRef[]> {
  const chosen = changes
    .filter(({ type }) => type === ClusterResourceSet)
    .map(async ({ after: set }) => {
      const { items } = await listAll(store, Cluster, { namespace: set.metadata.namespace });
      return items.filter(({ metadata }) => choosesCluster(set.spec as ClusterResourceSet["spec"], metadata.labels));
    });
  return (await Promise.all(chosen)).flat().map((cluster) => beside(cluster, cluster.metadata.name));
}

/** Every object of a kind, or those of these namespaces for a user who may see no others. */
async function listVisible(store: Store, type: ResourceType, namespaces: ReadonlySet<string>): Promise<KubeObject[]> {
  const list = (namespace?: string) => listAll(store, type, { namespace }).catch(ignoring("Forbidden", "NotFound"));
  const all = await list();
  return all?.items ?? (await Promise.all([...namespaces].map(list))).flatMap((page) => page?.items ?? []);
}

/**
 * Follows references backwards from each edited class, template, Secret and ConfigMap, to the objects that are derived
 * from it and so have work to do. A MachineDeployment is not among them: an edit to its template changes no Machine.
 */
async function readersOf(
  edited: readonly (Manifest | KubeObject)[],
  store: Store,
  registry: KindRegistry,
): Promise<KubeObject[]> {
  if (edited.length === 0) return [];
  const namespaces = new Set(edited.flatMap(({ metadata }) => metadata.namespace ?? []));
  const kinds = registry.kindsWith((hooks) => hooks.expand ?? (hooks.role === "cluster" || hooks.role === "class"));
  const links = (await Promise.all(kinds.map((type) => listVisible(store, type, namespaces))))
    .flat()
    .flatMap((user) => referencedTitles(registry, user).map((title) => ({ user, title })));
  const linksTo = groupBy(links, ({ title }) => title);
  const usersOf = (object: Manifest | KubeObject) => linksTo(titleOf(object)).map(({ user }) => user);
  const direct = edited.flatMap(usersOf);
  return [...closure(direct, usersOf)];
}

/** The clusters that are derived from this class or template, in any namespace. */
export async function clustersUsing(
  store: Store,
  registry: KindRegistry,
  ...objects: (Manifest | KubeObject)[]
): Promise<ObjectRef[]> {
  return (await readersOf(objects, store, registry)).flatMap((reader) => registry.clusterOf(reader)?.ref ?? []);
}

const mayHaveReaders = ({ before, type, hooks }: Change) =>
  hooks?.role === "class" || (before && (type.group === "" || type.kind.endsWith("Template")));

/** Checks that a Cluster exists if only a provider's object names it, because such a label may be stale. */
export async function clustersOf(changes: readonly Change[], store: Store, registry: KindRegistry) {
  const named = new Map<string, { ref: ObjectRef; certain: boolean }>();
  const add = (ref: ObjectRef | undefined, certain: boolean) =>
    ref && named.set(keyOf(ref), { ref, certain: certain || (named.get(keyOf(ref))?.certain ?? false) });
  for (const { type, after } of changes.filter((change) => change.type.namespaced))
    add(registry.clusterOf(after)?.ref, [CLUSTER_API, IRONHERD_API].includes(type.group));
  for (const ref of await recipientsOf(changes, store)) add(ref, true);
  const edited = changes.filter(mayHaveReaders).map(({ after }) => after);
  for (const ref of await clustersUsing(store, registry, ...edited)) add(ref, true);
  const found = await Promise.all(
    [...named.values()].map(async ({ ref, certain }) => (certain || (await store.get(Cluster, ref)) ? [ref] : [])),
  );
  return found.flat();
}
