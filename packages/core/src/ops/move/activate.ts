import { uniqueBy } from "../../api/collections.ts";
import { standbyRecordOf } from "../../api/hold.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";
import { compareWithCloud, type Orphan } from "../orphans.ts";
import { isRestored, lifting } from "./annotations.ts";
import { clusterRecords, Discovery } from "./discovery.ts";
import { clustersLast, isRoot, type Item, nameOf, namespaceOf, uidOf } from "./item.ts";
import { Journal } from "./journal.ts";
import type { MoveOptions, MoveReport } from "./options.ts";
import { clustersOf, type Entry } from "./plan.ts";
import { refuseFor, unattended } from "./preflight.ts";
import { Site } from "./site.ts";
import { dropRecords, standbyAmong, standbyRecords } from "./standby.ts";
import { Target } from "./target.ts";

interface Options extends MoveOptions {
  target: Store;
  namespace: string;
}

const differenceOf = ({ kind, name, problem }: Orphan) =>
  `${kind} ${name} ${kind === "Instance" || kind === "Node" ? "has no Machine in the backup" : problem}`;

/** Copies the objects into an in-memory store first, so that the dry run of a restore can compare them too. */
export async function differencesFromCloud(entries: readonly Entry[], options: MoveOptions): Promise<string[]> {
  const store = await openEmbeddedStore();
  try {
    const stage = new Target(new Site(store, { registry: options.registry, signal: options.signal }), "stage");
    const served = await Promise.all(entries.map(({ type }) => stage.typeFor(type)));
    const items = entries.filter((_, index) => served[index]);
    await stage.receive(items, new Map(), { move: "stage" });
    const { orphans, unchecked } = await compareWithCloud({ ...options, store, namespace: undefined }, "known");
    return [...orphans.map(differenceOf), ...unchecked.map((what) => `not compared: ${what}`)];
  } finally {
    await store.close();
  }
}

/** Ends the hold on restored or copied clusters. Only for clusters that no other manager still has. */
export async function activate(options: Options): Promise<MoveReport> {
  const { namespace, clusters: asked } = options;
  const site = new Site(options.target, options);
  const journal = await Journal.find(site, namespace);
  if (journal) refuseFor([journal.obstacle]);

  const discovered = await (await Discovery.open(site, { namespace, clusters: asked })).read();
  // A record whose cluster was removed counts too, as it would hold the next cluster of that name.
  const records = [
    ...clusterRecords(discovered, options, standbyRecordOf),
    ...(await standbyRecords(site, discovered.entries)),
  ];
  const known = [...clustersOf(discovered), ...records.map(({ data }) => data?.cluster)];
  const absent = asked?.filter((name) => !known.includes(name)) ?? [];
  refuseFor(absent.map((name) => `Cluster ${namespace}/${name} does not exist in ${site.store.location}`));
  const local = asked ? [] : discovered.items.filter((item) => (namespaceOf(item) ?? namespace) === namespace);
  const restored = [...discovered.entries, ...local].filter(isRestored);
  if (restored.length + records.length === 0)
    refuseFor([`nothing that was asked for in the namespace ${namespace} of ${site.store.location} is a standby`]);

  const standbys = discovered.entries.filter(isRoot).filter(standbyAmong(discovered.items));
  const report = {
    clusters: standbys.map(nameOf),
    objects: [],
    warnings: await unattended(site, discovered.entries),
    resumed: false,
    differences: await differencesFromCloud(discovered.entries, options),
  };
  options.onPlan?.(report);
  if (options.dryRun) return report;

  const lift = (item: Item) => (isRestored(item) ? lifting(item) : undefined);
  await site.each("resume", clustersLast(uniqueBy(restored, uidOf)), (item) => site.amend(item, lift));
  await dropRecords(site, records);
  return report;
}
