import type { Cancel, Clock } from "../runtime/clock.ts";

/** Lets pending callbacks run. */
const yieldToOthers = () => new Promise(setImmediate);

/** A clock that moves only when it is told to. */
export class ManualClock implements Clock {
  #now: number;
  readonly #timers = new Set<{ at: number; callback: () => void }>();

  constructor(now = Date.UTC(2030, 0, 1)) {
    this.#now = now;
  }

  now(): number {
    return this.#now;
  }

  after(ms: number, callback: () => void): Cancel {
    const timer = { at: this.#now + Math.max(ms, 0), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Fires due timers in order, and yields after each so that the work it starts runs before the next. */
  async advance(ms: number): Promise<void> {
    const end = this.#now + ms;
    await yieldToOthers();
    for (let next = this.#earliest(); next <= end; next = this.#earliest()) {
      this.#now = next;
      for (const timer of [...this.#timers].filter(({ at }) => at === next))
        if (this.#timers.delete(timer)) timer.callback();
      await yieldToOthers();
    }
    this.#now = end;
  }

  #earliest(): number {
    let earliest = Infinity;
    for (const { at } of this.#timers) earliest = Math.min(earliest, at);
    return earliest;
  }
}
