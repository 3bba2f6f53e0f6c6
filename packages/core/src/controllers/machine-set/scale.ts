// Which Machines a set creates and deletes. Pure.

import { groupBy, memoized } from "../../api/collections.ts";
import { isFalse, isTrue } from "../../api/conditions.ts";
import { kindOfClone } from "../../api/contract.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine, MachineSpec } from "../../api/kinds/machine.ts";
import { desiredReplicas, machineLabels, machineName } from "../../api/kinds/pool.ts";
import {
  Annotation,
  annotationOf,
  beside,
  byName,
  controlledBy,
  createdAt,
  Finalizer,
  hasAnnotation,
  isDeleting,
  oldestFirst,
} from "../../api/meta.ts";
import type { Draft, StringMap } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { isPendingAdoption } from "../shared/adoption.ts";
import { propagateNew } from "../shared/propagation.ts";
import { type InPlace, inPlaceFields, versionOf } from "../shared/template.ts";

export const hasDeleteAnnotation = (machine: Machine) => hasAnnotation(machine, Annotation.deleteMachine);

const isUnhealthy = (machine: Machine) =>
  !machine.status?.nodeRef || isFalse(machine, "NodeHealthy") || isFalse(machine, "HealthCheckSucceeded");

const isUpdating = (machine: Machine) => isTrue(machine, "Updating");

const URGENCY = [isDeleting, hasDeleteAnnotation, isUpdating, isUnhealthy, () => true];
const urgency = memoized((machine: Machine) => URGENCY.findIndex((applies) => applies(machine)));

const ORDERS = {
  Random: byName,
  Oldest: oldestFirst,
  Newest: (a: Machine, b: Machine) => createdAt(b) - createdAt(a) || byName(a, b),
};

export const spreads = (set: MachineSet) =>
  annotationOf(set, Annotation.spread) === "true" && set.spec.template.spec.failureDomain === undefined;

/** For each Machine, how many others in its failure domain come later in the deletion order. */
function crowding(firstToGo: readonly Machine[]): Map<Machine, number> {
  const seen = new Map<string | undefined, number>();
  return new Map(
    firstToGo.toReversed().map((machine) => {
      const others = seen.get(machine.spec.failureDomain) ?? 0;
      seen.set(machine.spec.failureDomain, others + 1);
      return [machine, others];
    }),
  );
}

/**
 * Sorts Machines into upstream's deletion order. Among equals, a spread pool deletes from its fullest failure domain.
 */
export function deletionOrder(set: MachineSet, machines: readonly Machine[]): Machine[] {
  const order = ORDERS[set.spec.deletion?.order ?? "Random"];
  const byUrgency = (a: Machine, b: Machine) => urgency(a) - urgency(b);
  const ofUrgency = groupBy(machines, (machine) => String(urgency(machine)));
  const sorted = URGENCY.flatMap((_, level) => ofUrgency(String(level)).sort(order));
  if (!spreads(set)) return sorted;
  const crowd = crowding(sorted);
  return sorted.toSorted((a, b) => byUrgency(a, b) || crowd.get(b)! - crowd.get(a)!);
}

/** A Machine that is being deleted counts until it is gone, so a set never exceeds its size. */
export function scaleSet(set: MachineSet, machines: readonly Machine[]): { create: number; remove: Machine[] } {
  const desired = desiredReplicas(set);
  if (machines.length <= desired)
    return { create: hasAnnotation(set, Annotation.disableMachineCreate) ? 0 : desired - machines.length, remove: [] };
  const undecided = new Set(machines.filter(isPendingAdoption).slice(0, desired));
  const counted = machines.filter((machine) => !undecided.has(machine));
  const surplus = deletionOrder(set, counted).slice(0, Math.max(0, counted.length - desired));
  return { create: 0, remove: surplus.filter((machine) => !isDeleting(machine)) };
}

/** Whether a health check has asked the owner to replace the Machine. */
const needsRepair = (machine: Machine) =>
  isFalse(machine, "OwnerRemediated") && isFalse(machine, "HealthCheckSucceeded");

/** Returns the Machines to delete for replacement: those with the remediate annotation first, then the newest. */
export function repairs(machines: readonly Machine[], maxInFlight: number): Machine[] {
  const unhealthy = machines.filter(needsRepair);
  const requested = (machine: Machine) => Number(hasAnnotation(machine, Annotation.remediateMachine));
  return unhealthy
    .filter((machine) => !isDeleting(machine))
    .toSorted((a, b) => requested(b) - requested(a) || ORDERS.Newest(a, b))
    .slice(0, Math.max(0, maxInFlight - unhealthy.filter(isDeleting).length));
}

/** Failure domains for new Machines: each goes to the emptiest, and among equals to the first. */
export function placements(domains: readonly string[], machines: readonly Machine[], count: number) {
  const staying = machines.filter((machine) => !isDeleting(machine));
  const load = domains.map((name) => staying.filter(({ spec }) => spec.failureDomain === name).length);
  return Array.from({ length: count }, () => {
    const emptiest = load.indexOf(Math.min(...load));
    if (emptiest >= 0) load[emptiest]!++;
    return domains[emptiest];
  });
}

export const inPlaceOf = (set: MachineSet): InPlace => ({
  metadata: { labels: machineLabels(set), annotations: set.spec.template.metadata?.annotations },
  spec: set.spec.template.spec,
});

/** The annotations that name the templates of a Machine's InfraMachine and bootstrap config. */
export function templatesOf({ spec }: MachineSet): StringMap {
  const { infrastructureRef, bootstrap } = spec.template.spec;
  return {
    [Annotation.infrastructureTemplate]: infrastructureRef.name,
    ...(bootstrap.configRef && { [Annotation.bootstrapTemplate]: bootstrap.configRef.name }),
  };
}

/** A Machine is created in one write. Its controller then clones the templates that its annotations name. */
export function newMachine(set: MachineSet, suffix: string, failureDomain?: string): Draft<Machine> {
  const template = set.spec.template.spec;
  const { configRef, dataSecretName } = template.bootstrap;
  const name = machineName(set, suffix);
  const cloneOf = ({ apiGroup, kind }: TypedReference) => ({ apiGroup, kind: kindOfClone(kind), name });
  const { labels, annotations } = propagateNew(inPlaceOf(set).metadata);

  const spec: MachineSpec = {
    ...inPlaceFields(template),
    clusterName: set.spec.clusterName,
    version: versionOf(template),
    failureDomain: template.failureDomain ?? failureDomain,
    infrastructureRef: cloneOf(template.infrastructureRef),
    bootstrap: configRef ? { configRef: cloneOf(configRef) } : { dataSecretName },
  };
  const ownership = { finalizers: [Finalizer.machine], ownerReferences: [controlledBy(set)] };
  return {
    metadata: { ...beside(set, name), labels, annotations: { ...annotations, ...templatesOf(set) }, ...ownership },
    spec,
  };
}
