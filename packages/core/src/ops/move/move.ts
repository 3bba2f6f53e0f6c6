// The transaction. The journal at the source says who owns the clusters:
//
//   none -> copying -> committed -> none    the source is released, and only then is the target resumed
//              \-----> aborting  -> none    the source is resumed, and the target's paused copies are discarded
//
// Every step can be repeated, so going on after a crash is the same as starting.

import { messageOf } from "../../api/errors.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { titleOf } from "../../api/object.ts";
import { tombstoneOf } from "../../api/tombstone.ts";
import { someOf } from "../../api/words.ts";
import type { Clock } from "../../runtime/clock.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";
import { moveAnnotationOf } from "./annotations.ts";
import type { Discovered } from "./discovery.ts";
import { idOf, isRoot, type Item, tombstoneFor } from "./item.ts";
import { Journal } from "./journal.ts";
import { type MoveReport, settingsOf, type Undone } from "./options.ts";
import { clustersOf, describePlan, takenBy } from "./plan.ts";
import { ambientCredentials, assertDistinct, checkTarget, olderProviders, refuseFor, unattended } from "./preflight.ts";
import { type Quiescer, wake } from "./quiescer.ts";
import { letGo } from "./release.ts";
import { Site } from "./site.ts";
import { MoveSource, type SourceOptions } from "./source.ts";
import { standbyAmong } from "./standby.ts";
import { MOST_ROUNDS, Target } from "./target.ts";

interface Options extends SourceOptions {
  target: Store;
}

/** Copies that no journal accounts for may be the only ones, if the source has let its own go. */
function onlyCopies(source: MoveSource, discovered: Discovered, copies: readonly Item[]): string[] {
  const here = new Set(discovered.items.map(({ object }) => idOf(object)));
  const buried = (name: string) => here.has(`ConfigMap ${source.namespace}/${tombstoneOf({ name }).name}`);
  return copies
    .filter((copy) => isRoot(copy) && (!here.has(idOf(copy.object)) || buried(copy.object.metadata.name)))
    .map(
      ({ object }) =>
        `the target's ${titleOf(object)} is left from an earlier move, and the source no longer has it: see which one is real, and remove this one by hand`,
    );
}

/** Its hold would not travel, and the target would act beside the original. */
const standbys = (discovered: Discovered) =>
  takenBy(discovered)
    .filter(isRoot)
    .filter(standbyAmong(discovered.items))
    .map(({ object }) => `${titleOf(object)} is a standby: end that hold with --activate before you move it`);

async function preflight(source: MoveSource, target: Target, discovered: Discovered, { namespace, registry }: Options) {
  await source.check(discovered, ["patch", "delete"]);
  refuseFor(standbys(discovered));
  const present = await checkTarget(target, discovered.entries);
  const leftovers = [...present.values()].filter((item) => target.brought(item));
  const theirs = await Journal.find(target.site, namespace);
  refuseFor([
    ...(theirs ? [theirs.obstacle] : []),
    ...onlyCopies(source, discovered, leftovers),
    ...(await olderProviders(source.site, target.site)),
  ]);
  const warnings = await unattended(target.site, discovered.entries, registry);
  return source.report(discovered, [...warnings, ...ambientCredentials(discovered.entries, registry)]);
}

/** Copies until a round finds both sides as the last one left them. */
async function copy(quiescer: Quiescer, target: Target, journal: Journal, from: string): Promise<Discovered> {
  const holder = { ...journal.holder, peer: from };
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const discovered = await quiescer.reach(round === 0 ? "briefly" : "thoroughly");
    await target.expect(discovered.entries);
    const present = await target.read();
    await journal.write({ places: target.places });
    if ((await target.receive(discovered.entries, present, holder)) && round > 0) return discovered;
  }
  throw new Error("the source keeps changing although it is paused: stop whatever writes to it, such as GitOps");
}

/** The one write after which the clusters are the target's. */
async function commit(discovered: Discovered, journal: Journal, { onProgress }: Options): Promise<Discovered> {
  onProgress?.({ step: "commit" });
  const taken = takenBy(discovered).map(({ object }) => object.metadata.uid);
  await journal.write({ phase: "committed", clusters: clustersOf(discovered), taken });
  return discovered;
}

async function finish(source: MoveSource, target: Target, journal: Journal, discovered: Discovered, clock: Clock) {
  const { record } = journal;
  const present = await target.read();
  const taken = new Set(record.taken);
  const lost = discovered.items.filter(({ object }) => taken.has(object.metadata.uid) && !present.has(idOf(object)));
  if (lost.length > 0) {
    const titles = someOf(lost.map(({ object }) => titleOf(object)));
    throw new Error(`the target no longer has ${titles}, so the source keeps its own: create them there again`);
  }
  await letGo(source.site, source.namespace, discovered.items, record, clock.now());

  const { store, call } = target.site;
  const returned = [...present.values()].filter(
    (item) => isRoot(item) && record.clusters.includes(item.object.metadata.name),
  );
  for (const { object } of returned) await store.delete(ConfigMap, tombstoneOf(object.metadata), call);
  const arrived = [...present.values()].filter((item) => moveAnnotationOf(item)?.move === record.id);
  for (const { metadata } of arrived.flatMap((item) => tombstoneFor(item) ?? []))
    await store.delete(ConfigMap, metadata, call);
  await target.resume([...present.values()], record.id);
  await journal.close();
}

