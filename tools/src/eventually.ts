import { setTimeout as pause } from "node:timers/promises";
import { messageOf } from "./message-of.ts";

const UNANSWERED = Symbol("unanswered");

/** Polls until `check` gives something other than `undefined` or `false`. Throwing means "not yet". */
export async function eventually<T>(
  what: string,
  check: () => Promise<T | undefined | false> | T | undefined | false,
  { timeoutMs = 60_000, intervalMs = 25 }: { timeoutMs?: number; intervalMs?: number } = {},
): Promise<T> {
  const finished = new AbortController();
  const deadline = pause(timeoutMs, UNANSWERED, { signal: finished.signal }).catch(() => UNANSWERED);
  let lastError: unknown;
  const attempt = async () => {
    try {
      const value = await check();
      if (value !== undefined && value !== false) return { value };
    } catch (error) {
      lastError = error;
    }
    return pause(intervalMs, undefined);
  };

  // Each attempt races the deadline, so a check that hangs still fails under its own name.
  for (;;) {
    const outcome = await Promise.race([deadline, attempt()]);
    if (typeof outcome === "symbol") break;
    if (outcome) {
      finished.abort();
      return outcome.value;
    }
  }
  const detail = lastError === undefined ? "" : `. Last error: ${messageOf(lastError)}`;
  throw new Error(`Waited ${timeoutMs} ms for ${what}${detail}`, { cause: lastError });
}
