import { standbyRecordOf } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { sameKind } from "../../api/object.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";
import { compareWithCloud } from "../orphans.ts";
import { lifting, moveAnnotationOf } from "./annotations.ts";
import { type Discovered, Discovery } from "./discovery.ts";
import { isCluster, isRoot, type Item } from "./item.ts";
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

/** The objects are put into a store in memory, so that the dry run of a restore can ask too. */
export async function differencesFromCloud(entries: readonly Entry[], options: MoveOptions): Promise<string[]> {
  const store = await openEmbeddedStore();
  try {
    const stage = new Target(new Site(store, { registry: options.registry, signal: options.signal }), "stage");
    const served = await Promise.all(entries.map(({ type }) => stage.typeFor(type)));
    await stage.receive(
      entries.filter((_, index) => served[index]),
      new Map(),
      { move: "stage" },
    );
    const { orphans, unchecked } = await compareWithCloud(
      { ...options, store, namespace: undefined },
      { strangers: false },
    );
    return [
      ...orphans.map(({ kind, name, problem }) =>
        kind === "Instance" || kind === "Node"
          ? `${kind} ${name} has no Machine in the backup`
          : `${kind} ${name} ${problem}`,
      ),
      ...unchecked.map((what) => `not compared: ${what}`),
    ];
  } finally {
    await store.close();
  }
}

const isMarked = (item: Item) => moveAnnotationOf(item)?.role === "restored";

/** Also those whose cluster has been removed, which would hold the next one of its name. */
const recordsIn = ({ items }: Discovered, { namespace, clusters }: Options) =>
  items
    .filter(({ type, object }) => sameKind(type, ConfigMap) && object.metadata.namespace === namespace)
    .map(({ object }) => object as ConfigMap)
    .filter(({ metadata, data: { cluster: name = "" } = {} }) => {
      return metadata.name === standbyRecordOf({ name }).name && (clusters?.includes(name) ?? true);
    });

/** Ends the hold on restored or copied clusters. Only for those that no other manager has any longer. */
export async function activate(options: Options): Promise<MoveReport> {
  const { namespace, clusters: asked, registry } = options;
  const site = new Site(options.target, options);
  const journal = await Journal.find(site, namespace);
  if (journal) refuseFor([journal.obstacle]);

  const discovered = await (await Discovery.open(site, { namespace, clusters: asked })).read("thoroughly");
  const records = [...recordsIn(discovered, options), ...(await standbyRecords(site, discovered.entries))];
  const known = [...clustersOf(discovered), ...records.map(({ data }) => data?.cluster)];
  const absent = asked?.filter((name) => !known.includes(name)) ?? [];
  refuseFor(absent.map((name) => `Cluster ${namespace}/${name} does not exist in ${site.store.location}`));
  const local = discovered.items.filter(
    ({ object }) => !asked && (object.metadata.namespace ?? namespace) === namespace,
  );
  const marked = [...discovered.entries, ...local].filter(isMarked);
  if (marked.length + records.length === 0)
    refuseFor([`nothing that was asked for in the namespace ${namespace} of ${site.store.location} is a standby`]);

  const standbys = discovered.entries.filter(isRoot).filter(standbyAmong(discovered.items));
  const report = {
    clusters: standbys.map(({ object }) => object.metadata.name),
    objects: [],
    warnings: await unattended(site, discovered.entries, registry),
    resumed: false,
    differences: await differencesFromCloud(discovered.entries, options),
  };
  options.onPlan?.(report);
  if (options.dryRun) return report;

  const unique = [...new Map(marked.map((item) => [item.object.metadata.uid, item])).values()];
  await site.each("resume", [unique.filter((item) => !isCluster(item)), unique.filter(isCluster)], (found) =>
    site.amend(found, (item) => (isMarked(item) ? lifting(item) : undefined)),
  );
  await dropRecords(site, records);
  return report;
}
