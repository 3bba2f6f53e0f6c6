// Summarizes a group of Machines, for MachineSets, MachineDeployments and Clusters.

import { memoized } from "../../api/collections.ts";
import { conditionOf, type ConditionUpdate, flag, no, unknown, yes } from "../../api/conditions.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { isDeleting } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { count, someOf } from "../../api/words.ts";
import { standardConditions } from "../../reconciler/status.ts";

/** A pool's controllers ask this of every Machine in every reconcile, and few Machines have changed. */
const stateOf = memoized((machine: Machine) => ({
  machine,
  name: machine.metadata.name,
  deleting: isDeleting(machine),
  Ready: conditionOf(machine, "Ready")?.status,
  Available: conditionOf(machine, "Available")?.status,
  UpToDate: conditionOf(machine, "UpToDate")?.status,
  OwnerRemediated: conditionOf(machine, "OwnerRemediated")?.status,
}));
type State = ReturnType<typeof stateOf>;

const statesOf = (machines: readonly Machine[]) => machines.map(stateOf);

export function isAvailable(machine: Machine): boolean {
  const { Available, deleting } = stateOf(machine);
  return Available === "True" && !deleting;
}

export function countsOf(machines: readonly Machine[]) {
  const states = statesOf(machines);
  return {
    replicas: machines.length,
    readyReplicas: states.filter(({ Ready }) => Ready === "True").length,
    availableReplicas: states.filter(({ Available }) => Available === "True").length,
    upToDateReplicas: states.filter(({ UpToDate }) => UpToDate === "True").length,
  };
}

/** Names a few of the Machines, and gives the first one's reason. */
function describe(states: readonly State[], type: string): string {
  const names = states.map(({ name }) => name).sort();
  const reason = conditionOf(states.find(({ name }) => name === names[0])?.machine, type)?.message;
  return `${someOf(names)}${reason ? `: ${reason}` : ""}`;
}

/** Whether a condition is true on every Machine. */
export function allMachines(machines: readonly Machine[], type: "Ready" | "UpToDate"): ConditionUpdate {
  const relevant = statesOf(machines).filter((state) => type === "Ready" || state[type]);
  if (relevant.length === 0) return yes("NoReplicas");
  const lagging = relevant.filter((state) => state[type] !== "True");
  if (lagging.length === 0) return yes(type);
  const known = lagging.some((state) => state[type] !== "Unknown");
  return known ? no(`Not${type}`, describe(lagging, type)) : unknown(`${type}Unknown`, describe(lagging, type));
}

/** `obstacle` is why no Machine can be created. */
export function scaling(machines: readonly Machine[], desired: number, obstacle?: string) {
  const change = `Scaling from ${machines.length} to ${count(desired, "replica")}`;
  const states = statesOf(machines);
  const deleting = states.filter((state) => state.deleting);
  const unhealthy = states.filter(({ OwnerRemediated }) => OwnerRemediated === "False");
  const outdated = states.filter(({ UpToDate }) => UpToDate === "False");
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
    ? `Waiting for ${count(machines.length, "Machine")} to go: ${describe(statesOf(machines), "Deleting")}`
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
