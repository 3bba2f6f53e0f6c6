import { setMaxListeners } from "node:events";
import {
  type Context,
  digest,
  ExpiringCache,
  messageOf,
  type ProviderEnvironment,
  type ProviderError,
} from "@ironherd/core/provider";
import { DEFAULT_IDENTITY, type IdentityRef } from "../api/identities.ts";
import { type Aws, AwsClient, unlessAborted } from "../aws/client.ts";
import { invalid, unauthorized } from "../aws/errors.ts";
import { Limiters } from "../aws/limiter.ts";
import { requestHandler } from "../aws/proxy.ts";
import type { Credentials } from "../aws/services.ts";
import { Transport } from "../aws/transport.ts";
import { settingsFrom } from "../settings.ts";
import { sourceOf } from "./identities.ts";
import type { Role, Source } from "./source.ts";

/** The SDK keeps keys that have no expiry for ever, so the chain is asked afresh after this long. */
const CHAIN_MAX_AGE_MS = 60_000;
/** Longer than any reconcile, and than the interval between drift checks. */
const CLIENT_IDLE_MS = 1_800_000;
/** So that credentials do not expire during a reconcile. */
const RENEW_EARLY_MS = 360_000;

const keysOf = ({ accessKeyId, secretAccessKey, sessionToken }: Credentials) => [
  accessKeyId,
  secretAccessKey,
  sessionToken,
];

/**
 * Keeps one client for each set of keys, and looks up its account first. If a client's keys could change, another
 * account's empty listing could be taken for ours. Rotated keys get a new client.
 */
class Accounts {
  readonly #host: ProviderEnvironment;
  /** For calls that several reconciles share. The SDK's timeouts bound them. */
  readonly #closing = new AbortController();
  readonly #limiters = new Map<string, Limiters>();
  readonly #clients = new Map<string, { client: Promise<AwsClient>; usedAt: number }>();
  readonly #assumed: ExpiringCache<Credentials>;
  #chain: { provide: Promise<() => Promise<Credentials>>; renewAt: number } | undefined;

  constructor(host: ProviderEnvironment) {
    this.#host = host;
    this.#assumed = new ExpiringCache(host.clock);
    setMaxListeners(0, this.#closing.signal);
    // The SDK warns that its later releases drop Node 20. Our version range ends before those.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  }

  async connect(source: Source, region: string, signal: AbortSignal): Promise<Aws> {
    let keys = source.keys ?? (await this.#own(region));
    for (const role of source.roles) keys = await unlessAborted(this.#assume(keys, role, region), signal);
    return (await unlessAborted(this.#client(keys, region), signal)).withSignal(signal);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled([...this.#clients.values()].map(async ({ client }) => (await client).close()));
  }

  async #own(region: string): Promise<Credentials> {
    const now = this.#host.clock.now();
    if (!this.#chain || now >= this.#chain.renewAt) {
      const provide = import("@aws-sdk/credential-provider-node").then(async ({ defaultProvider }) =>
        defaultProvider({ ignoreCache: true, clientConfig: { region, requestHandler: await requestHandler() } }),
      );
      this.#chain = { provide, renewAt: now + CHAIN_MAX_AGE_MS };
    }
    const chain = this.#chain;
    try {
      const credentials = await (await chain.provide)();
      if (credentials.expiration) chain.renewAt = Infinity;
      return credentials;
    } catch (error) {
      this.#chain = undefined;
      const remedy = "give the manager AWS_PROFILE, access keys or a role, or the AWSCluster an identityRef";
      throw unauthorized(`No AWS credentials (${messageOf(error)}): ${remedy}`);
    }
  }

  #assume(source: Credentials, role: Role, region: string): Promise<Credentials> {
    const { RoleSessionName = "ironherd", DurationSeconds = 3_600 } = role;
    const assume = async (): Promise<Credentials> => {
      const client = await this.#client(source, region);
      const request = { ...role, RoleSessionName, DurationSeconds };
      const { AccessKeyId, SecretAccessKey, SessionToken } = (
        await client.withSignal(this.#closing.signal).sts("AssumeRole", request)
      ).Credentials!;
      return { accessKeyId: AccessKeyId!, secretAccessKey: SecretAccessKey!, sessionToken: SessionToken };
    };
    const key = digest([keysOf(source), role, region], 64);
    return this.#assumed.get(key, assume, { maxAgeMs: DurationSeconds * 1_000 - RENEW_EARLY_MS });
  }

  #client(credentials: Credentials, region: string): Promise<AwsClient> {
    const now = this.#host.clock.now();
    for (const [old, { client, usedAt }] of this.#clients) {
      if (now - usedAt < CLIENT_IDLE_MS) continue;
      this.#clients.delete(old);
      client.then((idle) => idle.close()).catch(() => {});
    }
    const key = digest([keysOf(credentials), region], 64);
    const client = this.#clients.get(key)?.client ?? this.#open(credentials, region);
    this.#clients.set(key, { client, usedAt: now });
    client.catch(() => this.#clients.get(key)?.client === client && this.#clients.delete(key));
    return client;
  }

  async #open(credentials: Credentials, region: string): Promise<AwsClient> {
    const onFailure = (failure: ProviderError) => this.#evictCredentials(credentials, failure);
    const { intercept, countCall } = this.#host;
    const transportTo = (account: string) =>
      new Transport({
        region,
        credentials,
        intercept,
        countCall,
        onFailure,
        limiters: this.#limitersOf(`${account} ${region}`),
      });
    const unidentified = transportTo("unknown");
    const { Account: accountID, Arn = "" } = await unidentified
      .callers(this.#closing.signal)
      .sts("GetCallerIdentity", {})
      .finally(() => unidentified.close());
    if (!accountID) throw new Error("GetCallerIdentity names no account");
    const location = { accountID, region, partition: Arn.split(":")[1] ?? "aws" };
    return new AwsClient(transportTo(accountID), location, this.#host.clock);
  }

  /** Keys that are refused may have been replaced or revoked, so they are fetched afresh. */
  #evictCredentials(refused: Credentials, { reason }: ProviderError): void {
    if (reason !== "Unauthorized") return;
    this.#chain = undefined;
    this.#assumed.evict(({ accessKeyId }) => accessKeyId === refused.accessKeyId);
  }

  #limitersOf(key: string): Limiters {
    const { clock, env } = this.#host;
    if (!this.#limiters.has(key)) this.#limiters.set(key, new Limiters(clock, settingsFrom(env).callRate));
    return this.#limiters.get(key)!;
  }
}

const accounts = (host: ProviderEnvironment) => new Accounts(host);

export interface Destination {
  /** Of the object that asks. */
  namespace: string | undefined;
  region: string | undefined;
  identityRef?: IdentityRef;
}

export async function connectTo(
  { host, objects, signal }: Pick<Context, "host" | "objects" | "signal">,
  { namespace = "", region, identityRef }: Destination,
): Promise<Aws> {
  // It becomes part of a host name, and may come from an object that nothing has validated.
  if (!/^[a-z]+(-[a-z]+)+-\d+$/.test(region ?? ""))
    throw invalid("The cluster's infrastructure must be an AWSCluster with a region: EKS and ROSA are not implemented");
  const source = await sourceOf(objects, namespace, identityRef ?? DEFAULT_IDENTITY);
  return host.once(accounts).connect(source, region!, signal);
}
