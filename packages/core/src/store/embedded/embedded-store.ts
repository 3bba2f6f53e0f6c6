import { dirname, join } from "node:path";
import { isInputError, messageOf } from "../../api/errors.ts";
import { type Fields, valueAt } from "../../api/json.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import type { Draft, GroupKind, KubeObject, ObjectRef, ResourceType } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { isStoreError, StoreError } from "../errors.ts";
import {
  type CallOptions,
  type DeleteOptions,
  type ListOptions,
  type Lock,
  type Page,
  type PatchOptions,
  type Store,
  type WatchEvent,
  type WatchOptions,
  within,
  type WriteOptions,
} from "../store.ts";
import { GroupCommit } from "./group-commit.ts";
import { tryLockFile } from "./lock-file.ts";
import { fileIdOf, IN_MEMORY } from "./sqlite.ts";
import { Tables } from "./tables.ts";
import { type RecentWrites, topicOf, WatchNotifier } from "./watch-notifier.ts";
import * as writes from "./writes.ts";

export interface EmbeddedOptions {
  /** The source of creation and deletion times. */
  now?: () => number;
  /** How many changes a watch may fall behind before it has to list again. */
  history?: number;
}

const WATCH_BATCH = 500;

const selects = ({ selector = {}, fields = {} }: ListOptions, object: KubeObject) =>
  matchesSelector(selector, object.metadata.labels) &&
  Object.entries(fields).every(([path, value]) => (valueAt(object, path.split(".")) ?? "") === value);

/** One SQLite file that behaves as an API server would. Processes that share it see each other's writes. */
export class EmbeddedStore implements Store {
  readonly home = "embedded";
  readonly defaultNamespace = "default";
  readonly location: string;
  /** The folder of the file; undefined for a store in memory. */
  readonly directory: string | undefined;
  readonly #tables: Tables;
  readonly #notifier: WatchNotifier;
  /** Undefined for a store in memory, which has no flush to share. */
  readonly #commits: GroupCommit | undefined;
  readonly #now: () => number;
  readonly #locksInMemory = new Set<string>();
  readonly #lockFiles = new Set<Required<Lock>>();
  readonly #isInPlace: () => boolean;
  #closed = false;

  /** Without a file, the store lives in memory. */
  constructor(file: string = IN_MEMORY, { now = Date.now, history = 10_000 }: EmbeddedOptions = {}) {
    this.directory = file === IN_MEMORY ? undefined : dirname(file);
    this.location = `the embedded store in ${this.directory ?? "memory"}`;
    this.#now = now;
    const seed = (tables: Tables) => void writes.create(tables, Namespace, { metadata: { name: "default" } }, now());
    this.#tables = this.#wrapErrors(() => new Tables(file, history, seed));
    const id = fileIdOf(file);
    this.#isInPlace = () => fileIdOf(file) === id;
    const onDisk = this.directory !== undefined;
    const head = this.#transact("read", {}, () => this.#tables.head());
    this.#notifier = new WatchNotifier(head, (revision) => this.#writesAfter(revision), id);
    this.#commits = onDisk ? new GroupCommit(this.#tables, (work) => this.#transact("write", {}, work)) : undefined;
  }

  async discover(kind: GroupKind & { version?: string }, options: CallOptions = {}) {
    const known = this.#transact("read", options, () => this.#tables.kind(kind));
    return kind.version && kind.version !== known?.version ? undefined : known;
  }

  async catalog(options: CallOptions = {}) {
    return { types: this.#transact("read", options, () => this.#tables.kinds()), silent: [] };
  }

  async get<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options: CallOptions = {}) {
    return this.#use(options, () => this.#tables.get(type, within(type, ref)) as T | undefined);
  }

  async list<T extends KubeObject>(type: ResourceType<T>, options: ListOptions = {}): Promise<Page<T>> {
    return this.#transact("read", options, () => {
      const { resourceVersion, after } = options.continue
        ? (JSON.parse(options.continue) as { resourceVersion: string; after: ObjectRef })
        : { resourceVersion: String(this.#tables.head()), after: undefined };
      const rows = this.#tables.page(type, within(type, options), after, options.limit ?? -1) as T[];
      const last = rows.length === options.limit ? rows.at(-1)?.metadata : undefined;
      return {
        items: rows.filter((object) => selects(options, object)),
        resourceVersion,
        continue: last && JSON.stringify({ resourceVersion, after: { namespace: last.namespace, name: last.name } }),
      };
    });
  }

