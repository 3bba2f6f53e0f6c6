// The journal says who owns the clusters. It is written only by compare-and-swap, so when two runs overlap, the
// earlier one stops at its next write.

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
  /** "copying" changes to one of the other two, and never back. */
  phase: z.enum(["copying", "committed", "aborting"]),
  /** The other end: a store, or a folder. */
  peer: z.object({ id: z.string(), location: z.string() }),
  /** The clusters that the command named, if it did. */
  asked: z.array(z.string()).readonly().optional(),
  /** The kinds and namespaces in which the target may have copies. */
  places: z.array(place).default([]),
  /** From the commit on: the names of the clusters, and the UIDs of all that the source gives up. */
  clusters: z.array(z.string()).default([]),
  taken: z.array(z.string()).default([]),
});

export type JournalRecord = z.output<typeof schema>;

/** The fields that identify a command. */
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

  /** The holder in this run's move annotations. */
  get holder(): Holder {
    const { id, job, peer } = this.#record;
    return { move: id, job, peer: peer.location, namespace: this.#stored.metadata.namespace };
  }

  /** A successful write also proves that this run held the journal during every earlier read. */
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

  /** The message for a command that this journal blocks. */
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

  /** Throws unless the journal belongs to the same command and is not being aborted. */
  assertResumable(command: Command): void {
    const { job, peer, asked, phase } = this.#record;
    const names = (list: readonly string[] = []) => [...new Set(list)].toSorted().join();
    const same = job === command.job && peer.id === command.peer.id && names(asked) === names(command.asked);
    if (!same || phase === "aborting") throw new Error(this.obstacle);
  }
}
