import type { Clock } from "../../runtime/clock.ts";
import { type Rate, RateLimiter } from "../../runtime/rate-limiter.ts";
import type { Instance } from "../../sdk/machine.ts";
import type { LaunchRecord } from "../shared/launch-record.ts";
import type { RecordedTimes } from "../shared/recorded-times.ts";
import type { ObservedState } from "./next-step.ts";

export interface Observation {
  instances: Instance[];
  /** When the question was sent. */
  at: number;
  /** Until then a pass reuses this, so that being woken costs no cloud call. */
  until: number;
  /** From the reply to a create, not from a search. */
  fromCreate?: boolean;
}

/** What is kept between passes over one machine. It only saves calls and time: a restart may lose all of it. */
export interface InstanceState {
  /** Until it is written with the first record. */
  identity: string;
  /** The last record that this process wrote. An ordinary launch has no copy in the status until it is over. */
  record?: LaunchRecord;
  account?: string;
  observation?: Observation;
  times: RecordedTimes;
  missingSince?: number;
  deleteSent: ObservedState["deleteSent"];
  /** The circumstances under which the driver's `ensure` last finished. */
  ensured?: string;
  /** When a `prepare` last got no clear answer. A restart has to assume that it was just now. */
  preparedInDoubtAt?: number;
}

/** One turnstile for each account. */
export class LaunchLimits {
  readonly #clock: Clock;
  readonly #limiters = new Map<string, RateLimiter>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ account, launchRate }: { account: string; launchRate?: Rate }): RateLimiter | undefined {
    if (launchRate && !this.#limiters.has(account))
      this.#limiters.set(account, new RateLimiter(this.#clock, launchRate));
    return this.#limiters.get(account);
  }

  leave(key: string): void {
    for (const limiter of this.#limiters.values()) limiter.leave(key);
  }

  close(): void {
    for (const limiter of this.#limiters.values()) limiter.close();
  }
}
