// One HTTP exchange with a BMC, and what a failure means. It talks to one origin, whatever the links in a reply say.

import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import {
  type Clock,
  messageOf,
  type ProviderEnvironment,
  ProviderError,
  readJson,
  redact,
  systemClock,
  withTimeout,
} from "@ironherd/core/provider";
import axios from "axios";
import type { RedfishAddress } from "../address.ts";
import { type Credentials, MAX_ERROR_LENGTH } from "../bmc.ts";

export interface RedfishOptions {
  address: RedfishAddress;
  credentials: Credentials;
  /** Whether the BMC's certificate is checked. */
  verify: boolean;
  /** For the pauses between attempts. */
  clock: Clock;
  signal: AbortSignal;
  intercept: ProviderEnvironment["intercept"];
}

export interface Request {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  body?: object;
  etag?: string;
  /** It opens or ends our own session, and so changes nothing. */
  ofSession?: boolean;
  /** It may be sent again after any server error, as a read may. */
  repeatable?: boolean;
}

export interface Reply {
  status: number;
  header(name: string): string | undefined;
  body: unknown;
}

const REQUEST_TIMEOUT_MS = 45_000;
const MOST_REPLY_BYTES = 1_024 * 1_024;
const MOST_REDIRECTS = 3;
/** Compression weakens a BMC's ETags. */
const HEADERS = { Accept: "application/json", "Accept-Encoding": "identity", "OData-Version": "4.0" };

/** Only an image's file name is quoted, because the rest of its URL may hold a token. */
const summaryOf = (body: object = {}) =>
  JSON.stringify(body, (key, value: unknown) =>
    key === "Image" && typeof value === "string" ? value.replace(/[?#].*/, "").replace(/.*\//, "") : value,
  );

function explain(failure: string): string {
  if (failure.includes("maxContentLength")) return `sent a reply of more than ${MOST_REPLY_BYTES} bytes`;
  const remedy = `put its CA under "ca.crt" in the Secret, and use the name that the certificate has`;
  return /certificate/i.test(failure) ? `is not trusted: ${failure}; ${remedy}` : `does not answer: ${failure}`;
}

export class Transport {
  authorization: Record<string, string> = {};
  readonly #options: RedfishOptions;
  readonly #agent: HttpAgent;

  constructor(options: RedfishOptions) {
    const { address, credentials, verify } = options;
    // As in Go, the authority may be an intermediate CA.
    const trust = { rejectUnauthorized: verify, ca: credentials.authority, allowPartialTrustChain: true };
    this.#options = options;
    this.#agent = address.origin.startsWith("https:")
      ? new HttpsAgent({ keepAlive: true, ...trust })
      : new HttpAgent({ keepAlive: true });
  }

  async send(request: Request, redirects = 0): Promise<Reply> {
    const { intercept } = this.#options;
    if (intercept && request.method !== "GET" && !request.ofSession) {
      intercept({ action: `${request.method} ${request.path}`, detail: summaryOf(request.body) });
      return { status: 204, body: undefined, header: () => undefined };
    }
    const reply = await this.#exchange(request);
    const path = reply.header("location");
    const moved = [307, 308].includes(reply.status) || (request.method === "GET" && [301, 302].includes(reply.status));
    return moved && path && redirects < MOST_REDIRECTS ? this.send({ ...request, path }, redirects + 1) : reply;
  }

  close(): void {
    this.#agent.destroy();
  }

  /** A sentence about the BMC that quotes no secret. */
  describe(what: string): string {
    const { address, credentials } = this.#options;
    const tokens = Object.values(this.authorization).map((value) => value.split(" ").at(-1));
    return `The BMC at ${new URL(address.origin).host} ${redact(what, [credentials.password, ...tokens], MAX_ERROR_LENGTH)}`;
  }

  async #exchange({ method, path, body, etag }: Request): Promise<Reply> {
    const { address, signal: parent } = this.#options;
    return withTimeout(systemClock, REQUEST_TIMEOUT_MS, parent, async (signal) => {
      try {
        const { pathname, search } = new URL(path, address.origin);
        const { status, headers, data } = await axios.request<string>({
          url: `${address.origin}/${pathname.replace(/^\//, "")}${search}`,
          method,
          data: body,
          headers: { ...this.authorization, ...HEADERS, "If-Match": etag },
          adapter: "http",
          httpAgent: this.#agent,
          httpsAgent: this.#agent,
          proxy: false,
          maxRedirects: 0,
          maxContentLength: MOST_REPLY_BYTES,
          responseType: "text",
          validateStatus: null,
          signal,
        });
        return { status, body: readJson(data), header: (name) => (headers[name] as string | undefined) || undefined };
      } catch (error) {
        // Only the message is kept, because the error holds the request and its credentials.
        throw new ProviderError("Transient", this.describe(explain(messageOf(signal.aborted ? signal.reason : error))));
      }
    });
  }
}
