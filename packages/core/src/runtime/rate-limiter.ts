import type { Cancel, Clock } from "./clock.ts";

export interface Rate {
  perSecond: number;
  burst: number;
}

export class TokenBucket {
  readonly #clock: Clock;
  readonly #rate: Rate;
  #tokens: number;
  #filledAt: number;
  #pausedUntil = -Infinity;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#filledAt = clock.now();
  }

  get paused(): boolean {
    return this.#clock.now() < this.#pausedUntil;
  }

  /** The time until the next token, after `take` has failed. */
  get waitMs(): number {
    const pauseMs = Math.max(0, this.#pausedUntil - this.#clock.now());
    return Math.ceil(pauseMs + ((1 - this.#tokens) * 1_000) / this.#rate.perSecond);
  }

  take(): boolean {
    const now = this.#clock.now();
    const earned = (Math.max(0, now - Math.max(this.#filledAt, this.#pausedUntil)) * this.#rate.perSecond) / 1_000;
    this.#tokens = Math.min(this.#rate.burst, this.#tokens + earned);
    this.#filledAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens--;
    return true;
  }

  /** Empties the bucket, and refills it only after `pauseMs`. */
  drain(pauseMs = 0): void {
    this.#tokens = 0;
    this.#filledAt = this.#clock.now();
    if (pauseMs > 0) this.#pausedUntil = this.#filledAt + pauseMs;
  }
}

/** A token bucket with a queue. A refused caller is woken when a token is free, so it holds no worker meanwhile. */
export class RateLimiter {
  readonly #clock: Clock;
  readonly #bucket: TokenBucket;
  readonly #queue = new Map<string, () => void>();
  readonly #admitted = new Set<string>();
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#bucket = new TokenBucket(clock, rate);
  }

  tryAcquire(key: string, wake: () => void): boolean {
    if (this.#admitted.delete(key) || (this.#queue.size === 0 && this.#bucket.take())) return true;
    this.#queue.set(key, wake);
    this.#schedule();
    return false;
  }

  leave(key: string): void {
    this.#queue.delete(key);
    this.#admitted.delete(key);
  }

  /** Called when the cloud throttles a request, which means that others share the quota. */
  drain(): void {
    this.#bucket.drain();
  }

  close(): void {
    this.#queue.clear();
    this.#cancelTimer?.();
  }

  #schedule(): void {
    if (this.#cancelTimer || this.#queue.size === 0) return;
    this.#cancelTimer = this.#clock.after(this.#bucket.waitMs, () => {
      this.#cancelTimer = undefined;
      for (const [key, wake] of this.#queue) {
        if (!this.#bucket.take()) break;
        this.#queue.delete(key);
        this.#admitted.add(key);
        wake();
      }
      this.#schedule();
    });
  }
}
