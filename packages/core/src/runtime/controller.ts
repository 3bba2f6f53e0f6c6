import { messageOf } from "../api/errors.ts";
import { valueAt } from "../api/json.ts";
import { beside, keyOf, Label, labelOf, refOf } from "../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { isStoreError } from "../store/errors.ts";
import type { Cache } from "./cache.ts";
import { Client } from "./client.ts";
import type { Clock } from "./clock.ts";
import { type EventInput, recordEvent } from "./events.ts";
import { LabelShard, watchFilterOf } from "./label-shard.ts";
import { type Logger, withFields } from "./logger.ts";
import type { Metrics } from "./metrics.ts";
import type { RESTMapper } from "./rest-mapper.ts";
import type { Shard } from "./shards.ts";
import { Subscriber } from "./topics.ts";
import { done, type Outcome, WorkQueue } from "./work-queue.ts";

/** The context of one reconcile of one object. */
export interface ReconcileContext {
  objects: Client;
  types: RESTMapper;
  clock: Clock;
  log: Logger;
  /** Aborted when the manager loses its lease or cannot wait any longer to stop. */
  signal: AbortSignal;
  /**
   * Aborts `signal` if the lease has expired. Call it between an `await` and a change outside the store, because a
   * process that was suspended resumes its work before its timers fire.
   */
  checkLease(this: void): void;
  /** Queues another reconcile of this object. */
  subscriber: Subscriber;
  event(input: EventInput): Promise<void>;
}

export interface Controller<T extends KubeObject = KubeObject> {
  name: string;
  type: ResourceType<T>;
  /** Concurrent reconciles for each cluster: 16 unless set. Clusters never wait for each other. */
  concurrency?: number;
  /** The least time between two reconciles of one object, for controllers that read many others. */
  restMs?: number;
  /** An object whose reconcile lists more objects than this rests longer, in proportion: 100 unless set. */
  ordinaryBreadth?: number;
  /** If the manager is limited to some clusters, also reconcile the objects of their namespaces that are in none. */
  takesSpares?: boolean;
  /** Works from current state, never from what changed. A throw is retried with backoff. */
  reconcile(object: T, ctx: ReconcileContext): Promise<Outcome>;
  /** Called when the object with this key is gone or out of scope, to drop any state kept for it. */
  forget?(key: string): void;
  /** Called after the last reconcile has ended. */
  close?(): Promise<void> | void;
}

export interface Runtime extends Shard {
  cache: Cache;
  types: RESTMapper;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
  checkLease: () => void;
  /** The cluster that an object is or belongs to, if it names one. */
  clusterOf(object: KubeObject): { type: ResourceType; ref: ObjectRef } | undefined;
  /** Act on these clusters and no others. */
  clusters?: readonly ObjectRef[];
  /** With `watchFilter`, on a store that several managers can share. */
  labelShard?: LabelShard;
  metrics?: Metrics;
}

export interface RunningController {
  readonly idle: boolean;
  readonly queueDepth: number;
  /** The cached objects that are in this controller's scope. */
  objects(): KubeObject[];
  /** Resolves when the running reconciles have ended. */
  stop(): Promise<void>;
}

const ORDINARY_BREADTH = 100;

/** Another shard's manager leaves out an object that has the label of one of our clusters, so the label is corrected. */
async function correctLabel(objects: Client, type: ResourceType, object: KubeObject, cluster: string): Promise<void> {
  const label = labelOf(object, Label.clusterName);
  if (label === undefined || label === cluster || typeof valueAt(object, ["spec", "clusterName"]) !== "string") return;
  await objects.patch(type, object, { metadata: { labels: { [Label.clusterName]: cluster } } });
}

/**
 * Returns the function that ends the reconcile, or undefined if the object is not this manager's at present. A cluster's
 * label counts for all its objects, so that no cluster is ever split between two managers.
 */
async function beginInShard(
  runtime: Runtime,
  { objects, subscriber }: Pick<ReconcileContext, "objects" | "subscriber">,
  type: ResourceType,
  object: KubeObject,
): Promise<(() => void) | undefined> {
  const { watchFilter, labelShard, types } = runtime;
  const nothing = () => {};
  if (watchFilter === undefined) return nothing;
  const cluster = runtime.clusterOf(object);
  const served = cluster && (await types.resolve(cluster.type));
  const filter = served && (await objects.view(cluster.type, cluster.ref, watchFilterOf));
  if (!cluster || filter === undefined) return watchFilterOf(object) === watchFilter ? nothing : undefined;
  if (filter === watchFilter) return labelShard ? labelShard.begin(cluster.type, cluster.ref, subscriber) : nothing;
  if (labelShard) await correctLabel(objects, type, object, cluster.ref.name);
  return undefined;
}

