import { no, yes } from "../api/conditions.ts";
import type { Hold } from "../api/hold.ts";
import { combinePatches, type Fields } from "../api/json.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { hasFinalizer, isDeleting, keyOf } from "../api/meta.ts";
import type { KubeObject, ResourceType } from "../api/object.ts";
import { withFinalizer } from "../runtime/client.ts";
import type { Controller, ReconcileContext } from "../runtime/controller.ts";
import { done, type Outcome, wait } from "../runtime/work-queue.ts";
import { contextFor, type ControllerContext, type Kept, type StatusOf } from "./context.ts";
import { pausedBy, readCluster } from "./pause.ts";
import { Poller } from "./poll.ts";
import { recover, recovered } from "./recovery.ts";
import { NOT_PAUSED, pausedCondition, type Reporting, statusWith } from "./status.ts";
import { asWaiting, type Result, type WaitingResult } from "./waiting.ts";

type Awaitable<T> = T | Promise<T>;

export interface ControllerDefinition<T extends KubeObject, State> extends Pick<
  Controller,
  "name" | "concurrency" | "restMs" | "ordinaryBreadth" | "takesSpares" | "close"
> {
  for: ResourceType<T>;
  /** The name of the object's Cluster, where its spec, label or owner does not give it. */
  clusterName?(object: T, ctx: ReconcileContext): Awaitable<string | undefined>;

  /**
   * What is done with a paused object. "report" sets its Paused condition, and a function does that in another form.
   * Only one controller of a kind may report, because a move waits for that condition. Others "skip" it silently.
   */
  pause: "report" | "skip" | "ignore" | ((object: T, hold: Hold, ctx: ReconcileContext) => Promise<Outcome | void>);
  /** Another source of pauses, besides the object's annotation and its Cluster. */
  pausedBy?(object: T, ctx: ReconcileContext, state: State | undefined): Promise<Hold | undefined>;
  /** Replaces the default `recover`, which runs first on an unpaused object if this controller reports pauses. */
  recover?(object: T, ctx: ReconcileContext): Promise<T>;

  /** It is removed when `finalize` returns `done` and the store shows nothing that the object `owns`. */
  finalizer?: string;
  /** When to add the finalizer: always by default. With "manual", `reconcile` adds it. */
  addFinalizer?: "manual" | ((object: T, ctx: ControllerContext<T, State>) => Awaitable<boolean>);
  owns?: readonly ResourceType[];
  /** A merge patch with labels, owners and defaults. It is applied before `reconcile`, in one write with the finalizer. */
  claim?(object: T, ctx: ControllerContext<T, State>): Awaitable<Fields | undefined>;

  state?(object: T, ctx: ReconcileContext): State;
  /** Called when the object is gone or no longer belongs to this manager. `state` is undefined if it was paused. */
  onGone?(lastSeen: T, state: State | undefined): void;

  reconcile(object: T, ctx: ControllerContext<T, State>): Promise<Result>;
  /** Called in place of `reconcile` once the object is being deleted. */
  finalize?(object: T, ctx: ControllerContext<T, State>): Promise<Result>;

  /**
   * Returns the status to write after each reconcile, or undefined to leave it. With "manual", `reconcile` writes it.
   * By default, a controller with `pause: "report"` writes a Ready condition. A function or a manual write must set
   * Paused to False.
   */
  status?:
    | "manual"
    | ((object: T, ctx: ControllerContext<T, State>, waiting?: WaitingResult) => Awaitable<StatusOf<T> | undefined>);
  /** Write a status in which only counts and messages have changed at most every few seconds. */
  throttleStatus?: boolean;
}

const readyStatus = (object: Reporting, ctx: ReconcileContext, waiting?: WaitingResult) =>
  statusWith(ctx, object, { Ready: waiting ? no(waiting.reason, waiting.message) : yes("Ready"), Paused: NOT_PAUSED });

