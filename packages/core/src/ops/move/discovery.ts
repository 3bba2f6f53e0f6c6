// Reads everything that a move's plan depends on. It lists every kind, since any object may be labelled or owned.

import { uniqueBy } from "../../api/collections.ts";
import { messageOf } from "../../api/errors.ts";
import { valueAt } from "../../api/json.ts";
import { ConfigMap, CustomResourceDefinition, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { IRONHERD_API, qualifiedKind, sameKind } from "../../api/meta.ts";
import type { ObjectRef, ResourceType } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { listAll } from "../../store/store.ts";
import { isBuiltIn, isClusterApi, isData, type Item, namespaceOf, uidOf } from "./item.ts";
import { type Inventory, isSelected, type Plan, planMove, type Reach, reachOf, type Selection } from "./plan.ts";
import { mayLeaveNamespace } from "./references.ts";
import type { Place, Site } from "./site.ts";

const NEVER_MOVED = new Set(["CustomResourceDefinition", "Namespace", "Node", "Event", "Lease"]);

export const PROVIDER_RECORD = { group: "clusterctl.cluster.x-k8s.io", kind: "Provider" };

export const keyOfPlace = ({ type, namespace = "" }: Place) => `${qualifiedKind(type)} ${namespace}`;

/** In Ironherd's own version where that is served, and otherwise as it is stored. */
function typeIn({ spec }: CustomResourceDefinition, registry: KindRegistry): ResourceType[] {
  const { group, names, scope } = spec;
  const served = spec.versions.filter((version) => version.served);
  const ours = registry.kind({ group, kind: names.kind })?.version;
  const version = served.find(({ name }) => name === ours) ?? served.find(({ storage }) => storage) ?? served[0];
  if (!version) return [];
  const traits = { namespaced: scope === "Namespaced", hasStatus: version.subresources?.status !== undefined };
  return [{ group, version: version.name, kind: names.kind, plural: names.plural, ...traits }];
}

export interface Discovered extends Plan {
  /** Every object that was read, whether it moves or not. */
  items: Item[];
}

/** The ConfigMaps of the selected clusters that `refOf` names: tombstones or standby records. */
export const clusterRecords = ({ items }: Discovered, selection: Selection, refOf: (cluster: ObjectRef) => ObjectRef) =>
  items
    .filter((item) => sameKind(item.type, ConfigMap) && namespaceOf(item) === selection.namespace)
    .map(({ object }) => object as ConfigMap)
    .filter(
      ({ metadata, data: { cluster: name = "" } = {} }) =>
        metadata.name === refOf({ name }).name && isSelected(name, selection),
    );

/** Which kinds a read lists. "nonEmpty" skips those that had no objects at the last read. */
export type Coverage = "all" | "nonEmpty";

export class Discovery {
  readonly #site: Site;
  readonly #selection: Selection;
  readonly #types = new Map<string, ResourceType>();
  readonly #labelledKinds = new Map<string, Reach>();
  readonly #places = new Map<string, Place>();
  readonly #empty = new Set<string>();
  readonly #unread = new Set<string>();
  /** The namespaces of the clusters that move. A failure to list their objects there is an error. */
  readonly #clusterNamespaces = new Set<string | undefined>();
  #providerNamespaces = new Set<string | undefined>();

  private constructor(site: Site, selection: Selection) {
    this.#site = site;
    this.#selection = selection;
  }

  static async open(site: Site, selection: Selection): Promise<Discovery> {
    const discovery = new Discovery(site, selection);
    await discovery.#learnKinds();
    await discovery.#learnPlaces();
    return discovery;
  }

  get warnings(): string[] {
    if (this.#unread.size === 0) return [];
    const kinds = someOf([...this.#unread].toSorted());
    return [`cannot list ${kinds}: none of them moves, and one that a moved object owns is garbage-collected`];
  }

  async read(coverage: Coverage = "all"): Promise<Discovered> {
    const read = new Map<string, Item[]>();
    for (;;) {
      const isDue = (key: string) => !read.has(key) && (coverage === "all" || !this.#empty.has(key));
      const due = [...this.#places].filter(([key]) => isDue(key));
      await Promise.all(due.map(async ([key, place]) => read.set(key, await this.#list(key, place))));
      const inventory = this.#inventoryOf([...this.#places.keys()].flatMap((key) => read.get(key) ?? []));
      const plan = planMove(inventory, this.#selection, this.#site.registry);
      if (!this.#widenFor(plan)) return { ...plan, items: inventory.items };
    }
  }

  async #learnKinds(): Promise<void> {
    const { store, call, registry } = this.#site;
    const { types, silent } = await store.catalog(call);
    const crds = await listAll(store, CustomResourceDefinition, call).catch(ignoring("Forbidden"));
    const vital = silent.find((name) => !crds && name.includes("cluster.x-k8s.io/"));
    if (vital) throw new Error(`${store.location} does not answer for ${vital}`);
    for (const name of crds ? silent : [...silent, CustomResourceDefinition.kind]) this.#unread.add(name);

    // The embedded store lists only the kinds that it has held, and a manager may be about to make the first of one.
    const expected = store.home === "embedded" ? [Secret, ConfigMap, ...registry.kinds] : [];
    for (const type of [...expected, ...types, ...(crds?.items.flatMap((crd) => typeIn(crd, registry)) ?? [])]) {
      if (!isBuiltIn(type) || !NEVER_MOVED.has(type.kind)) this.#types.set(qualifiedKind(type), type);
      // The embedded store has no CRDs to label, and nothing acts on foreign kinds there, so these always move.
      const foreign = store.home === "embedded" && !isBuiltIn(type) && !registry.kind(type);
      if (foreign || (registry.hooksOf(type).move?.withNamespace && registry.kind(type)))
        this.#labelledKinds.set(qualifiedKind(type), "with dependants");
    }
    for (const crd of crds?.items ?? []) {
      const reach = reachOf(crd);
      if (reach) this.#labelledKinds.set(qualifiedKind({ group: crd.spec.group, kind: crd.spec.names.kind }), reach);
    }
  }

  async #learnPlaces(): Promise<void> {
    this.#addClusterNamespace(this.#selection.namespace);
    // Clusters elsewhere may use a ClusterClass from here.
    this.#add(this.#types.get(qualifiedKind(Cluster)));
    const type = this.#types.get(qualifiedKind(PROVIDER_RECORD));
    const records = (type && (await this.#site.list({ type }).catch(ignoring("Forbidden")))) ?? [];
    const infrastructure = records.filter(({ object }) => valueAt(object, ["type"]) === "InfrastructureProvider");
    this.#providerNamespaces = new Set(infrastructure.map(namespaceOf));
    for (const namespace of this.#providerNamespaces) this.#add(Secret, namespace);
  }

  /** Adds the namespaces that the plan refers to. Returns whether any of them has yet to be read. */
  #widenFor({ entries }: Plan): boolean {
    const before = this.#places.size;
    for (const { type, object, hooks, dangling } of entries) {
      const target = hooks.role === "cluster" ? hooks.target?.(object).namespace : undefined;
      if (target) this.#addClusterNamespace(target);
      // An identity's Secret is in its provider's namespace, whichever that is.
      if (!type.namespaced && !isBuiltIn(type)) this.#add(Secret);
      for (const link of dangling)
        if (link.namespace && mayLeaveNamespace(object, link)) this.#addNamespace(link.namespace);
    }
    return this.#places.size > before;
  }

  #inventoryOf(read: readonly Item[]): Inventory {
    const labelNamespaces = new Set([undefined, this.#selection.namespace, ...this.#providerNamespaces]);
    const carriesCompanions = this.#site.store.home === "embedded";
    return { items: uniqueBy(read, uidOf), labelledKinds: this.#labelledKinds, labelNamespaces, carriesCompanions };
  }

  #addClusterNamespace(namespace: string): void {
    this.#clusterNamespaces.add(namespace);
    this.#addNamespace(namespace);
  }

  #addNamespace(namespace: string): void {
    for (const type of this.#types.values()) this.#add(type, type.namespaced ? namespace : undefined);
  }

  #add(type: ResourceType | undefined, namespace?: string): void {
    if (type && !sameKind(type, PROVIDER_RECORD))
      this.#places.set(keyOfPlace({ type, namespace }), { type, namespace });
  }

  async #list(key: string, place: Place): Promise<Item[]> {
    const { type, namespace } = place;
    const vital =
      this.#clusterNamespaces.has(namespace) &&
      (isData(type) || isClusterApi(type) || (type.group === IRONHERD_API && this.#clusterNamespaces.size > 1));
    const items = await this.#site.list(place).catch((error: unknown) => {
      if (!isStoreError(error)) throw error;
      if (vital || !isStoreError(error, "Forbidden", "NotFound"))
        throw new Error(`cannot list ${type.plural} in ${this.#site.store.location}: ${messageOf(error)}`);
      this.#unread.add(type.namespaced && !namespace ? `${type.kind} in other namespaces` : type.kind);
      return [];
    });
    if (items.length > 0) this.#empty.delete(key);
    else this.#empty.add(key);
    return items;
  }
}
