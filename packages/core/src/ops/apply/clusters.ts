// Which clusters an input concerns: those that a command then waits for, and may run the controllers of.

import { choosesCluster, ClusterResourceSet } from "../../api/kinds/cluster-resource-set.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { CLUSTER_API, IRONHERD_API } from "../../api/names.ts";
import { beside, keyOf, type ObjectRef, type ResourceType, titleOf } from "../../api/object.ts";
import { HostedCluster } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";
import type { Change } from "./prepare.ts";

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

/** The clusters that copy a Secret, ConfigMap or template of the input, and so have work to do. */
async function readersOf(changes: readonly Change[], store: Store, registry: Registry): Promise<ObjectRef[]> {
  const edited = changes.filter(({ before, type }) => before && (type.group === "" || type.kind.endsWith("Template")));
  const titles = new Set(edited.map(({ after }) => titleOf(after)));
  const namespaces = new Set(edited.flatMap(({ after }) => after.metadata.namespace ?? []));
  const places = [...namespaces].flatMap((namespace) =>
    [Cluster, HostedCluster, NodePool].map((type: ResourceType) => ({ type, namespace })),
  );
  const lists = places.map(({ type, namespace }) =>
    listAll(store, type, { namespace }).catch(ignoring("Forbidden", "NotFound")),
  );
  return (await Promise.all(lists))
    .flatMap((page) => page?.items ?? [])
    .filter((user) =>
      registry.referencesOf(user).some(({ kind, name }) => titles.has(titleOf({ kind, metadata: beside(user, name) }))),
    )
    .map((user) => beside(user, clusterNameOf(user) ?? ""));
}

/** A provider's object names its cluster in a label, which on other things may be a leftover. */
export async function clustersOf(changes: readonly Change[], store: Store, registry: Registry): Promise<ObjectRef[]> {
  const named = new Map<string, { ref: ObjectRef; certain: boolean }>();
  for (const { type, after } of changes) {
    const name = type.namespaced ? clusterNameOf(after) : undefined;
    const ref = name === undefined ? undefined : beside(after, name);
    if (ref)
      named.set(keyOf(ref), {
        ref,
        certain: [CLUSTER_API, IRONHERD_API].includes(type.group) || (named.get(keyOf(ref))?.certain ?? false),
      });
  }
  for (const ref of [...(await recipientsOf(changes, store)), ...(await readersOf(changes, store, registry))])
    named.set(keyOf(ref), { ref, certain: true });
  const found = await Promise.all(
    [...named.values()].map(async ({ ref, certain }) => (certain || (await store.get(Cluster, ref)) ? [ref] : [])),
  );
  return found.flat();
}
