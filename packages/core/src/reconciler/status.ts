import { acceptance, type Condition, type ConditionUpdates, flag, withConditions, yes } from "../api/conditions.ts";
import type { Hold } from "../api/hold.ts";
import { equal } from "../api/json.ts";
import type { KubeObject } from "../api/object.ts";
import type { ReconcileContext } from "../runtime/controller.ts";

interface Status {
  observedGeneration?: number;
  phase?: string;
  conditions?: Condition[];
}

export type Reporting = KubeObject & { status?: Status };

/** Returns the object's conditions with these updates applied. */
export const conditionsOf = (ctx: Pick<ReconcileContext, "clock">, object: Reporting, updates: ConditionUpdates) =>
  withConditions(object.status?.conditions, updates, { now: ctx.clock.now(), generation: object.metadata.generation });

export const statusWith = (ctx: ReconcileContext, object: Reporting, updates: ConditionUpdates) => ({
  ...object.status,
  conditions: conditionsOf(ctx, object, updates),
});

export const NOT_PAUSED = flag("Paused", false);

/** SpecAccepted, Paused and Deleting, for an unpaused object. `deleting` is what its deletion is waiting for. */
export const standardConditions = (refusal: string | undefined, deleting?: string) => ({
  SpecAccepted: acceptance(refusal),
  Paused: NOT_PAUSED,
  Deleting: flag("Deleting", deleting !== undefined, deleting),
});

/** The Paused condition. A string is taken as the message of a user's pause. */
export function pausedCondition(hold: Hold | string | undefined) {
  if (hold === undefined) return NOT_PAUSED;
  return typeof hold === "string" ? yes("Paused", hold) : yes(hold.reason, hold.message);
}

const PROGRESS_EVERY_MS = 5_000;

const outline = ({ observedGeneration, phase, conditions }: Status = {}) => [
  observedGeneration,
  phase,
  conditions?.map(({ type, status, reason }) => [type, status, reason]),
];

/** Returns when `after` may be written: at once if the state changed, or every few seconds if only counts did. */
export const dueAt = (before: Status | undefined, after: Status | undefined, writtenAt: number) =>
  equal(outline(before), outline(after)) ? writtenAt + PROGRESS_EVERY_MS : -Infinity;

export const UNSEEN = "no manager has reconciled it yet";

export const isUnseen = (object: Reporting) =>
  (object.status?.observedGeneration ?? 0) < (object.metadata.generation ?? 0);
