import { conditionOf, type ConditionUpdate, no, unknown, yes } from "../../api/conditions.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import type { Instance } from "../../sdk/machine.ts";

/** Reasons of an InfraMachine's Ready condition that other controllers act on. */
export const InstanceReason = {
  pending: "InstancePending",
  waitingToLaunch: "WaitingToLaunch",
  lost: "InstanceLost",
  failed: "InstanceFailed",
} as const;

export function hasLostInstance(machine: Machine): boolean {
  const reason = conditionOf(machine, "InfrastructureReady")?.reason;
  return reason === InstanceReason.lost || reason === InstanceReason.failed;
}

export function readinessOfInstance({ providerID, state, message }: Instance): ConditionUpdate {
  const because = message ? `: ${message}` : "";
  switch (state) {
    case "running":
      return yes("InstanceRunning");
    case "pending":
      return no(InstanceReason.pending, `${providerID} is starting${because}`);
    case "stopped":
      return no("InstanceStopped", `${providerID} is stopped${because}`);
    case "failed":
      return no(InstanceReason.failed, `${providerID} has failed${because}`);
    case "terminating":
    case "terminated":
      return no(InstanceReason.lost, `${providerID} was terminated${because}. Delete the Machine to replace it`);
  }
}

export const lost = (providerID: string) =>
  no(InstanceReason.lost, `${providerID} no longer exists. Delete the Machine to replace it`);

export const notOurs = (providerID: string) =>
  no(
    "ForeignInstance",
    `${providerID} belongs to another machine. This is a copy: deleting it leaves the instance alone`,
  );

export const WAITS = {
  searchToSettle: unknown(
    "CreateInDoubt",
    "A create got no clear answer; waiting until a search can prove what became of it",
  ),
  instanceToShow: unknown("InstanceNotVisible", "The cloud does not show the instance at present"),
  instanceToEnd: no("InstanceTerminating", "Waiting for an instance to terminate"),
};
