import type { Clock, Rate } from "@ironherd/core/provider";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8_000;

/** A token bucket for every call to one account and region. Callers pass in the order in which they came. */
export class Limiter {
  readonly #clock: Clock;
  readonly #rate: Rate;
  readonly #queue = new Set<() => void>();
  #tokens: number;
  /** In the future while it is pausing. */
  #filledAt: number;
  #pauseMs = FIRST_PAUSE_MS;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#filledAt = clock.now();
  }

  turn(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const pass = () => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      const leave = () => {
        this.#queue.delete(pass);
        reject(signal.reason);
        this.#admit();
      };
      signal.addEventListener("abort", leave);
      this.#queue.add(pass);
      this.#admit();
    });
  }

  /** Others use the same allowance, so everyone pauses, and for a random time lest all come back together. */
  throttled(): void {
    const now = this.#clock.now();
    // Calls that were in flight together are one piece of news.
    if (now < this.#filledAt) return;
    this.#tokens = 0;
    this.#filledAt = now + this.#pauseMs * (0.5 + Math.random() / 2);
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
  }

  succeeded(): void {
    this.#pauseMs = Math.max(this.#pauseMs * 0.8, FIRST_PAUSE_MS);
  }

  #admit(): void {
    const { perSecond, burst } = this.#rate;
    const now = this.#clock.now();
    this.#tokens = Math.min(burst, this.#tokens + (Math.max(0, now - this.#filledAt) * perSecond) / 1_000);
    this.#filledAt = Math.max(this.#filledAt, now);
    for (const pass of this.#queue) {
      if (this.#tokens < 1) break;
      this.#tokens--;
      this.#queue.delete(pass);
      pass();
    }
    this.#cancelTimer?.();
    const untilNextMs = this.#filledAt - now + ((1 - this.#tokens) * 1_000) / perSecond;
    if (this.#queue.size > 0) this.#cancelTimer = this.#clock.after(Math.ceil(untilNextMs), () => this.#admit());
  }
}
