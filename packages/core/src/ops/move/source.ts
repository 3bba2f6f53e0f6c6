// What a move and a backup have in common: reading the source, checking it, and holding it still.

import { randomBytes } from "node:crypto";
import { messageOf } from "../../api/errors.ts";
import { digest } from "../../api/json.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { sameKind } from "../../api/object.ts";
import { tombstoneOf } from "../../api/tombstone.ts";
import { didYouMean, someOf } from "../../api/words.ts";
import type { Store } from "../../store/store.ts";
import { type Discovered, Discovery } from "./discovery.ts";
import { isRoot } from "./item.ts";
import { type Command, Journal } from "./journal.ts";
import { type MoveOptions, type MoveReport, settingsOf } from "./options.ts";
import { clustersOf, describePlan, gapsIn, takenBy } from "./plan.ts";
import { halfArrived, missingJournalRights, missingRights, placesOf, refuseFor } from "./preflight.ts";
import { NotAtRest, Quiescer, wake } from "./quiescer.ts";
import { blocking, deadEnds, unfinished } from "./rest.ts";
import { Site } from "./site.ts";

export interface SourceOptions extends MoveOptions {
  source: Store;
  namespace: string;
}

export class MoveSource {
  readonly site: Site;
  readonly identity: { id: string; location: string };
  /** How the ID of every move from this namespace of this store begins. */
  readonly origin: string;
  /** That of an earlier run, as it was found. */
  readonly journal: Journal | undefined;
  readonly discovery: Discovery;
  readonly #options: SourceOptions;

  private constructor(options: SourceOptions, parts: Pick<MoveSource, "site" | "identity" | "journal" | "discovery">) {
    this.#options = options;
    this.site = parts.site;
    this.identity = parts.identity;
    this.journal = parts.journal;
    this.discovery = parts.discovery;
    this.origin = digest([parts.identity.id, options.namespace], 12);
  }

  static async open(options: SourceOptions): Promise<MoveSource> {
    const site = new Site(options.source, options);
    const [identity, journal] = await Promise.all([site.identify(), Journal.find(site, options.namespace)]);
    return new MoveSource(options, {
      site,
      identity,
      journal,
      discovery: await Discovery.open(site, { namespace: options.namespace, clusters: options.clusters }),
    });
  }

  get namespace(): string {
    return this.#options.namespace;
  }

  /** The clusters that have gone to this store, if that is all that was asked for. */
  alreadyAt(peer: { id: string }, discovered: Discovered): string[] {
    const { clusters: asked = [] } = this.#options;
    const there = this.#tombstonesIn(discovered).flatMap(({ data }) => (data?.store === peer.id && data.cluster) || []);
    return clustersOf(discovered).length === 0 && asked.every((name) => there.includes(name)) ? there : [];
  }

  /** The tombstones of the clusters that were asked for, or of any. */
  #tombstonesIn({ items }: Discovered): ConfigMap[] {
    const { namespace, clusters } = this.#options;
    return items
      .filter(({ type, object }) => sameKind(type, ConfigMap) && object.metadata.namespace === namespace)
      .map(({ object }) => object as ConfigMap)
      .filter(({ metadata, data: { cluster: name = "" } = {} }) => {
        return metadata.name === tombstoneOf({ name }).name && (clusters?.includes(name) ?? true);
      });
  }

  /** Throws unless what was asked for exists and can be held still. */
  async check(discovered: Discovered, verbs: readonly string[]): Promise<void> {
    const { namespace, clusters: asked = [] } = this.#options;
    const { location } = this.identity;
    const found = clustersOf(discovered);
    const known = discovered.items.filter(isRoot).map(({ object }) => object.metadata.name);
    const homes = new Map(this.#tombstonesIn(discovered).map(({ data }) => [data?.cluster, data?.movedTo]));
    const absent = (name: string) =>
      homes.has(name)
        ? `Cluster ${namespace}/${name} has moved to ${homes.get(name)}`
        : `Cluster ${namespace}/${name} does not exist in ${location}${didYouMean(
            name,
            known.filter((other) => other !== name),
          )}`;
    refuseFor(asked.filter((name) => !found.includes(name)).map(absent));
    if (!discovered.entries.some(({ action }) => action === "move"))
      refuseFor([`the namespace ${namespace} of ${location} has no Cluster: choose another with --namespace`]);

    const taken = takenBy(discovered);
    const twins = found.filter((name) => homes.has(name));
    refuseFor([
      ...twins.map((name) => `${absent(name)}, and what has its name here is only held: delete that`),
      ...halfArrived(discovered.entries),
      ...deadEnds(taken),
      ...(await missingJournalRights(this.site, namespace)),
      ...(await missingRights(this.site, placesOf(taken), verbs)),
    ]);
  }

  report(discovered: Discovered, warnings: readonly string[] = []): MoveReport {
    const taken = takenBy(discovered);
    const waits = [...unfinished(taken), ...blocking(taken)];
    const delay = waits.length > 0 ? [`it will have to wait while ${someOf(waits)}`] : [];
    return {
      clusters: clustersOf(discovered),
      objects: describePlan(discovered),
      warnings: [...this.discovery.warnings, ...gapsIn(discovered), ...delay, ...warnings],
      resumed: this.journal !== undefined,
    };
  }

  /** Takes over that of an earlier run, or begins one. */
  takeJournal(command: Command): Promise<Journal> {
    const id = `${this.origin}-${randomBytes(4).toString("hex")}`;
    return this.journal?.write() ?? Journal.begin(this.site, this.namespace, { ...command, id });
  }

  /** Runs `work` under the journal. A wait that times out is undone, so that it leaves no cluster paused. */
  async whileQuiesced<T>(journal: Journal, work: (quiescer: Quiescer) => Promise<T>, undo: () => Promise<unknown>) {
    const quiescer = new Quiescer(this.site, this.discovery, journal.holder, settingsOf(this.#options));
    try {
      return await work(quiescer);
    } catch (error) {
      if (!(error instanceof NotAtRest)) throw journal.explain(error);
      await undo().catch((failure: unknown) => Promise.reject(journal.explain(failure)));
      throw new Error(`${messageOf(error)}\n  The ${journal.record.job} was undone: the source runs as before.`);
    } finally {
      await quiescer.close();
    }
  }

  /** Ends our pauses. The journal's entry comes after the reading, so that a later move's pauses are not among them. */
  async wake(journal: Journal): Promise<Discovered> {
    const discovered = await this.discovery.read("thoroughly");
    await journal.write({ phase: "aborting" });
    await wake(this.site, discovered.items, this.origin);
    return discovered;
  }
}
