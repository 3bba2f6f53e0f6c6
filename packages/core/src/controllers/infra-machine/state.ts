import type { Clock } from "../../runtime/clock.ts";
import { type Rate, Turnstile } from "../../runtime/rate-limiter.ts";
import type { Instance } from "../../sdk/machine.ts";
import type { LaunchRecord } from "../shared/launch-record.ts";
import type { RecordedTimes } from "../shared/recorded-times.ts";
import type { Knowledge } from "./next-step.ts";

export interface Sighting {
  instances: Instance[];
  /** When the question was sent. */
  at: number;
  /** Until then a pass reuses this, so that being woken costs no cloud call. */
  until: number;
  /** From the reply to a create, not from a search. */
  fromCreate?: boolean;
}

/** What is kept between passes over one machine. It only saves calls and time: a restart may lose all of it. */
export interface Memory {
  uid: string;
  /** Until it is written with the first record. */
  identity: string;
  /** The last record that this process wrote. An ordinary launch has no copy in the status until it is over. */
  record?: LaunchRecord;
  account?: string;
  sighting?: Sighting;
  times: RecordedTimes;
  missingSince?: number;
  deleteSent: Knowledge["deleteSent"];
  /** The circumstances under which the driver's `ensure` last finished. */
  ensured?: string;
  /** When a `prepare` last got no clear answer. A restart has to assume that it was just now. */
  preparedInDoubtAt?: number;
  failures: number;
  /** No call before this time, unless what the user declared has changed. */
  retry?: { at: number; declared: string };
}

/** One turnstile for each account. */
export class LaunchLimits {
  readonly #clock: Clock;
  readonly #turnstiles = new Map<string, Turnstile>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ account, launchRate }: { account: string; launchRate?: Rate }): Turnstile | undefined {
    if (launchRate && !this.#turnstiles.has(account))
      this.#turnstiles.set(account, new Turnstile(this.#clock, launchRate));
    return this.#turnstiles.get(account);
  }

  leave(key: string): void {
    for (const turnstile of this.#turnstiles.values()) turnstile.leave(key);
  }

  close(): void {
    for (const turnstile of this.#turnstiles.values()) turnstile.close();
  }
}
