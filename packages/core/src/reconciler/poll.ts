// Limits the calls to a service that no watch covers, such as a cloud or a BMC.

import { equal } from "../api/json.ts";
import { type Clock, withTimeout } from "../runtime/clock.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import { type Outcome, wait } from "../runtime/work-queue.ts";
import { isStoreError } from "../store/errors.ts";

/** Returns `wait` with the time until it is due again. */
export type PollWork = (signal: AbortSignal, failures: number) => Promise<Outcome>;

export interface PollOptions {
  timeoutMs: number;
  /** Measures the timeout: the manager's clock unless set. */
  clock?: Clock;
  /** Reports a failure, and returns how long to back off. A store's error is retried by the work queue instead. */
  onFailure(error: unknown, failures: number): Promise<number>;
  /** Delays the first poll, unless the inputs change. */
  firstAfterMs?: number;
  /** Skip `work` only while backing off after a failure. For work that limits its own calls. */
  backoffOnly?: boolean;
}

export class Poller {
  #failures = 0;
  #next: { at: number; inputs: unknown } | undefined;

  /** Makes the next poll due at once. */
  reset(): void {
    this.#next &&= { at: 0, inputs: undefined };
  }

  async run(ctx: ReconcileContext, inputs: () => unknown, work: PollWork, options: PollOptions): Promise<Outcome> {
    const { clock, signal } = ctx;
    const schedule = (ms: number) => {
      this.#next = { at: clock.now() + ms, inputs: inputs() };
      return wait(ms);
    };
    if (!this.#next && options.firstAfterMs) return schedule(options.firstAfterMs);
    const leftMs = (this.#next?.at ?? 0) - clock.now();
    if (leftMs > 0 && equal(this.#next?.inputs, inputs())) return wait(leftMs);
    this.reset();
    try {
      const limited = (limit: AbortSignal) => work(limit, this.#failures);
      const outcome = await withTimeout(options.clock ?? clock, options.timeoutMs, signal, limited);
      // `done` keeps the failure count, since the work may only have queued at a rate limiter.
      if (outcome.kind === "done") return outcome;
      this.#failures = 0;
      return options.backoffOnly ? outcome : schedule(outcome.afterMs);
    } catch (error) {
      if (isStoreError(error) || signal.aborted) throw error;
      return schedule(await options.onFailure(error, ++this.#failures));
    }
  }
}
