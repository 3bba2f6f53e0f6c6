import { once } from "node:events";
import { byName, keyOf, sameKind, typeOf } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type ListOptions, type Store } from "../../store/store.ts";
import type { Prepared } from "../apply/prepare.ts";
import type { ObserverOptions } from "../describe/snapshot.ts";
import { readStore } from "../read.ts";
import { expandChanges } from "./expansion.ts";

const refuse = () => Promise.reject(new Error("nothing may be changed here"));

/** The store as it would be with these changes. It cannot be written, and its watches report nothing. */
function overlaid(store: Store, changed: readonly KubeObject[]): Store {
  const declared = <T extends KubeObject>(type: ResourceType<T>, { namespace, name, selector }: ListOptions) =>
    changed
      .filter((object): object is T => sameKind(typeOf(object), type))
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

/** The store with these manifests laid over it, and with all that is derived from them. */
export async function storeWith({ store, registry, clock }: ObserverOptions, prepared: Prepared | undefined) {
  const expansion = prepared && (await expandChanges(readStore(store, registry, clock), registry, prepared));
  return overlaid(store, expansion?.overlay.changes.flatMap(({ after }) => after ?? []) ?? []);
}
