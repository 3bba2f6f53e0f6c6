// What a health check writes onto its Machines.

import { conditionOf, isFalse, no, type Verdicts, yes } from "../../api/conditions.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation } from "../../api/names.ts";
import { beside, hasAnnotation, isDeleting } from "../../api/object.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { conditionsOf } from "../../reconciler/status.ts";
import type { Pass } from "../../runtime/controller.ts";
import { requestRepair, withdrawRequest } from "./external.ts";
import { isUnderRepair, type Patient } from "./limits.ts";

const signature = (check: MachineHealthCheck) => `MachineHealthCheck ${check.metadata.name}: `;

/** The Machines that the check may write to. Where two checks cover one, the first to fault it keeps the say. */
export async function inCare(pass: Pass, check: MachineHealthCheck): Promise<(machine: Machine) => boolean> {
  const checks = await pass.objects.select(MachineHealthCheck, byCluster, beside(check, check.spec.clusterName));
  const others = checks.filter(({ metadata }) => metadata.uid !== check.metadata.uid).map(signature);
  return (machine) => {
    const { message = "" } = conditionOf(machine, "HealthCheckSucceeded") ?? {};
    return (
      !isDeleting(machine) &&
      !hasAnnotation(machine, Annotation.paused) &&
      !others.some((other) => message.startsWith(other))
    );
  };
}

const mark = (pass: Pass, machine: Machine, verdicts: Verdicts) =>
  pass.objects.setStatus(Machine, machine, { ...machine.status, conditions: conditionsOf(pass, machine, verdicts) });

const NO_REPAIR = { OwnerRemediated: undefined, ExternallyRemediated: undefined };

/** A Machine that is queued for repair must not be deleted once the case for that has lapsed. */
export const standDown = async (pass: Pass, machine: Machine) =>
  isUnderRepair(machine) && mark(pass, machine, NO_REPAIR);

export async function treat(
  pass: Pass,
  check: MachineHealthCheck,
  { machine, diagnosis }: Patient,
  held: string | undefined,
) {
  const template = check.spec.remediation?.templateRef;
  if (diagnosis.is === "unproven") return standDown(pass, machine);
  if (diagnosis.is === "healthy") {
    if (template) await withdrawRequest(pass, machine, template);
    return mark(pass, machine, { HealthCheckSucceeded: yes("HealthCheckSucceeded"), ...NO_REPAIR });
  }
  const HealthCheckSucceeded = no(
    diagnosis.reason,
    `${signature(check)}${diagnosis.message}${held ? `. No repair: ${held}` : ""}`,
  );
  if (held) return mark(pass, machine, { HealthCheckSucceeded, ...NO_REPAIR });
  const ExternallyRemediated = template && (await requestRepair(pass, machine, template));
  if (ExternallyRemediated) return mark(pass, machine, { HealthCheckSucceeded, ExternallyRemediated });
  // From here on the condition is the owner's, to say how the repair is going.
  const queued = !isFalse(machine, "OwnerRemediated") && {
    OwnerRemediated: no("WaitingForRemediation", "Waiting to be replaced"),
  };
  return mark(pass, machine, { HealthCheckSucceeded, ExternallyRemediated, ...queued });
}
