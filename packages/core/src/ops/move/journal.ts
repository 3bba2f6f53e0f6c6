// The one record that says who owns the clusters. It is written only by compare-and-swap, so of two runs that
// overlap, the earlier stops at its next entry.

import { randomUUID } from "node:crypto";
import * as z from "zod";
import { messageOf } from "../../api/errors.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { ignoring } from "../../store/errors.ts";
import type { Holder } from "./annotations.ts";
import { decode, encode } from "./formats.ts";
import type { Site } from "./site.ts";

export const JOURNAL_NAME = "ironherd-move";

const place = z.object({
  type: z.object({
    group: z.string(),
    version: z.string(),
    kind: z.string(),
    plural: z.string(),
    namespaced: z.boolean(),
    hasStatus: z.boolean(),
  }),
  namespace: z.string().optional(),
});

const schema = z.object({
  id: z.string(),
  job: z.enum(["move", "backup", "restore"]),
  /** From "copying" it goes one way or the other, and never back. */
  phase: z.enum(["copying", "committed", "aborting"]),
  /** The other end: a store, or a folder. */
  peer: z.object({ id: z.string(), location: z.string() }),
  /** The clusters that the command named, if it did. */
  asked: z.array(z.string()).readonly().optional(),
  /** Everywhere at the target that something may have been created. */
  places: z.array(place).default([]),
  /** From the commit on: the names of the clusters, and the UIDs of all that the source gives up. */
  clusters: z.array(z.string()).default([]),
  taken: z.array(z.string()).default([]),
});

export type JournalRecord = z.output<typeof schema>;

/** What tells one command from another. */
export type Command = Pick<JournalRecord, "job" | "peer" | "asked">;

const REMEDIES = {
  copying: "Run the same command again to finish it, or add --abort to undo it.",
  committed: "It is past the point of undoing: run the same command again to finish it.",
  aborting: "It is being undone: run the same command again with --abort.",
};

const overtaken = () => new Error("another run of this command has taken over");

/** Each run writes a value of its own, so that taking over is a change even where the record is the same. */
const dataOf = (record: JournalRecord) => ({ journal: encode(record), run: randomUUID() });

export class Journal {
  readonly #site: Site;
  #stored: ConfigMap;
  #record: JournalRecord;

  constructor(site: Site, stored: ConfigMap) {
    const subject = `the ConfigMap ${stored.metadata.namespace}/${JOURNAL_NAME} in ${site.store.location}`;
    this.#site = site;
    this.#stored = stored;
    this.#record = decode(schema, stored.data?.journal ?? "", subject);
  }

  static async find(site: Site, namespace: string): Promise<Journal | undefined> {
    const stored = await site.store.get(ConfigMap, { namespace, name: JOURNAL_NAME }, site.call);
    return stored && new Journal(site, stored);
  }

  static async begin(site: Site, namespace: string, start: Command & { id: string }) {
    const draft = {
      metadata: { namespace, name: JOURNAL_NAME },
      data: dataOf(schema.parse({ ...start, phase: "copying" })),
    };
    const stored = await site.store.create(ConfigMap, draft, site.call).catch(ignoring("AlreadyExists"));
    if (!stored) throw overtaken();
    return new Journal(site, stored);
  }

  get record(): JournalRecord {
    return this.#record;
  }

  /** For the marks that this run makes. */
  get holder(): Holder {
    const { id, job, peer } = this.#record;
    return { move: id, job, peer: peer.location, namespace: this.#stored.metadata.namespace };
  }

  /** Also proves that all that was read before it was read while the journal was this run's. */
  async write(change: Partial<JournalRecord> = {}): Promise<this> {
    const { store, call } = this.#site;
    const { metadata } = this.#stored;
    const record = schema.parse({ ...this.#record, ...change });
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, data: dataOf(record) };
    const stored = await store.patch(ConfigMap, metadata, patch, call).catch(ignoring("Conflict", "NotFound"));
    if (!stored) throw overtaken();
    this.#stored = stored;
    this.#record = record;
    return this;
  }

  async close(): Promise<void> {
    const { store, call } = this.#site;
    const { metadata } = this.#stored;
    await store.delete(ConfigMap, metadata, { ...call, uid: metadata.uid }).catch(ignoring("Conflict"));
  }

  /** For whoever finds it in their way. */
  get obstacle(): string {
    const { job, phase, peer, asked } = this.#record;
    const what = asked ? `Cluster ${asked.join(", ")}` : `the namespace ${this.#stored.metadata.namespace}`;
    const way = job === "restore" ? "from" : "to";
    return `${this.#site.store.location} has an unfinished ${job} of ${what} ${way} ${peer.location}. ${REMEDIES[phase]}`;
  }

  /** Adds to a failure what the user can do about it. */
  explain(error: unknown): Error {
    const cause = this.#site.call.signal?.aborted ? "interrupted" : messageOf(error);
    return new Error(`${cause}\n  Nothing is lost. ${REMEDIES[this.#record.phase]}`, { cause: error });
  }

  assertAbortable(job: JournalRecord["job"]): void {
    if (this.#record.job !== job || this.#record.phase === "committed") throw new Error(this.obstacle);
  }

  /** Throws unless it is the journal of this very command, and that can go on. */
  assertResumable(command: Command): void {
    const { job, peer, asked, phase } = this.#record;
    const names = (list: readonly string[] = []) => [...new Set(list)].toSorted().join();
    const same = job === command.job && peer.id === command.peer.id && names(asked) === names(command.asked);
    if (!same || phase === "aborting") throw new Error(this.obstacle);
  }
}
