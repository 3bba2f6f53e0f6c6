import { once } from "node:events";
import { asStored, byName, keyOf, type KubeObject, type ResourceType, sameKind } from "../api/object.ts";
import { matchesSelector } from "../api/selector.ts";
import type { Change } from "../manifest/prepare.ts";
import { ignoring } from "../store/errors.ts";
import { listAll, type ListOptions, type Store } from "../store/store.ts";

const refuse = () => Promise.reject(new Error("nothing may be changed here"));

/** The store as it would be with these changes. It cannot be written, and it stands still. */
export function foreseenStore(store: Store, changes: readonly Pick<Change, "type" | "after">[], now: number): Store {
  const declared = <T extends KubeObject>(type: ResourceType<T>, { namespace, name, selector }: ListOptions) =>
    changes
      .filter((change) => sameKind(change.type, type))
      .map((change) => asStored<T>(change.after, now))
      .filter(({ metadata }) => !type.namespaced || (namespace ?? metadata.namespace) === metadata.namespace)
      .filter(({ metadata }) => (name ?? metadata.name) === metadata.name)
      .filter(({ metadata }) => matchesSelector(selector ?? {}, metadata.labels));
  return {
    home: store.home,
    location: store.location,
    defaultNamespace: store.defaultNamespace,
    discover: (kind, options) => store.discover(kind, options),
    catalog: (options) => store.catalog(options),
    get: async (type, ref, options) => declared(type, ref)[0] ?? store.get(type, ref, options),
    async list(type, options = {}) {
      const { items = [] } = (await listAll(store, type, options).catch(ignoring("NotFound"))) ?? {};
      const all = new Map([...items, ...declared(type, options)].map((item) => [keyOf(item.metadata), item]));
      return { items: [...all.values()].toSorted(byName), resourceVersion: "0" };
    },
    async *watch(_, { signal, resourceVersion }) {
      yield { type: "bookmark", resourceVersion };
      if (signal && !signal.aborted) await once(signal, "abort");
    },
    create: refuse,
    patch: refuse,
    delete: refuse,
    close: async () => {},
  };
}
