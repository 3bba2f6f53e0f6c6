// Times that are stored in an object. Another manager may have written one, by a clock that is not ours.

import type { Clock } from "../../runtime/clock.ts";

/** Between two managers. Beyond about this much, clouds refuse their signatures and tokens too. */
const MOST_CLOCK_SKEW_MS = 300_000;

/** Those of one object, each under a key. */
export class RecordedTimes {
  readonly #clock: Clock;
  readonly #known = new Map<string, { recorded: string; since: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The present, for the record. */
  stamp(key: string): string {
    const since = this.#clock.now();
    const recorded = new Date(since).toISOString();
    this.#known.set(key, { recorded, since });
    return recorded;
  }

  /** The latest that a recorded time can have been by our clock: no later than when we first knew of it. */
  latest(key: string, recorded: string | undefined): number {
    if (recorded === undefined) return -Infinity;
    if (this.#known.get(key)?.recorded !== recorded) this.#known.set(key, { recorded, since: this.#clock.now() });
    return Math.min(this.#known.get(key)!.since, Date.parse(recorded) + MOST_CLOCK_SKEW_MS);
  }
}
