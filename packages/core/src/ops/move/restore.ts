// A restore is a move without a source. Its journal is at the target, and its clusters stay paused at the end.

import { resolve } from "node:path";
import { InputError } from "../../api/errors.ts";
import { departureOf, tombstoneOf } from "../../api/hold.ts";
import { digest } from "../../api/json.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { someOf } from "../../api/words.ts";
import type { Store } from "../../store/store.ts";
import { ensureNamespace } from "../apply/apply.ts";
import { differencesFromCloud } from "./activate.ts";
import { annotatedBy, annotatingMove, isRestored, liftingFor, moveAnnotationOf } from "./annotations.ts";
import { lostFrom } from "./completeness.ts";
import { readBackup } from "./directory.ts";
import { graphOf, type Vertex } from "./graph.ts";
import { idOf, isCluster, isRoot, type Item, needsOwnPause } from "./item.ts";
import { Journal } from "./journal.ts";
import type { MoveOptions, MoveReport, Undone } from "./options.ts";
import { clustersOf, describePlan, type Entry, gapsIn, type Plan, planMove } from "./plan.ts";
import { ambientCredentials, checkTarget, missingJournalRights, refuseFor, unattended } from "./preflight.ts";
import { liftHolds } from "./quiescer.ts";
import { Site } from "./site.ts";
import { dropRecords, recordStandby, standbyRecords } from "./standby.ts";
import { MOST_ROUNDS, Target } from "./target.ts";

interface Options extends MoveOptions {
  target: Store;
  directory: string;
  /** End the pause. Only for a cluster that no other manager still has. */
  activate?: boolean;
  /** Restore although files are missing. Their infrastructure may be launched again, or never deleted. */
  allowIncomplete?: boolean;
}

const MOST_NAMED = 20;

function planRestore(items: Item[], namespace: string, { clusters, registry }: Options): Plan {
  const asCopy = (vertex: Vertex): Entry => ({ reason: "in the backup", ...vertex, action: "copy" });
  if (!clusters) return { entries: graphOf(items, registry).map(asCopy), left: [], splits: [] };
  const inventory = { items, labelledKinds: new Map(), labelNamespaces: new Set([undefined, namespace]) };
  const plan = planMove(inventory, { namespace, clusters }, registry);
  const absent = clusters.filter((name) => !clustersOf(plan).includes(name));
  if (absent.length > 0) throw new InputError(`the backup has no Cluster ${absent.join(", ")}`);
  return { ...plan, entries: plan.entries.map(asCopy) };
}

async function open(options: Options) {
  const location = resolve(options.directory);
  const backup = await readBackup(location, options.registry);
  const { items } = backup;
  const namespaced = [...items.filter(isRoot), ...items].find(({ type }) => type.namespaced);
  const namespace = namespaced?.object.metadata.namespace ?? options.target.defaultNamespace;
  const plan = planRestore(items, namespace, options);
  // The ID depends on content alone, so the same backup is recognised on any computer.
  const versions = plan.entries.map(({ object }) => `${object.metadata.uid} ${object.metadata.resourceVersion}`);
  const id = digest(versions.toSorted(), 20);
  const site = new Site(options.target, options);
  const journal = await Journal.find(site, namespace);
  const command = { job: "restore", id, peer: { id, location }, asked: options.clusters } as const;
  const target = new Target(site, id);
  await target.expect(plan.entries);
  return { backup, plan, namespace, command, journal, site, target };
}

async function departures({ store, call }: Site, { entries }: Plan): Promise<string[]> {
  const found = entries.filter(isRoot).map(async ({ object: { metadata } }) => {
    const tombstone = await store.get(ConfigMap, tombstoneOf(metadata), call);
    return tombstone ? [departureOf(metadata, tombstone)] : [];
  });
  return (await Promise.all(found)).flat();
}

/** Keeps Clusters and objects with their own pause held as "restored", for `activate`, and unpauses the rest. */
async function keepPaused(site: Site, arrived: Item[], id: string): Promise<void> {
  const change = (item: Item) => {
    const annotation = moveAnnotationOf(item);
    if (!annotation || !(isCluster(item) || needsOwnPause(item))) return liftingFor(id)(item);
    return annotatingMove({ ...annotation, role: "restored" });
  };
  await site.each("resume", [arrived], (item) => site.amend(item, change));
}

/** Creates what a backup holds, or finishes doing so. Its clusters stay paused unless `activate` is set. */
export async function restore(options: Options): Promise<MoveReport> {
  const { backup, plan, namespace, command, journal: earlier, site, target } = await open(options);
  const { entries } = plan;
  const { id } = command;
  const lost = lostFrom(backup, entries);
  if (lost.length > 0 && !options.allowIncomplete) {
    throw new InputError(
      `the backup in ${command.peer.location} is incomplete: it lacks ${someOf(lost, MOST_NAMED)}.\n` +
        '  Nothing was changed. Find the missing files, or add --allow-incomplete and see what leaks with "ironherd orphans".',
    );
  }
  earlier?.assertResumable(command);
  refuseFor([...(await departures(site, plan)), ...(await missingJournalRights(site, namespace))]);
  const found = await target.read();
  const annotated = annotatedBy(id, found);
  const recorded = (await standbyRecords(site, entries)).some(({ data }) => data?.move === id);
  const complete =
    earlier?.record.phase === "committed" ||
    annotated.some(isRestored) ||
    (!earlier && recorded && entries.some((entry) => isRoot(entry) && found.has(idOf(entry))));
  if (!complete) await checkTarget(target, entries);

  const warnings = [
    ...lost.map((what) => `the backup lacks ${what}`),
    ...gapsIn(plan),
    ...ambientCredentials(entries, site.registry),
    ...(options.activate ? await unattended(site, entries) : []),
  ];
  const report: MoveReport = {
    clusters: clustersOf(plan),
    objects: complete ? [] : describePlan(plan),
    warnings,
    resumed: earlier !== undefined,
    differences: options.activate ? await differencesFromCloud(entries, options) : undefined,
  };
  options.onPlan?.(report);
  if (options.dryRun) return report;

  await ensureNamespace(options.target, namespace, site.call);
  const journal = (await earlier?.write()) ?? (await Journal.begin(site, namespace, command));
  try {
    if (!complete) await recordStandby(site, entries, journal.holder);
    // The second round verifies the first.
    for (let round = 1; !complete && !(await target.receive(entries, await target.read(), journal.holder)); round++)
      if (round === MOST_ROUNDS) throw new Error("what is restored keeps disappearing from the target");
    await journal.write({ phase: "committed" });
    const arrived = annotatedBy(id, await target.read());
    await (options.activate ? liftHolds(site, "resume", arrived) : keepPaused(site, arrived, id));
    if (options.activate) await dropRecords(site, await standbyRecords(site, entries));
    await journal.close();
    return report;
  } catch (error) {
    throw journal.explain(error);
  }
}

/** Removes what an interrupted restore has created. */
export async function abortRestore(options: Options): Promise<Undone> {
  const { plan, command, journal, site, target } = await open(options);
  if (!journal) return { found: false, warnings: [] };
  journal.assertAbortable("restore");
  if (journal.record.id !== command.id) throw new Error(journal.obstacle);
  const copies = target.copiesAmong(await target.read());
  await journal.write({ phase: "aborting" });
  await target.discard(copies);
  // A cluster that was a standby before this run stays one.
  const present = await target.read();
  const gone = plan.entries.filter((entry) => !present.has(idOf(entry)));
  await dropRecords(site, await standbyRecords(site, gone));
  await journal.close();
  return { found: true, warnings: [] };
}
