import { equal } from "../api/json.ts";

/** A reader of the cache, which is woken when anything that it has read changes. */
export class Subscriber {
  readonly wake: () => void;
  /** The most objects that one of its reads has returned. @internal */
  breadth = 0;
  #cancels: (() => void)[] = [];

  constructor(wake: () => void) {
    this.wake = wake;
  }

  /** @internal */
  onClear(cancel: () => void): void {
    this.#cancels.push(cancel);
  }

  /** @internal */
  clear(): void {
    for (const cancel of this.#cancels) cancel();
    this.#cancels = [];
    this.breadth = 0;
  }
}

/** The part of a value that a reader cares about. Define it once: readers are grouped by the function. */
export type View<T, Part = unknown> = (value: T) => Part;

export class Topics<T> {
  readonly #topics = new Map<string, Map<View<T> | undefined, Set<Subscriber>>>();

  get inUse(): boolean {
    return this.#topics.size > 0;
  }

  subscribe(topic: string, subscriber: Subscriber | undefined, view?: View<T>): void {
    if (!subscriber) return;
    const views = this.#topics.get(topic) ?? new Map<View<T> | undefined, Set<Subscriber>>();
    const subscribers = views.get(view) ?? new Set();
    if (subscribers.has(subscriber)) return;
    this.#topics.set(topic, views.set(view, subscribers.add(subscriber)));
    subscriber.onClear(() => {
      subscribers.delete(subscriber);
      if (subscribers.size === 0) views.delete(view);
      if (views.size === 0) this.#topics.delete(topic);
    });
  }

  publish(topic: string, before: T | undefined, after: T | undefined): void {
    for (const [view, subscribers] of this.#topics.get(topic) ?? []) {
      if (view && before && after && isUnchanged(view, before, after)) continue;
      for (const subscriber of subscribers) subscriber.wake();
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
