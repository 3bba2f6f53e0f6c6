/** Runs a limited number of actions in each turn of the event loop. The others wait, in order of arrival. */
export class TurnLimiter {
  readonly #mostPerTurn: number;
  readonly #waiting = new Set<() => void>();
  #used = 0;

  constructor(mostPerTurn: number) {
    this.#mostPerTurn = mostPerTurn;
  }

  /** Returns a function that cancels the action, unless it has run. */
  add(action: () => void): () => void {
    this.#waiting.add(action);
    this.#run();
    return () => void this.#waiting.delete(action);
  }

  #run(): void {
    for (const action of this.#waiting) {
      if (this.#used === this.#mostPerTurn) return;
      if (this.#used++ === 0) setImmediate(() => this.#nextTurn());
      this.#waiting.delete(action);
      action();
    }
  }

  #nextTurn(): void {
    this.#used = 0;
    this.#run();
  }
}
