// Decides which clusters may begin to replace Machines for a change to their class. Pure.
//
// Every manager computes the same order from the Clusters alone, so shards need no coordinator, and a restart no state.

import { isFalse, isTrue } from "../../api/conditions.ts";
import type { Problem } from "../../api/errors.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { Annotation, annotationOf, compareText, hasAnnotation, isDeleting, keyOf, labelOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { TopologyAnnotation, WAVE_LABEL } from "./names.ts";

const ROLLING = "rolling";

export interface Progress {
  revision: string | undefined;
  rolling: boolean;
}

export function progressOf(cluster: Cluster): Progress {
  const [revision, state] = annotationOf(cluster, TopologyAnnotation.revision)?.split("/") ?? [];
  return { revision, rolling: state === ROLLING };
}

export const progressPatch = ({ revision, rolling }: Progress) => ({
  metadata: { annotations: { [TopologyAnnotation.revision]: rolling ? `${revision}/${ROLLING}` : revision } },
});

const WHOLE = /^\d+$/;
const POSITIVE = /^[1-9]\d*$/;

const waveOf = (cluster: Cluster) =>
  WHOLE.test(labelOf(cluster, WAVE_LABEL) ?? "") ? Number(labelOf(cluster, WAVE_LABEL)) : Infinity;

/** Undefined for a class without waves. A value that is no positive number lets no cluster begin. */
export function limitOf(object: KubeObject): number | undefined {
  const text = annotationOf(object, TopologyAnnotation.maxRolling);
  return text === undefined ? undefined : POSITIVE.test(text) ? Number(text) : 0;
}

export function settingProblems(object: KubeObject): Problem[] {
  const rules = [
    ["labels", WAVE_LABEL, WHOLE, "must be a whole number"],
    ["annotations", TopologyAnnotation.maxRolling, POSITIVE, "must be a whole number above 0"],
    ["annotations", TopologyAnnotation.upgradeConcurrency, POSITIVE, "must be a whole number above 0"],
  ] as const;
  return rules.flatMap(([field, key, pattern, message]) =>
    pattern.test(object.metadata[field]?.[key] ?? "1") ? [] : [{ path: ["metadata", field, key], message }],
  );
}

const isHealthy = (cluster: Cluster) =>
  isTrue(cluster, "Available") &&
  !isFalse(cluster, "ControlPlaneMachinesReady") &&
  !isFalse(cluster, "WorkerMachinesReady");

const isPaused = (cluster: Cluster) => cluster.spec.paused === true || hasAnnotation(cluster, Annotation.paused);

const namesOf = (clusters: readonly Cluster[]) => someOf(clusters.map(({ metadata }) => keyOf(metadata)));

/** Returns why a cluster must wait, or undefined if it may begin. `all` are the Clusters of the class. */
export function schedule(all: readonly Cluster[], revision: string, limit: number) {
  const clusters = all
    .filter((cluster) => !isDeleting(cluster))
    .toSorted((a, b) => Math.sign(waveOf(a) - waveOf(b) || 0) || compareText(keyOf(a.metadata), keyOf(b.metadata)));
  const rolling = clusters.filter((cluster) => progressOf(cluster).rolling);
  const isDue = (cluster: Cluster) => !progressOf(cluster).rolling && progressOf(cluster).revision !== revision;
  const unfinished = clusters.filter((cluster) => isDue(cluster) || progressOf(cluster).rolling || !isHealthy(cluster));
  const wave = unfinished[0] && waveOf(unfinished[0]);
  const inWave = unfinished.filter((cluster) => waveOf(cluster) === wave);
  // A paused cluster keeps later waves waiting, and takes no place in its own.
  const next = inWave
    .filter((cluster) => isDue(cluster) && !isPaused(cluster))
    .slice(0, Math.max(limit - rolling.length, 0));

  return (cluster: Cluster): string | undefined => {
    if (next.some(({ metadata }) => metadata.uid === cluster.metadata.uid)) return undefined;
    if (limit === 0) return `the class's annotation ${TopologyAnnotation.maxRolling} must be a whole number above 0`;
    if (wave !== undefined && waveOf(cluster) > wave)
      return `wave ${wave} is not yet rolled out and healthy: see ${namesOf(inWave)}`;
    return `at most ${limit} may roll at once, and it comes after ${namesOf([...rolling, ...next]) || "others"}`;
  };
}
