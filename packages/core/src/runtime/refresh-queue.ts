// The API server reads a whole namespace to answer a list by label. So the refreshes of a namespace take turns, and
// those that have had to wait are answered by the watch, or share one list.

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

const MOST_AT_ONCE = 2;
/** A list of everything costs about as much as one list by label for this many objects in it. */
const OBJECTS_PER_LIST = 200;

export class RefreshQueue {
  readonly #size: () => number;
  readonly #waiting: Waiting[] = [];
  #running = 0;

  /** `size` is how many objects the kind has. */
  constructor(size: () => number) {
    this.#size = size;
  }

  run(refresh: Refresh): Promise<void> {
    return new Promise((settle) => {
      this.#waiting.push({ ...refresh, settle });
      this.#next();
    });
  }

  #next(): void {
    if (this.#running === MOST_AT_ONCE) return;
    for (const one of this.#waiting.splice(0)) {
      if (one.isNeedless()) one.settle();
      else this.#waiting.push(one);
    }
    const [first] = this.#waiting;
    if (!first) return;
    const shares = this.#waiting.length > Math.max(MOST_AT_ONCE, this.#size() / OBJECTS_PER_LIST);
    const result = shares ? first.forAll() : first.alone();
    for (const one of this.#waiting.splice(0, shares ? Infinity : 1)) one.settle(result);
    this.#running++;
    const onEnd = () => (this.#running--, this.#next());
    result.then(onEnd, onEnd);
  }
}
