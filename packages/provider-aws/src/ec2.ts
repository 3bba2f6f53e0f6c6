// Every EC2 call that the provider makes.

import * as sdk from "@aws-sdk/client-ec2";
import { batch, type Clock, type ProviderError } from "@ironherd/core";
import { codeOf } from "./errors.ts";
import { identityOf, Tag } from "./tags.ts";

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

/** The engine owns retries. One by the SDK could be refused after the first try had launched an instance. */
export const clientSettings = (region: string, credentials: Credentials) => ({
  region,
  credentials,
  maxAttempts: 1,
  requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
});

interface Ec2Options {
  accountID: string;
  region: string;
  credentials: Credentials;
  clock: Clock;
  explain: (action: string, error: unknown) => ProviderError;
}

/** EC2 takes 200 filter values in one request. */
const BATCH = { idleMs: 100, maxMs: 1_000, maxItems: 200 };
/** A pool's machines ask the same questions within this time. */
const LOOKUP_MAX_AGE_MS = 60_000;

export class Ec2 {
  readonly account: string;
  readonly #options: Ec2Options;
  readonly #client: sdk.EC2Client;
  readonly #lookups = new Map<string, { at: number; found: Promise<unknown[]> }>();

  readonly withIdentity: (identity: string, signal: AbortSignal) => Promise<sdk.Instance[]>;
  readonly withID: (instanceID: string, signal: AbortSignal) => Promise<sdk.Instance[]>;
  readonly terminate: (instanceID: string, signal: AbortSignal) => Promise<void>;

  constructor(options: Ec2Options) {
    this.account = `AWS account ${options.accountID} in ${options.region}`;
    this.#options = options;
    this.#client = new sdk.EC2Client(clientSettings(options.region, options.credentials));
    this.withIdentity = this.#search(`tag:${Tag.identity}`, identityOf);
    // By filter, since one unknown ID in `InstanceIds` would fail the whole batch.
    this.withID = this.#search("instance-id", (instance) => instance.InstanceId);
    this.terminate = batch((ids, signal) => this.#terminateAll(ids, signal), { ...BATCH, clock: options.clock });
  }

  async instances(Filters: sdk.Filter[], abortSignal: AbortSignal): Promise<sdk.Instance[]> {
    return this.#call("DescribeInstances", async () => {
      const found: sdk.Instance[] = [];
      for await (const page of sdk.paginateDescribeInstances(
        { client: this.#client, pageSize: 1_000 },
        { Filters },
        { abortSignal },
      )) {
        found.push(...(page.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []));
      }
      return found;
    });
  }

  async run(request: sdk.RunInstancesRequest, abortSignal: AbortSignal): Promise<sdk.Instance> {
    return this.#call("RunInstances", async () => {
      const { Instances: [instance] = [] } = await this.#client.send(new sdk.RunInstancesCommand(request), {
        abortSignal,
      });
      if (!instance) throw new Error("the reply names no instance");
      return instance;
    });
  }

  subnets(Filters: sdk.Filter[], abortSignal: AbortSignal) {
    const ask = async () =>
      (await this.#client.send(new sdk.DescribeSubnetsCommand({ Filters }), { abortSignal })).Subnets;
    return this.#lookUp("DescribeSubnets", Filters, ask);
  }

  securityGroups(Filters: sdk.Filter[], abortSignal: AbortSignal) {
    const ask = async () =>
      (await this.#client.send(new sdk.DescribeSecurityGroupsCommand({ Filters }), { abortSignal })).SecurityGroups;
    return this.#lookUp("DescribeSecurityGroups", Filters, ask);
  }

  async image(id: string, abortSignal: AbortSignal): Promise<sdk.Image | undefined> {
    const ask = async () =>
      (await this.#client.send(new sdk.DescribeImagesCommand({ ImageIds: [id] }), { abortSignal })).Images;
    return (await this.#lookUp("DescribeImages", id, ask))[0];
  }

  async instanceType(name: string, abortSignal: AbortSignal): Promise<sdk.InstanceTypeInfo | undefined> {
    const command = new sdk.DescribeInstanceTypesCommand({ InstanceTypes: [name as sdk._InstanceType] });
    const ask = async () => (await this.#client.send(command, { abortSignal })).InstanceTypes;
    return (await this.#lookUp("DescribeInstanceTypes", name, ask))[0];
  }

  close(): void {
    this.#client.destroy();
  }

  #search(filter: string, valueOf: (instance: sdk.Instance) => string | undefined) {
    return batch<string, sdk.Instance[]>(
      async (values, signal) => {
        const found = await this.instances([{ Name: filter, Values: [...new Set(values)] }], signal);
        return (value) => found.filter((instance) => valueOf(instance) === value);
      },
      { ...BATCH, clock: this.#options.clock },
    );
  }

  /** One unknown or protected instance fails a whole request, so a refused one is tried again in halves. */
  async #terminateAll(ids: string[], abortSignal: AbortSignal): Promise<(id: string) => void> {
    try {
      await this.#client.send(new sdk.TerminateInstancesCommand({ InstanceIds: ids }), { abortSignal });
      return () => {};
    } catch (error) {
      const failure = this.#options.explain("TerminateInstances", error);
      if (ids.length > 1 && (failure.reason === "InvalidSpec" || codeOf(error) === "UnauthorizedOperation")) {
        const firstHalf = ids.slice(0, ids.length / 2);
        const first = await this.#terminateAll(firstHalf, abortSignal);
        const second = await this.#terminateAll(ids.slice(firstHalf.length), abortSignal);
        return (id) => (firstHalf.includes(id) ? first(id) : second(id));
      }
      return () => {
        if (codeOf(error) !== "InvalidInstanceID.NotFound") throw failure;
      };
    }
  }

  #lookUp<T>(action: string, question: unknown, ask: () => Promise<T[] | undefined>): Promise<T[]> {
    const now = this.#options.clock.now();
    for (const [key, { at }] of this.#lookups) if (now - at > LOOKUP_MAX_AGE_MS) this.#lookups.delete(key);
    const key = JSON.stringify([action, question]);
    const known = this.#lookups.get(key);
    if (known) return known.found as Promise<T[]>;

    const found = this.#call(action, async () => (await ask()) ?? []);
    this.#lookups.set(key, { at: now, found });
    // What is missing may be about to be made.
    const forget = () => this.#lookups.delete(key);
    found.then((items) => items.length === 0 && forget(), forget);
    return found;
  }

  #call<T>(action: string, call: () => Promise<T>): Promise<T> {
    return call().catch((error: unknown) => Promise.reject(this.#options.explain(action, error)));
  }
}
