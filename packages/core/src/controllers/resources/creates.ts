// Records create requests in the object that they are for, so that they survive a crash and a move.

import { randomUUID } from "node:crypto";
import * as z from "zod";
import type { Creates } from "../../sdk/cluster.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { RecordedTimes } from "../shared/recorded-times.ts";

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const stored = z.object({
  /** `token` is present until the cloud has answered. */
  creates: z.record(z.string(), z.object({ at: z.iso.datetime(), token: z.string().optional() })),
});

type Entry = z.infer<typeof stored>["creates"][string];

interface Options {
  /** Taken before this reconcile's first search. A search that starts within the settling time proves nothing. */
  startedAt: number;
  times: RecordedTimes;
  settleMs: number;
  /** Writes `stored` to the object. */
  save(): Promise<void>;
}

export class CreateRecords implements Creates {
  readonly #entries: Map<string, Entry>;
  readonly #options: Options;

  constructor(inputs: unknown, options: Options) {
    this.#options = options;
    const entries = Object.entries(inputs === undefined ? {} : stored.parse(inputs).creates);
    this.#entries = new Map(entries.filter(([key, entry]) => entry.token !== undefined || this.#isRecent(key, entry)));
  }

  get stored(): z.infer<typeof stored> | undefined {
    return this.#entries.size > 0 ? { creates: Object.fromEntries(this.#entries) } : undefined;
  }

  /** Whether an empty search proves that nothing exists: no create was sent within the settling time. */
  get settled(): boolean {
    return ![...this.#entries].some(([key, entry]) => this.#isRecent(key, entry));
  }

  async send<T extends object>(key: string, create: (token: string) => Promise<T>): Promise<T | undefined> {
    const earlier = this.#entries.get(key);
    if (earlier && this.#isRecent(key, earlier)) return undefined;
    const token = earlier?.token ?? randomUUID();
    this.#record(key, token);
    await this.#options.save();
    try {
      const created = await create(token);
      this.#record(key);
      return created;
    } catch (error) {
      if (asProviderError(error).reason === "Transient") this.#record(key, token);
      else this.#entries.delete(key);
      throw error;
    }
  }

  pending(key?: string): boolean {
    return key === undefined ? this.#entries.size > 0 : this.#entries.has(key);
  }

  undone(key: string): void {
    this.#entries.delete(key);
  }

  /** Drops the retry tokens. Call it when every resource has been found, so that no create is still in doubt. */
  complete(): void {
    for (const [key, { at }] of this.#entries) this.#entries.set(key, { at });
  }

  #record(key: string, token?: string): void {
    this.#entries.set(key, { at: this.#options.times.stamp(key), token });
  }

  #isRecent(key: string, { at }: Entry): boolean {
    const { startedAt, times, settleMs } = this.#options;
    return times.latest(key, at) + settleMs > startedAt;
  }
}
