// Tracks which hosts' data is served, and under which token. The token is kept in a Secret, so it survives a restart
// and is hidden from those who may only read hosts.

import { randomBytes } from "node:crypto";
import {
  digest,
  type ProviderEnvironment,
  isStoreError,
  messageOf,
  type Client,
  type ReconcileContext,
  ProviderError,
  Secret,
  secretBytes,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { awaitsData, claimOn, phaseOf } from "../hosts/facts.ts";
import { urlSecretName } from "../hosts/status.ts";
import { dataAddress } from "../settings.ts";
import { filesOf } from "./files.ts";
import { keepSecret, removeSecret } from "./secrets.ts";
import { type DataServer, startDataServer, urlOf } from "./server.ts";

interface DataEndpoint {
  /** The identity of the claim that it serves. */
  claimID: string;
  url: string;
  host: BareMetalHost;
  objects: Client;
}

const claimIDOf = (host: BareMetalHost) => claimOn(host)?.identity ?? "unclaimed";

/** Endpoints are looked up by the token's hash, so that lookup time reveals nothing about a token. */
const hashed = (token: string) => digest(token, 64);

export class DataEndpoints {
  readonly #manager: ProviderEnvironment;
  readonly #byToken = new Map<string, DataEndpoint>();
  readonly #tokens = new Map<string, string>();
  #server: Promise<DataServer> | undefined;

  constructor(manager: ProviderEnvironment) {
    this.#manager = manager;
  }

  /** Starts, continues or stops serving the host's data. Returns the host's URL while it is served. */
  async update({ objects }: ReconcileContext, key: string, host: BareMetalHost): Promise<string | undefined> {
    if (!awaitsData(host)) {
      this.forget(key);
      const phase = phaseOf(host);
      if (phase === "booted" || phase === "releasing") await removeSecret(objects, host, urlSecretName(host));
      return undefined;
    }
    const claimID = claimIDOf(host);
    const earlier = this.#byToken.get(this.#tokens.get(key) ?? "");
    if (earlier?.claimID === claimID && earlier.host.metadata.uid === host.metadata.uid) return earlier.url;
    this.forget(key);
    const server = await this.#listen();
    if (!server) return undefined;

    // Better to say so now than to boot a host that will get no data.
    await filesOf(objects, host).catch((error: unknown) => {
      throw isStoreError(error) ? error : new ProviderError("InvalidSpec", messageOf(error));
    });
    const kept = await objects.fetch(Secret, { namespace: host.metadata.namespace, name: urlSecretName(host) });
    const current = secretBytes(kept, "claim")?.toString() === claimID && secretBytes(kept, "token")?.toString();
    const token = current && /^[\da-f]{48}$/.test(current) ? current : randomBytes(24).toString("hex");
    const url = `${server.url}/${token}/`;
    await keepSecret(objects, host, urlSecretName(host), { claim: claimID, token, url });
    this.#tokens.set(key, hashed(token));
    this.#byToken.set(hashed(token), { claimID, url, host, objects });
    return url;
  }

  forget(key: string): void {
    this.#byToken.delete(this.#tokens.get(key) ?? "");
    this.#tokens.delete(key);
  }

  async close(): Promise<void> {
    await (await this.#server?.catch(() => undefined))?.close();
  }

  /** Nothing listens until a host needs it, or in a dry run. */
  async #listen(): Promise<DataServer | undefined> {
    const address = dataAddress(this.#manager.env);
    if (!address) return undefined;
    if (this.#manager.intercept) return { url: urlOf(address), close: async () => {} };
    this.#server ??= startDataServer(address, (token, file) => this.#read(token, file)).catch((error: unknown) => {
      this.#server = undefined;
      throw error;
    });
    return this.#server;
  }

  async #read(token: string, file: string): Promise<Buffer | undefined> {
    const endpoint = this.#byToken.get(hashed(token));
    if (!endpoint) return undefined;
    // Check the host again, because the reconcile that removes this endpoint may be waiting for its BMC.
    const host = await endpoint.objects.get(BareMetalHost, endpoint.host.metadata);
    if (!host || !awaitsData(host) || claimIDOf(host) !== endpoint.claimID) return undefined;
    try {
      return (await filesOf(endpoint.objects, host)).get(file)?.();
    } catch (error) {
      this.#manager.log.warn({ host: host.metadata.name }, `cannot serve ${file}: ${messageOf(error)}`);
      throw error;
    }
  }
}
