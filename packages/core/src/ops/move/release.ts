// What the source does once a move is committed.

import { nonEmpty } from "../../api/json.ts";
import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Finalizer } from "../../api/names.ts";
import { hasFinalizer, keyOf, sameKind, timestamp } from "../../api/object.ts";
import { newTombstone } from "../../api/tombstone.ts";
import { heldBy, released, releaseIfUnused } from "../../controllers/credentials/release.ts";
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
  { site, namespace, settings }: MoveSource,
  items: readonly Item[],
  record: JournalRecord,
) {
  const now = settings.clock.now();
  const taken = new Set(record.taken);
  const leaving = items.filter((item) => taken.has(uidOf(item)));
  const tombstones = [
    ...record.clusters.map((name) => newTombstone({ namespace, name }, record.peer, now)),
    ...leaving
      .flatMap((item) => tombstoneFor(item) ?? [])
      .map(({ metadata, data }) => ({
        metadata,
        data: { version: "1", ...data, movedTo: record.peer.location, movedAt: timestamp(now) },
      })),
  ];
  for (const tombstone of tombstones)
    await site.store.create(ConfigMap, tombstone, site.call).catch(ignoring("AlreadyExists"));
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
