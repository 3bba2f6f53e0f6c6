import { applyMergePatch, equal, type Fields, mergePatchBetween, nonEmpty } from "../api/json.ts";
import { hasFinalizer, isDeleting } from "../api/meta.ts";
import type { Draft, KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { type LabelSelector, matchesSelector } from "../api/selector.ts";
import { isStoreError } from "../store/errors.ts";
import { type Exclusions, listAll, type ListOptions, pinnedTo, within } from "../store/store.ts";
import type { Cache } from "./cache.ts";
import { EVERYTHING, type Index, inNamespace } from "./indexer.ts";
import { inParallel } from "./parallel.ts";
import type { Subscriber, View } from "./topics.ts";

/** Some objects of one kind: where the cache lists them, and how to ask the store for them. */
export interface Query<T> {
  index: Index<T>;
  /** The namespace, and the index's value as `name`. */
  bucket: ObjectRef;
  /** One list request is sent for each. Without any, the whole namespace is listed. */
  selectors?: LabelSelector[];
  /** `confirm` lists nothing if the cache provably has every change from before this time. @internal */
  freshAt?: number;
}

/**
 * A controller's client. Reads come from the cache and are never older than this process's own writes. A change to
 * anything that a reconcile has read queues another reconcile. A write applies only to the version that was read.
 */
export class Client {
  readonly #cache: Cache;
  readonly #signal: AbortSignal | undefined;
  readonly #subscriber: Subscriber | undefined;
  /** By UID. */
  readonly #written = new Map<string, KubeObject>();
  /** Runs before each deletion, and can throw to prevent it. @internal */
  beforeDelete?: (type: ResourceType) => Promise<void> | undefined;

  /** @internal */
  constructor(cache: Cache, signal?: AbortSignal, subscriber?: Subscriber) {
    this.#cache = cache;
    this.#signal = signal;
    this.#subscriber = subscriber;
  }

  async get<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef): Promise<T | undefined> {
    return (await this.#indexer(type, ref)).get(within(type, ref), this.#subscriber);
  }

  /** Reads a part of an object. Only a change to that part queues another reconcile. */
  async view<T extends KubeObject, Part>(type: ResourceType<T>, ref: ObjectRef, view: View<T, Part>) {
    const object = (await this.#indexer(type, ref)).get(within(type, ref), this.#subscriber, view);
    return object && view(object);
  }

  /** The objects of a namespace that an index lists under a value, which is given as `name`. */
  async select<T extends KubeObject>(type: ResourceType<T>, index: Index<NoInfer<T>>, bucket: ObjectRef): Promise<T[]> {
    return (await this.#indexer(type, bucket)).select(index, within(type, bucket), this.#subscriber);
  }

  /** As `get`, but a cache miss is confirmed with the store. */
  async getConfirmed<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef): Promise<T | undefined> {
    return (await this.get(type, ref)) ?? this.fetch(type, ref);
  }

  /**
   * For steps that cannot be undone. `decide` reads the cache. If it returns any step, the queried objects are read
   * from the store, and it decides again.
   */
  async confirm<T extends KubeObject, Step>(
    type: ResourceType<T>,
    query: Query<NoInfer<T>>,
    decide: () => Promise<Step[]>,
  ): Promise<Step[]> {
    const isFresh = this.#cache.isFresh(type, query.bucket, query.freshAt ?? Infinity);
    const steps = await decide();
    if (steps.length === 0 || isFresh) return steps;
    await this.refresh(type, query);
    return decide();
  }

  /** Brings the cache up to date on the queried objects, including those that have gone. @internal */
  refresh<T extends KubeObject>(type: ResourceType<T>, query: Query<NoInfer<T>>): Promise<void> {
    const whole = { index: inNamespace, bucket: { namespace: query.bucket.namespace, name: EVERYTHING } };
    return this.#cache.refresh(type, query.bucket, (all) => this.#relist(type, all ? whole : query, all?.exclude));
  }

  async #relist<T extends KubeObject>(
    type: ResourceType<T>,
    { index, bucket, selectors = [{}] }: Query<T>,
    exclude?: Exclusions,
  ) {
    const indexer = await this.#indexer(type, bucket);
    for (const selector of selectors) {
      const items = await this.fetchAll(type, { namespace: bucket.namespace, selector: nonEmpty(selector), exclude });
      const listed = new Set(items.map(({ metadata }) => metadata.uid));
      const unlisted = indexer
        .select(index, within(type, bucket))
        .filter(({ metadata }) => !listed.has(metadata.uid) && matchesSelector(selector, metadata.labels));
      // An unlisted object may only have lost a label, so each is asked for by name.
      await inParallel(unlisted, ({ metadata }) => this.fetch(type, metadata));
    }
  }

  /** The object as this client last wrote it, if it has. @internal */
  lastWritten<T extends KubeObject>(object: T): T {
    return (this.#written.get(object.metadata.uid) as T | undefined) ?? object;
  }

  /** Reads from the store, and does not watch the object. For what is read only once, such as bootstrap data. */
  async fetch<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef): Promise<T | undefined> {
    const indexer = this.#cache.running(type, ref)?.indexer;
    const cached = indexer?.get(within(type, ref));
    const object = await this.#cache.store.get(type, ref, { signal: this.#signal });
    if (object) indexer?.learn(object);
    else if (cached) indexer?.evict(cached);
    return object;
  }

  /** As `fetch`, for many. */
  async fetchAll<T extends KubeObject>(
    type: ResourceType<T>,
    options: Pick<ListOptions, "namespace" | "name" | "selector" | "fields" | "exclude">,
  ) {
    const { items } = await listAll(this.#cache.store, type, { ...options, signal: this.#signal });
    const indexer = this.#cache.running(type, options)?.indexer;
    for (const item of items) indexer?.learn(item);
    return items;
  }

  create<T extends KubeObject>(type: ResourceType<T>, draft: Draft<NoInfer<T>>): Promise<T> {
    return this.#write(type, draft.metadata, () => this.#cache.store.create(type, draft, { signal: this.#signal }));
  }

  /** Applies a JSON merge patch, unless it would change nothing. */
  async patch<T extends KubeObject>(type: ResourceType<T>, object: T, patch: Fields): Promise<T> {
    const change = mergePatchBetween(object, applyMergePatch(object, patch));
    return change ? this.#patch(type, object, change as Fields) : object;
  }

  /** Replaces the status, unless it is unchanged. */
  async setStatus<T extends KubeObject & { status?: unknown }>(type: ResourceType<T>, object: T, status: T["status"]) {
    if (equal(object.status, status)) return object;
    const subresource = type.hasStatus ? "status" : undefined;
    return this.#patch(type, object, { status: mergePatchBetween(object.status, status) }, subresource);
  }

  /** Removes a finalizer. */
  async release<T extends KubeObject>(type: ResourceType<T>, object: T, finalizer: string): Promise<T> {
    if (!hasFinalizer(object, finalizer)) return object;
    const finalizers = nonEmpty(object.metadata.finalizers?.filter((name) => name !== finalizer)) ?? null;
    return this.#patch(type, object, { metadata: { finalizers } });
  }

  async delete<T extends KubeObject>(type: ResourceType<T>, object: T): Promise<void> {
    if (isDeleting(object)) return;
    await this.beforeDelete?.(type);
    const { metadata } = object;
    const options = { uid: metadata.uid, resourceVersion: metadata.resourceVersion, signal: this.#signal };
    const remaining = await this.#write(type, metadata, () => this.#cache.store.delete(type, metadata, options));
    if (!remaining) this.#cache.running(type, metadata)?.indexer.evict(object);
  }

  async #patch<T extends KubeObject>(type: ResourceType<T>, object: T, patch: Fields, subresource?: "status") {
    const { metadata } = object;
    const options = { subresource, signal: this.#signal };
    const onWritten = this.#cache.timeWrite(type, metadata);
    const written = await this.#write(type, metadata, () =>
      this.#cache.store.patch(type, metadata, pinnedTo(object, patch), options),
    );
    if (written.metadata.resourceVersion !== metadata.resourceVersion) onWritten(written.metadata.resourceVersion);
    return written;
  }

  async #write<T extends KubeObject, Result extends T | undefined>(
    type: ResourceType<T>,
    ref: ObjectRef,
    write: () => Promise<Result>,
  ): Promise<Result> {
    try {
      const object = await write();
      if (object) this.#written.set(object.metadata.uid, object);
      const indexer = this.#cache.running(type, ref)?.indexer;
      if (object && isDeleting(object) && !object.metadata.finalizers?.length) indexer?.evict(object);
      else if (object) indexer?.learn(object);
      return object;
    } catch (error) {
      // The object is fetched so that the retry does not wait for a watch that may be far behind.
      if (isStoreError(error, "Conflict", "AlreadyExists", "NotFound")) await this.fetch(type, ref);
      else if (!isStoreError(error) || error.reason === "Unavailable") this.#cache.running(type, ref)?.relist();
      throw error;
    }
  }

  #indexer<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef) {
    return this.#cache.informer(type, ref).synced();
  }
}

/** For a patch: the object's finalizers with one more. None can be added to an object that is being deleted. */
export const withFinalizer = (object: KubeObject, finalizer: string) =>
  isDeleting(object) || hasFinalizer(object, finalizer)
    ? undefined
    : [...(object.metadata.finalizers ?? []), finalizer];
