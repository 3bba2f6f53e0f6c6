// What a move can tell about an object of any kind, ours or not.

import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import {
  type DraftMeta,
  type GroupKind,
  keyOf,
  qualifiedKind,
  type ResourceType,
  sameKind,
  typeOf,
  type Unstructured,
} from "../../api/object.ts";
import { HostedCluster, hostedClusterOf } from "../../modules/hosted/kinds/hosted-cluster.ts";

export interface Item {
  type: ResourceType<Unstructured>;
  object: Unstructured;
}

export const Clusterctl = {
  move: "clusterctl.cluster.x-k8s.io/move",
  moveHierarchy: "clusterctl.cluster.x-k8s.io/move-hierarchy",
  blockMove: "clusterctl.cluster.x-k8s.io/block-move",
  deleteForMove: "clusterctl.cluster.x-k8s.io/delete-for-move",
} as const;

/** The same in every store, unlike a UID. */
export const idOf = (object: { apiVersion: string; kind: string; metadata: DraftMeta }) =>
  `${qualifiedKind(typeOf(object))} ${keyOf(object.metadata)}`;

/** All but its metadata and status. */
export const contentOf = ({ metadata: _metadata, status: _status, ...content }: Unstructured) => content;

export const isCluster = ({ type }: Item) => sameKind(type, Cluster);

export const isHosted = ({ type }: Item) => sameKind(type, HostedCluster);

/** A cluster as its user knows it: a HostedCluster, or a Cluster that none has made. */
export const isRoot = (item: Item) => isHosted(item) || (isCluster(item) && !hostedClusterOf(item.object));

export const isHost = ({ type }: { type: GroupKind }) => sameKind(type, { group: "metal3.io", kind: "BareMetalHost" });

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
  isHost(item) ||
  isHosted(item) ||
  (isActive(item) && !isBuiltIn(item.type) && !clusterNameOf(item.object) && !item.object.metadata.ownerReferences);
