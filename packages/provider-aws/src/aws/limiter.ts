import { type Clock, type Rate, TokenBucket } from "@ironherd/core/provider";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 8_000;

/** Admits callers at a rate, first come, first served. */
export class Limiter {
  readonly #clock: Clock;
  readonly #bucket: TokenBucket;
  readonly #queue = new Set<() => void>();
  #pauseMs = FIRST_PAUSE_MS;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#bucket = new TokenBucket(clock, rate);
  }

  acquire(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const grant = () => {
        signal.removeEventListener("abort", onAbort);
        resolve();
      };
      const onAbort = () => {
        this.#queue.delete(grant);
        reject(signal.reason);
        this.#admit();
      };
      signal.addEventListener("abort", onAbort);
      this.#queue.add(grant);
      this.#admit();
    });
  }

  /** Pauses all callers, because other clients share the quota. The jitter keeps managers from retrying together. */
  throttled(): void {
    // Calls that were in flight together count as one throttling.
    if (this.#bucket.paused) return;
    this.#bucket.drain(this.#pauseMs * (0.5 + Math.random() / 2));
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
  }

  succeeded(): void {
    this.#pauseMs = Math.max(this.#pauseMs * 0.8, FIRST_PAUSE_MS);
  }

  #admit(): void {
    for (const grant of this.#queue) {
      if (!this.#bucket.take()) break;
      this.#queue.delete(grant);
      grant();
    }
    this.#cancelTimer?.();
    if (this.#queue.size > 0) this.#cancelTimer = this.#clock.after(this.#bucket.waitMs, () => this.#admit());
  }
}

/** The limits of one account and region. AWS throttles each action apart, so each is paused apart. */
export class Limiters {
  readonly all: Limiter;
  readonly #byAction = new Map<string, Limiter>();
  readonly #clock: Clock;
  readonly #rate: Rate;

  constructor(clock: Clock, rate: Rate) {
    this.#clock = clock;
    this.#rate = rate;
    this.all = new Limiter(clock, rate);
  }

  of(action: string): Limiter {
    // EC2 refills its bucket for tags at half the rate of that for describes.
    const perSecond = this.#rate.perSecond / (action === "ec2 CreateTags" ? 2 : 1);
    if (!this.#byAction.has(action)) this.#byAction.set(action, new Limiter(this.#clock, { ...this.#rate, perSecond }));
    return this.#byAction.get(action)!;
  }
}
