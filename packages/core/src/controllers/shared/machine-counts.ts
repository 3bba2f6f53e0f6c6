// Summarizes a group of Machines, for MachineSets, MachineDeployments and Clusters.

import { conditionOf, type ConditionUpdate, flag, isFalse, isTrue, no, unknown, yes } from "../../api/conditions.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { byName, isDeleting } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { count, someOf } from "../../api/words.ts";
import { standardConditions } from "../../reconciler/status.ts";

export const isAvailable = (machine: Machine) => isTrue(machine, "Available") && !isDeleting(machine);

export const countsOf = (machines: readonly Machine[]) => ({
  replicas: machines.length,
  readyReplicas: machines.filter((machine) => isTrue(machine, "Ready")).length,
  availableReplicas: machines.filter((machine) => isTrue(machine, "Available")).length,
  upToDateReplicas: machines.filter((machine) => isTrue(machine, "UpToDate")).length,
});

/** Names a few of the Machines, and gives the first one's reason. */
function describe(machines: readonly Machine[], type: string): string {
  const sorted = machines.toSorted(byName);
  const reason = conditionOf(sorted[0], type)?.message;
  return `${someOf(sorted.map(({ metadata }) => metadata.name))}${reason ? `: ${reason}` : ""}`;
}

/** Whether a condition is true on every Machine. */
export function allMachines(machines: readonly Machine[], type: "Ready" | "UpToDate"): ConditionUpdate {
  const relevant = type === "Ready" ? machines : machines.filter((machine) => conditionOf(machine, type));
  if (relevant.length === 0) return yes("NoReplicas");
  const lagging = relevant.filter((machine) => !isTrue(machine, type));
  if (lagging.length === 0) return yes(type);
  const known = lagging.some((machine) => conditionOf(machine, type)?.status !== "Unknown");
  return known ? no(`Not${type}`, describe(lagging, type)) : unknown(`${type}Unknown`, describe(lagging, type));
}

/** `obstacle` is why no Machine can be created. */
export function scaling(machines: readonly Machine[], desired: number, obstacle?: string) {
  const change = `Scaling from ${machines.length} to ${count(desired, "replica")}`;
  const deleting = machines.filter(isDeleting);
  const unhealthy = machines.filter((machine) => isFalse(machine, "OwnerRemediated"));
  const outdated = machines.filter((machine) => isFalse(machine, "UpToDate"));
  const growing = machines.length < desired;
  const shrinking = deleting.length > 0 ? `${change}. ${describe(deleting, "Deleting")}` : change;
  return {
    ScalingUp:
      growing && obstacle ? yes("Blocked", `${change} is blocked: ${obstacle}`) : flag("ScalingUp", growing, change),
    ScalingDown: flag("ScalingDown", machines.length > desired, shrinking),
    Remediating: flag("Remediating", unhealthy.length > 0, describe(unhealthy, "OwnerRemediated")),
    RollingOut: flag("RollingOut", outdated.length > 0, `Replacing ${count(outdated.length, "Machine")}`),
  };
}

export const awaitedMachines = (machines: readonly Machine[]) =>
  machines.length > 0
    ? `Waiting for ${count(machines.length, "Machine")} to go: ${describe(machines, "Deleting")}`
    : "";

/** The conditions that every owner of Machines has. */
export const ownerConditions = (
  owner: KubeObject,
  machines: readonly Machine[],
  refusal?: string,
  waitingFor?: string,
) => ({
  MachinesReady: allMachines(machines, "Ready"),
  MachinesUpToDate: allMachines(machines, "UpToDate"),
  ...standardConditions(refusal, isDeleting(owner) ? (waitingFor ?? awaitedMachines(machines)) : undefined),
});
