// The client for one set of keys in one region, shared by all clusters and machines that use them.

import { setMaxListeners } from "node:events";
import type { Filter, Instance } from "@aws-sdk/client-ec2";
import { batch, type Clock, ExpiringCache, isProviderError, withTimeout } from "@ironherd/core/provider";
import { identityOf, Tag } from "../tags.ts";
import { codeOf } from "./errors.ts";
import type { Callers } from "./services.ts";
import type { Transport } from "./transport.ts";

export interface AccountRegion {
  accountID: string;
  partition: string;
  region: string;
}

/** The AWS API, bound to one reconcile's abort signal. */
export interface Aws extends Callers, AccountRegion {
  /** Recorded in users' objects, so its wording must not change. */
  account: string;
  /** These four calls are batched across reconciles. */
  instancesTagged(identity: string): Promise<Instance[]>;
  instancesWithID(instanceID: string): Promise<Instance[]>;
  instancesOfBatch(token: string): Promise<Instance[]>;
  terminate(instanceID: string): Promise<void>;
  /** A URL by which anyone can read the object for this long. */
  presign(bucket: string, key: string, seconds: number): Promise<string>;
  /** Caches a read-only lookup, by default for a minute, because a pool's machines all make the same ones. */
  lookUp<T>(question: unknown[], ask: (aws: Callers) => Promise<T[] | undefined>, maxAgeMs?: number): Promise<T[]>;
}

/** EC2 takes 200 filter values in one request. */
const BATCH = { idleMs: 100, maxMs: 1_000, maxItems: 200 };
const LOOKUP_MAX_AGE_MS = 60_000;

export const filter = (Name: string, ...Values: string[]): Filter => ({ Name, Values });

export async function findInstances(aws: Callers, ...Filters: Filter[]): Promise<Instance[]> {
  const { Reservations = [] } = await aws.ec2("DescribeInstances", { Filters, MaxResults: 1_000 });
  return Reservations.flatMap(({ Instances = [] }) => Instances);
}

/** One unknown or protected instance fails a whole request, so a refused one is tried again in halves. */
async function terminateAll(aws: Callers, ids: string[]): Promise<(id: string) => void> {
  try {
    await aws.ec2("TerminateInstances", { InstanceIds: ids });
    return () => {};
  } catch (error) {
    const refused = isProviderError(error) && error.reason === "InvalidSpec";
    if (ids.length > 1 && (refused || codeOf(error) === "UnauthorizedOperation")) {
      const firstHalf = ids.slice(0, ids.length / 2);
      const first = await terminateAll(aws, firstHalf);
      const second = await terminateAll(aws, ids.slice(firstHalf.length));
      return (id) => (firstHalf.includes(id) ? first(id) : second(id));
    }
    return () => {
      if (codeOf(error) !== "InvalidInstanceID.NotFound") throw error;
    };
  }
}

export class AwsClient {
  readonly #transport: Transport;
  readonly #location: AccountRegion;
  readonly #clock: Clock;
  readonly #closing = new AbortController();
  readonly #lookups: ExpiringCache<unknown[]>;
  readonly #tagged;
  readonly #withID;
  readonly #ofBatch;
  readonly #terminate;

  constructor(transport: Transport, location: AccountRegion, clock: Clock) {
    this.#transport = transport;
    this.#location = location;
    this.#clock = clock;
    this.#lookups = new ExpiringCache(clock);
    setMaxListeners(0, this.#closing.signal);
    this.#tagged = this.#search(`tag:${Tag.identity}`, identityOf);
    this.#ofBatch = this.#search(`tag:${Tag.batch}`, (instance) => instance.ClientToken);
    // By filter, since one unknown ID in `InstanceIds` would fail the whole batch.
    this.#withID = this.#search("instance-id", (instance) => instance.InstanceId);
    this.#terminate = batch((ids: string[], signal) => terminateAll(transport.callers(signal), ids), {
      ...BATCH,
      clock,
    });
  }

  withSignal(signal: AbortSignal): Aws {
    return {
      ...this.#transport.callers(signal),
      ...this.#location,
      account: `AWS account ${this.#location.accountID} in ${this.#location.region}`,
      instancesTagged: (identity) => this.#tagged(identity, signal),
      instancesWithID: (instanceID) => this.#withID(instanceID, signal),
      instancesOfBatch: (token) => this.#ofBatch(token, signal),
      terminate: (instanceID) => this.#terminate(instanceID, signal),
      presign: (bucket, key, seconds) => this.#transport.presign(bucket, key, seconds),
      lookUp: (question, ask, maxAgeMs = LOOKUP_MAX_AGE_MS) =>
        unlessAborted(this.#lookUp(JSON.stringify(question), ask, maxAgeMs), signal),
    };
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#transport.close();
  }

  #search(name: string, valueOf: (instance: Instance) => string | undefined) {
    return batch<string, Instance[]>(
      async (values, signal) => {
        const found = await findInstances(this.#transport.callers(signal), filter(name, ...new Set(values)));
        const keys = found.map(valueOf);
        return (value) => found.filter((_, index) => keys[index] === value);
      },
      { ...BATCH, clock: this.#clock },
    );
  }

  #lookUp<T>(key: string, ask: (aws: Callers) => Promise<T[] | undefined>, maxAgeMs: number): Promise<T[]> {
    // Not under the first caller's signal, so that aborting it does not fail the other callers.
    const load = () =>
      withTimeout(this.#clock, LOOKUP_MAX_AGE_MS, this.#closing.signal, async (signal) => {
        return (await ask(this.#transport.callers(signal))) ?? [];
      });
    return this.#lookups.get(key, load, {
      maxAgeMs,
      // An empty result is not cached, because the resource may be about to be created.
      keepValueMs: (items) => (items.length > 0 ? Infinity : 0),
    });
  }
}

/** Waits for a shared promise until the signal is aborted. The work continues for the other callers. */
export function unlessAborted<T>(shared: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort);
    void shared.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}
