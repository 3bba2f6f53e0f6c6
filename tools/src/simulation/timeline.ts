interface Moment {
  at: number;
  action: (() => void) | undefined;
}

const START = Date.UTC(2030, 0, 1);

/** A tick that is asked for from a promise's reaction runs once no other reaction is left. */
const promisesToSettle = () => new Promise((resolve) => process.nextTick(resolve));

/** True time, and everything that is yet to happen in it. Nothing in a simulation happens but through this. */
export class Timeline {
  now = START;
  steps = 0;
  /** What has happened, one line each. Two runs of one seed write the same lines. */
  readonly trace: string[] = [];
  /** The next is last. */
  readonly #moments: Moment[] = [];

  after(ms: number, action: () => void): () => void {
    const moment: Moment = { at: this.now + Math.max(Math.ceil(ms), 0), action };
    this.#moments.splice(this.#moments.findLastIndex(({ at }) => at > moment.at) + 1, 0, moment);
    return () => (moment.action = undefined);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  note(who: string, what: string): void {
    this.trace.push(`${((this.now - START) / 1_000).toFixed(3).padStart(9)} ${who}: ${what}`);
  }

  /** One step is one action and all that follows from it without waiting. */
  async runWhile(goesOn: () => boolean): Promise<void> {
    await promisesToSettle();
    while (goesOn()) {
      const moment = this.#moments.pop();
      if (!moment) throw new Error("nothing is left to happen");
      if (!moment.action) continue;
      this.now = moment.at;
      this.steps++;
      moment.action();
      await promisesToSettle();
    }
  }
}
