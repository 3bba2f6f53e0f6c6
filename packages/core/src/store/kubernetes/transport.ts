import type { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { type Dispatcher, WebSocket } from "undici";
import { messageOf } from "../../api/errors.ts";
import { digest, isFields, valueAt } from "../../api/json.ts";
import { Limit, MIB, readAtMost } from "../../api/limits.ts";
import { StoreError, type StoreFailure } from "../errors.ts";
import type { ApiServer, Credentials } from "./api-server.ts";
import { openPool } from "./proxy.ts";

const CONNECTIONS = 16;
const CONNECT_TIMEOUT_MS = 10_000;
const REPLY_TIMEOUT_MS = 65_000;
/** For a server that is busy, or still filling its cache for a new CRD. */
const MOST_ATTEMPTS = 6;
const LONGEST_PAUSE_SECONDS = 10;
/** Tokens and certificates in files are replaced while we run. */
const CREDENTIALS_MAX_AGE_MS = 30_000;
/** A watch on an API server that has lost its etcd reports neither changes nor an error. */
const CONNECTIONS_MAX_AGE_MS = 300_000;

export interface Request {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: object;
  signal?: AbortSignal;
  /** Fail on a 429 instead of waiting for its `Retry-After`. */
  noRetry?: boolean;
  /** Do not queue behind other calls. */
  urgent?: boolean;
  accept?: string;
}

const FAILURES: Record<number, StoreFailure> = {
  400: "Invalid",
  401: "Unauthorized",
  403: "Forbidden",
  404: "NotFound",
  409: "Conflict",
  410: "Expired",
  413: "Invalid",
  422: "Invalid",
  429: "Throttled",
};

/** Reads the API server's `Status`, or whatever a proxy sent in its place. */
export function failureOf(code: number, status: unknown): StoreError {
  const { reason, message } = isFields(status) ? status : {};
  const text = typeof message === "string" ? message : `the API server answered with status ${code}`;
  // Only here does a refused eviction name its disruption budget.
  const cause = valueAt(status, ["details", "causes", 0, "message"]);
  const detail = code === 429 && typeof cause === "string" ? cause : text;
  return new StoreError(reason === "AlreadyExists" ? reason : (FAILURES[code] ?? "Unavailable"), detail);
}

/** The reply was not read to its end, so it is unknown whether the server acted. */
export class OversizedReply extends StoreError {
  constructor() {
    super("Unavailable", `the API server sent a reply of more than ${Limit.replyBytes / MIB} MiB`);
  }
}

async function jsonOf(body: Readable): Promise<unknown> {
  const bytes = await readAtMost(body, Limit.replyBytes);
  if (!bytes) throw new OversizedReply();
  return parseJson(bytes.toString());
}

/** Replaces the parser's error, which quotes the text: that may be a Secret. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("its reply is not JSON");
  }
}

async function* linesOf(stream: Readable): AsyncGenerator<string> {
  let partial = "";
  stream.setEncoding("utf8");
  for await (const chunk of stream) {
    const lines = String(chunk).split("\n");
    lines[0] = partial + lines[0];
    if (lines[0].length > Limit.replyBytes) throw new OversizedReply();
    partial = lines.pop() ?? "";
    yield* lines.filter(Boolean);
  }
}

interface Pools {
  fingerprint: string;
  /** When these pools are replaced. Requests in flight on them may still finish. */
  expiresAt: number;
  calls: Dispatcher;
  /** Unbounded, since a watch keeps its connection and must not starve calls. */
  streams: Dispatcher;
}

/**
 * Sends JSON over kept-alive connections to one address. All connections are replaced after a failure, because a load
 * balancer keeps each on the same API server, even one that is down or has lost its etcd.
 */
export class Transport {
  readonly #server: ApiServer;
  readonly #url: URL;
  readonly #fingerprints = new WeakMap<Credentials, string>();
  #credentials?: { at: number; value: Promise<Credentials> };
  #pools?: Pools;
  #closed = false;

  constructor(server: ApiServer) {
    this.#server = server;
    this.#url = new URL(server.url);
  }

