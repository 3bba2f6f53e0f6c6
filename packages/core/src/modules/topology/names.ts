// The annotations and labels of classes, and the marks on the objects that a class has made.

import { valueAt } from "../../api/json.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Annotation, annotationOf, Label, labelOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";

export const TopologyAnnotation = {
  deferUpgrade: "topology.cluster.x-k8s.io/defer-upgrade",
  holdUpgrades: "topology.cluster.x-k8s.io/hold-upgrade-sequence",
  upgradeConcurrency: "topology.cluster.x-k8s.io/upgrade-concurrency",
  /** On a class: how many of its clusters may replace Machines at once because of a change to it. */
  maxRolling: "ironherd.io/max-rolling-clusters",
  /** On a class: no further cluster begins to replace Machines for it. */
  rolloutPaused: "ironherd.io/rollout-paused",
  /** On a Cluster: the revision of its class that it has, followed by `/rolling` while Machines are replaced for it. */
  revision: "ironherd.io/class-revision",
} as const;

export const WAVE_LABEL = "ironherd.io/wave";

export const RECONCILED = "TopologyReconciled";

/** The reasons of that condition that last until the user ends them. */
export const HELD_BY_USER = { deferred: "UpgradeDeferred", paused: "RolloutPaused" } as const;

export const ownLabels = (cluster: KubeObject) => ({
  [Label.clusterName]: cluster.metadata.name,
  [Label.topologyOwned]: "",
});

/** A pool's name in `spec.topology`. Its template has it too, in case the label is stripped. */
export function topologyNameOf(pool: KubeObject) {
  const label = pool.kind === MachinePool.kind ? Label.topologyPoolName : Label.topologyName;
  return (
    labelOf(pool, label) ?? (valueAt(pool, ["spec", "template", "metadata", "labels", label]) as string | undefined)
  );
}

export const isMadeByClass = (object: KubeObject) =>
  labelOf(object, Label.topologyOwned) !== undefined ||
  valueAt(object, ["spec", "template", "metadata", "labels", Label.topologyOwned]) !== undefined ||
  (annotationOf(object, Annotation.lastApplied) ?? "").includes(`"${Label.topologyOwned}"`);
