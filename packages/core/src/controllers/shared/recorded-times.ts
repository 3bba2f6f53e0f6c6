// Timestamps stored in an object. Another manager, with a different clock, may have written them.

import type { Clock } from "../../runtime/clock.ts";

/** The clock skew allowed between two managers. Clouds reject signatures and tokens at about the same skew. */
const MOST_CLOCK_SKEW_MS = 300_000;

/** The timestamps of one object, by key. */
export class RecordedTimes {
  readonly #clock: Clock;
  readonly #known = new Map<string, { recorded: string; since: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns the current time in the stored format, and remembers that this process wrote it. */
  stamp(key: string): string {
    const since = this.#clock.now();
    const recorded = new Date(since).toISOString();
    this.#known.set(key, { recorded, since });
    return recorded;
  }

  /** Returns an upper bound on a stored time, by our clock. It is never later than when we first read it. */
  latest(key: string, recorded: string | undefined): number {
    if (recorded === undefined) return -Infinity;
    if (this.#known.get(key)?.recorded !== recorded) this.#known.set(key, { recorded, since: this.#clock.now() });
    return Math.min(this.#known.get(key)!.since, Date.parse(recorded) + MOST_CLOCK_SKEW_MS);
  }
}
