import type { Clock } from "../runtime/clock.ts";

export interface Expiry<T> {
  /** Counted from the start of the load. The other two count from its end, and can only shorten this. */
  maxAgeMs?: number;
  keepValueMs?: (value: T) => number;
  /** A failure is not cached unless this is set. */
  keepErrorMs?: (error: unknown) => number;
}

/** Caches promises, so that concurrent callers share one request. */
export class ExpiringCache<T = unknown> {
  readonly #clock: Clock;
  readonly #entries = new Map<string, { promise: Promise<T>; value?: T; until: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get<V extends T>(key: string, load: () => Promise<V>, expiry: Expiry<V>): Promise<V> {
    const { maxAgeMs = Infinity, keepValueMs = () => Infinity, keepErrorMs = () => 0 } = expiry;
    const now = this.#clock.now();
    for (const [old, { until }] of this.#entries) if (!(now < until)) this.#entries.delete(old);
    if (this.#entries.has(key)) return this.#entries.get(key)!.promise as Promise<V>;
    const entry = { promise: load(), value: undefined as V | undefined, until: now + maxAgeMs };
    const keep = (ms: number) => (entry.until = Math.min(entry.until, this.#clock.now() + ms));
    void entry.promise.then(
      (value) => keep(keepValueMs((entry.value = value))),
      (error: unknown) => keep(keepErrorMs(error)),
    );
    this.#entries.set(key, entry);
    return entry.promise;
  }

  /** Drops the loaded values that match, such as a token that the cloud has rejected. */
  evict(matches: (value: T) => boolean): void {
    for (const [key, { value }] of this.#entries) if (value !== undefined && matches(value)) this.#entries.delete(key);
  }
}
