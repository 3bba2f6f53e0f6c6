// The steps that a move and a backup share: reading, checking and pausing the source.

import { randomBytes } from "node:crypto";
import { messageOf } from "../../api/errors.ts";
import { tombstoneOf } from "../../api/hold.ts";
import { digest } from "../../api/json.ts";
import { didYouMean, someOf } from "../../api/words.ts";
import type { Store } from "../../store/store.ts";
import { clusterRecords, type Discovered, Discovery } from "./discovery.ts";
import { isRoot, nameOf } from "./item.ts";
import { type Command, Journal } from "./journal.ts";
import type { MoveOptions, MoveReport } from "./options.ts";
import { clustersOf, describePlan, gapsIn, type Selection, takenBy } from "./plan.ts";
import { halfArrived, missingJournalRights, missingRights, placesOf, refuseFor } from "./preflight.ts";
import { blocking, deadEnds, unfinished } from "./quiescence.ts";
import { NotQuiescent, Quiescer, unpause } from "./quiescer.ts";
import { Site } from "./site.ts";

export interface SourceOptions extends MoveOptions {
  source: Store;
  namespace: string;
}

export interface MoveSource extends Selection {
  site: Site;
  identity: { id: string; location: string };
  /** The prefix of the ID of every move from this namespace of this store. */
  origin: string;
  /** The journal that an earlier run has left. */
  journal: Journal | undefined;
  discovery: Discovery;
  options: SourceOptions;
}

export async function openSource(options: SourceOptions): Promise<MoveSource> {
  const { namespace, clusters } = options;
  const site = new Site(options.source, options);
  const [identity, journal] = await Promise.all([site.identify(), Journal.find(site, namespace)]);
  const discovery = await Discovery.open(site, { namespace, clusters });
  const origin = digest([identity.id, namespace], 12);
  return { namespace, clusters, site, identity, origin, journal, discovery, options };
}

/** The clusters that have already moved to `peer`, provided that no other was asked for. */
export function alreadyAt(source: MoveSource, peer: { id: string }, discovered: Discovered): string[] {
  const { clusters: asked = [] } = source;
  const tombstones = clusterRecords(discovered, source, tombstoneOf);
  const there = tombstones.flatMap(({ data }) => (data?.store === peer.id && data.cluster) || []);
  return clustersOf(discovered).length === 0 && asked.every((name) => there.includes(name)) ? there : [];
}

/** Throws unless the selected clusters exist and can be paused. */
export async function checkSource(source: MoveSource, discovered: Discovered, verbs: readonly string[]) {
  const { site, namespace, clusters: asked = [] } = source;
  const { location } = source.identity;
  const found = clustersOf(discovered);
  const known = discovered.items.filter(isRoot).map(nameOf);
  const tombstones = clusterRecords(discovered, source, tombstoneOf);
  const movedTo = new Map(tombstones.map(({ data }) => [data?.cluster, data?.movedTo]));
  function absent(name: string): string {
    if (movedTo.has(name)) return `Cluster ${namespace}/${name} has moved to ${movedTo.get(name)}`;
    const others = known.filter((other) => other !== name);
    return `Cluster ${namespace}/${name} does not exist in ${location}${didYouMean(name, others)}`;
  }
  refuseFor(asked.filter((name) => !found.includes(name)).map(absent));
  const taken = takenBy(discovered);
  if (taken.length === 0)
    refuseFor([`the namespace ${namespace} of ${location} has no Cluster: choose another with --namespace`]);

  const recreated = found.filter((name) => movedTo.has(name));
  refuseFor([
    ...recreated.map((name) => `${absent(name)}, and the Cluster of that name here is only held: delete it`),
    ...halfArrived(discovered.entries),
    ...deadEnds(taken),
    ...(await missingJournalRights(site, namespace)),
    ...(await missingRights(site, placesOf(taken), verbs)),
  ]);
}

export function reportOf(
  { discovery, journal }: MoveSource,
  discovered: Discovered,
  warnings: string[] = [],
): MoveReport {
  const taken = takenBy(discovered);
  const waits = [...unfinished(taken), ...blocking(taken)];
  const delay = waits.length > 0 ? [`it will have to wait while ${someOf(waits)}`] : [];
  return {
    clusters: clustersOf(discovered),
    objects: describePlan(discovered),
    warnings: [...discovery.warnings, ...gapsIn(discovered), ...delay, ...warnings],
    resumed: journal !== undefined,
  };
}

/** Takes over the journal of an earlier run, or begins one. */
export function takeJournal({ site, namespace, origin, journal }: MoveSource, command: Command): Promise<Journal> {
  const id = `${origin}-${randomBytes(4).toString("hex")}`;
  return journal?.write() ?? Journal.begin(site, namespace, { ...command, id });
}

/** Runs `work` under the journal. If the source never becomes quiescent, `undo` unpauses it. */
export async function whileQuiesced<T>(
  { site, discovery, options }: MoveSource,
  journal: Journal,
  work: (quiescer: Quiescer) => Promise<T>,
  undo: () => Promise<unknown>,
) {
  const quiescer = new Quiescer(site, discovery, journal.holder, options);
  try {
    return await work(quiescer);
  } catch (error) {
    if (!(error instanceof NotQuiescent)) throw journal.explain(error);
    await undo().catch((failure: unknown) => Promise.reject(journal.explain(failure)));
    throw new Error(`${messageOf(error)}\n  The ${journal.record.job} was undone: the source runs as before.`);
  } finally {
    await quiescer.close();
  }
}

/** Ends this source's pauses. Writing the journal after the read proves that none of them is a later move's. */
export async function unpauseSource({ site, discovery, origin }: MoveSource, journal: Journal): Promise<Discovered> {
  const discovered = await discovery.read();
  await journal.write({ phase: "aborting" });
  await unpause(site, discovered.items, origin);
  return discovered;
}