  async call(request: Request): Promise<unknown> {
    try {
      return await jsonOf(await this.#send(request, "calls"));
    } catch (error) {
      throw this.#explain(error, request);
    }
  }

  async *stream(request: Request): AsyncGenerator {
    try {
      for await (const line of linesOf(await this.#send(request, "streams"))) yield parseJson(line);
    } catch (error) {
      throw this.#explain(error, request);
    }
  }

  /** `use` gets the socket before any of its events can fire. */
  async upgrade<T>(path: string, protocol: string, use: (socket: WebSocket) => Promise<T>): Promise<T> {
    const credentials = await this.#currentCredentials();
    const url = this.#url.href.replace(/^http/, "ws").replace(/\/$/, "") + path;
    // A WebSocket's own `headers` would join the values of a repeated header into one.
    const dispatcher = this.#poolsFor(credentials).streams.compose(
      (dispatch) => (request, handler) =>
        dispatch({ ...request, headers: Object.assign({}, request.headers, credentials.headers) }, handler),
    );
    return use(new WebSocket(url, { protocols: [protocol], dispatcher }));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([this.#pools?.calls.destroy(), this.#pools?.streams.destroy()]);
  }

  /** A 429 means that nothing was done, so even a write can be sent again. */
  async #send(request: Request, pool: "calls" | "streams") {
    for (let attempt = 1; ; attempt++) {
      const { statusCode, headers, body } = await this.#sendOnce(request, pool);
      if (statusCode < 300) return body;
      if (statusCode === 401) this.#credentials = undefined;
      const failure = failureOf(statusCode, await jsonOf(body).catch(() => undefined));
      const pauseSeconds = statusCode === 429 && !request.noRetry ? Number(headers["retry-after"]) : Number.NaN;
      if (!(pauseSeconds <= LONGEST_PAUSE_SECONDS) || attempt === MOST_ATTEMPTS) throw failure;
      await setTimeout(pauseSeconds * 1_000, undefined, { signal: request.signal });
    }
  }

  async #sendOnce({ method, path, query = {}, body, signal, urgent, accept }: Request, pool: "calls" | "streams") {
    const credentials = await this.#currentCredentials();
    const parameters = new URLSearchParams();
    for (const [key, value] of Object.entries(query)) if (value) parameters.set(key, String(value));
    const search = parameters.size > 0 ? `?${parameters.toString()}` : "";
    const pools = this.#poolsFor(credentials);
    const reply = pools[urgent ? "streams" : pool].request({
      origin: this.#url.origin,
      path: this.#url.pathname.replace(/\/$/, "") + path + search,
      method,
      signal,
      body: body && JSON.stringify(body),
      headers: {
        ...credentials.headers,
        "user-agent": "ironherd",
        accept: accept ?? "application/json",
        "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      },
      // Otherwise undici closes the connection after each DELETE, because it has a body.
      reset: false,
      headersTimeout: REPLY_TIMEOUT_MS,
      bodyTimeout: pool === "streams" ? 0 : REPLY_TIMEOUT_MS,
    });
    const failed = await reply.then(
      ({ statusCode }) => statusCode >= 500,
      () => true,
    );
    if (failed) pools.expiresAt = 0;
    return reply;
  }

  #currentCredentials(): Promise<Credentials> {
    const now = performance.now();
    if (!this.#credentials || now - this.#credentials.at > CREDENTIALS_MAX_AGE_MS) {
      const value = this.#server.credentials().catch((error: unknown) => {
        this.#credentials = undefined;
        throw new StoreError("Unauthorized", `cannot get credentials for ${this.#server.url}: ${messageOf(error)}`);
      });
      this.#credentials = { at: now, value };
    }
    return this.#credentials.value;
  }

  #poolsFor(credentials: Credentials): Pools {
    if (this.#closed) throw new Error("the connection is closed");
    const fingerprint = this.#fingerprints.get(credentials) ?? digest(credentials.tls, 32);
    this.#fingerprints.set(credentials, fingerprint);
    const now = performance.now();
    if (this.#pools?.fingerprint === fingerprint && now < this.#pools.expiresAt) return this.#pools;

    for (const old of [this.#pools?.calls, this.#pools?.streams]) old?.close().catch(() => {});
    // A cluster's authority may be an intermediate, and Node otherwise trusts only a self-signed root.
    const settings = { ...credentials.tls, allowPartialTrustChain: true };
    // One context for all connections, since making one parses the certificates again.
    const tls = { ...settings, secureContext: createSecureContext(settings), timeout: CONNECT_TIMEOUT_MS };
    const open = (connections?: number) => openPool(this.#server, tls, connections);
    this.#pools = { fingerprint, expiresAt: now + CONNECTIONS_MAX_AGE_MS, calls: open(CONNECTIONS), streams: open() };
    return this.#pools;
  }

  #explain(error: unknown, { signal }: Request): unknown {
    if (error instanceof StoreError) return error;
    if (signal?.aborted) return signal.reason;
    return new StoreError("Unavailable", `cannot reach ${this.#server.url}: ${messageOf(error)}`, { cause: error });
  }
}
