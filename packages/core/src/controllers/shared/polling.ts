import { digest } from "../../api/json.ts";
import type { ProviderError } from "../../sdk/errors.ts";

/** How often a stable instance is polled, to notice that it has vanished. */
export const RESTING_POLL_MS = 60_000;

/** Returns the next poll time. All machines of an account poll together, so that their API calls can be batched. */
export function nextPollAt(now: number, periodMs: number, account: string): number {
  const phase = Number.parseInt(digest(account, 8), 16) % periodMs;
  return now + periodMs - ((now + phase) % periodMs);
}

/** InvalidSpec and Unauthorized need the user to act, so an early retry is useless. */
const FIRST_RETRY_MS = {
  Transient: 1_000,
  Throttled: 2_000,
  NoCapacity: 8_000,
  InvalidSpec: 16_000,
  Unauthorized: 16_000,
};

export const retryPeriod = ({ reason }: ProviderError, failures: number) =>
  Math.min(FIRST_RETRY_MS[reason] * 2 ** (failures - 1), RESTING_POLL_MS);
