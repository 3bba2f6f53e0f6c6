// Sends every AWS call: rate-limits it, follows pagination and translates errors. In a dry run it sends only reads.

import type { CloudWrite, ProviderEnvironment, ProviderError } from "@ironherd/core/provider";
import { describeWrite, isRead, namesPlaceholder, placeholderReply } from "./dry-run.ts";
import { translate } from "./errors.ts";
import type { Limiters } from "./limiter.ts";
import {
  type Callers,
  type Client,
  type Credentials,
  type Fields,
  openClient,
  type Service,
  SERVICES,
} from "./services.ts";

export interface TransportOptions {
  region: string;
  credentials: Credentials;
  limiters: Limiters;
  intercept: ProviderEnvironment["intercept"];
  countCall?: ProviderEnvironment["countCall"];
  onFailure(failure: ProviderError): void;
}

/** A throttled call has done nothing, so it is safe to repeat. */
const TRIES_WHEN_THROTTLED = 4;

function nextPage({ NextToken, NextMarker }: Fields): Fields | undefined {
  if (NextToken) return { NextToken };
  return NextMarker ? { Marker: NextMarker } : undefined;
}

export class Transport {
  readonly #options: TransportOptions;
  readonly #clients = new Map<Service, Promise<Client>>();

  constructor(options: TransportOptions) {
    this.#options = options;
  }

  callers(signal: AbortSignal): Callers {
    const caller = (service: Service) => async (action: string, input: Fields, known?: Partial<CloudWrite>) => {
      const { intercept } = this.#options;
      if (!intercept) return this.#call(service, action, input, signal);
      if (isRead(service, action, input))
        return namesPlaceholder(input) ? {} : this.#call(service, action, input, signal);
      intercept({ ...describeWrite(service, action, input), ...known });
      return placeholderReply(action, input);
    };
    const services = Object.keys(SERVICES) as Service[];
    return Object.fromEntries(services.map((service) => [service, caller(service)])) as unknown as Callers;
  }

  /** Signs locally, and sends nothing. */
  async presign(Bucket: string, Key: string, seconds: number): Promise<string> {
    return (await this.#client("s3")).presign("GetObject", { Bucket, Key }, seconds);
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#clients.values()].map(async (client) => (await client).close()));
  }

  #client(service: Service): Promise<Client> {
    const { region, credentials } = this.#options;
    if (!this.#clients.has(service)) this.#clients.set(service, openClient(service, region, credentials));
    return this.#clients.get(service)!;
  }

  async #call(service: Service, action: string, input: object, signal: AbortSignal): Promise<Fields> {
    const whole = await this.#send(service, action, input, signal);
    for (let next = ("MaxRecords" in input) ? undefined : nextPage(whole); next;) {
      const page = await this.#send(service, action, { ...input, ...next }, signal);
      for (const [field, items] of Object.entries(page))
        if (Array.isArray(items)) whole[field] = [whole[field] ?? [], items].flat();
      next = nextPage(page);
    }
    return whole;
  }

  async #send(service: Service, action: string, input: object, signal: AbortSignal): Promise<Fields> {
    const { credentials, limiters, countCall } = this.#options;
    const limiter = limiters.of(`${service} ${action}`);
    const client = await this.#client(service);
    // A throttled launch is not retried here. EC2 limits launches separately, and the engine's launch queue must see
    // the error.
    const launching = action === "RunInstances";
    for (let tries = 1; ; tries++) {
      await limiter.acquire(signal);
      await limiters.all.acquire(signal);
      try {
        const reply = await client.send(action, input, signal);
        limiter.succeeded();
        countCall?.("aws", "ok");
        return reply;
      } catch (error) {
        const failure = translate(action, error, [credentials.secretAccessKey, credentials.sessionToken]);
        countCall?.("aws", failure.reason === "Throttled" ? "throttled" : "error");
        const again = failure.reason === "Throttled" && !launching;
        if (again) limiter.throttled();
        if (again && tries < TRIES_WHEN_THROTTLED) continue;
        this.#options.onFailure(failure);
        throw failure;
      }
    }
  }
}
