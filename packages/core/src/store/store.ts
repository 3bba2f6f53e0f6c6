import type { Duplex } from "node:stream";
import type { Fields } from "../api/json.ts";
import type { Draft, GroupKind, KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import type { LabelSelector } from "../api/selector.ts";

export interface CallOptions {
  signal?: AbortSignal;
}

/** Which objects of a kind. Without a namespace, those of all namespaces. */
export interface Scope {
  namespace?: string;
  name?: string;
}

/** Drops the namespace for a kind that has none. */
export const within = <S extends Scope>(type: ResourceType, scope: S): S =>
  type.namespaced ? scope : { ...scope, namespace: undefined };

/** Objects that a store may leave out: those in these namespaces, and those labelled with these clusters' names. */
export interface Exclusions {
  namespaces: readonly string[];
  clusters: readonly string[];
}

export interface ListOptions extends Scope, CallOptions {
  exclude?: Exclusions;
  selector?: LabelSelector;
  /** Exact values by dotted path, for the fields that the API server can select on. */
  fields?: Record<string, string>;
  limit?: number;
  /** From the previous page. */
  continue?: string;
}

export interface Page<T> {
  items: T[];
  /** A watch from this version delivers every change that the list does not include. */
  resourceVersion: string;
  continue?: string;
}

export interface WatchOptions extends Scope, CallOptions {
  /** An object that comes to be excluded is reported as deleted. */
  exclude?: Exclusions;
  resourceVersion: string;
  /** The store may leave out all of each object but its metadata. */
  metadataOnly?: boolean;
  /** Asks the server to end the stream after this long, so that a stream that outlasts it is known to be dead. */
  timeoutSeconds?: number;
}

export type WatchEvent<T> = { type: "applied" | "deleted"; object: T } | { type: "bookmark"; resourceVersion: string };

export interface WriteOptions extends CallOptions {
  /** Validate the write and return its result, but store nothing. */
  dryRun?: boolean;
  /** Refuse fields that the kind's schema would drop. */
  strict?: boolean;
}

export interface PatchOptions extends WriteOptions {
  subresource?: "status";
}

export interface DeleteOptions extends CallOptions {
  /** Preconditions: the call fails with a conflict unless they hold. */
  uid?: string;
  resourceVersion?: string;
}

export interface EvictOptions extends CallOptions {
  uid?: string;
  gracePeriodSeconds?: number;
}

export interface Catalog {
  types: ResourceType[];
  /** API versions that are announced but do not answer, as happens while an extension server is down. */
  silent: string[];
}

export interface Lock {
  /** For a lock that can be lost: aborted once `check` has found that another process could hold it. */
  lost?: AbortSignal;
  check?(): void;
  release(): void;
}

/** Stores objects as the Kubernetes API server and its garbage collector do. Calls fail with a `StoreError`. */
export interface Store {
  readonly home: "kubernetes" | "embedded";
  /** Names the store in messages. */
  readonly location: string;
  /** The namespace to use where the user names none. */
  readonly defaultNamespace: string;

  /** How the store serves a kind, in the version asked for or else its preferred one; undefined if it does not. */
  discover(kind: GroupKind & { version?: string }, options?: CallOptions): Promise<ResourceType | undefined>;

  /** Every kind whose objects can be listed, created and deleted, each in its preferred version. */
  catalog(options?: CallOptions): Promise<Catalog>;

  /** Undefined where there is no such object. */
  get<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options?: CallOptions): Promise<T | undefined>;

  /** Never older than a write that has returned. */
  list<T extends KubeObject>(type: ResourceType<T>, options?: ListOptions): Promise<Page<T>>;

  /** Changes after a resource version, in order. Fails as `Expired` once that version is compacted. */
  watch<T extends KubeObject>(type: ResourceType<T>, options: WatchOptions): AsyncIterable<WatchEvent<T>>;

  create<T extends KubeObject>(type: ResourceType<T>, draft: Draft<NoInfer<T>>, options?: WriteOptions): Promise<T>;

  /** A JSON merge patch. With `metadata.resourceVersion` in it, it applies to that version only. */
  patch<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, patch: Fields, options?: PatchOptions): Promise<T>;

  /** Returns the object while a finalizer keeps it, and undefined once it is gone. */
  delete<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options?: DeleteOptions): Promise<T | undefined>;

  /** Deletes a Pod unless a disruption budget forbids it, which fails as `Throttled`. Kubernetes only. */
  evict?(pod: ObjectRef, options?: EvictOptions): Promise<void>;

  /** Connects to a port of a Pod, until the stream is destroyed or the signal aborts. Kubernetes only. */
  forward?(pod: ObjectRef, port: number, options?: CallOptions): Promise<Duplex>;

  /** Takes a lock that is freed when its process dies. Undefined while another holds it. Embedded store only. */
  tryLock?(name: string): Lock | undefined;

  close(): Promise<void>;
}

/** Adds a precondition to a patch, so that it applies only to this version of the object. */
export const pinnedTo = ({ metadata: { resourceVersion } }: KubeObject, patch: Fields): Fields => ({
  ...patch,
  metadata: { ...(patch.metadata as Fields), resourceVersion },
});

const PAGE_SIZE = 500;

export async function listAll<T extends KubeObject>(
  store: Store,
  type: ResourceType<T>,
  options: Omit<ListOptions, "limit" | "continue"> = {},
): Promise<Page<T>> {
  let page = await store.list(type, { ...options, limit: PAGE_SIZE });
  const { items, resourceVersion } = page;
  while (page.continue) {
    page = await store.list(type, { ...options, limit: PAGE_SIZE, continue: page.continue });
    items.push(...page.items);
  }
  return { items, resourceVersion };
}
