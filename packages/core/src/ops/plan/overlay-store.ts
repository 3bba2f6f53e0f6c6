import { once } from "node:events";
import { Secret } from "../../api/kinds/builtin.ts";
import { asStored, byName, keyOf, type KubeObject, type ResourceType, sameKind } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { credentialsCopyName } from "../../modules/hosted/copies.ts";
import { targetOf } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { systemClock } from "../../runtime/clock.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type ListOptions, type Store } from "../../store/store.ts";
import type { Change, Prepared } from "../apply/prepare.ts";
import { type Observer, type ObserverOptions, observing } from "../describe/snapshot.ts";
import { foreseeHosted } from "./hosted.ts";
import { Overlay, type PlannedChange } from "./overlay.ts";

const refuse = () => Promise.reject(new Error("nothing may be changed here"));

/** The store as it would be with these changes. It cannot be written, and it stands still. */
function foreseenStore(store: Store, changes: readonly Pick<Change, "type" | "after">[], now: number): Store {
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

/** With what HostedClusters will make, their credentials included. */
async function withHosted(
  observer: Observer,
  registry: Registry,
  { changes, clusters }: Prepared,
): Promise<PlannedChange[]> {
  const overlay = new Overlay(observer, changes);
  const all: PlannedChange[] = [...changes, ...(await foreseeHosted(overlay, registry, clusters)).changes];
  for (const ref of clusters) {
    const source = (await overlay.hosted(ref))?.cluster.spec.credentials;
    const secret = source && (await overlay.get<Secret>(Secret, { ...ref, name: source.name }));
    const metadata = { ...targetOf(ref), name: credentialsCopyName(ref.name) };
    if (secret) all.push({ type: Secret, before: undefined, after: { ...secret, metadata } });
  }
  return all;
}

/** The store with these manifests laid over it, and with all that follows from them. */
export async function storeWith(options: ObserverOptions, prepared: Prepared | undefined): Promise<Store> {
  const { store, registry, clock = systemClock } = options;
  const changes = prepared ? await observing(options, (observer) => withHosted(observer, registry, prepared)) : [];
  return foreseenStore(store, changes, clock.now());
}
