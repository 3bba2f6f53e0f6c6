import { type Condition, flag, type ConditionUpdates, withConditions, yes } from "../api/conditions.ts";
import type { Hold } from "../api/hold.ts";
import { equal } from "../api/json.ts";
import { keyOf, type KubeObject, type ResourceType } from "../api/object.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import { done, type Outcome, wait } from "../runtime/work-queue.ts";

interface Status {
  observedGeneration?: number;
  phase?: string;
  conditions?: Condition[];
}

type Reporting = KubeObject & { status?: Status };

/** The object's conditions with these verdicts in them. */
export const conditionsOf = (ctx: Pick<ReconcileContext, "clock">, object: Reporting, updates: ConditionUpdates) =>
  withConditions(object.status?.conditions, updates, { now: ctx.clock.now(), generation: object.metadata.generation });

export const NOT_PAUSED = flag("Paused", false);

/** The Paused condition. A mere message counts as the user's pause. */
export function pausedCondition(hold: Hold | string | undefined) {
  if (hold === undefined) return NOT_PAUSED;
  return typeof hold === "string" ? yes("Paused", hold) : yes(hold.reason, hold.message);
}

/** The one write to a paused object. Since passes never overlap, it also says that nothing is in flight. */
export async function acknowledgePause<T extends Reporting>(
  ctx: ReconcileContext,
  type: ResourceType<T>,
  object: T,
  hold: Hold | string,
) {
  const conditions = conditionsOf(ctx, object, { Paused: pausedCondition(hold) });
  await ctx.objects.setStatus(type, object, { ...object.status, conditions });
  return done;
}

const PROGRESS_EVERY_MS = 5_000;

const outline = ({ observedGeneration, phase, conditions }: Status = {}) => [
  observedGeneration,
  phase,
  conditions?.map(({ type, status, reason }) => [type, status, reason]),
];

/** For objects that sum up many others: a new state is written at once, and mere progress every few seconds. */
export class StatusPacer {
  readonly #writtenAt = new Map<string, number>();

  async write<T extends Reporting>(
    ctx: ReconcileContext,
    type: ResourceType<T>,
    object: T,
    status: T["status"],
  ): Promise<Outcome> {
    if (equal(object.status, status)) return done;
    const key = keyOf(object.metadata);
    const dueInMs = (this.#writtenAt.get(key) ?? -Infinity) + PROGRESS_EVERY_MS - ctx.clock.now();
    if (dueInMs > 0 && equal(outline(object.status), outline(status))) return wait(dueInMs);
    await ctx.objects.setStatus(type, object, status);
    this.#writtenAt.set(key, ctx.clock.now());
    return done;
  }

  forget(key: string): void {
    this.#writtenAt.delete(key);
  }
}
