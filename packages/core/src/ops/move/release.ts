// What the source does once a move is committed.

import { tombstoneOf } from "../../api/hold.ts";
import { nonEmpty } from "../../api/json.ts";
import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Finalizer, hasFinalizer, keyOf, sameKind, timestamp } from "../../api/meta.ts";
import { heldBy, released, releaseIfUnused } from "../../controllers/credentials/release.ts";
import { systemClock } from "../../runtime/clock.ts";
import { ignoring } from "../../store/errors.ts";
import { ownersFirst } from "./graph.ts";
import { type Item, namespaceOf, tombstoneFor, uidOf } from "./item.ts";
import type { JournalRecord } from "./journal.ts";
import type { MoveSource } from "./source.ts";

/** The patch for an object that stays. It drops owners that move, and the finalizer of unused credentials. */
function releasePatch({ type, object }: Item, taken: ReadonlySet<string>, stillHeld: ReadonlySet<string>) {
  const { ownerReferences = [] } = object.metadata;
  const owners = ownerReferences.filter(({ uid }) => !taken.has(uid));
  const unused =
    sameKind(type, Secret) && hasFinalizer(object, Finalizer.credentials) && !stillHeld.has(keyOf(object.metadata));
  const metadata = nonEmpty({
    ownerReferences: owners.length < ownerReferences.length ? (nonEmpty(owners) ?? null) : undefined,
    ...(unused && released(object)),
  });
  return metadata && { metadata };
}

/** Deletes dependants before their owners, so that the garbage collector finds nothing to do. */
export async function releaseSource(
  { site, namespace, options }: MoveSource,
  items: readonly Item[],
  record: JournalRecord,
) {
  const now = (options.clock ?? systemClock).now();
  const taken = new Set(record.taken);
  const leaving = items.filter((item) => taken.has(uidOf(item)));
  const { id: store, location: movedTo } = record.peer;
  const tombstones = [
    ...record.clusters.map((name) => ({ metadata: tombstoneOf({ namespace, name }), data: { cluster: name, store } })),
    ...leaving.flatMap((item) => tombstoneFor(item) ?? []),
  ];
  for (const { metadata, data } of tombstones) {
    const draft = { metadata, data: { version: "1", ...data, movedTo, movedAt: timestamp(now) } };
    await site.store.create(ConfigMap, draft, site.call).catch(ignoring("AlreadyExists"));
  }
  const staying = items.filter((item) => !taken.has(uidOf(item)));
  const stillHeld = new Set(staying.flatMap(({ object }) => heldBy(object)));
  // A Secret in another namespace may have users that have not been read.
  const elsewhere = staying.filter((item) => sameKind(item.type, Secret) && namespaceOf(item) !== namespace);
  const keys = new Set(elsewhere.map(({ object }) => keyOf(object.metadata)));
  for (const key of keys) stillHeld.add(key);
  for (const key of new Set(leaving.flatMap(({ object }) => heldBy(object))))
    if (keys.has(key)) await releaseIfUnused(site.store, site.registry, key, { ...site.call, leaving: taken });

  const change = (item: Item) => releasePatch(item, taken, stillHeld);
  await site.each("release", [staying.filter(change), ...ownersFirst(leaving).toReversed()], (item) =>
    taken.has(uidOf(item)) ? site.erase(item) : site.amend(item, change),
  );
}
