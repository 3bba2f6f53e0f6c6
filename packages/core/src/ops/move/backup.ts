import { resolve } from "node:path";
import { assertVacant, writeBackup } from "./directory.ts";
import type { Discovered } from "./discovery.ts";
import type { Journal } from "./journal.ts";
import type { MoveReport, PlannedObject, Undone } from "./options.ts";
import { describePlan } from "./plan.ts";
import { type Quiescer, unpause } from "./quiescer.ts";
import {
  checkSource,
  type MoveSource,
  openSource,
  reportOf,
  type SourceOptions,
  takeJournal,
  unpauseSource,
  whileQuiesced,
} from "./source.ts";

const asCopy = (object: PlannedObject): PlannedObject =>
  object.action === "move" ? { ...object, action: "copy" } : object;

async function undo(source: MoveSource, journal: Journal): Promise<void> {
  await unpauseSource(source, journal);
  await journal.close();
}

async function snapshot(source: MoveSource, quiescer: Quiescer, journal: Journal): Promise<Discovered> {
  await quiescer.reach("nonEmpty");
  // Kinds are listed one by one, so the read that saw the last acknowledgement may lack earlier writes. Read again.
  const discovered = await quiescer.reach("all");
  await journal.write();
  await unpause(source.site, discovered.items, source.origin);
  await journal.close();
  return discovered;
}

/** Saves what a move would carry. The clusters are paused only while they are read, not while files are written. */
export async function backUp(options: SourceOptions & { directory: string }): Promise<MoveReport> {
  const directory = resolve(options.directory);
  await assertVacant(directory);
  const source = await openSource(options);
  // Any backup can resume another, because no file is written while the journal exists.
  const command = { job: "backup", peer: { id: "folder", location: directory } } as const;
  source.journal?.assertResumable(command);

  const discovered = await source.discovery.read();
  await checkSource(source, discovered, ["patch"]);
  const planned = reportOf(source, discovered);
  const report = { ...planned, objects: planned.objects.map(asCopy) };
  options.onPlan?.(report);
  if (options.dryRun) return report;

  const journal = await takeJournal(source, command);
  const read = (quiescer: Quiescer) => snapshot(source, quiescer, journal);
  const saved = await whileQuiesced(source, journal, read, () => undo(source, journal));
  await writeBackup(directory, saved.entries);
  return { ...report, objects: describePlan(saved).map(asCopy) };
}

/** Ends the pause that an interrupted backup has left. */
export async function abortBackup(options: SourceOptions): Promise<Undone> {
  const source = await openSource(options);
  source.journal?.assertAbortable("backup");
  if (source.journal) await undo(source, source.journal);
  return { found: source.journal !== undefined, warnings: [] };
}
