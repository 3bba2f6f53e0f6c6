// The clusters of a manager with a watch filter. It reconciles one only while it holds its Lease, and releases that
// Lease only after the last reconcile has ended.

import { groupBy } from "../api/collections.ts";
import { messageOf } from "../api/errors.ts";
import { Label, labelOf, qualifiedKey, qualifiedKind, refOf, sameKind, typeOf } from "../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { ignoring } from "../store/errors.ts";
import type { Exclusions } from "../store/store.ts";
import { batch } from "./batch.ts";
import { Cache } from "./cache.ts";
import type { Cancel, Clock } from "./clock.ts";
import { ClusterLeases } from "./cluster-leases.ts";
import { type Division, excludesMore, exclusionsFor, hidesOwn } from "./exclusions.ts";
import type { Logger } from "./logger.ts";
import { Subscriber, Topics } from "./topics.ts";
import { done, type Outcome, wait, WorkQueue } from "./work-queue.ts";

export const watchFilterOf = (object: KubeObject) => labelOf(object, Label.watchFilter) ?? "";

export interface LabelShardOptions {
  cache: Cache;
  clock: Clock;
  log: Logger;
  leases: ClusterLeases;
  namespace: string | undefined;
  watchFilter: string;
  /** The kinds with the role "cluster". */
  kinds: readonly ResourceType[];
  /** The one among them whose name is in the label of its parts. */
  clusterKind: ResourceType;
}

interface Held {
  /** Reconciles may begin. */
  open: boolean;
  running: number;
}

const EARLIER_TERMS = "*";
const HANDOVER_POLL_MS = 1_000;
/** Excluding more costs a list of everything else, and only saves memory. */
const NARROW_AFTER_MS = 30_000;

export class LabelShard {
  readonly #options: LabelShardOptions;
  readonly #queue: WorkQueue;
  readonly #held = new Map<string, Held>();
  readonly #opened = new Topics<never>();
  /** Clusters that arrive together share one list. */
  readonly #include: (handedOver: boolean, signal: AbortSignal) => Promise<void>;
  #exclusions: Exclusions | undefined;
  #cancelNarrowing: Cancel | undefined;
  #stopped = false;

  constructor(options: LabelShardOptions) {
    const { cache, clock, log, kinds, namespace } = (this.#options = options);
    const include = async (handedOver: boolean[]) => {
      const division = await this.#division();
      if (handedOver.includes(true) || (this.#exclusions && hidesOwn(this.#exclusions, division))) {
        this.#exclusions = exclusionsFor(division);
        cache.relist();
      }
      return () => {};
    };
    this.#include = batch(include, { clock, idleMs: 50, maxMs: 2_000, maxItems: Infinity });
    this.#queue = new WorkQueue({
      clock,
      concurrency: 100,
      work: (key) => (key === EARLIER_TERMS ? this.#queueEarlier() : this.#reconcile(key)),
      onError(key, error, failures) {
        log[failures < 3 ? "debug" : "error"]({ object: key }, `cannot update its Lease: ${messageOf(error)}`);
      },
    });
    this.#queue.add(EARLIER_TERMS);
    for (const kind of kinds)
      cache.informer(kind, { namespace }).indexer.listen((key) => this.#queue.add(qualifiedKey(kind, refOf(key))));
  }

  get idle(): boolean {
    return this.#queue.idle;
  }

  /** What the cache leaves out of the kinds that are parts of clusters. */
  async exclusions(): Promise<Exclusions> {
    const first = this.#exclusions ?? exclusionsFor(await this.#division());
    return (this.#exclusions ??= first);
  }

  /** Returns the function that ends a reconcile of a cluster's object. Undefined if it must wait to be woken. */
  begin(kind: ResourceType, ref: ObjectRef, subscriber: Subscriber): (() => void) | undefined {
    const key = qualifiedKey(kind, ref);
    const held = this.#held.get(key);
    if (!held?.open) return void this.#opened.subscribe(key, subscriber);
    held.running++;
    return () => {
      if (--held.running === 0 && !held.open) this.#queue.add(key);
    };
  }

  stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelNarrowing?.();
    return this.#queue.stop();
  }

  /** Clusters may have been deleted while no manager of this shard ran. */
  async #queueEarlier(): Promise<Outcome> {
    for (const key of await this.#options.leases.clusters()) {
      if (!this.#held.has(key)) this.#held.set(key, { open: false, running: 0 });
      this.#queue.add(key);
    }
    return done;
  }

  async #reconcile(key: string): Promise<Outcome> {
    const { cache, leases, kinds, watchFilter } = this.#options;
    const [kindName, name = ""] = key.split(" ");
    const kind = kinds.find((one) => qualifiedKind(one) === kindName);
    const cluster = kind && (await cache.informer(kind, refOf(name)).synced()).get(refOf(name));
    const held = this.#held.get(key);
    if (cluster && watchFilterOf(cluster) === watchFilter) return held?.open ? done : this.#acquire(key);

    if (held) {
      held.open = false;
      if (held.running > 0) return done;
      await leases.release(key, { exists: cluster !== undefined });
      this.#held.delete(key);
    }
    this.#narrowLater();
    return done;
  }

  async #acquire(key: string): Promise<Outcome> {
    const { leases, log } = this.#options;
    // Recorded first, so that a Lease whose reply is lost is released all the same.
    const held = this.#held.get(key) ?? { open: false, running: 0 };
    this.#held.set(key, held);
    const result = await leases.acquire(key);
    if (result === "heldByAnother") return wait(HANDOVER_POLL_MS);
    await this.#include(result === "handedOver", new AbortController().signal);
    if (result === "handedOver") log.info({ object: key }, "taken over from another shard");
    held.open = true;
    this.#opened.publish(key, undefined, undefined);
    return done;
  }

  async #division(): Promise<Division> {
    const { cache, kinds, clusterKind, namespace, watchFilter } = this.#options;
    const listed = kinds.map((kind) => cache.informer(kind, { namespace }).synced().catch(ignoring("NotFound")));
    const all = (await Promise.all(listed)).flatMap((indexer) => indexer?.values() ?? []);
    const roleOf = (object: KubeObject) => {
      const isOwn =
        watchFilterOf(object) === watchFilter || this.#held.has(qualifiedKey(typeOf(object), object.metadata));
      return `${isOwn ? "own" : "other"} ${sameKind(typeOf(object), clusterKind) ? "cluster" : "maker"}`;
    };
    const group = groupBy(all, roleOf);
    const refs = (role: string) => group(role).map(({ metadata }) => metadata);
    return { own: refs("own cluster"), others: refs("other cluster"), makers: refs("own maker") };
  }

  #narrowLater(): void {
    const { cache, clock } = this.#options;
    const narrow = async () => {
      this.#cancelNarrowing = undefined;
      const division = await this.#division();
      const wanted = exclusionsFor(division);
      if (!this.#exclusions || !excludesMore(wanted, this.#exclusions)) return;
      const blocking = hidesOwn(this.#exclusions, division);
      this.#exclusions = wanted;
      cache.applyExclusions({ blocking });
    };
    if (!this.#stopped) this.#cancelNarrowing ??= clock.after(NARROW_AFTER_MS, () => void narrow().catch(() => {}));
  }
}
