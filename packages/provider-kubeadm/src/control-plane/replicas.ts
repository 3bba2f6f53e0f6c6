// From Machines to what the decision needs of them. Pure.

import { Annotation, conditionOf, createdAt, isDeleting, type Machine } from "@ironherd/core/provider";
import type * as z from "zod";
import type { ControlPlaneSpec, lastRemediation } from "../api/kinds.ts";
import type { Replica } from "./next-step.ts";

export const HOOK = `${Annotation.preTerminateHook}/kcp-cleanup`;

/** Ours is the last hook: the others may still need the Node, which stops working once it has left etcd. */
export function deletionPhaseOf(machine: Machine): Replica["deletionPhase"] {
  if (!isDeleting(machine)) return undefined;
  const hooks = Object.keys(machine.metadata.annotations ?? {}).filter((key) =>
    key.startsWith(Annotation.preTerminateHook),
  );
  if (!hooks.includes(HOOK)) return "released";
  const drained = conditionOf(machine, "Deleting")?.reason === "WaitingForPreTerminateHook";
  return drained && hooks.length === 1 ? "due" : "draining";
}

export const replicaOf = (machine: Machine): Replica => ({
  name: machine.metadata.name,
  node: machine.status?.nodeRef?.name,
  failureDomain: machine.spec.failureDomain,
  unhealthy: ["HealthCheckSucceeded", "OwnerRemediated"].every(
    (type) => conditionOf(machine, type)?.status === "False",
  ),
  deleteRequested: machine.metadata.annotations?.[Annotation.deleteMachine] !== undefined,
  deletionPhase: deletionPhaseOf(machine),
});

export type Repair = z.infer<typeof lastRemediation>;

/** The record that repairing this Machine would leave, and why it may not happen now, if there is a reason. */
export function nextRepair(
  { remediation = {} }: ControlPlaneSpec,
  last: Repair | undefined,
  machine: Machine,
  now: number,
) {
  const { maxRetry = Infinity, retryPeriodSeconds = 0, minHealthyPeriodSeconds = 3_600 } = remediation;
  if (last?.machine === machine.metadata.name) return { record: last };
  const lastAt = Date.parse(last?.time ?? "");
  const failedAt = Date.parse(conditionOf(machine, "HealthCheckSucceeded")?.lastTransitionTime ?? "") || now;
  const isRetry = last && createdAt(machine) >= lastAt && failedAt < lastAt + minHealthyPeriodSeconds * 1_000;
  const time = new Date(now).toISOString().replace(/\.\d+/, "");
  const record = { machine: machine.metadata.name, time, retryCount: isRetry ? last.retryCount + 1 : 0 };
  if (record.retryCount > maxRetry) return { record, held: "spec.remediation.maxRetry is used up" };
  const tooSoon = isRetry && now < lastAt + retryPeriodSeconds * 1_000;
  return { record, held: tooSoon ? "spec.remediation.retryPeriodSeconds has not passed" : undefined };
}
