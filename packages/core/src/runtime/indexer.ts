import { isNewer, keyOf } from "../api/meta.ts";
import type { KubeObject, ObjectRef } from "../api/object.ts";
import { type Subscriber, Topics, type View } from "./topics.ts";

/** The values under which an object can be found. Define it once: each function gets an index of its own. */
export type Index<T> = (object: T) => readonly (string | undefined)[];

/** Everything in a namespace, under the value `EVERYTHING`. */
export const EVERYTHING = "*";
export const inNamespace: Index<KubeObject> = () => [EVERYTHING];

interface Indexed<T> {
  /** By value, and then by key. An object keeps its place when it changes, so a bucket stays almost sorted. */
  buckets: Map<string, Map<string, T>>;
  topics: Topics<T>;
}

const bucketsOf = <T extends KubeObject>(index: Index<T>, object: T | undefined) =>
  object
    ? index(object).flatMap((value) => (value ? [keyOf({ namespace: object.metadata.namespace, name: value })] : []))
    : [];

/**
 * The cached objects of one kind, fed by the watch and by the replies to our own calls. Either can arrive first, so an
 * object is only ever replaced by a later version.
 */
export class Indexer<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  /** The last known version of each deleted object, by UID, so that a lagging watch cannot bring it back. */
  readonly #evicted = new Map<string, string>();
  readonly #indexes = new Map<Index<T>, Indexed<T>>();
  readonly #topics = new Topics<T>();
  readonly #listeners = new Set<(key: string) => void>();
  /** The watch has delivered every change up to this version. */
  #watermark = "";

  /** One of our own writes that the watch has yet to deliver. */
  #expected: { resourceVersion: string; sentAt: number } | undefined;
  #freshAt = -Infinity;

  /** Every change from before this time is cached, since the watch has delivered a write that was sent then. */
  get freshAt(): number {
    return this.#freshAt;
  }

  expect(resourceVersion: string, sentAt: number): void {
    if (isNewer(resourceVersion, this.#watermark)) this.#expected ??= { resourceVersion, sentAt };
    else this.#freshAt = Math.max(this.#freshAt, sentAt);
  }

  get size(): number {
    return this.#objects.size;
  }

  get inUse(): boolean {
    return this.#topics.inUse || this.#listeners.size > 0;
  }

  get(ref: ObjectRef, subscriber?: Subscriber, view?: View<T>): T | undefined {
    this.#topics.subscribe(keyOf(ref), subscriber, view);
    return this.#objects.get(keyOf(ref));
  }

  /** The objects of a namespace that an index lists under a value, given as `name`. */
  select(index: Index<T>, bucket: ObjectRef, subscriber?: Subscriber, view?: View<T>): T[] {
    const { buckets, topics } = this.#indexed(index);
    topics.subscribe(keyOf(bucket), subscriber, view);
    const found = [...(buckets.get(keyOf(bucket))?.values() ?? [])];
    if (subscriber) subscriber.breadth = Math.max(subscriber.breadth, found.length);
    return found;
  }

  values(): T[] {
    return [...this.#objects.values()];
  }

  /** Calls the listener for every cached object, and then for every change. */
  listen(listener: (key: string) => void): void {
    this.#listeners.add(listener);
    for (const key of this.#objects.keys()) listener(key);
  }

  /** Caches an object that the store returned to one of our own calls. */
  learn(object: T): void {
    if (isNewer(object.metadata.resourceVersion, this.#watermark)) this.#offer(object);
  }

  /** Removes an object that one of our own calls found to be gone. */
  evict({ metadata }: KubeObject): void {
    if (this.#objects.get(keyOf(metadata))?.metadata.uid !== metadata.uid) return;
    this.#evicted.set(metadata.uid, metadata.resourceVersion);
    this.#set(keyOf(metadata), undefined);
  }

  applied(object: T): void {
    this.advance(object.metadata.resourceVersion);
    this.#offer(object);
  }

  deleted({ metadata }: T): void {
    this.advance(metadata.resourceVersion);
    this.#evicted.delete(metadata.uid);
    if (this.#objects.get(keyOf(metadata))?.metadata.uid === metadata.uid) this.#set(keyOf(metadata), undefined);
  }

  advance(resourceVersion: string): void {
    this.#watermark = resourceVersion;
    const expected = this.#expected;
    this.#expected = undefined;
    if (expected) this.expect(expected.resourceVersion, expected.sentAt);
  }

  /** Replaces the contents with a list. Objects that we wrote while the list was in flight are newer, and stay. */
  replace(items: readonly T[], resourceVersion: string): void {
    const restoredFromBackup = isNewer(this.#watermark, resourceVersion);
    const listed = new Set(items.map(({ metadata }) => metadata.uid));
    const isGone = (uid: string, version: string) =>
      restoredFromBackup || (!listed.has(uid) && !isNewer(version, resourceVersion));
    for (const [uid, version] of this.#evicted) if (isGone(uid, version)) this.#evicted.delete(uid);
    for (const [key, { metadata }] of this.#objects) {
      if (isGone(metadata.uid, metadata.resourceVersion)) this.#set(key, undefined);
    }
    for (const item of items) this.#offer(item);
    this.advance(resourceVersion);
  }

  #offer(object: T): void {
    const { uid, resourceVersion } = object.metadata;
    const key = keyOf(object.metadata);
    const held = this.#objects.get(key)?.metadata.resourceVersion ?? "";
    if (!this.#evicted.has(uid) && isNewer(resourceVersion, held)) this.#set(key, object);
  }

  #set(key: string, after: T | undefined): void {
    const before = this.#objects.get(key);
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);

    for (const [index, indexed] of this.#indexes) this.#reindex(index, indexed, key, before, after);
    this.#topics.publish(key, before, after);
    for (const listener of this.#listeners) listener(key);
  }

  #reindex(
    index: Index<T>,
    { buckets, topics }: Indexed<T>,
    key: string,
    before: T | undefined,
    after: T | undefined,
  ): void {
    const [left, joined] = [bucketsOf(index, before), bucketsOf(index, after)];
    for (const name of new Set([...left, ...joined])) {
      const bucket = buckets.get(name) ?? new Map<string, T>();
      const was = left.includes(name) ? before : undefined;
      const is = joined.includes(name) ? after : undefined;
      if (is) bucket.set(key, is);
      else bucket.delete(key);
      if (bucket.size > 0) buckets.set(name, bucket);
      else buckets.delete(name);
      topics.publish(name, was, is);
    }
  }

  #indexed(index: Index<T>): Indexed<T> {
    let indexed = this.#indexes.get(index);
    if (!indexed) {
      indexed = { buckets: new Map(), topics: new Topics() };
      for (const [key, object] of this.#objects) this.#reindex(index, indexed, key, undefined, object);
      this.#indexes.set(index, indexed);
    }
    return indexed;
  }
}
