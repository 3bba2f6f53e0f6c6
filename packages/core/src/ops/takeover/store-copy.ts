// A copy of a store for a dry run. Objects are fetched when they are first asked for, and every write stays in memory.

import type { Duplex } from "node:stream";
import type { Fields } from "../../api/json.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import { Pod } from "../../api/kinds/workload.ts";
import { isDeleting, qualifiedKey, qualifiedKind, sameKind } from "../../api/meta.ts";
import type { KubeObject, ObjectMeta, ObjectRef, ResourceType } from "../../api/object.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type ListOptions, type Store, within } from "../../store/store.ts";

export interface StoreWrite extends ObjectRef {
  verb: "create" | "patch" | "delete";
  kind: string;
}

/** The embedded store assigns these fields itself, and identities follow from UIDs, so the originals are kept aside. */
interface Copied extends KubeObject {
  original?: Pick<ObjectMeta, "uid" | "creationTimestamp" | "deletionTimestamp"> & { generationOffset: number };
}

function shown<T extends KubeObject>({ original, ...object }: T & Copied): T {
  if (!original) return object as T;
  const { generationOffset, ...kept } = original;
  const generation = (object.metadata.generation ?? 0) + generationOffset;
  return { ...object, metadata: { ...object.metadata, ...kept, generation } } as T;
}

async function seed(memory: Store, type: ResourceType, object: KubeObject): Promise<void> {
  const { uid, creationTimestamp, deletionTimestamp, generation = 1, finalizers } = object.metadata;
  const deleting = isDeleting(object) && finalizers !== undefined;
  const original = { uid, creationTimestamp, deletionTimestamp, generationOffset: generation - (deleting ? 2 : 1) };
  const draft = { ...object, original };
  const created = await memory.create({ ...type, hasStatus: false }, draft).catch(ignoring("AlreadyExists"));
  // Every embedded store begins with the namespace `default`.
  if (!created && sameKind(type, Namespace))
    await memory.patch(type, object.metadata, { original, metadata: { labels: object.metadata.labels } });
  if (created && deleting) await memory.delete(type, object.metadata);
}

/** `memory` is an empty embedded store, which the copy closes. `source` is only read. */
export function copyOf(source: Store, memory: Promise<Store>, onWrite: (write: StoreWrite) => void): Store {
  const fetches = new Map<string, Promise<void>>();
  const seeds = new Map<string, Promise<void>>();

  async function fetchInto(type: ResourceType, options: ListOptions): Promise<void> {
    const page = await listAll(source, type, options).catch(ignoring("NotFound"));
    for (const object of page?.items ?? []) {
      const { namespace } = object.metadata;
      if (namespace) await fetched(Namespace, { name: namespace });
      const [id, store] = [qualifiedKey(type, object.metadata), await memory];
      await (seeds.get(id) ?? seeds.set(id, seed(store, type, object)).get(id));
    }
  }

  /** Resolves with the store in memory once that holds these objects. */
  async function fetched(type: ResourceType, options: ListOptions): Promise<Store> {
    const { namespace, name, selector, fields } = within(type, options);
    const scope = { namespace, name, selector, fields };
    const idOf = (part: ListOptions) => qualifiedKind(type) + JSON.stringify(part);
    const earlier = [{}, { namespace }, scope].map((part) => fetches.get(idOf(part))).find((one) => one !== undefined);
    const fetch = earlier ?? fetchInto(type, scope);
    if (!earlier) {
      fetches.set(idOf(scope), fetch);
      fetch.catch(() => fetches.delete(idOf(scope)));
    }
    await fetch;
    return memory;
  }

  async function written(verb: StoreWrite["verb"], type: ResourceType, { namespace, name }: ObjectRef) {
    if (type.namespaced) await fetched(Namespace, { name: namespace });
    const store = await fetched(type, { namespace, name });
    onWrite({ verb, kind: type.kind, namespace, name });
    return store;
  }

  const copy: Store = {
    home: "embedded",
    location: source.location,
    defaultNamespace: source.defaultNamespace,
    discover: (kind, options) => source.discover(kind, options),
    catalog: (options) => source.catalog(options),
    async get(type, { namespace, name }, options) {
      const object = await (await fetched(type, { namespace, name })).get(type, { namespace, name }, options);
      return object && shown(object);
    },
    async list(type, options = {}) {
      const page = await (await fetched(type, options)).list(type, options);
      return { ...page, items: page.items.map(shown) };
    },
    async *watch(type, options) {
      for await (const event of (await memory).watch(type, options))
        yield event.type === "bookmark" ? event : { ...event, object: shown(event.object) };
    },
    create: async (type, draft, options) =>
      (await written("create", type, draft.metadata)).create(type, draft, options),
    patch: async (type, ref, patch: Fields, options) =>
      shown(await (await written("patch", type, ref)).patch(type, ref, patch, options)),
    async delete(type, ref, options) {
      const remaining = await (await written("delete", type, ref)).delete(type, ref, { ...options, uid: undefined });
      return remaining && shown(remaining);
    },
    close: async () => (await memory).close(),
  };
  return {
    ...copy,
    ...(source.evict && { evict: async (pod: ObjectRef) => void (await copy.delete(Pod, pod)) }),
    // The bytes of a connection cannot be told apart into reads and writes.
    ...(source.forward && { forward: () => Promise.reject<Duplex>(new Error("a dry run opens no port-forward")) }),
  };
}
