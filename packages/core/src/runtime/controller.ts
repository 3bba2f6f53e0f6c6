import { messageOf } from "../api/errors.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { beside, keyOf, type KubeObject, type ObjectRef, refOf, type ResourceType } from "../api/object.ts";
import { isStoreError } from "../store/errors.ts";
import type { Cache } from "./cache.ts";
import type { Clock } from "./clock.ts";
import { type Occurrence, recordEvent } from "./events.ts";
import { type Logger, withFields } from "./logger.ts";
import { Objects } from "./objects.ts";
import { Subscriber } from "./topics.ts";
import type { Types } from "./types.ts";
import { done, type Outcome, WorkQueue } from "./work-queue.ts";

/** What one turn of a controller on one object has to work with. */
export interface Pass {
  objects: Objects;
  types: Types;
  clock: Clock;
  log: Logger;
  /** Aborted when the manager loses its lease or cannot wait any longer to stop. */
  signal: AbortSignal;
  /** Gives this object another turn. */
  subscriber: Subscriber;
  event(occurrence: Occurrence): Promise<void>;
}

export interface Controller<T extends KubeObject = KubeObject> {
  name: string;
  type: ResourceType<T>;
  /** Objects of one cluster at work at once: 16 unless set. Clusters never wait for each other. */
  concurrency?: number;
  /** The least time between two passes over one object, for controllers that read many others. */
  restMs?: number;
  /** Works from current state, never from what changed. A throw is retried with backoff. */
  reconcile(object: T, pass: Pass): Promise<Outcome>;
  /** The object with this key is gone: drop whatever was remembered about it. */
  forget?(key: string): void;
  /** The last pass has ended. */
  close?(): Promise<void> | void;
}

export interface Runtime {
  cache: Cache;
  types: Types;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
  /** Act on these clusters and no others. */
  clusters?: readonly ObjectRef[];
  /** Act on this namespace and no other. */
  namespace?: string;
}

export interface RunningController {
  readonly idle: boolean;
  /** Resolves when the passes under way have ended. */
  stop(): Promise<void>;
}

const clusterKeyOf = (object: KubeObject) => keyOf(beside(object, clusterNameOf(object) ?? ""));

/** Losing a race is how optimistic writes work, and no news until it keeps happening. */
const isRoutine = (error: unknown, failures: number) =>
  failures < 5 && isStoreError(error, "Conflict", "AlreadyExists", "NotFound");

export function startController<T extends KubeObject>(controller: Controller<T>, runtime: Runtime): RunningController {
  const { cache, types, clock, signal } = runtime;
  const { name, type } = controller;
  const log = withFields(runtime.log, { controller: name });
  const recorder = { store: cache.store, clock, log, component: `ironherd-${name}`, signal };
  const clusters = runtime.clusters && new Set(runtime.clusters.map(keyOf));
  const subscribers = new Map<string, Subscriber>();

  async function work(key: string): Promise<Outcome> {
    const subscriber = subscribers.get(key) ?? new Subscriber(() => queue.add(key));
    subscribers.set(key, subscriber);
    subscriber.clear();

    const object = (await cache.informer(type, refOf(key)).synced()).get(refOf(key));
    if (!object || (clusters && !clusters.has(clusterKeyOf(object)))) {
      subscribers.delete(key);
      controller.forget?.(key);
      return done;
    }
    return controller.reconcile(object, {
      objects: new Objects(cache, signal, subscriber),
      log: withFields(log, { object: key }),
      event: (occurrence) => recordEvent(recorder, object, occurrence),
      types,
      clock,
      signal,
      subscriber,
    });
  }

  const queue = new WorkQueue({
    clock,
    work,
    concurrency: controller.concurrency ?? 16,
    restMs: controller.restMs,
    laneOf(key) {
      const object = cache.running(type, refOf(key))?.mirror.get(refOf(key));
      return object ? clusterKeyOf(object) : "";
    },
    onError(key, error, failures) {
      if (!signal.aborted) log[isRoutine(error, failures) ? "debug" : "error"]({ object: key }, messageOf(error));
    },
  });

  const namespaces = runtime.clusters?.map(({ namespace }) => namespace) ?? [runtime.namespace];
  const informers = new Set(namespaces.map((namespace) => cache.informer(type, { namespace })));
  for (const informer of informers) informer.mirror.listen((key) => queue.add(key));

  return {
    get idle() {
      return queue.idle && ![...informers].some(({ listing }) => listing);
    },
    async stop() {
      await queue.stop();
      for (const subscriber of subscribers.values()) subscriber.clear();
    },
  };
}
