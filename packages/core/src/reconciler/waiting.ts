import { hasTag, TaggedError } from "../api/errors.ts";
import type { Outcome } from "../runtime/work-queue.ts";

export interface WaitingResult {
  kind: "waiting";
  reason: string;
  message: string;
  afterMs?: number;
}

export type Result = Outcome | WaitingResult;

/** Reports a wait as a condition. The object is requeued when anything it read changes, or after `afterMs`. */
export const waiting = (reason: string, message: string, afterMs?: number): WaitingResult => ({
  kind: "waiting",
  reason,
  message,
  afterMs,
});

/** The throwable form of `waiting`, for functions that return something else. */
export class WaitingError extends TaggedError {
  readonly result: WaitingResult;

  constructor(message: string, reason = "InvalidConfiguration") {
    super("WaitingError", message);
    this.result = waiting(reason, message);
  }
}

/** For `catch`: returns the result of a `WaitingError`, and rethrows any other error. */
export function asWaiting(error: unknown): WaitingResult {
  if (!hasTag(error, "WaitingError")) throw error;
  return (error as WaitingError).result;
}
