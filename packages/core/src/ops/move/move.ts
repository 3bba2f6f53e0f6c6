// A move is a transaction. The journal at the source says who owns the clusters:
//
//   none -> copying -> committed -> none    the source is released, and only then is the target resumed
//              \-----> aborting  -> none    the source is resumed, and the target's paused copies are discarded
//
// Every step is idempotent, so a run after a crash takes the same steps as a first run.

import { messageOf } from "../../api/errors.ts";
import { tombstoneOf } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { someOf } from "../../api/words.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";
import { annotatedBy, isLeaving } from "./annotations.ts";
import type { Discovered } from "./discovery.ts";
import { idOf, isRoot, type Item, itemTitle, nameOf, tombstoneFor, uidOf } from "./item.ts";
import { Journal } from "./journal.ts";
import type { MoveReport, Undone } from "./options.ts";
import { clustersOf, describePlan, takenBy } from "./plan.ts";
import { ambientCredentials, assertDistinct, checkTarget, olderProviders, refuseFor, unattended } from "./preflight.ts";
import { liftHolds, type Quiescer, unpause } from "./quiescer.ts";
import { releaseSource } from "./release.ts";
import { Site } from "./site.ts";
import {
  alreadyAt,
  checkSource,
  type MoveSource,
  openSource,
  reportOf,
  type SourceOptions,
  takeJournal,
  unpauseSource,
  whileQuiesced,
} from "./source.ts";
import { standbyAmong } from "./standby.ts";
import { MOST_ROUNDS, Target } from "./target.ts";

interface Options extends SourceOptions {
  target: Store;
}

/** A move that holds its journal. */
interface Run {
  source: MoveSource;
  target: Target;
  journal: Journal;
}

/** Reports the clusters among an earlier move's copies that the source no longer has, as these may be the only ones. */
function onlyCopies({ namespace }: MoveSource, discovered: Discovered, copies: readonly Item[]): string[] {
  const here = new Set(discovered.items.map(idOf));
  const hasTombstone = (copy: Item) => here.has(`ConfigMap ${namespace}/${tombstoneOf(copy.object.metadata).name}`);
  return copies
    .filter((copy) => isRoot(copy) && (!here.has(idOf(copy)) || hasTombstone(copy)))
    .map(
      (copy) =>
        `the target's ${itemTitle(copy)} is left from an earlier move, and the source no longer has it: see which one is real, and remove this one by hand`,
    );
}

/** Refuses a standby too: its hold would not move with it, so the target would act beside the original. */
async function checkMovable(source: MoveSource, discovered: Discovered): Promise<void> {
  await checkSource(source, discovered, ["patch", "delete"]);
  const standbys = takenBy(discovered).filter(isRoot).filter(standbyAmong(discovered.items));
  refuseFor(
    standbys.map((item) => `${itemTitle(item)} is a standby: end that hold with --activate before you move it`),
  );
}

async function preflight(source: MoveSource, target: Target, discovered: Discovered): Promise<MoveReport> {
  const { entries } = discovered;
  refuseFor(discovered.splits);
  await checkMovable(source, discovered);
  const leftovers = target.copiesAmong(await checkTarget(target, entries));
  const theirs = await Journal.find(target.site, source.namespace);
  refuseFor([
    ...(theirs ? [theirs.obstacle] : []),
    ...onlyCopies(source, discovered, leftovers),
    ...(await olderProviders(source.site, target.site)),
  ]);
  const warnings = await unattended(target.site, entries);
  return reportOf(source, discovered, [...warnings, ...ambientCredentials(entries, source.site.registry)]);
}

/** Copies until a round finds both sides as the last round left them. */
async function copy({ source, target, journal }: Run, quiescer: Quiescer): Promise<Discovered> {
  const holder = { ...journal.holder, peer: source.identity.location };
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const discovered = await quiescer.reach(round === 0 ? "nonEmpty" : "all");
    await target.expect(discovered.entries);
    const present = await target.read();
    await journal.write({ places: target.places });
    if ((await target.receive(discovered.entries, present, holder)) && round > 0) return discovered;
  }
  throw new Error("the source keeps changing although it is paused: stop whatever writes to it, such as GitOps");
}

/** After this one write, the target owns the clusters. */
async function commit({ source, journal }: Run, discovered: Discovered): Promise<Discovered> {
  source.site.onProgress?.({ step: "commit" });
  await journal.write({ phase: "committed", clusters: clustersOf(discovered), taken: takenBy(discovered).map(uidOf) });
  return discovered;
}

async function finish({ source, target, journal }: Run, { items }: Discovered): Promise<void> {
  const { record } = journal;
  const present = await target.read();
  const taken = new Set(record.taken);
  const lost = items.filter((item) => taken.has(uidOf(item)) && !present.has(idOf(item))).map(itemTitle);
  if (lost.length > 0)
    throw new Error(`the target no longer has ${someOf(lost)}, so the source keeps its own: create them there again`);
  await releaseSource(source, items, record);

  // The target has tombstones for objects that are moving back to it.
  const { store, call } = target.site;
  const clusters = [...present.values()].filter((item) => isRoot(item) && record.clusters.includes(nameOf(item)));
  for (const { object } of clusters) await store.delete(ConfigMap, tombstoneOf(object.metadata), call);
  const arrived = annotatedBy(record.id, present);
  for (const { metadata } of arrived.flatMap((item) => tombstoneFor(item) ?? []))
    await store.delete(ConfigMap, metadata, call);
  await liftHolds(target.site, "resume", arrived);
  await journal.close();
}

