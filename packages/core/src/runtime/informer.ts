import { setMaxListeners } from "node:events";
import { isDeleting, Label } from "../api/meta.ts";
import type { KubeObject, ObjectRef } from "../api/object.ts";
import { type Feed, type FeedEvent, follow } from "./follow.ts";
import { Indexer } from "./indexer.ts";

interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

interface InformerOptions<T> {
  onFailure(error: unknown): void;
  /** Replaces the list and watch of the feed. */
  events?(signal: AbortSignal): AsyncIterable<FeedEvent<T>>;
  /** Returns another cache's copy of an object, which is kept in place of an equal one from the watch. */
  fromPeer(ref: ObjectRef): T | undefined;
}

/** Keeps an indexer up to date, and blocks its readers until it has synced. */
export class Informer<T extends KubeObject> {
  readonly indexer = new Indexer<T>();
  readonly #feed: Feed<T>;
  readonly #options: InformerOptions<T>;
  #running = new AbortController();
  #state: "listing" | "synced" | { failure: unknown } = "listing";
  #waiters: Waiter[] = [];

  constructor(feed: Feed<T>, options: InformerOptions<T>) {
    this.#feed = feed;
    this.#options = options;
    void this.#run(this.#running.signal);
  }

  get hasExclusions(): boolean {
    return this.#feed.exclusions !== undefined;
  }

  get listing(): boolean {
    return this.#state === "listing";
  }

  /** Waits for the list. Fails while listing fails, so that a reader has an error to report. */
  async synced(): Promise<Indexer<T>> {
    if (this.#state === "listing")
      await new Promise<void>((resolve, reject) => this.#waiters.push({ resolve, reject }));
    else if (this.#state !== "synced") throw this.#state.failure;
    return this.indexer;
  }

  /** Lists again, and by default blocks readers meanwhile. Call it after a write whose result is unknown. */
  relist({ blocking = true } = {}): void {
    if (this.#running.signal.aborted) return;
    this.#running.abort();
    this.#running = new AbortController();
    if (blocking) this.#state = "listing";
    void this.#run(this.#running.signal);
  }

  stop(): void {
    this.#running.abort();
    this.#settle({ failure: this.#running.signal.reason });
  }

  async #run(signal: AbortSignal): Promise<void> {
    setMaxListeners(0, signal);
    for await (const event of this.#options.events?.(signal) ?? follow(this.#feed, signal)) {
      if (signal.aborted) return;
      const relabelled =
        event.type === "deleted" && this.hasExclusions && (await this.#relabelled(event.object, signal));
      if (signal.aborted) return;
      this.#handle(relabelled ? { type: "applied", object: relabelled } : event);
    }
  }

  /**
   * An object that gets another cluster's label leaves the watch as if it were deleted, but with its finalizers. It stays
   * in the cache, so that its owner restores the label and does not replace it.
   */
  async #relabelled(last: T, signal: AbortSignal): Promise<T | undefined> {
    const { store, type } = this.#feed;
    const { finalizers, labels, resourceVersion, uid } = last.metadata;
    if (!finalizers || isDeleting(last) || !labels?.[Label.clusterName]) return undefined;
    const stored = await store.get(type, last.metadata, { signal }).catch(() => undefined);
    // A later version would advance the watermark past changes that the watch has yet to deliver.
    return stored?.metadata.uid === uid ? { ...stored, metadata: { ...stored.metadata, resourceVersion } } : undefined;
  }

  #handle(event: FeedEvent<T>): void {
    switch (event.type) {
      case "replaced":
        this.indexer.replace(event.items, event.resourceVersion);
        return this.#settle("synced");
      case "applied":
        return this.indexer.applied(this.#shared(event.object));
      case "deleted":
        return this.indexer.deleted(event.object);
      case "bookmark":
        return this.indexer.advance(event.resourceVersion);
      case "failed":
        if (this.#state !== "synced") this.#settle({ failure: event.error });
        return this.#options.onFailure(event.error);
    }
  }

  #shared(object: T): T {
    const held = this.#options.fromPeer(object.metadata);
    return held?.metadata.resourceVersion === object.metadata.resourceVersion ? held : object;
  }

  #settle(state: "synced" | { failure: unknown }): void {
    this.#state = state;
    for (const waiter of this.#waiters.splice(0)) {
      if (state === "synced") waiter.resolve();
      else waiter.reject(state.failure);
    }
  }
}
