import { setMaxListeners } from "node:events";
import { messageOf } from "../api/errors.ts";
import { ConfigMap, Secret } from "../api/kinds/builtin.ts";
import { qualifiedKind, sameKind } from "../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { isStoreError } from "../store/errors.ts";
import type { Exclusions, Scope, Store } from "../store/store.ts";
import type { Cancel, Clock } from "./clock.ts";
import { Informer } from "./informer.ts";
import type { Logger } from "./logger.ts";
import { RefreshQueue } from "./refresh-queue.ts";
import { SharedWatch } from "./shared-watch.ts";

export interface CacheOptions {
  store: Store;
  clock: Clock;
  log: Logger;
  /** Watch namespace by namespace, as each is asked for, and not all at once. */
  byNamespace?: boolean;
  /** For a kind of which only some objects are needed: which others to leave out. */
  exclusionsOf?(type: ResourceType): (() => Promise<Exclusions>) | undefined;
}

/** Secrets and ConfigMaps are watched by name, because a cluster holds many that Ironherd never reads. */
const watchedSingly = (type: ResourceType) => sameKind(type, Secret) || sameKind(type, ConfigMap);

/** Each watch keeps a connection, and a cluster needs about seven. */
const MOST_SINGLE_WATCHES = 32;
const SWEEP_MS = 60_000;

const MOST_NAMESPACES = 20;

/**
 * Whether to watch these clusters namespace by namespace. On Kubernetes the user may have no right to other namespaces.
 * In the embedded store each watch reads the history of its whole kind, so many namespaces share one.
 */
export const isWatchedByNamespace = (store: Store, clusters: readonly ObjectRef[]) =>
  store.home !== "embedded" || new Set(clusters.map(({ namespace }) => namespace)).size <= MOST_NAMESPACES;

/** The informers of one store. Each starts when it is first needed. */
export class Cache {
  readonly store: Store;
  /** Another cache of the same store in this process. An object that both hold is then in memory once. */
  peer: (() => Cache | undefined) | undefined;
  readonly #options: CacheOptions;
  readonly #informers = new Map<string, Informer<KubeObject>>();
  /** For each watch of a single object: whether it has had no reader since the last sweep. */
  readonly #unread = new Map<string, boolean>();
  /** By kind and namespace: how many objects have been watched by name, and the watch that the later ones share. */
  readonly #named = new Map<string, { count: number; watch?: SharedWatch<KubeObject> }>();
  readonly #refreshes = new Map<string, RefreshQueue>();
  #cancelSweep: Cancel | undefined;
  readonly #stopping = new AbortController();

