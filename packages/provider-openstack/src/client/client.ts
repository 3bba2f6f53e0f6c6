import { addAbortListener, setMaxListeners } from "node:events";
import {
  type CallResult,
  digest,
  ExpiringCache,
  isProviderError,
  messageOf,
  type ProviderEnvironment,
  ProviderError,
} from "@ironherd/core/provider";
import type { Credentials } from "./clouds-yaml.ts";
import { assumedReply, detailOf } from "./dry-run.ts";
import { pause, type Reply, type Request, Transport } from "./http.ts";
import { secretOf, type Service, signIn, type Token } from "./keystone.ts";

/** 2.52 brought tags on create, and 2.60 is all that is used. */
const MICROVERSION = { least: 52, most: 60 };
/** A pool that tried a wrong password once for each machine would get the user locked out. */
const REFUSAL_KEPT_MS = 15_000;
const READ_RETRIES_MS = [250, 1_000];
const UNUSED_MS = 3_600_000;

/** A search for something that is absent, or its deletion, has succeeded. */
const resultOf = ({ status }: Reply): CallResult =>
  status === 429 ? "throttled" : status < 400 || status === 404 ? "ok" : "error";

export interface Call extends Request {
  /** Completes "Cannot ...". */
  doing: string;
  /** It adds ownership tags, and changes nothing else. */
  ownTags?: boolean;
}

type Expiry<T> = Parameters<typeof ExpiringCache.prototype.get<T>>[2];

/** The connection, token and cached lookups for one set of credentials. A rotated Secret gets a new client. */
export class OpenStackClient {
  readonly host: ProviderEnvironment;
  readonly #credentials: Credentials;
  readonly #transport: Transport;
  readonly #lifetime = new AbortController();
  readonly cache: ExpiringCache;
  usedAt = 0;

  constructor(credentials: Credentials, host: ProviderEnvironment) {
    this.host = host;
    this.cache = new ExpiringCache(host.clock);
    this.#credentials = credentials;
    this.#transport = new Transport(credentials, host.clock);
    setMaxListeners(0, this.#lifetime.signal);
  }

  /** One cached call for all callers. It has its own signal, so a caller that gives up fails only itself. */
  shared<T>(
    key: string,
    load: (signal: AbortSignal) => Promise<T>,
    caller: AbortSignal,
    expiry: Expiry<T>,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const listener = addAbortListener(caller, () => {
        const cloud = new URL(this.#credentials.authURL).host;
        reject(new ProviderError("Transient", `No answer from the cloud at ${cloud}: ${messageOf(caller.reason)}`));
      });
      void this.cache
        .get(key, () => load(this.#lifetime.signal), expiry)
        .then(resolve, reject)
        .finally(() => listener[Symbol.dispose]());
    });
  }

  close(): void {
    this.#lifetime.abort(new Error("the manager is stopping"));
  }

  token(caller: AbortSignal): Promise<Token> {
    return this.shared("token", (signal) => signIn(this.#transport, this.#credentials, signal), caller, {
      keepValueMs: ({ lifetimeMs }) => lifetimeMs * 0.8,
      keepErrorMs: (error) => (isProviderError(error) && error.reason === "Unauthorized" ? REFUSAL_KEPT_MS : 0),
    });
  }

  get secret(): string {
    return secretOf(this.#credentials.auth);
  }

  /** Only reads are repeated, and any call once after a 401, which comes before it has had an effect. */
  async send(projectID: string, service: Service, request: Call, signal: AbortSignal): Promise<Reply> {
    const delays = request.method === "GET" ? [...READ_RETRIES_MS] : [];
    for (let renewed = false; ;) {
      const token = await this.token(signal);
      if (token.projectID !== projectID)
        throw new ProviderError("Unauthorized", "The credentials now belong to another project");
      const root = token.roots[service];
      if (!root) throw new ProviderError("InvalidSpec", `The catalog has no ${service} service in ${token.region}`);
      if (this.host.intercept && request.method !== "GET") {
        const { method, url, doing, ownTags } = request;
        const action = `${method} ${new URL(root + url).pathname}`;
        this.host.intercept({ action, detail: detailOf(doing, request), ownTags });
        return assumedReply(doing, request);
      }
      const headers = { "X-Auth-Token": token.id, ...request.headers };
      const reply = await this.#transport
        .send({ ...request, url: root + request.url, headers }, signal)
        .catch((error: unknown) => {
          this.host.countCall?.("openstack", "error");
          if (delays.length === 0 || signal.aborted) throw error;
        });
      if (reply) this.host.countCall?.("openstack", resultOf(reply));
      if (reply?.status === 401 && !renewed) {
        renewed = true;
        this.cache.evict((cached) => cached === token);
      } else if (reply && (reply.status < 502 || delays.length === 0)) return reply;
      else await pause(this.host.clock, delays.shift() ?? 0);
    }
  }

  microversion(projectID: string, caller: AbortSignal): Promise<string> {
    const negotiate = async (signal: AbortSignal) => {
      const request = { method: "GET", url: "/", doing: "read Nova's version" } as const;
      const { status, body } = await this.send(projectID, "compute", request, signal);
      const offer = body?.version as { version?: string; min_version?: string } | undefined;
      if (!offer) throw new ProviderError("Transient", `Cannot ${request.doing}: the reply was HTTP ${status}`);
      const [least = 0, most = 0] = [offer.min_version, offer.version].map((version) =>
        Number(version?.split(".")[1] ?? 0),
      );
      if (most >= MICROVERSION.least) return `2.${Math.max(least, Math.min(most, MICROVERSION.most))}`;
      throw new ProviderError(
        "InvalidSpec",
        `Nova offers microversion 2.${most}, and tagging a server at its creation needs 2.52`,
      );
    };
    return this.shared("microversion", negotiate, caller, { keepValueMs: () => UNUSED_MS });
  }
}

/** For `host.once`. */
export function clients(host: ProviderEnvironment) {
  const open = new Map<string, OpenStackClient>();
  function clientFor(credentials: Credentials) {
    const [key, now] = [digest(credentials, 64), host.clock.now()];
    for (const [other, { usedAt }] of open) if (now > usedAt + UNUSED_MS) open.delete(other);
    if (credentials.warning && !open.has(key)) host.log.warn({ authURL: credentials.authURL }, credentials.warning);
    const client = open.get(key) ?? new OpenStackClient(credentials, host);
    client.usedAt = now;
    open.set(key, client);
    return client;
  }
  return Object.assign(clientFor, {
    close() {
      for (const client of open.values()) client.close();
    },
  });
}
