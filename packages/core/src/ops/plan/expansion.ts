// Adds to the user's changes those that controllers will derive from them, with the controllers' own hooks.

import { memoized } from "../../api/collections.ts";
import type { Difference } from "../../api/differences.ts";
import { applyMergePatch, equal, nonEmpty } from "../../api/json.ts";
import { asStored, contentOf, isDeleting, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { GroupKind, KubeObject, Manifest, ObjectRef } from "../../api/object.ts";
import type { Read } from "../../reconciler/read.ts";
import { asWaiting } from "../../reconciler/waiting.ts";
import { reconcileDerived } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Prepared } from "../apply/prepare.ts";
import { Overlay } from "./overlay.ts";

export interface Expansion {
  overlay: Overlay;
  /** Why an object will not be expanded, or not yet. */
  notes: string[];
  /** The titles of the edited objects that an expansion has read. */
  used: Set<string>;
}

const MOST_ROUNDS = 10;

/** Returns what is derived from a stored object before the changes. Every round asks, so it is computed once. */
const storedExpansions = (stored: Read, registry: KindRegistry) =>
  memoized(async (source: KubeObject) => {
    const desired = await registry.hooksOf(typeOf(source)).expand!(source, stored).catch(asWaiting);
    return Array.isArray(desired) ? desired.map(({ object }) => object) : [];
  });

/** Returns whether it has changed the overlay. */
async function expand(
  source: KubeObject,
  registry: KindRegistry,
  { overlay, notes, used }: Expansion,
  derivedBefore: ReturnType<typeof storedExpansions>,
): Promise<boolean> {
  const hooks = registry.hooksOf(typeOf(source));
  const edits = new Set<string>();
  const noting = <T extends KubeObject>(object: T | undefined) => {
    for (const title of (object && overlay.changeTo(typeOf(object), object.metadata))?.editedBy ?? []) edits.add(title);
    return object;
  };
  const read: Read = {
    get: async (kind, ref) => noting(await overlay.get(kind, ref)),
    list: async (kind, cluster) => (await overlay.list(kind, cluster)).filter(noting),
    now: () => overlay.now(),
    contractOf: overlay.contractOf,
  };
  const desired = await hooks.expand!(noting(source)!, read).catch(asWaiting);
  for (const title of edits) used.add(title);
  if (!Array.isArray(desired)) {
    notes.push(`${titleOf(source)} will not change. ${desired.message}`);
    return false;
  }

  let changed = false;
  const record = async (kind: GroupKind, ref: ObjectRef, after: KubeObject | undefined, causes?: Difference[]) => {
    const earlier = overlay.changeTo(kind, ref);
    const derived = { source, causes: nonEmpty(causes) ?? earlier?.derived?.causes };
    const editedBy = [...edits].toSorted();
    changed ||= !equal(await overlay.get(kind, ref), after);
    overlay.set({ before: await overlay.stored.get(kind, ref), after, editedBy, derived });
  };
  for (const one of desired) {
    const [kind, { metadata }] = [typeOf(one.object), one.object];
    const present = await overlay.get(kind, metadata);
    const after = applyMergePatch(present, reconcileDerived(one, present)) as Manifest;
    await record(kind, metadata, asStored(after, overlay.now()), one.causes);
    if (one.heldBy) notes.push(`${titleOf(source)}: ${one.heldBy}`);
  }
  const before = await overlay.stored.get(typeOf(source), source.metadata);
  const kept = new Set(desired.map(({ object }) => titleOf(object)));
  for (const object of before ? await derivedBefore(before) : [])
    if (!kept.has(titleOf(object))) await record(typeOf(object), object.metadata, undefined);
  return changed;
}

/** The objects of these clusters, and the changed ones, that have an `expand` hook. */
async function sourcesIn(overlay: Overlay, registry: KindRegistry, clusters: readonly ObjectRef[]) {
  const sources = new Map<string, KubeObject>();
  for (const kind of registry.kindsWith((hooks) => hooks.expand)) {
    const inCluster = (ref: ObjectRef) =>
      registry.hooksOf(kind).role === "cluster"
        ? overlay.get<KubeObject>(kind, ref)
        : overlay.list<KubeObject>(kind, ref);
    const changed = overlay.changes.map(({ after }) => after).filter((after) => after && sameKind(typeOf(after), kind));
    for (const source of [...(await Promise.all(clusters.map(inCluster))).flat(), ...changed])
      if (source && !isDeleting(source)) sources.set(titleOf(source), source);
  }
  return sources.values();
}

export async function expandChanges(
  stored: Read,
  registry: KindRegistry,
  { changes, clusters }: Prepared,
): Promise<Expansion> {
  const overlay = new Overlay(stored);
  for (const { before, after } of changes) {
    const isEdit = !before || !equal(contentOf(before), contentOf(after));
    overlay.set({ before, after: asStored(after, stored.now()), editedBy: isEdit ? [titleOf(after)] : [] });
  }
  const derivedBefore = storedExpansions(stored, registry);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const expansion: Expansion = { overlay, notes: [], used: new Set() };
    let changed = false;
    for (const source of await sourcesIn(overlay, registry, clusters))
      changed = (await expand(source, registry, expansion, derivedBefore)) || changed;
    if (!changed) return { ...expansion, notes: [...new Set(expansion.notes)] };
  }
  throw new Error(`the derived objects still change after ${MOST_ROUNDS} rounds: two expand hooks disagree`);
}
