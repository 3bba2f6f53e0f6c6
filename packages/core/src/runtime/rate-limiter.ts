import type { Cancel, Clock } from "./clock.ts";

export interface Rate {
  perSecond: number;
  burst: number;
}

/**
 * A token bucket with a queue. Nobody waits inside it: a caller that is turned away is woken when its turn
 * comes, so it holds no worker meanwhile and then decides afresh whether it still wants to pass.
 */
export class RateLimiter {
  readonly #clock: Clock;
  readonly #rate: Rate;
  readonly #queue = new Map<string, () => void>();
  readonly #admitted = new Set<string>();
  #tokens: number;
  #filledAt: number;
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#filledAt = clock.now();
  }

  tryAcquire(key: string, wake: () => void): boolean {
    if (this.#admitted.delete(key) || (this.#queue.size === 0 && this.#take())) return true;
    this.#queue.set(key, wake);
    this.#schedule();
    return false;
  }

  leave(key: string): void {
    this.#queue.delete(key);
    this.#admitted.delete(key);
  }

  /** The cloud has said "too fast", so others are using the same allowance. */
  drain(): void {
    this.#tokens = 0;
    this.#filledAt = this.#clock.now();
  }

  close(): void {
    this.#queue.clear();
    this.#cancelTimer?.();
  }

  #take(): boolean {
    const now = this.#clock.now();
    const earned = (Math.max(0, now - this.#filledAt) * this.#rate.perSecond) / 1_000;
    this.#tokens = Math.min(this.#rate.burst, this.#tokens + earned);
    this.#filledAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens--;
    return true;
  }

  #schedule(): void {
    if (this.#cancelTimer || this.#queue.size === 0) return;
    this.#cancelTimer = this.#clock.after(Math.ceil(((1 - this.#tokens) * 1_000) / this.#rate.perSecond), () => {
      this.#cancelTimer = undefined;
      for (const [key, wake] of this.#queue) {
        if (!this.#take()) break;
        this.#queue.delete(key);
        this.#admitted.add(key);
        wake();
      }
      this.#schedule();
    });
  }
}
