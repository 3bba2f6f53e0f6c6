// What the steps of a takeover and of its undoing share.

import { someOf } from "../../api/words.ts";
import type { EngineOptions } from "../../manager/engine.ts";
import { sleep, systemClock } from "../../runtime/clock.ts";

export interface Job extends Omit<EngineOptions, "clusters" | "namespace" | "watchFilter"> {
  signal?: AbortSignal;
  /** The limit on each wait. The default is no limit. */
  timeoutMs?: number;
  /** Stop the running controllers even while they launch or delete something. */
  force?: boolean;
  /** Called with each step as it begins, and with each new reason to wait. */
  onProgress?: (message: string) => void;
}

const FIRST_POLL_MS = 50;
const SLOWEST_POLL_MS = 2_000;

/** Polls until `pending` gives no reason to wait. */
export async function until(job: Job, pending: () => Promise<string[]>): Promise<void> {
  const { clock = systemClock, timeoutMs = Infinity, signal } = job;
  const deadline = clock.now() + timeoutMs;
  for (let pollMs = FIRST_POLL_MS, last = ""; ; pollMs = Math.min(pollMs * 2, SLOWEST_POLL_MS)) {
    const reasons = someOf(await pending(), 1);
    if (!reasons) return;
    if (clock.now() >= deadline) throw new Error(`timed out while ${reasons}`);
    if (reasons !== last) job.onProgress?.(`Waiting while ${(last = reasons)}`);
    await sleep(clock, pollMs, signal);
    signal?.throwIfAborted();
  }
}
