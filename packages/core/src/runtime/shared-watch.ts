import { setMaxListeners } from "node:events";
import { isNewer, keyOf } from "../api/meta.ts";
import type { KubeObject, ObjectRef } from "../api/object.ts";
import { backoff, sleep } from "./clock.ts";
import { type Feed, type FeedEvent, follow } from "./follow.ts";
// Follows many named objects of one kind with one watch. It brings only metadata, so that no other Secret's data is
// received, and an object that has changed is then read by name.

interface Follower {
  /** The version that it has read. */
  version?: string;
  changed: boolean;
  wake?: () => void;
}

export class SharedWatch<T extends KubeObject> {
  readonly #feed: Feed<T>;
  readonly #running = new AbortController();
  readonly #followers = new Map<string, Set<Follower>>();
  /** Undefined until the first list has ended. */
  #state: "watching" | { failure: unknown } | undefined;

  constructor(feed: Feed<T>) {
    this.#feed = feed;
    setMaxListeners(0, this.#running.signal);
    void this.#run();
  }

  /** As `follow`, for one object. */
  async *follow(ref: ObjectRef, signal: AbortSignal): AsyncGenerator<FeedEvent<T>> {
    const { store, clock, type } = this.#feed;
    const follower: Follower = { changed: this.#state !== undefined };
    const followers = this.#followers.get(keyOf(ref)) ?? new Set();
    this.#followers.set(keyOf(ref), followers.add(follower));
    signal.addEventListener("abort", () => follower.wake?.());
    try {
      for (let failures = 0; !signal.aborted;) {
        if (!follower.changed) await new Promise<void>((resolve) => (follower.wake = resolve));
        follower.changed = false;
        try {
          signal.throwIfAborted();
          if (this.#state !== "watching") throw this.#state?.failure;
          const { items, resourceVersion } = await store.list(type, { ...ref, signal });
          follower.version = items[0]?.metadata.resourceVersion;
          failures = 0;
          yield { type: "replaced", items, resourceVersion };
        } catch (error) {
          if (signal.aborted) return;
          yield { type: "failed", error };
          await sleep(clock, backoff(++failures, 100, 30_000), signal);
          follower.changed = true;
        }
      }
    } finally {
      if (followers.delete(follower) && followers.size === 0) this.#followers.delete(keyOf(ref));
    }
  }

  stop(): void {
    this.#running.abort();
  }

  async #run(): Promise<void> {
    for await (const event of follow({ ...this.#feed, changesOnly: true }, this.#running.signal)) {
      if (event.type === "applied" || event.type === "deleted") {
        const { metadata } = event.object;
        for (const follower of this.#followers.get(keyOf(metadata)) ?? [])
          if (isNewer(metadata.resourceVersion, follower.version ?? "")) this.#notify(follower);
      } else if (event.type === "replaced" || (event.type === "failed" && this.#state !== "watching")) {
        // A new list may have skipped any change.
        this.#state = event.type === "failed" ? { failure: event.error } : "watching";
        for (const followers of this.#followers.values()) for (const follower of followers) this.#notify(follower);
      }
    }
  }

  #notify(follower: Follower): void {
    follower.changed = true;
    follower.wake?.();
  }
}
