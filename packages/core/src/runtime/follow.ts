import type { KubeObject, ResourceType } from "../api/object.ts";
import { isStoreError } from "../store/errors.ts";
import {
  type Exclusions,
  listAll,
  type Scope,
  type Store,
  type WatchEvent,
  type WatchOptions,
} from "../store/store.ts";
import { backoff, childOf, type Clock, sleep } from "./clock.ts";

export type FeedEvent<T> =
  | WatchEvent<T>
  | { type: "replaced"; items: readonly T[]; resourceVersion: string }
  | { type: "failed"; error: unknown };

export interface Feed<T extends KubeObject> {
  store: Store;
  clock: Clock;
  type: ResourceType<T>;
  scope: Scope;
  /** Tells only which objects change: lists are empty, and events may have only metadata. */
  changesOnly?: boolean;
  /** Asked before each list. The watch that follows it has the same exclusions. */
  exclusions?: () => Promise<Exclusions>;
}

/** No object can have this name. */
const NO_OBJECT = { name: "-" };
const WATCH_SECONDS = 60;
/** The server ends each watch on time, so one that stays silent for longer is a dead connection. */
export const SILENCE_MS = (WATCH_SECONDS + 5) * 1_000;
/** A watch that ends sooner than this was cut off, and counts as a failure. */
const HEALTHY_MS = 1_000;

/** One watch, until the server ends it or it falls silent. */
async function* watchOnce<T extends KubeObject>(
  feed: Feed<T>,
  from: Pick<WatchOptions, "resourceVersion" | "exclude">,
  signal: AbortSignal,
) {
  const { store, clock, type, scope } = feed;
  const { controller, unlink } = childOf(signal);
  let lastEventAt = clock.now();
  const checkSilence = () => {
    const remaining = lastEventAt + SILENCE_MS - clock.now();
    if (remaining > 0) cancel = clock.after(remaining, checkSilence);
    else controller.abort();
  };
  let cancel = clock.after(SILENCE_MS, checkSilence);
  try {
    const options = {
      ...scope,
      ...from,
      metadataOnly: feed.changesOnly,
      timeoutSeconds: WATCH_SECONDS,
      signal: controller.signal,
    };
    for await (const event of store.watch(type, options)) {
      lastEventAt = clock.now();
      yield event;
    }
  } catch (error) {
    if (!controller.signal.aborted) throw error;
  } finally {
    cancel();
    unlink();
    controller.abort();
  }
}

/** Lists, then watches from the list's version. Retries after every failure, until the signal is aborted. */
export async function* follow<T extends KubeObject>(feed: Feed<T>, signal: AbortSignal): AsyncGenerator<FeedEvent<T>> {
  const { store, clock, type, scope } = feed;
  let resourceVersion: string | undefined;
  let exclude: Exclusions | undefined;
  for (let failures = 0; !signal.aborted;) {
    let watchedFrom = Infinity;
    try {
      if (resourceVersion === undefined) {
        if (feed.exclusions) exclude = await feed.exclusions();
        const page = await listAll(store, type, { ...scope, ...(feed.changesOnly && NO_OBJECT), exclude, signal });
        resourceVersion = page.resourceVersion;
        yield { type: "replaced", items: page.items, resourceVersion };
      }
      watchedFrom = clock.now();
      for await (const event of watchOnce(feed, { resourceVersion, exclude }, signal)) {
        resourceVersion = event.type === "bookmark" ? event.resourceVersion : event.object.metadata.resourceVersion;
        yield event;
      }
    } catch (error) {
      if (signal.aborted) return;
      // A server that was restored from a backup calls our version too large, not expired.
      if (isStoreError(error, "Expired", "NotFound") || failures >= 3) resourceVersion = undefined;
      if (!isStoreError(error, "Expired")) yield { type: "failed", error };
    }
    failures = clock.now() - watchedFrom >= HEALTHY_MS ? 0 : failures + 1;
    if (failures > 0) await sleep(clock, backoff(failures, 100, 30_000), signal);
  }
}
