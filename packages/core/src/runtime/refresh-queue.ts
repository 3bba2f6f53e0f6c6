// The API server reads a whole namespace to answer a list by label. So the refreshes of a namespace take turns, and
// those that have had to wait are answered by the watch, or share one list.

import { type Clock, sleep } from "./clock.ts";

export interface Refresh {
  /** Whether the watch has delivered every change from before this refresh was asked for. */
  isNeedless(): boolean;
  /** Lists the objects that it asks for. */
  alone(): Promise<void>;
  /** Lists the whole namespace. */
  forAll(): Promise<void>;
}

interface Waiting extends Refresh {
  settle(result?: Promise<void>): void;
}

/** More refreshes than this, waiting behind one list, make the namespace busy. */
const FEW = 2;
/** A list of everything costs about as much as one list by label for this many objects in it. */
const OBJECTS_PER_LIST = 200;
/** In a busy namespace the API server gets this long after a list, which takes it about a millisecond for each object. */
const REST = { msPerObject: 2, mostMs: 5_000 };
const RECHECK_MS = 100;

export class RefreshQueue {
  readonly #clock: Clock;
  readonly #size: () => number;
  readonly #signal: AbortSignal;
  readonly #waiting: Waiting[] = [];
  #running = false;
  /** How many refreshes have been asked for since the last list began. */
  #arrivals = 0;

  /** `size` is how many objects the kind has. */
  constructor(clock: Clock, size: () => number, signal: AbortSignal) {
    this.#signal = signal;
    this.#clock = clock;
    this.#size = size;
  }

  run(refresh: Refresh): Promise<void> {
    return new Promise((settle) => {
      this.#waiting.push({ ...refresh, settle });
      this.#arrivals++;
      if (!this.#running) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    this.#running = true;
    for (let first; (first = this.#waiting[0]);) {
      const shares = this.#waiting.length > Math.max(FEW, this.#size() / OBJECTS_PER_LIST);
      const result = shares ? first.forAll() : first.alone();
      for (const one of this.#waiting.splice(0, shares ? Infinity : 1)) one.settle(result);
      this.#arrivals = 0;
      await result.catch(() => {});
      this.#settleNeedless();
      const restMs = this.#arrivals > FEW ? Math.min(this.#size() * REST.msPerObject, REST.mostMs) : 0;
      for (let left = restMs; left >= RECHECK_MS && !this.#signal.aborted; left -= RECHECK_MS) {
        await sleep(this.#clock, RECHECK_MS, this.#signal);
        this.#settleNeedless();
      }
    }
    this.#running = false;
  }

  #settleNeedless(): void {
    for (const one of this.#waiting.splice(0)) {
      if (one.isNeedless()) one.settle();
      else this.#waiting.push(one);
    }
  }
}
