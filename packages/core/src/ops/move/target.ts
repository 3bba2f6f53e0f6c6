// The target of a move. Every copy is paused and has the move annotation until it is resumed or discarded.

import { isExternallyManaged } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { digest, equal, formatPath, isFields, nonEmpty, type Path, valueAt } from "../../api/json.ts";
import { Annotation, annotationOf, contentOf, Finalizer, isDeleting, Label, qualifiedKind } from "../../api/meta.ts";
import type { Draft, ResourceType, Unstructured } from "../../api/object.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { isStoreError } from "../../store/errors.ts";
import { ensureNamespace } from "../apply/apply.ts";
import {
  annotating,
  type Holder,
  holding,
  isArriving,
  isPaused,
  moveAnnotationOf,
  NO_MOVE_ANNOTATION,
  patched,
  withoutHold,
} from "./annotations.ts";
import { keyOfPlace } from "./discovery.ts";
import { ownersFirst } from "./graph.ts";
import { idOf, isActive, isBuiltIn, type Item, itemTitle, namespaceOf, uidOf } from "./item.ts";
import type { Place, Site } from "./site.ts";

/** The limit on rounds of copying and verifying, for a source or target that keeps changing. */
export const MOST_ROUNDS = 6;

/** The object without the fields that only its old store or manager can use. */
export function portable(item: Item): Item {
  const { object } = withoutHold(item);
  const { name, namespace, finalizers, creationTimestamp } = object.metadata;
  const { [Label.credentials]: held, ...others } = object.metadata.labels ?? {};
  const labels = held === undefined ? object.metadata.labels : nonEmpty(others);
  const createdAt = annotationOf(object, Annotation.createdAt) ?? creationTimestamp;
  // An Ironherd manager adds the credentials finalizer again, and any other manager would never remove it.
  const kept = nonEmpty(finalizers?.filter((finalizer) => finalizer !== Finalizer.credentials));
  const metadata = { name, namespace, labels, annotations: object.metadata.annotations, finalizers: kept };
  const bare = { ...item, object: { ...contentOf(object), metadata } as Unstructured };
  return patched(bare, annotating({ [Annotation.createdAt]: createdAt, [Annotation.holds]: null }));
}

/** The first field of `sent` that differs in `kept`. Added defaults do not count. */
function firstLoss(sent: unknown, kept: unknown, path: Path = []): Path | undefined {
  if (!isFields(sent) && !Array.isArray(sent)) return (sent ?? kept) === kept ? undefined : path;
  const steps = Array.isArray(sent) ? [...sent.keys()] : Object.keys(sent);
  return steps.map((step) => firstLoss(valueAt(sent, [step]), valueAt(kept, [step]), [...path, step])).find(Boolean);
}

/** The status without the Paused condition, which each side's manager sets for itself. */
function lastingStatus({ status }: Unstructured): unknown {
  if (!isFields(status)) return status;
  const lasting = (holder: unknown) => {
    const conditions = valueAt(holder, ["conditions"]);
    return Array.isArray(conditions) ? conditions.filter((one) => valueAt(one, ["type"]) !== "Paused") : undefined;
  };
  const v1beta2 = isFields(status.v1beta2) ? { ...status.v1beta2, conditions: lasting(status.v1beta2) } : undefined;
  return { ...status, conditions: lasting(status), v1beta2 };
}

/** Why the target's existing object cannot be used in place of the incoming one, if there is a reason. */
export function clashOf(coming: Item, present: Item): string | undefined {
  if (isDeleting(present.object)) return "is being deleted there";
  if (isArriving(present)) return "is being brought there by another move";
  const identity = ({ object }: Item) => annotationOf(recovered(object), Annotation.identity);
  const same = equal(contentOf(withoutHold(coming).object), contentOf(present.object));
  if (!same || identity(coming) !== identity(present)) return "exists there, and is different";
  if (!isActive(coming) || isExternallyManaged(coming.object)) return undefined;
  const atRest = isPaused(present) && equal(lastingStatus(coming.object), lastingStatus(present.object));
  return atRest ? undefined : "exists there, and only one manager may act on it";
}

export class Target {
  readonly site: Site;
  /** The prefix of the ID of every move from this namespace of the source. */
  readonly #origin: string;
  readonly #types = new Map<string, Promise<ResourceType | undefined>>();
  readonly #places = new Map<string, Place>();

  constructor(site: Site, origin: string, places: readonly Place[] = []) {
    this.site = site;
    this.#origin = origin;
    for (const place of places) this.#places.set(keyOfPlace(place), place);
  }

