import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { type Host, messageOf, ProviderError } from "@ironherd/core";
import { clientSettings, type Credentials, Ec2 } from "./ec2.ts";
import { translate } from "./errors.ts";

/** The SDK keeps keys that have no expiry for ever, so the chain is asked afresh after this long. */
const CHAIN_MAX_AGE_MS = 60_000;

interface Session {
  credentials: Credentials;
  ec2: Promise<Ec2>;
}

const sameKeys = (a: Credentials, b: Credentials) =>
  a.accessKeyId === b.accessKeyId && a.secretAccessKey === b.secretAccessKey && a.sessionToken === b.sessionToken;

/**
 * One EC2 client for each region. A client is bound to one set of keys, whose account was asked for first:
 * keys that change behind it could otherwise make another account's empty answer look like ours.
 */
export class Accounts {
  readonly #host: Host;
  readonly #sessions = new Map<string, Session>();
  #chain: { provide: () => Promise<Credentials>; renewAt: number } | undefined;

  constructor(host: Host) {
    this.#host = host;
    // The SDK warns that its later releases drop Node 20. Our version range ends before those.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  }

  async connect(region: string, signal: AbortSignal): Promise<Ec2> {
    const credentials = await this.#credentials(region);
    const known = this.#sessions.get(region);
    if (known && sameKeys(known.credentials, credentials)) return known.ec2;

    const session = { credentials, ec2: this.#open(region, credentials, signal) };
    this.#sessions.set(region, session);
    session.ec2.catch(() => this.#sessions.get(region) === session && this.#sessions.delete(region));
    return session.ec2;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#sessions.values()].map(async ({ ec2 }) => (await ec2).close()));
  }

  async #credentials(region: string): Promise<Credentials> {
    const now = this.#host.clock.now();
    if (!this.#chain || now >= this.#chain.renewAt) {
      this.#chain = {
        provide: defaultProvider({ ignoreCache: true, clientConfig: { region } }),
        renewAt: now + CHAIN_MAX_AGE_MS,
      };
    }
    const chain = this.#chain;
    try {
      const credentials = await chain.provide();
      if (credentials.expiration) chain.renewAt = Infinity;
      return credentials;
    } catch (error) {
      this.#chain = undefined;
      const remedy = "give the manager AWS_PROFILE, access keys or a role";
      throw new ProviderError("Unauthorized", `No AWS credentials (${messageOf(error)}): ${remedy}`);
    }
  }

  async #open(region: string, credentials: Credentials, abortSignal: AbortSignal): Promise<Ec2> {
    const explain = (action: string, error: unknown) => {
      const failure = translate(action, error);
      if (failure.reason === "Unauthorized") this.#chain = undefined;
      return failure;
    };
    const sts = new STSClient(clientSettings(region, credentials));
    try {
      const { Account: accountID } = await sts.send(new GetCallerIdentityCommand(), { abortSignal });
      return new Ec2({ accountID: accountID ?? "unknown", region, credentials, clock: this.#host.clock, explain });
    } catch (error) {
      throw explain("GetCallerIdentity", error);
    } finally {
      sts.destroy();
    }
  }
}

/** For `host.once`. */
export const accounts = (host: Host) => new Accounts(host);
