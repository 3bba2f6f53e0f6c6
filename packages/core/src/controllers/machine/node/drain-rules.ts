// Which Pods leave a Node, how and when. Pure.

import type { MachineDrainRule } from "../../../api/kinds/machine-drain-rule.ts";
import type { Pod } from "../../../api/kinds/workload.ts";
import { Label } from "../../../api/names.ts";
import { byName, hasAnnotation, labelOf, type StringMap } from "../../../api/object.ts";
import { matchesSelector } from "../../../api/selector.ts";

export interface Treatment {
  behavior: MachineDrainRule["spec"]["drain"]["behavior"];
  order: number;
}

export interface PodFacts {
  pod: Pod;
  namespaceLabels: StringMap | undefined;
  /** A DaemonSet that still exists would put it straight back. */
  hasLiveDaemonSet: boolean;
}

const anyOrAll = <T>(entries: readonly T[] | undefined, matches: (entry: T) => boolean) =>
  !entries?.length || entries.some(matches);

export const rulesFor = (rules: readonly MachineDrainRule[], machineLabels?: StringMap, clusterLabels?: StringMap) =>
  rules
    .filter(({ spec }) =>
      anyOrAll(
        spec.machines,
        ({ selector = {}, clusterSelector = {} }) =>
          matchesSelector(selector, machineLabels) && matchesSelector(clusterSelector, clusterLabels),
      ),
    )
    .toSorted(byName);

export function treatmentOf(
  { pod, namespaceLabels, hasLiveDaemonSet }: PodFacts,
  rules: readonly MachineDrainRule[],
): Treatment {
  const wish = labelOf(pod, Label.drain)?.toLowerCase();
  if (hasLiveDaemonSet || hasAnnotation(pod, "kubernetes.io/config.mirror") || wish === "skip")
    return { behavior: "Skip", order: 0 };
  if (wish === "wait-completed") return { behavior: "WaitCompleted", order: 0 };
  const rule = rules.find(({ spec }) =>
    anyOrAll(
      spec.pods,
      ({ selector = {}, namespaceSelector = {} }) =>
        matchesSelector(selector, pod.metadata.labels) && matchesSelector(namespaceSelector, namespaceLabels),
    ),
  );
  return { behavior: rule?.spec.drain.behavior ?? "Drain", order: rule?.spec.drain.order ?? 0 };
}

export const hasCompleted = (pod: Pod) => pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

/** The Pods to deal with now: those of the lowest order that is still there. */
export function nextBatch<T extends Treatment & { pod: Pod }>(pods: readonly T[]): T[] {
  const remaining = pods.filter(
    ({ behavior, pod }) => behavior === "Drain" || (behavior === "WaitCompleted" && !hasCompleted(pod)),
  );
  const lowest = Math.min(...remaining.map(({ order }) => order));
  return remaining.filter(({ order }) => order === lowest);
}