/** Makes a controller that checks pause, keeps its finalizer and writes its status in the same way as all others. */
export function defineController<T extends KubeObject, State = undefined>(
  definition: ControllerDefinition<T, State>,
): Controller<T> {
  const {
    for: type,
    name,
    concurrency,
    restMs,
    ordinaryBreadth,
    takesSpares,
    pause,
    finalizer,
    addFinalizer,
  } = definition;
  const records = new Map<string, { lastSeen: T; kept?: Kept<State> }>();

  function forget(key: string): void {
    const record = records.get(key);
    records.delete(key);
    if (record) definition.onGone?.(record.lastSeen, record.kept?.state);
  }

  function recordOf(object: T) {
    const key = keyOf(object.metadata);
    if (records.get(key)?.lastSeen.metadata.uid !== object.metadata.uid) forget(key);
    const record = Object.assign(records.get(key) ?? { kept: undefined }, { lastSeen: object });
    records.set(key, record);
    return record;
  }

  /** Reconciles of one object never overlap, so this write also tells a move that no call is in flight. */
  async function acknowledge(object: T, hold: Hold, ctx: ReconcileContext): Promise<Outcome> {
    if (typeof pause === "function") return (await pause(object, hold, ctx)) ?? done;
    if (pause === "report")
      await ctx.objects.setStatus<Reporting>(type, object, statusWith(ctx, object, { Paused: pausedCondition(hold) }));
    return done;
  }

  async function claim(object: T, ctx: ControllerContext<T, State>): Promise<T> {
    const patch = await definition.claim?.(object, ctx);
    const adds = finalizer && addFinalizer !== "manual" && ((await addFinalizer?.(object, ctx)) ?? true);
    const latest = ctx.objects.lastWritten(object);
    const finalizers = adds ? withFinalizer(latest, finalizer) : undefined;
    const whole = finalizers ? combinePatches(patch, { metadata: { finalizers } }) : patch;
    return whole ? ctx.objects.patch(type, latest, whole) : latest;
  }

  async function release(object: T, ctx: ControllerContext<T, State>): Promise<void> {
    // An owned object that the store shows enters the cache, which queues another reconcile.
    for (const kind of definition.owns ?? []) {
      if ((await ctx.confirm(kind, (owned) => (owned.length > 0 ? [] : ["release"]))).length === 0) return;
    }
    if (finalizer) await ctx.objects.release(type, ctx.objects.lastWritten(object), finalizer);
  }

  async function act(object: T, ctx: ControllerContext<T, State>): Promise<Result> {
    if (isDeleting(object)) return (await definition.finalize?.(object, ctx)) ?? done;
    return definition.reconcile(await claim(object, ctx), ctx);
  }

  async function report(object: T, ctx: ControllerContext<T, State>, waiting: WaitingResult | undefined) {
    const statusOf = definition.status ?? (pause === "report" ? readyStatus : "manual");
    const status = statusOf === "manual" ? undefined : await statusOf(ctx.objects.lastWritten(object), ctx, waiting);
    if (status) await ctx.setStatus(status as StatusOf<T>);
  }

  async function reconcile(stored: T, base: ReconcileContext): Promise<Outcome> {
    const record = recordOf(stored);
    if (isDeleting(stored) && finalizer && !hasFinalizer(stored, finalizer)) return done;
    const clusterName = await (definition.clusterName ?? ((one) => clusterNameOf(recovered(one))))(stored, base);
    const cluster = await readCluster(base.objects, stored, clusterName);
    const hold =
      pause !== "ignore" && pausedBy(stored, cluster, await definition.pausedBy?.(stored, base, record.kept?.state));
    if (hold) {
      record.kept = undefined;
      return acknowledge(stored, hold, base);
    }

    // The controller that reports for a kind is the one that keeps its recovery copy.
    const reports = pause !== "skip" && pause !== "ignore";
    const object = reports ? await (definition.recover?.(stored, base) ?? recover(base.objects, type, stored)) : stored;
    const kept: Kept<State> = (record.kept ??= {
      state: definition.state?.(object, base) as State,
      poller: new Poller(),
      polled: false,
      statusWrittenAt: -Infinity,
    });
    const ctx = contextFor(base, definition, object, cluster, kept);
    kept.polled = false;
    const result = await act(object, ctx).catch(asWaiting);
    // Polls at once next time, since whatever prevented this poll may change its result.
    if (!kept.polled) kept.poller.reset();

    if (isDeleting(object) && result.kind === "done") await release(object, ctx);
    else await report(object, ctx, result.kind === "waiting" ? result : undefined);
    return result.kind !== "waiting" ? result : result.afterMs === undefined ? done : wait(result.afterMs);
  }

  return {
    name,
    type,
    concurrency,
    restMs,
    ordinaryBreadth,
    takesSpares,
    reconcile,
    forget,
    close: () => definition.close?.(),
  };
}