  constructor(options: CacheOptions) {
    this.store = options.store;
    this.#options = options;
    setMaxListeners(0, this.#stopping.signal);
  }

  informer<T extends KubeObject>(type: ResourceType<T>, of: Scope): Informer<T> {
    if (this.#stopping.signal.aborted) throw new Error(`no longer watching ${this.store.location}`);
    const { id, scope } = this.#locate(type, of);
    if (scope.name !== undefined) this.#sweepLater(id);
    const running = this.running(type, of);
    if (running) return running;

    const { store, clock, log } = this.#options;
    const exclusions = this.#options.exclusionsOf?.(type);
    const onFailure = (error: unknown) => {
      // A provider's CRDs need not be installed.
      const level = isStoreError(error, "NotFound") ? "debug" : "warn";
      log[level]({ kind: type.kind, ...scope }, `cannot watch: ${messageOf(error)}`);
    };
    const { namespace, name } = scope;
    const shared = name !== undefined && this.#sharedWatch(type, namespace);
    const events = shared ? (signal: AbortSignal) => shared.follow({ namespace, name }, signal) : undefined;
    const fromPeer = (ref: ObjectRef) => this.peer?.()?.running(type, ref)?.indexer.get(ref);
    const informer = new Informer({ store, clock, type, scope, exclusions }, { onFailure, events, fromPeer });
    this.#informers.set(id, informer as unknown as Informer<KubeObject>);
    return informer;
  }

  running<T extends KubeObject>(type: ResourceType<T>, of: Scope): Informer<T> | undefined {
    return this.#informers.get(this.#locate(type, of).id) as Informer<T> | undefined;
  }

  /** Lists every kind again, and blocks readers until then. */
  relist(): void {
    for (const [id, informer] of this.#informers) if (!this.#unread.has(id)) informer.relist();
  }

  /** Lists the kinds that have exclusions again. */
  applyExclusions(options: { blocking: boolean }): void {
    for (const informer of this.#informers.values()) if (informer.hasExclusions) informer.relist(options);
  }

  stop(): void {
    this.#stopping.abort();
    this.#cancelSweep?.();
    for (const informer of this.#informers.values()) informer.stop();
    for (const { watch } of this.#named.values()) watch?.stop();
  }

  #sharedWatch<T extends KubeObject>(type: ResourceType<T>, of: string | undefined): SharedWatch<T> | undefined {
    const { store, clock, byNamespace } = this.#options;
    const scope = byNamespace ? { namespace: of } : {};
    const id = `${type.kind}/${scope.namespace}`;
    const named = this.#named.get(id) ?? { count: 0 };
    this.#named.set(id, named);
    if (++named.count > MOST_SINGLE_WATCHES) named.watch ??= new SharedWatch<KubeObject>({ store, clock, type, scope });
    return named.watch as SharedWatch<T> | undefined;
  }

  /** Whether the cache provably has every change from before this time. */
  isFresh(type: ResourceType, of: Scope, at: number): boolean {
    const freshAt = this.running(type, of)?.indexer.freshAt ?? -Infinity;
    // A time in the future is from before the clock was set back.
    return freshAt >= at && freshAt <= this.#options.clock.now();
  }

  /** `list` is given the exclusions for a list of the whole namespace, or nothing for a list of its own objects. */
  refresh(type: ResourceType, of: Scope, list: (all?: { exclude?: Exclusions }) => Promise<void>): Promise<void> {
    const id = `${qualifiedKind(type)}/${of.namespace}`;
    if (!this.#refreshes.has(id))
      this.#refreshes.set(
        id,
        new RefreshQueue(this.#options.clock, () => this.running(type, of)?.indexer.size ?? 0, this.#stopping.signal),
      );
    const askedAt = this.#options.clock.now();
    return this.#refreshes.get(id)!.run({
      isNeedless: () => this.isFresh(type, of, askedAt + 1),
      alone: () => list(),
      forAll: async () => list({ exclude: await this.#options.exclusionsOf?.(type)?.() }),
    });
  }

  /** Notes that a write was sent, and returns the function to call with the version that it made. */
  timeWrite(type: ResourceType, ref: Scope): (resourceVersion: string) => void {
    const sentAt = this.#options.clock.now();
    return (resourceVersion) => this.running(type, ref)?.indexer.expect(resourceVersion, sentAt);
  }

  #locate(type: ResourceType, { namespace, name }: Scope) {
    const byNamespace = type.namespaced && this.#options.byNamespace;
    const scope: Scope = watchedSingly(type) ? { namespace, name } : byNamespace ? { namespace } : {};
    return { scope, id: [qualifiedKind(type), type.version, scope.namespace, scope.name].join("/") };
  }

  #sweepLater(id: string): void {
    this.#unread.set(id, false);
    this.#cancelSweep ??= this.#options.clock.after(SWEEP_MS, () => this.#sweep());
  }

  #sweep(): void {
    for (const [id, unread] of this.#unread) {
      const informer = this.#informers.get(id)!;
      this.#unread.set(id, !informer.indexer.inUse);
      if (!unread || informer.indexer.inUse) continue;
      informer.stop();
      this.#informers.delete(id);
      this.#unread.delete(id);
    }
    this.#cancelSweep = this.#unread.size > 0 ? this.#options.clock.after(SWEEP_MS, () => this.#sweep()) : undefined;
  }
}
