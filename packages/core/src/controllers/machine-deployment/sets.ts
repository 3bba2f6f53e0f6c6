// Plans the changes to a deployment's MachineSets. Pure.

import { isTrue } from "../../api/conditions.ts";
import { combinePatches, digest, type Fields, mergePatchBetween, nonEmpty, valueAt } from "../../api/json.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { desiredReplicas, machineLabels, selectorOf } from "../../api/kinds/pool.ts";
import {
  Annotation,
  annotationOf,
  apiVersionOf,
  beside,
  controlledBy,
  Finalizer,
  isDeleting,
  Label,
  labelOf,
  MAX_LABEL_LENGTH,
  timestamp,
} from "../../api/meta.ts";
import type { StringMap } from "../../api/object.ts";
import { picking, propagate } from "../shared/propagation.ts";
import { dueRestart, inPlaceFields, intentOf } from "../shared/template.ts";
import { boundsOf, currentMember, type Member, replacesOnDelete, sizeSets } from "./rollout.ts";

export type SetChange = { do: "create" | "update"; set: MachineSet; patch: Fields } | { do: "delete"; set: MachineSet };

const HASH_LENGTH = 8;
/** Leaves room in a Machine's name for the hash, a random suffix and two hyphens. */
const LONGEST_STEM = MAX_LABEL_LENGTH - HASH_LENGTH - 7;

export const revisionOf = (pool: MachineSet | MachineDeployment) =>
  Number(annotationOf(pool, Annotation.revision)) || 0;

/** The name is derived from the template, so the store rejects a duplicate create. */
function newSet(deployment: MachineDeployment, members: readonly Member[], now: number): MachineSet {
  const { metadata, spec } = deployment;
  const restart = dueRestart(spec, now);
  const intent = intentOf(spec.template.spec);
  const stem = metadata.name.slice(0, LONGEST_STEM).replace(/\W+$/, "");
  for (let attempt = 0; ; attempt++) {
    const hash = digest([metadata.name, intent, restart, attempt], HASH_LENGTH);
    const name = `${stem}-${hash}`;
    if (members.some(({ set }) => set.metadata.name === name)) continue;
    return {
      apiVersion: apiVersionOf(MachineSet),
      kind: MachineSet.kind,
      metadata: {
        ...beside(deployment, name),
        uid: "",
        resourceVersion: "",
        creationTimestamp: timestamp(now),
        labels: { [Label.templateHash]: hash },
        annotations: restart ? { [Annotation.rolloutAfter]: restart } : undefined,
        finalizers: [Finalizer.machineSet],
        ownerReferences: [controlledBy(deployment)],
      },
      spec: {
        clusterName: spec.clusterName,
        replicas: 0,
        template: { spec: { ...intent, clusterName: spec.clusterName } },
      },
    };
  }
}

/** Annotations of the deployment that would mean something else on a set. */
const NOT_PROPAGATED: string[] = [
  Annotation.lastApplied,
  Annotation.revision,
  Annotation.revisions,
  Annotation.pausedBy,
  Annotation.propagated,
  Annotation.createdAt,
  Annotation.claimedAs,
  Annotation.paused,
  Annotation.minSize,
  Annotation.maxSize,
];

const inPlaceSpec = (spec: MachineSet["spec"]) => ({
  selector: spec.selector,
  machineNaming: spec.machineNaming,
  template: { metadata: spec.template.metadata, spec: inPlaceFields(spec.template.spec) },
});

