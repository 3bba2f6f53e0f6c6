// What a move can tell about an object of any kind, including kinds that no loaded provider has.

import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { qualifiedKey, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { GroupKind, ResourceType, Unstructured } from "../../api/object.ts";
import type { KindHooks } from "../../sdk/hooks.ts";

export interface Item {
  type: ResourceType<Unstructured>;
  object: Unstructured;
  hooks: KindHooks;
}

export const Clusterctl = {
  move: "clusterctl.cluster.x-k8s.io/move",
  moveHierarchy: "clusterctl.cluster.x-k8s.io/move-hierarchy",
  blockMove: "clusterctl.cluster.x-k8s.io/block-move",
  deleteForMove: "clusterctl.cluster.x-k8s.io/delete-for-move",
} as const;

export const idOf = ({ object }: Pick<Item, "object">) => qualifiedKey(typeOf(object), object.metadata);

export const uidOf = ({ object }: Item) => object.metadata.uid;

export const nameOf = ({ object }: Item) => object.metadata.name;

export const namespaceOf = ({ object }: Item) => object.metadata.namespace;

export const itemTitle = ({ object }: Item) => titleOf(object);

export const isCluster = ({ type }: Item) => sameKind(type, Cluster);

/** Two groups in the order for unpausing, so that a Cluster's controllers find everything else in place. */
export const clustersLast = (items: readonly Item[]) => [
  items.filter((item) => !isCluster(item)),
  items.filter(isCluster),
];

/** A Cluster, or an object from which one is derived. */
export const isAnyCluster = ({ hooks }: Item) => hooks.role === "cluster";

export const isClusterSource = (item: Item) => isAnyCluster(item) && !isCluster(item);

/** The object from which this Cluster is derived, if any. */
export const sourceOf = (item: Item) => (isCluster(item) ? item.hooks.sourceOf?.(item.object) : undefined);

/** A cluster that the user declared. */
export const isRoot = (item: Item) => isAnyCluster(item) && !sourceOf(item);

export const tombstoneFor = ({ hooks, object }: Item) => hooks.move?.tombstone?.(object);

export const isData = (kind: GroupKind) => sameKind(kind, Secret) || sameKind(kind, ConfigMap);

export const isBuiltIn = ({ group }: GroupKind) => !group.includes(".") || group.endsWith(".k8s.io");

export const isClusterApi = ({ group }: GroupKind) => /(^|\.)cluster\.x-k8s\.io$/.test(group);

const DESCRIPTIONS = /(Template|Identity|Class)$|^(ClusterResourceSet|MachineDrainRule)$/;

/** Whether a controller acts on the object, which must then never be live in two stores. */
export const isActive = ({ type, object }: Item) =>
  !isData(type) &&
  !DESCRIPTIONS.test(type.kind) &&
  (type.hasStatus ||
    type.kind === "ClusterResourceSetBinding" ||
    object.status !== undefined ||
    object.metadata.finalizers !== undefined);

/** Whether the object's controller would miss a Cluster's pause. */
export const needsOwnPause = (item: Item) =>
  item.hooks.move?.pauseAnnotation !== undefined ||
  (isActive(item) && !isBuiltIn(item.type) && !clusterNameOf(item.object) && !item.object.metadata.ownerReferences);
