import { equal } from "../api/json.ts";

/** By topic. Most topics have one subscriber, and a set for each would double a large fleet's memory. */
type Subscribers = Map<string, Subscriber | Set<Subscriber>>;

/** A reader of the cache, which is woken when anything that it has read changes. */
export class Subscriber {
  readonly wake: () => void;
  /** The most objects that one of its reads has returned. @internal */
  breadth = 0;
  #cancels: (() => void)[] | undefined;
  /** Each topic, and at the same index the subscribers that it is in. A list of pairs would take twice the memory. */
  #topics: string[] = [];
  #joined: Subscribers[] = [];

  constructor(wake: () => void) {
    this.wake = wake;
  }

  /** @internal */
  onClear(cancel: () => void): void {
    (this.#cancels ??= []).push(cancel);
  }

  /** @internal */
  join(subscribers: Subscribers, topic: string): void {
    const present = subscribers.get(topic);
    if (present === this || (present instanceof Set && present.has(this))) return;
    subscribers.set(topic, present instanceof Set ? present.add(this) : present ? new Set([present, this]) : this);
    this.#topics.push(topic);
    this.#joined.push(subscribers);
  }

  /** @internal */
  clear(): void {
    for (const cancel of this.#cancels ?? []) cancel();
    for (const [index, topic] of this.#topics.entries()) {
      const subscribers = this.#joined[index]!;
      const present = subscribers.get(topic);
      if (present instanceof Set && present.size > 1) present.delete(this);
      else subscribers.delete(topic);
    }
    this.#cancels = undefined;
    this.#topics = [];
    this.#joined = [];
    this.breadth = 0;
  }
}

/** The part of a value that a reader cares about. Define it once: readers are grouped by the function. */
export type View<T, Part = unknown> = (value: T) => Part;

export class Topics<T> {
  readonly #byView = new Map<View<T> | undefined, Subscribers>();

  get inUse(): boolean {
    return [...this.#byView.values()].some(({ size }) => size > 0);
  }

  subscribe(topic: string, subscriber: Subscriber | undefined, view?: View<T>): void {
    if (!subscriber) return;
    if (!this.#byView.has(view)) this.#byView.set(view, new Map());
    subscriber.join(this.#byView.get(view)!, topic);
  }

  publish(topic: string, before: T | undefined, after: T | undefined): void {
    for (const [view, subscribers] of this.#byView) {
      if (subscribers.size === 0) this.#byView.delete(view);
      const present = subscribers.get(topic);
      if (!present || (view && before && after && isUnchanged(view, before, after))) continue;
      for (const subscriber of present instanceof Set ? present : [present]) subscriber.wake();
    }
  }
}

function isUnchanged<T>(view: View<T>, before: T, after: T): boolean {
  try {
    return equal(view(before), view(after));
  } catch {
    // A malformed object must fail its readers' reconciles, and not the watch that delivered it.
    return false;
  }
}
