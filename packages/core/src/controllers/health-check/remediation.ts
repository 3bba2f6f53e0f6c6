// Writes a health check's conditions to its Machines.

import { conditionOf, type ConditionUpdates, isFalse, no, yes } from "../../api/conditions.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, beside, hasAnnotation, isDeleting } from "../../api/meta.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { statusWith } from "../../reconciler/status.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { requestRepair, withdrawRequest } from "./external.ts";
import { isUnderRepair, type Target } from "./limits.ts";

const messagePrefix = (check: MachineHealthCheck) => `MachineHealthCheck ${check.metadata.name}: `;

/** Returns whether the check may write to a Machine. If two checks cover one, the first to report it unhealthy wins. */
export async function writableBy(ctx: ReconcileContext, check: MachineHealthCheck) {
  const checks = await ctx.objects.select(MachineHealthCheck, byCluster, beside(check, check.spec.clusterName));
  const others = checks.filter(({ metadata }) => metadata.uid !== check.metadata.uid).map(messagePrefix);
  return (machine: Machine) => {
    const { message = "" } = conditionOf(machine, "HealthCheckSucceeded") ?? {};
    const reportedByOther = others.some((other) => message.startsWith(other));
    return !isDeleting(machine) && !hasAnnotation(machine, Annotation.paused) && !reportedByOther;
  };
}

const setConditions = (ctx: ReconcileContext, machine: Machine, updates: ConditionUpdates) =>
  ctx.objects.setStatus(Machine, machine, statusWith(ctx, machine, updates));

const NO_REPAIR = { OwnerRemediated: undefined, ExternallyRemediated: undefined };

/** Withdraws a pending repair, so that the owner does not delete a Machine that is no longer known to be unhealthy. */
export const cancelRemediation = async (ctx: ReconcileContext, machine: Machine) =>
  isUnderRepair(machine) && setConditions(ctx, machine, NO_REPAIR);

export async function remediate(ctx: ReconcileContext, check: MachineHealthCheck, target: Target, held?: string) {
  const { machine, diagnosis } = target;
  const template = check.spec.remediation?.templateRef;
  if (diagnosis.is === "unproven") return cancelRemediation(ctx, machine);
  if (diagnosis.is === "healthy") {
    if (template) await withdrawRequest(ctx, machine, template);
    return setConditions(ctx, machine, { HealthCheckSucceeded: yes("HealthCheckSucceeded"), ...NO_REPAIR });
  }
  const message = `${messagePrefix(check)}${diagnosis.message}${held ? `. No repair: ${held}` : ""}`;
  const HealthCheckSucceeded = no(diagnosis.reason, message);
  if (held) return setConditions(ctx, machine, { HealthCheckSucceeded, ...NO_REPAIR });
  const ExternallyRemediated = template && (await requestRepair(ctx, machine, template));
  if (ExternallyRemediated) return setConditions(ctx, machine, { HealthCheckSucceeded, ExternallyRemediated });
  // OwnerRemediated is set only once. The owner then uses it to report the repair's progress.
  const queued = !isFalse(machine, "OwnerRemediated") && {
    OwnerRemediated: no("WaitingForRemediation", "Waiting to be replaced"),
  };
  return setConditions(ctx, machine, { HealthCheckSucceeded, ExternallyRemediated, ...queued });
}