  async *watch<T extends KubeObject>(type: ResourceType<T>, options: WatchOptions): AsyncGenerator<WatchEvent<T>> {
    for (let revision = Number(options.resourceVersion); ;) {
      const { changes, head } = this.#transact("read", options, () => {
        if (revision < this.#tables.horizon()) throw new StoreError("Expired", `revision ${revision} is too old`);
        const found = this.#tables.changesAfter(revision, type, within(type, options), WATCH_BATCH);
        return { changes: found, head: this.#tables.head() };
      });
      for (const change of changes) {
        revision = change.revision;
        yield { type: change.deleted ? "deleted" : "applied", object: change.object as T };
      }
      if (changes.length === WATCH_BATCH) continue;
      if (head > revision) yield { type: "bookmark", resourceVersion: String((revision = head)) };
      revision = await this.#notifier.after(topicOf(type, within(type, options).namespace), revision, options.signal);
    }
  }

  async create<T extends KubeObject>(type: ResourceType<T>, draft: Draft<T>, options: WriteOptions = {}) {
    return this.#write(options, () => writes.create(this.#tables, type, draft, this.#now()) as T);
  }

  async patch<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, patch: Fields, options: PatchOptions = {}) {
    const part = options.subresource ?? "main";
    const target = within(type, ref);
    return this.#write(options, () => writes.patch(this.#tables, type, target, patch, part, this.#now()) as T);
  }

  async delete<T extends KubeObject>(type: ResourceType<T>, ref: ObjectRef, options: DeleteOptions = {}) {
    return this.#write(options, () => {
      const object = this.#tables.get(type, within(type, ref));
      return object && (writes.remove(this.#tables, object, options, this.#now()) as T | undefined);
    });
  }

  tryLock(name: string): Lock | undefined {
    const { directory } = this;
    if (directory !== undefined) return this.#wrapErrors(() => this.#tryLockFile(join(directory, `${name}.lock`)));
    if (this.#locksInMemory.has(name)) return undefined;
    this.#locksInMemory.add(name);
    return { release: () => void this.#locksInMemory.delete(name) };
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#notifier.close();
    this.#tables.close();
  }

  #tryLockFile(file: string): Lock | undefined {
    // A lock at the old path would not exclude a process that opens the store at its new one.
    if (!this.#isInPlace()) throw new Error("it was moved or removed while it was open");
    const lock = tryLockFile(file);
    if (!lock) return undefined;
    try {
      // Waits for a write that began while an earlier holder still had its lock.
      this.#transact("dryRun", {}, () => {});
    } catch (error) {
      lock.release();
      throw error;
    }
    this.#lockFiles.add(lock);
    lock.lost.addEventListener("abort", () => this.#lockFiles.delete(lock));
    return lock;
  }

  async #write<T>({ dryRun, signal }: WriteOptions, work: () => T): Promise<T> {
    if (dryRun) return this.#transact("dryRun", { signal }, work);
    const queued = this.#commits?.add(() => {
      // Inside the transaction, so that a manager that has lost its lock writes nothing after its successor has read.
      for (const lock of this.#lockFiles) lock.check();
      signal?.throwIfAborted();
      return this.#wrapErrors(work);
    });
    const result = queued ? await queued : this.#transact("write", { signal }, work);
    this.#notifier.notify();
    return result;
  }

  #writesAfter(revision: number): RecentWrites {
    if (this.#use({}, () => this.#tables.peek()) === revision) return { head: revision, scopes: [] };
    return this.#transact("read", {}, () => {
      const head = this.#tables.head();
      const expired = revision < this.#tables.horizon();
      return { head, scopes: expired ? undefined : this.#tables.scopesChangedAfter(revision) };
    });
  }

  #transact<T>(mode: "read" | "write" | "dryRun", options: CallOptions, work: () => T): T {
    return this.#use(options, () => this.#tables.transaction(mode, work));
  }

  /** For a single statement, which needs no transaction. */
  #use<T>({ signal }: CallOptions, work: () => T): T {
    signal?.throwIfAborted();
    if (this.#closed) throw new StoreError("Unavailable", `${this.location} is closed`);
    return this.#wrapErrors(work);
  }

  #wrapErrors<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (isStoreError(error) || isInputError(error)) throw error;
      throw new StoreError("Unavailable", `cannot use ${this.location}: ${messageOf(error)}`, { cause: error });
    }
  }
}