/** Conflicts are normal with optimistic concurrency, so they are logged as errors only if they keep happening. */
const isRoutine = (error: unknown, failures: number) =>
  failures < 5 && isStoreError(error, "Conflict", "AlreadyExists", "NotFound");

export function startController<T extends KubeObject>(controller: Controller<T>, runtime: Runtime): RunningController {
  const { cache, types, clock, signal, checkLease, metrics } = runtime;
  const { name, type } = controller;
  const log = withFields(runtime.log, { controller: name });
  const recorder = { store: cache.store, clock, log, component: `ironherd-${name}`, signal };
  const clusters = runtime.clusters && new Set(runtime.clusters.map(keyOf));
  const clusterKeyOf = (object: KubeObject) => keyOf(runtime.clusterOf(object)?.ref ?? beside(object, ""));
  const namespaces = new Set(runtime.clusters?.map(({ namespace }) => namespace) ?? [runtime.namespace]);
  const isSpare = (object: KubeObject) =>
    !runtime.clusterOf(object) && (!type.namespaced || namespaces.has(object.metadata.namespace));
  const isInScope = (object: KubeObject) =>
    !clusters || clusters.has(clusterKeyOf(object)) || (controller.takesSpares && isSpare(object));
  const subscribers = new Map<string, Subscriber>();
  const admitted = new Set<string>();
  const cached = (key: string) => cache.running(type, refOf(key))?.indexer.get(refOf(key));

  // Outside `work`, where the callback would keep the first reconcile's object and context in memory.
  const newSubscriber = (key: string) => new Subscriber(() => queue.add(key));

  async function work(key: string): Promise<Outcome> {
    const subscriber = subscribers.get(key) ?? newSubscriber(key);
    subscribers.set(key, subscriber);
    subscriber.clear();

    const object = (await cache.informer(type, refOf(key)).synced()).get(refOf(key));
    const objects = new Client(cache, signal, subscriber);
    const inScope = object !== undefined && isInScope(object);
    if (!inScope) subscribers.delete(key);
    const end = inScope && (await beginInShard(runtime, { objects, subscriber }, type, object));
    if (!end) {
      admitted.delete(key);
      controller.forget?.(key);
      return done;
    }
    admitted.add(key);
    const event = (input: EventInput) => {
      metrics?.event(name, input.type, input.reason);
      return recordEvent(recorder, object, input);
    };
    const objectLog = withFields(log, { object: key });
    const ctx = { objects, log: objectLog, event, types, clock, signal, checkLease, subscriber };
    const startedAt = clock.now();
    let outcome: Outcome | undefined;
    try {
      return (outcome = await controller.reconcile(object, ctx));
    } finally {
      end();
      metrics?.pass(name, outcome?.kind ?? "error", clock.now() - startedAt);
    }
  }

  const queue = new WorkQueue({
    clock,
    work,
    concurrency: controller.concurrency ?? 16,
    restMs: controller.restMs,
    // A reconcile of ten times the Machines costs ten times as much, and a big pool changes for ten times as long.
    weightOf: (key) =>
      Math.max(1, (subscribers.get(key)?.breadth ?? 0) / (controller.ordinaryBreadth ?? ORDINARY_BREADTH)),
    laneOf(key) {
      const object = cached(key);
      return object ? clusterKeyOf(object) : "";
    },
    onError(key, error, failures) {
      if (!signal.aborted) log[isRoutine(error, failures) ? "debug" : "error"]({ object: key }, messageOf(error));
    },
  });

  const informers = new Set([...namespaces].map((namespace) => cache.informer(type, { namespace })));
  for (const informer of informers) informer.indexer.listen((key) => queue.add(key));

  return {
    get idle() {
      return queue.idle && ![...informers].some(({ listing }) => listing);
    },
    get queueDepth() {
      return queue.depth;
    },
    objects: () => [...admitted].flatMap((key) => cached(key) ?? []),
    async stop() {
      await queue.stop();
      for (const subscriber of subscribers.values()) subscriber.clear();
    },
  };
}
