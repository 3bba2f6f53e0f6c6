// The source or target store of a move. Every write is idempotent.

import { setMaxListeners } from "node:events";
import type { Fields } from "../../api/json.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import { isDeleting, titleOf } from "../../api/meta.ts";
import type { ResourceType, Unstructured } from "../../api/object.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { heldLeases, MANAGER_LEASE } from "../../runtime/shards.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { type CallOptions, listAll, pinnedTo, type Store } from "../../store/store.ts";
import { beforeErase } from "./annotations.ts";
import type { Item } from "./item.ts";
import type { MoveOptions, MoveProgress } from "./options.ts";

/** The objects of one kind in one namespace, or in all if none is given. */
export interface Place {
  type: ResourceType;
  namespace?: string;
}

const MOST_ATTEMPTS = 20;
const WRITES_AT_ONCE = 16;

export class Site {
  readonly store: Store;
  readonly call: CallOptions;
  readonly registry: KindRegistry;
  readonly onProgress: MoveOptions["onProgress"];

  constructor(store: Store, { registry, signal, onProgress }: Pick<MoveOptions, "registry" | "signal" | "onProgress">) {
    this.registry = registry;
    this.store = store;
    // Every concurrent request adds a listener.
    if (signal) setMaxListeners(0, signal);
    this.call = { signal };
    this.onProgress = onProgress;
  }

  /** The ID is the UID of the default namespace, so it does not depend on the address that reaches the store. */
  async identify(): Promise<{ id: string; location: string }> {
    const { location } = this.store;
    const anchor = await this.store.get(Namespace, { name: "default" }, this.call).catch(ignoring("Forbidden"));
    return { id: anchor?.metadata.uid ?? location, location };
  }

  /** Whether an Ironherd manager holds the store's lease, as far as this user may see. */
  async isLeaseTaken(): Promise<boolean> {
    const { store, call } = this;
    if (!store.tryLock) return Boolean((await heldLeases(store, {}, call).catch(ignoring("Forbidden")))?.length);
    const lock = store.tryLock(MANAGER_LEASE.name);
    lock?.release();
    return !lock;
  }

  async list(place: Place): Promise<Item[]> {
    const type = place.type as Item["type"];
    const { items } = await listAll(this.store, type, { ...this.call, namespace: place.namespace });
    return items.map((object) => ({ type, object, hooks: this.registry.hooksOf(type) }));
  }

  /** Processes the groups in order, and the items of each group concurrently. */
  async each<T>(step: MoveProgress["step"], groups: readonly T[][], work: (item: T) => Promise<unknown>) {
    const total = groups.flat().length;
    let done = 0;
    const counted = (item: T) => work(item).then(() => this.onProgress?.({ step, done: ++done, total }));
    for (const group of groups) await inParallel(group, counted, WRITES_AT_ONCE);
  }

  /** Applies the patch that `change` makes of the object's latest version, if it makes one. */
  amend(item: Item, change: (item: Item) => Fields | undefined): Promise<void> {
    return this.#onLatest(item, async (latest) => {
      const patch = change({ ...item, object: latest });
      if (patch) await this.#patch(item.type, latest, patch);
    });
  }

  /**
   * Deletes the object but not its infrastructure. No controller sees it deleted with a finalizer and without a
   * pause, which would make that controller terminate a machine.
   */
  erase(item: Item): Promise<void> {
    const { type } = item;
    const remove = ({ metadata }: Unstructured, resourceVersion?: string) =>
      this.store.delete(type, metadata, { ...this.call, uid: metadata.uid, resourceVersion });
    const dropFinalizers = (latest: Unstructured) =>
      this.#patch(type, latest, beforeErase({ ...item, object: latest }));

    return this.#onLatest(item, async (latest) => {
      if (!latest.metadata.finalizers) {
        // A webhook that refuses this deletion may allow it once the delete-for-move annotation is set.
        const removal = remove(latest, latest.metadata.resourceVersion).then(() => true);
        if (await removal.catch(ignoring("Forbidden", "Invalid"))) return;
      }
      const stripped = await dropFinalizers(latest);
      // Cluster API's controllers put their finalizers back even while paused.
      const remaining = isDeleting(stripped) ? undefined : await remove(stripped);
      if (remaining) await dropFinalizers(remaining);
    });
  }

  #patch(type: Item["type"], object: Unstructured, patch: Fields) {
    return this.store.patch(type, object.metadata, pinnedTo(object, patch), this.call);
  }

  /** Retries after each conflict, for as long as the object exists. */
  async #onLatest({ type, object }: Item, write: (latest: Unstructured) => Promise<void>): Promise<void> {
    let latest: Unstructured | undefined = object;
    for (let attempt = 1; latest?.metadata.uid === object.metadata.uid; attempt++) {
      try {
        return await write(latest);
      } catch (error) {
        if (!isStoreError(error, "Conflict", "NotFound")) throw error;
        if (attempt === MOST_ATTEMPTS) throw new Error(`${titleOf(object)} keeps changing`, { cause: error });
        latest = await this.store.get(type, object.metadata, this.call);
      }
    }
  }
}
