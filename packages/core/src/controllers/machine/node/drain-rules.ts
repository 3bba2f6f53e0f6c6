// Decides which Pods are evicted from a Node, and in which order. Pure.

import type { MachineDrainRule } from "../../../api/kinds/machine-drain-rule.ts";
import type { Pod } from "../../../api/kinds/workload.ts";
import { byName, hasAnnotation, Label, labelOf } from "../../../api/meta.ts";
import type { StringMap } from "../../../api/object.ts";
import { matchesSelector } from "../../../api/selector.ts";

interface Treatment {
  behavior: MachineDrainRule["spec"]["drain"]["behavior"];
  order: number;
}

interface PodFacts {
  pod: Pod;
  namespaceLabels: StringMap | undefined;
  /** Such a Pod is skipped, since its DaemonSet would recreate it. */
  hasLiveDaemonSet: boolean;
}

/** An empty or absent list matches everything. */
const anyOrAll = <T>(entries: readonly T[] | undefined, matches: (entry: T) => boolean) =>
  !entries?.length || entries.some(matches);

export function rulesFor(rules: readonly MachineDrainRule[], machineLabels?: StringMap, clusterLabels?: StringMap) {
  const selectsMachine = ({ selector = {}, clusterSelector = {} }) =>
    matchesSelector(selector, machineLabels) && matchesSelector(clusterSelector, clusterLabels);
  return rules.filter(({ spec }) => anyOrAll(spec.machines, selectsMachine)).toSorted(byName);
}

export function treatmentOf(
  { pod, namespaceLabels, hasLiveDaemonSet }: PodFacts,
  rules: readonly MachineDrainRule[],
): Treatment {
  const label = labelOf(pod, Label.drain)?.toLowerCase();
  if (hasLiveDaemonSet || hasAnnotation(pod, "kubernetes.io/config.mirror") || label === "skip")
    return { behavior: "Skip", order: 0 };
  if (label === "wait-completed") return { behavior: "WaitCompleted", order: 0 };
  const selectsPod = ({ selector = {}, namespaceSelector = {} }) =>
    matchesSelector(selector, pod.metadata.labels) && matchesSelector(namespaceSelector, namespaceLabels);
  const rule = rules.find(({ spec }) => anyOrAll(spec.pods, selectsPod));
  return { behavior: rule?.spec.drain.behavior ?? "Drain", order: rule?.spec.drain.order ?? 0 };
}

const hasCompleted = (pod: Pod) => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

/** The Pods to deal with now: those of the lowest order that is still there. */
export function nextBatch<T extends Treatment & { pod: Pod }>(pods: readonly T[]): T[] {
  const remaining = pods.filter(
    ({ behavior, pod }) => behavior === "Drain" || (behavior === "WaitCompleted" && !hasCompleted(pod)),
  );
  const lowest = Math.min(...remaining.map(({ order }) => order));
  return remaining.filter(({ order }) => order === lowest);
}