/** Returns warnings. The source comes first, since it must not wait for a target that may never answer. */
async function undo(source: MoveSource, target: Target, journal: Journal): Promise<string[]> {
  const discovered = await source.wake(journal);
  const warnings = await discardCopies(source, target, journal, discovered).catch((error: unknown) => {
    if (!isStoreError(error)) throw error;
    return [`paused copies may remain at the target (${messageOf(error)}): --abort removes them once it answers`];
  });
  await journal.close();
  return warnings;
}

async function discardCopies(
  source: MoveSource,
  target: Target,
  journal: Journal,
  discovered: Discovered,
): Promise<string[]> {
  await target.expect(discovered.entries);
  const copies = [...(await target.read()).values()].filter((item) => target.brought(item));
  await journal.write();
  const doubts = onlyCopies(source, discovered, copies);
  if (doubts.length === 0) await target.discard(copies);
  return doubts;
}

async function open(options: Options) {
  const source = await MoveSource.open(options);
  const site = new Site(options.target, options);
  return { source, target: new Target(site, source.origin, source.journal?.record.places) };
}

/** Hands clusters to another manager, or finishes doing so. At no instant do both sides act. */
export async function move(options: Options): Promise<MoveReport> {
  const { source, target } = await open(options);
  const peer = await target.site.identify();
  assertDistinct(source.identity, peer);
  const command = { job: "move", peer, asked: options.clusters } as const;
  const earlier = source.journal;
  earlier?.assertResumable(command);

  const discovered = await source.discovery.read("thoroughly");
  const arrived = earlier ? [] : source.alreadyAt(peer, discovered);
  if (arrived.length > 0) return { clusters: arrived, objects: [], warnings: [], resumed: false };
  const committed = earlier?.record.phase === "committed";
  const report = committed
    ? { clusters: earlier.record.clusters, objects: [], warnings: [], resumed: true }
    : await preflight(source, target, discovered, options);
  options.onPlan?.(report);
  if (options.dryRun) return report;

  const journal = await source.takeJournal(command);
  const transact = async (quiescer: Quiescer) => {
    const last = committed
      ? discovered
      : await commit(await copy(quiescer, target, journal, source.identity.location), journal, options);
    await finish(source, target, journal, last, settingsOf(options).clock);
    return committed ? report : { ...report, clusters: clustersOf(last), objects: describePlan(last) };
  };
  return source.whileQuiesced(journal, transact, () => undo(source, target, journal));
}

/** Undoes a move that has not been committed, and removes what earlier ones have left at the target. */
export async function abortMove(options: Options): Promise<Undone> {
  const { source, target } = await open(options);
  const found = source.journal !== undefined;
  source.journal?.assertAbortable("move");
  const peer = await target.site.identify().catch(ignoring("Unavailable", "Unauthorized"));
  if (peer) assertDistinct(source.identity, peer);
  // Even tidying up needs the journal, or it could remove what a move that starts meanwhile has copied.
  const { location } = options.target;
  const journal = await source
    .takeJournal({ job: "move", peer: peer ?? { id: location, location } })
    .catch(ignoring("NotFound"));
  if (!journal) return { found, warnings: [] };
  const elsewhere = peer && peer.id !== journal.record.peer.id;
  const note = `the move was to another store, where paused copies may remain: ${journal.record.peer.location}`;
  return { found, warnings: [...(await undo(source, target, journal)), ...(elsewhere ? [note] : [])] };
}

/** Frees the source of a backup or an uncommitted move, and of marks that have lost their journal. */
export async function abortAtSource(options: SourceOptions): Promise<Undone> {
  const source = await MoveSource.open({ ...options, clusters: undefined });
  const { job, peer } = source.journal?.record ?? {};
  source.journal?.assertAbortable(job === "move" ? "move" : "backup");
  const isHeld = ({ entries }: Discovered) => entries.some((item) => moveAnnotationOf(item)?.role === "leaving");
  if (!source.journal && !isHeld(await source.discovery.read("thoroughly"))) return { found: false, warnings: [] };

  const journal = await source.takeJournal({ job: "backup", peer: { id: "folder", location: "an unknown folder" } });
  // Marks that another tool has restored here have another origin.
  await wake(source.site, (await source.wake(journal)).entries, "");
  await journal.close();
  const copies = `paused copies may remain in ${peer?.location}: --abort with that target removes them`;
  return { found: true, warnings: job === "move" ? [copies] : [] };
}

/** The plan of a move whose target is not known yet. */
export async function previewMove(options: SourceOptions): Promise<MoveReport> {
  const source = await MoveSource.open(options);
  if (source.journal) throw new Error(source.journal.obstacle);
  const discovered = await source.discovery.read("thoroughly");
  await source.check(discovered, ["patch", "delete"]);
  refuseFor(standbys(discovered));
  const report = source.report(discovered, ambientCredentials(discovered.entries, options.registry));
  options.onPlan?.(report);
  return report;
}
