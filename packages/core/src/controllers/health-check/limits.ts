// Whether repairs may go ahead. Pure.

import { isFalse } from "../../api/conditions.ts";
import { type MachineHealthCheck, parseRange } from "../../api/kinds/machine-health-check.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, controllerOf, createdAt, hasAnnotation, timestamp } from "../../api/meta.ts";
import { resolveCount } from "../../api/schema.ts";
import type { Diagnosis } from "./diagnosis.ts";

/** Refuses repairs when too many Machines are unhealthy, since the cause is then seldom in the Machines. */
function threshold({ spec }: MachineHealthCheck, expected: number, healthy: number) {
  const { unhealthyInRange: range, unhealthyLessThanOrEqualTo: limit = "100%" } = spec.remediation?.triggerIf ?? {};
  const [least, most] = range ? parseRange(range) : [0, resolveCount(limit, expected, Math.floor)];
  const unhealthy = expected - healthy;
  if (unhealthy >= least && unhealthy <= most) return { allowed: most - unhealthy };
  const refusal = `${unhealthy} of ${expected} Machines are not healthy, and repairs need ${range ?? `at most ${most}`}`;
  return { allowed: 0, refusal };
}

/** Consecutive repairs, each of a Machine that replaced an earlier one. */
export interface Streak {
  length: number;
  lastAt: number;
}

const FIRST_DELAY_MS = 60_000;
const LONGEST_DELAY_MS = 3_600_000;

/** Kept in an annotation, so that neither a restart nor a move forgets it. */
export function streakOf(check: MachineHealthCheck): Streak {
  const [, length, time = ""] = /^(\d+) until (\S+)$/.exec(annotationOf(check, Annotation.repairs) ?? "") ?? [];
  return { length: Number(length ?? 0), lastAt: Date.parse(time) || -Infinity };
}

export const formatStreak = ({ length, lastAt }: Streak) => `${length} until ${timestamp(lastAt)}`;

const isReplacement = (machine: Machine, { lastAt }: Streak) => createdAt(machine) >= lastAt;

/** A replacement that fails too waits twice as long as the last one did, as its template may be at fault. */
const repairableAt = (machine: Machine, streak: Streak) =>
  isReplacement(machine, streak)
    ? streak.lastAt + Math.min(FIRST_DELAY_MS * 2 ** (streak.length - 1), LONGEST_DELAY_MS)
    : -Infinity;

export function afterRepairing(machines: readonly Machine[], streak: Streak, now: number): Streak {
  const recent = now - streak.lastAt < 2 * LONGEST_DELAY_MS;
  if (!recent) return { length: 1, lastAt: now };
  // An unrelated repair leaves the streak as it is, or it would hide the replacements that are failing.
  return machines.some((machine) => isReplacement(machine, streak))
    ? { length: streak.length + 1, lastAt: now }
    : streak;
}

export interface Target {
  machine: Machine;
  diagnosis: Diagnosis;
}

export const isUnderRepair = (machine: Machine) =>
  isFalse(machine, "OwnerRemediated") || isFalse(machine, "ExternallyRemediated");

/** Decides which unhealthy Machines may be repaired, why the others may not, and when to check again. */
export function assess(check: MachineHealthCheck, targets: readonly Target[], now: number) {
  const healthy = targets.filter(({ diagnosis }) => diagnosis.is === "healthy").length;
  const { allowed, refusal } = threshold(check, targets.length, healthy);
  const streak = streakOf(check);
  const external = check.spec.remediation?.templateRef !== undefined;
  const dueAt = (machine: Machine) =>
    external || isUnderRepair(machine) || hasAnnotation(machine, Annotation.remediateMachine)
      ? -Infinity
      : repairableAt(machine, streak);
  const heldBy = (machine: Machine) => {
    if (!external && !controllerOf(machine)) return "it has no owner that could replace it";
    if (refusal || !(dueAt(machine) > now)) return refusal;
    return `replacements keep failing, so the next waits until ${timestamp(dueAt(machine))}`;
  };
  const failing = targets.filter(({ diagnosis }) => diagnosis.is === "unhealthy").map(({ machine }) => machine);
  const deadlines = [
    ...failing.map(dueAt),
    ...targets.map(({ diagnosis }) => (diagnosis.is === "unproven" && diagnosis.until) || 0),
  ];
  return {
    healthy,
    allowed,
    refusal,
    heldBy,
    newRepairs: failing.filter((machine) => !heldBy(machine) && !isUnderRepair(machine)),
    recheckAt: deadlines.reduce((first, at) => (at > now ? Math.min(first, at) : first), Infinity),
  };
}