  get places(): Place[] {
    return [...this.#places.values()];
  }

  /** Undefined where the target does not serve the kind in this version. */
  typeFor(type: ResourceType): Promise<Item["type"] | undefined> {
    const name = qualifiedKind(type);
    if (!this.#types.has(name)) this.#types.set(name, this.#discover(type));
    return this.#types.get(name) as Promise<Item["type"] | undefined>;
  }

  /** Adds the kinds and namespaces of these items to those that `read` lists. */
  async expect(items: readonly Item[]): Promise<void> {
    for (const { type: theirs, object } of items) {
      const type = await this.typeFor(theirs);
      const place = type && { type, namespace: object.metadata.namespace };
      if (place) this.#places.set(keyOfPlace(place), place);
    }
  }

  async read(): Promise<Map<string, Item>> {
    const lists = await Promise.all(this.places.map((place) => this.site.list(place)));
    return new Map(lists.flat().map((item) => [idOf(item), item]));
  }

  /** Whether this move created the object, or an abandoned move from the same origin did. */
  isCopy(item: Item): boolean {
    const annotation = moveAnnotationOf(item);
    return annotation?.role === "arriving" && annotation.move.startsWith(this.#origin);
  }

  copiesAmong(present: ReadonlyMap<string, Item>): Item[] {
    return [...present.values()].filter((item) => this.isCopy(item));
  }

  /**
   * Makes the target's copies match `items`, given the objects that are `present`. Returns true if they matched
   * already, so each round verifies the one before it.
   */
  async receive(items: readonly Item[], present: ReadonlyMap<string, Item>, holder: Holder): Promise<boolean> {
    const { move } = holder;
    const moving = new Set(items.map(uidOf));
    const ownersOf = ({ object }: Item) => object.metadata.ownerReferences?.filter(({ uid }) => moving.has(uid));
    const digestOf = (item: Item) => digest([portable(item).object, uidOf(item), ownersOf(item)], 16);
    const digests = new Map(items.map((item) => [idOf(item), digestOf(item)]));

    const earlier = this.copiesAmong(present);
    const isCurrent = (item: Item) =>
      moveAnnotationOf(item)?.move === move && moveAnnotationOf(item)?.of === digests.get(idOf(item));
    // One stale copy has all of them replaced, because deleting it alone would garbage-collect its dependants.
    let whole = earlier.every(isCurrent);
    const kept = whole ? present : new Map([...present].filter(([, item]) => !this.isCopy(item)));
    if (!whole) await this.discard(earlier);

    const missing = items.filter((item) => !kept.has(idOf(item)));
    for (const namespace of new Set(missing.flatMap((item) => namespaceOf(item) ?? [])))
      await ensureNamespace(this.site.store, namespace, this.site.call);

    const uids = new Map<string, string>();
    await this.site.each(missing.length > 0 ? "copy" : "verify", ownersFirst(items), async (item) => {
      const id = idOf(item);
      const owners = ownersOf(item)?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
      const bare = patched(portable(item), { metadata: { ownerReferences: nonEmpty(owners) } });
      const { object: draft } = patched(bare, holding(bare, { ...holder, role: "arriving", of: digests.get(id) }));
      whole &&= kept.has(id);
      uids.set(uidOf(item), (await this.#write(item, draft, kept.get(id))).metadata.uid);
    });
    return whole;
  }

  async discard(items: readonly Item[]): Promise<void> {
    await this.site.each("discard", ownersFirst(items).toReversed(), (item) => this.site.erase(item));
  }

  async #write(item: Item, draft: Unstructured, present: Item | undefined): Promise<Unstructured> {
    const { store } = this.site;
    const title = itemTitle(item);
    if (present && !this.isCopy(present)) {
      const clash = clashOf(item, present);
      if (clash) throw new Error(`${title} cannot go to ${store.location}: it ${clash}`);
      return present.object;
    }
    const type = await this.typeFor(item.type);
    if (!type) throw new Error(`${store.location} does not serve ${title} as ${item.object.apiVersion}`);
    const status = isBuiltIn(type) ? undefined : item.object.status;
    // The move annotation is not compared, because an earlier run may have described its holder differently.
    const sent = present ? patched({ ...item, object: draft }, NO_MOVE_ANNOTATION).object : draft;
    const expected = { ...sent, status: lastingStatus({ ...sent, status }) };
    const lossIn = (object: Unstructured) => firstLoss(expected, { ...object, status: lastingStatus(object) });
    try {
      const call = { ...this.site.call, strict: true };
      const whole: Draft<Unstructured> = type.hasStatus ? draft : { ...draft, status };
      let object = present?.object ?? (await store.create(type, whole, call));
      // Another client may have changed a label or an annotation of the copy since an earlier round made it.
      const { labels, annotations } = sent.metadata;
      if (present && firstLoss({ labels, annotations }, object.metadata))
        object = await store.patch(type, object.metadata, { metadata: { labels, annotations } }, call);
      if (status !== undefined && (lossIn(object) || object.status === undefined)) {
        const subresource = type.hasStatus ? "status" : undefined;
        object = await store.patch(type, object.metadata, { status }, { ...call, subresource });
      }
      const loss = lossIn(object);
      if (loss) throw new Error(`${store.location} changed ${formatPath(loss)} of ${title}`);
      return object;
    } catch (error) {
      if (!isStoreError(error, "Invalid", "Forbidden")) throw error;
      throw new Error(`${store.location} refused ${title}: ${messageOf(error)}`, { cause: error });
    }
  }

  async #discover(type: ResourceType): Promise<ResourceType | undefined> {
    const { store, call } = this.site;
    if (store.home === "kubernetes") return store.discover(type, call);
    // The embedded store takes any kind, but converts nothing.
    const { group, kind } = type;
    const known = this.site.registry.kind(type) ?? (await store.discover({ group, kind }, call)) ?? type;
    return known.version === type.version ? known : undefined;
  }
}