/** Returns warnings. The source is unpaused first, because the target may never answer. */
async function undo(run: Run): Promise<string[]> {
  const discovered = await unpauseSource(run.source, run.journal);
  const warnings = await discardCopies(run, discovered).catch((error: unknown) => {
    if (!isStoreError(error)) throw error;
    return [`paused copies may remain at the target (${messageOf(error)}): --abort removes them once it answers`];
  });
  await run.journal.close();
  return warnings;
}

async function discardCopies({ source, target, journal }: Run, discovered: Discovered): Promise<string[]> {
  await target.expect(discovered.entries);
  const copies = target.copiesAmong(await target.read());
  await journal.write();
  const doubts = onlyCopies(source, discovered, copies);
  if (doubts.length === 0) await target.discard(copies);
  return doubts;
}

async function open(options: Options) {
  const source = await openSource(options);
  const site = new Site(options.target, options);
  return { source, target: new Target(site, source.origin, source.journal?.record.places) };
}

/** Hands clusters to another manager, or finishes doing so. The two sides never reconcile them at the same time. */
export async function move(options: Options): Promise<MoveReport> {
  const { source, target } = await open(options);
  const peer = await target.site.identify();
  assertDistinct(source.identity, peer);
  const command = { job: "move", peer, asked: options.clusters } as const;
  const earlier = source.journal;
  earlier?.assertResumable(command);

  const discovered = await source.discovery.read();
  const arrived = earlier ? [] : alreadyAt(source, peer, discovered);
  if (arrived.length > 0) return { clusters: arrived, objects: [], warnings: [], resumed: false };
  const committed = earlier?.record.phase === "committed";
  const report = committed
    ? { clusters: earlier.record.clusters, objects: [], warnings: [], resumed: true }
    : await preflight(source, target, discovered);
  options.onPlan?.(report);
  if (options.dryRun) return report;

  const run = { source, target, journal: await takeJournal(source, command) };
  const transact = async (quiescer: Quiescer) => {
    const last = committed ? discovered : await commit(run, await copy(run, quiescer));
    await finish(run, last);
    return committed ? report : { ...report, clusters: clustersOf(last), objects: describePlan(last) };
  };
  return whileQuiesced(source, run.journal, transact, () => undo(run));
}

/** Undoes a move that has not been committed, and removes what earlier ones have left at the target. */
export async function abortMove(options: Options): Promise<Undone> {
  const { source, target } = await open(options);
  const found = source.journal !== undefined;
  source.journal?.assertAbortable("move");
  const peer = await target.site.identify().catch(ignoring("Unavailable", "Unauthorized"));
  if (peer) assertDistinct(source.identity, peer);
  // Cleaning up takes the journal too, or it could remove the copies of a move that starts meanwhile.
  const { location } = options.target;
  const command = { job: "move", peer: peer ?? { id: location, location } } as const;
  const journal = await takeJournal(source, command).catch(ignoring("NotFound"));
  if (!journal) return { found, warnings: [] };
  const elsewhere = peer && peer.id !== journal.record.peer.id;
  const note = `the move was to another store, where paused copies may remain: ${journal.record.peer.location}`;
  return { found, warnings: [...(await undo({ source, target, journal })), ...(elsewhere ? [note] : [])] };
}

/** Undoes a backup or an uncommitted move at the source alone, and removes move annotations whose journal is gone. */
export async function abortAtSource(options: SourceOptions): Promise<Undone> {
  const source = await openSource({ ...options, clusters: undefined });
  const { job, peer } = source.journal?.record ?? {};
  source.journal?.assertAbortable(job === "move" ? "move" : "backup");
  if (!source.journal && !(await source.discovery.read()).entries.some(isLeaving))
    return { found: false, warnings: [] };

  const journal = await takeJournal(source, { job: "backup", peer: { id: "folder", location: "an unknown folder" } });
  // The empty origin also matches move annotations that another tool has restored here.
  await unpause(source.site, (await unpauseSource(source, journal)).entries, "");
  await journal.close();
  const copies = `paused copies may remain in ${peer?.location}: --abort with that target removes them`;
  return { found: true, warnings: job === "move" ? [copies] : [] };
}

/** Plans a move whose target is not known yet. */
export async function previewMove(options: SourceOptions): Promise<MoveReport> {
  const source = await openSource(options);
  if (source.journal) throw new Error(source.journal.obstacle);
  const discovered = await source.discovery.read();
  await checkMovable(source, discovered);
  const report = reportOf(source, discovered, ambientCredentials(discovered.entries, options.registry));
  options.onPlan?.(report);
  return report;
}