/** The patch that copies to the current set every field that replaces no Machine. */
function inPlaceUpdate(deployment: MachineDeployment, set: MachineSet): Fields {
  const hash = labelOf(set, Label.templateHash);
  const own: StringMap = hash === undefined ? {} : { [Label.templateHash]: hash };
  const labels = { ...machineLabels(deployment), ...own };
  const selector = selectorOf(deployment);
  const { template } = deployment.spec;
  const wanted = {
    ...deployment.spec,
    selector: { ...selector, matchLabels: { ...selector.matchLabels, ...own } },
    template: { ...template, metadata: { labels, annotations: nonEmpty(template.metadata?.annotations) } },
  };
  const annotations = picking(deployment.metadata.annotations, (key) => !NOT_PROPAGATED.includes(key));
  return {
    metadata: propagate(set, { labels, annotations }),
    spec: mergePatchBetween(inPlaceSpec(set.spec), inPlaceSpec(wanted)),
  };
}

/** Deletion settings are copied to every set, since a rollout deletes the old sets' Machines. */
const deletionSpec = ({ deletion, template }: MachineSet["spec"]) => ({
  deletion: nonEmpty(deletion),
  template: { spec: { deletion: nonEmpty(template.spec.deletion) } },
});

/** Returns the changes to make now. Sets that shrink come first, so that a crash in between leaves no surplus. */
export function planSets(deployment: MachineDeployment, members: readonly Member[], now: number): SetChange[] {
  const { paused } = deployment.spec;
  const newestFirst = members
    .filter(({ set }) => !isDeleting(set))
    .toSorted((a, b) => revisionOf(b.set) - revisionOf(a.set));
  const matching = currentMember(deployment, members, now);
  const existing = paused ? (newestFirst[0] ?? matching) : matching;
  const current = existing ?? { set: newSet(deployment, members, now), machines: [] };
  const others = members.filter((member) => member !== current);
  const { replicas, most } = boundsOf(deployment);
  const revision = Math.max(revisionOf(current.set), 1, ...others.map(({ set }) => revisionOf(set) + 1));

  return [...sizeSets(deployment, current, others)].flatMap(([member, size]): SetChange[] => {
    const { set, machines } = member;
    const isCurrent = member === current;
    if (isDeleting(set)) return [];
    if (!isCurrent && !paused && set.spec.replicas === 0 && machines.length === 0) return [{ do: "delete", set }];

    const annotations = {
      [Annotation.desiredReplicas]: String(replicas),
      [Annotation.maxReplicas]: String(most),
      [Annotation.revision]: isCurrent ? String(revision) : undefined,
      [Annotation.disableMachineCreate]: !isCurrent && replacesOnDelete(deployment) ? "true" : null,
    };
    const sized = { metadata: { annotations }, spec: { replicas: size } };
    const inherited = isCurrent && (member === matching || !existing) ? inPlaceUpdate(deployment, set) : undefined;
    const patches = [
      { spec: mergePatchBetween(deletionSpec(set.spec), deletionSpec(deployment.spec)) },
      sized,
      inherited,
    ];
    return [{ do: isCurrent && !existing ? "create" : "update", set, patch: combinePatches(...patches) }];
  });
}

/** NaN for a deletion. */
export const sizeAfter = (change: SetChange) => Number(valueAt(change, ["patch", "spec", "replicas"]));

/**
 * Delays a set's growth while another set may still create Machines for its previous size. The room that a set gives up
 * is free only once its controller has observed the new size.
 */
export function deferGrowth(changes: readonly SetChange[], members: readonly Member[]): SetChange[] {
  const shrinking = new Set(changes.flatMap((one) => (sizeAfter(one) < desiredReplicas(one.set) ? [one.set] : [])));
  const filling = members.filter(({ set, machines }) => {
    const unobserved = set.status?.observedGeneration !== set.metadata.generation && !isTrue(set, "Paused");
    return unobserved || (shrinking.has(set) && machines.length < desiredReplicas(set));
  });
  return changes.map((change) => {
    const replicas = desiredReplicas(change.set);
    const waits =
      change.do !== "delete" && sizeAfter(change) > replicas && filling.some(({ set }) => set !== change.set);
    return waits ? { ...change, patch: combinePatches(change.patch, { spec: { replicas } }) } : change;
  });
}
