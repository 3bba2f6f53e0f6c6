import { memoized } from "../api/collections.ts";

export type Cancel = () => void;

/** All time comes from here, so that tests and simulations can supply their own. */
export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  after(ms: number, callback: () => void): Cancel;
}

/** Node fires a timer at once if its delay is longer than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(ms, 0), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Ends early, and without an error, when the signal is aborted. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = () => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    signal?.addEventListener("abort", wake);
  });
}

/** Runs `work` with a signal that is aborted with its parent, or after `ms`. */
export async function withTimeout<T>(
  clock: Clock,
  ms: number,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { controller, unlink } = childOf(parent);
  const cancel = clock.after(ms, () => controller.abort(new Error(`no answer within ${ms / 1_000} s`)));
  try {
    return await work(controller.signal);
  } finally {
    cancel();
    unlink();
  }
}

/** One listener for all children, since adding a listener to a signal takes longer the more it has. */
const childrenOf = memoized((parent: AbortSignal) => {
  const children = new Set<AbortController>();
  parent.addEventListener("abort", () => children.forEach((child) => child.abort(parent.reason)));
  return children;
});

/** `AbortSignal.any` would do, but before Node 22 it keeps each child alive as long as its parent. */
export function childOf(parent: AbortSignal | undefined) {
  const controller = new AbortController();
  if (parent?.aborted) controller.abort(parent.reason);
  const siblings = parent && childrenOf(parent).add(controller);
  return { controller, unlink: () => void siblings?.delete(controller) };
}

/** The wait after the nth failure in a row. Jitter keeps those that failed together from retrying together. */
export const backoff = (failures: number, firstMs: number, mostMs: number) =>
  Math.min(firstMs * 2 ** (failures - 1), mostMs) * (0.75 + Math.random() / 4);
