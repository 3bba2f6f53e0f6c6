/** Enough to fill a batch of writes or of cloud calls. */
const MOST_PER_TURN = 200;

/**
 * Spreads work over turns of the event loop, in order of arrival. Work on the embedded store never waits for I/O, so a
 * large fleet would otherwise starve timers, signals and watches, and hold every reconcile in memory at once.
 */
export class Turns {
  readonly #waiting = new Set<() => void>();

  next(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#waiting.add(resolve).size === 1) setImmediate(() => this.#release());
    });
  }

  #release(): void {
    let left = MOST_PER_TURN;
    for (const resolve of this.#waiting) {
      if (left-- === 0) return void setImmediate(() => this.#release());
      this.#waiting.delete(resolve);
      resolve();
    }
  }
}
