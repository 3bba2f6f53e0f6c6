// Predicts which Machines the health checks will replace. It reads the store only, and so sees no Nodes.

import { conditionOf, isFalse } from "../../api/conditions.ts";
import type { Difference } from "../../api/differences.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, hasAnnotation, isDeleting } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { refusalOf } from "../../api/validate.ts";
import { holdOf } from "../../reconciler/pause.ts";
import type { Read } from "../../reconciler/read.ts";
import { diagnose, type Diagnosis } from "./diagnosis.ts";
import { assess } from "./limits.ts";

function diagnosisOf(machine: Machine, now: number): Diagnosis {
  const { reason = "", message = "" } = conditionOf(machine, "HealthCheckSucceeded") ?? {};
  if (!hasAnnotation(machine, Annotation.remediateMachine))
    return isFalse(machine, "HealthCheckSucceeded") ? { is: "unhealthy", reason, message } : { is: "healthy" };
  const inputs = { checks: undefined, now, infrastructureAt: 0, controlPlaneAt: 0, reconnectedAt: 0, watchingSince: 0 };
  return diagnose(machine, undefined, inputs);
}

function causeOf(machine: Machine): Difference {
  const to = annotationOf(machine, Annotation.remediateMachine);
  return to === undefined
    ? { field: "status.conditions.HealthCheckSucceeded", from: "True", to: "False" }
    : { field: `metadata.annotations.${Annotation.remediateMachine}`, from: undefined, to };
}

/** The cause of each replacement, by the Machine's name. An external repair replaces none unless it fails. */
export async function forecastRepairs(read: Read, cluster: ObjectRef): Promise<Map<string, Difference>> {
  const checks = (await read.list(MachineHealthCheck, cluster)).filter(
    (check) =>
      !refusalOf(MachineHealthCheck, check) && !holdOf(check, undefined) && !check.spec.remediation?.templateRef,
  );
  const machines = checks.length > 0 ? (await read.list(Machine, cluster)).filter((one) => !isDeleting(one)) : [];
  const repaired = checks.flatMap((check) => {
    const targets = machines
      .filter(({ metadata }) => matchesSelector(check.spec.selector, metadata.labels))
      .map((machine) => ({ machine, diagnosis: diagnosisOf(machine, read.now()) }));
    // A repair that is only backing off will happen in the end.
    const { heldBy } = assess(check, targets, Infinity);
    return targets.filter(({ machine, diagnosis }) => diagnosis.is === "unhealthy" && !heldBy(machine));
  });
  return new Map(repaired.map(({ machine }) => [machine.metadata.name, causeOf(machine)]));
}
