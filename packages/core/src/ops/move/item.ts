// What a move can tell about an object of any kind, ours or not.

import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import {
  type GroupKind,
  keyOf,
  qualifiedKind,
  type ResourceType,
  sameKind,
  titleOf,
  typeOf,
  type Unstructured,
} from "../../api/object.ts";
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

/** The same in every store, unlike a UID. */
export const idOf = ({ object }: Pick<Item, "object">) => `${qualifiedKind(typeOf(object))} ${keyOf(object.metadata)}`;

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

/** A Cluster, or an object that stands for one. */
export const isAnyCluster = ({ hooks }: Item) => hooks.role === "cluster";

export const isClusterSource = (item: Item) => isAnyCluster(item) && !isCluster(item);

/** The object that has made this Cluster, if any. */
export const sourceOf = (item: Item) => (isCluster(item) ? item.hooks.sourceOf?.(item.object) : undefined);

/** A cluster as its user knows it. */
export const isRoot = (item: Item) => isAnyCluster(item) && !sourceOf(item);

export const tombstoneFor = ({ hooks, object }: Item) => hooks.move?.tombstone?.(object);

export const isData = (kind: GroupKind) => sameKind(kind, Secret) || sameKind(kind, ConfigMap);

export const isBuiltIn = ({ group }: GroupKind) => !group.includes(".") || group.endsWith(".k8s.io");

export const isClusterApi = ({ group }: GroupKind) => /(^|\.)cluster\.x-k8s\.io$/.test(group);

const DESCRIPTIONS = /(Template|Identity|Class)$|^(ClusterResourceSet|MachineDrainRule)$/;

/** A controller acts on it, so it must never be live in two places. The rest only describes. */
export const isActive = ({ type, object }: Item) =>
  !isData(type) &&
  !DESCRIPTIONS.test(type.kind) &&
  (type.hasStatus ||
    type.kind === "ClusterResourceSetBinding" ||
    object.status !== undefined ||
    object.metadata.finalizers !== undefined);

/** Its controller would not notice that a Cluster is paused. */
export const needsOwnPause = (item: Item) =>
  item.hooks.move?.pauseAnnotation !== undefined ||
  (isActive(item) && !isBuiltIn(item.type) && !clusterNameOf(item.object) && !item.object.metadata.ownerReferences);
