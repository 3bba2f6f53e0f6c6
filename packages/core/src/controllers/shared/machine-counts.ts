// Sums up a group of Machines, for MachineSets, MachineDeployments and Clusters alike.

import {
  acceptance,
  conditionOf,
  type ConditionUpdate,
  flag,
  isFalse,
  isTrue,
  no,
  unknown,
  yes,
} from "../../api/conditions.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { byName, isDeleting, type KubeObject } from "../../api/object.ts";
import { count, someOf } from "../../api/words.ts";
import { NOT_PAUSED } from "../../reconciler/status.ts";

export const isAvailable = (machine: Machine) => isTrue(machine, "Available") && !isDeleting(machine);

export const countsOf = (machines: readonly Machine[]) => ({
  replicas: machines.length,
  readyReplicas: machines.filter((machine) => isTrue(machine, "Ready")).length,
  availableReplicas: machines.filter((machine) => isTrue(machine, "Available")).length,
  upToDateReplicas: machines.filter((machine) => isTrue(machine, "UpToDate")).length,
});

/** Names a few of the Machines, and gives the first one's reason. */
function explain(machines: readonly Machine[], type: string): string {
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
  return known ? no(`Not${type}`, explain(lagging, type)) : unknown(`${type}Unknown`, explain(lagging, type));
}

/** `obstacle` is why no Machine can be created. */
export function scaling(machines: readonly Machine[], desired: number, obstacle?: string) {
  const change = `Scaling from ${machines.length} to ${count(desired, "replica")}`;
  const leaving = machines.filter(isDeleting);
  const sick = machines.filter((machine) => isFalse(machine, "OwnerRemediated"));
  const outdated = machines.filter((machine) => isFalse(machine, "UpToDate"));
  const blocked =
    obstacle && machines.length < desired ? yes("Blocked", `${change} is blocked: ${obstacle}`) : undefined;
  return {
    ScalingUp: blocked ?? flag("ScalingUp", machines.length < desired, change),
    ScalingDown: flag(
      "ScalingDown",
      machines.length > desired,
      leaving.length > 0 ? `${change}. ${explain(leaving, "Deleting")}` : change,
    ),
    Remediating: flag("Remediating", sick.length > 0, explain(sick, "OwnerRemediated")),
    RollingOut: flag("RollingOut", outdated.length > 0, `Replacing ${count(outdated.length, "Machine")}`),
  };
}

export const awaitedMachines = (machines: readonly Machine[]) =>
  machines.length > 0 ? `Waiting for ${count(machines.length, "Machine")} to go: ${explain(machines, "Deleting")}` : "";

/** The conditions that every owner of Machines has. */
export const ownerConditions = (
  owner: KubeObject,
  machines: readonly Machine[],
  refusal: string | undefined,
  deleting: string | undefined = awaitedMachines(machines),
) => ({
  MachinesReady: allMachines(machines, "Ready"),
  MachinesUpToDate: allMachines(machines, "UpToDate"),
  SpecAccepted: acceptance(refusal),
  Paused: NOT_PAUSED,
  Deleting: flag("Deleting", isDeleting(owner), deleting),
});
