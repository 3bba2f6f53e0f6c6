// One HTTP exchange, and what a failure means. axios's errors carry the request, so none leaves this file.

import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import {
  type Clock,
  messageOf,
  ProviderError,
  type ProviderFailure,
  redact,
  withTimeout,
} from "@ironherd/core/provider";
import axios from "axios";
import { CACERT_REMEDY, type Credentials } from "./clouds-yaml.ts";

export interface Request {
  method: "GET" | "POST" | "PUT" | "DELETE";
  url: string;
  headers?: Record<string, string>;
  body?: object;
}

export interface Reply {
  status: number;
  /** Absent unless it is JSON. */
  body?: Record<string, unknown>;
  subjectToken?: string;
}

/** How much of a service's error text goes into a condition. */
export const MAX_ERROR_LENGTH = 400;
const TIMEOUT_MS = 60_000;
const MAX_REPLY_BYTES = 16 * 2 ** 20;
/** Idle sockets are closed before Apache's five seconds, as a create on a dead one would be in doubt. */
const POOL = { keepAlive: true, timeout: 3_000, maxSockets: 16 };

/** OpenSSL's codes for a chain that leads to no trusted authority. */
const UNTRUSTED = /SELF_SIGNED_CERT|UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF_SIGNATURE)/;

export class Transport {
  readonly #clock: Clock;
  readonly #agents;

  constructor({ cacert, verify }: Credentials, clock: Clock) {
    this.#clock = clock;
    this.#agents = {
      httpAgent: new HttpAgent(POOL),
      // As in Go, cacert may be an intermediate CA.
      httpsAgent: new HttpsAgent({ ...POOL, ca: cacert, allowPartialTrustChain: true, rejectUnauthorized: verify }),
    };
  }

  send({ method, url, headers, body }: Request, parent?: AbortSignal): Promise<Reply> {
    return withTimeout(this.#clock, TIMEOUT_MS, parent, async (signal) => {
      try {
        const reply = await axios.request<unknown>({
          ...this.#agents,
          method,
          url,
          signal,
          data: body,
          headers: { Accept: "application/json", "User-Agent": "ironherd", ...headers },
          // A redirect would take the token elsewhere.
          maxRedirects: 0,
          maxContentLength: MAX_REPLY_BYTES,
          validateStatus: null,
        });
        const json = typeof reply.data === "object" && reply.data !== null ? (reply.data as Reply["body"]) : undefined;
        return {
          status: reply.status,
          body: json,
          subjectToken: reply.headers["x-subject-token"] as string | undefined,
        };
      } catch (error) {
        const remedy = axios.isAxiosError(error) && UNTRUSTED.test(error.code ?? "") ? `. ${CACERT_REMEDY}` : "";
        throw new ProviderError(
          "Transient",
          `No answer from ${new URL(url).host}: ${messageOf(signal.aborted ? signal.reason : error)}${remedy}`,
        );
      }
    });
  }
}

/** Returns the service's error message. A reply without one may come from a proxy. */
export function errorMessageIn({ body = {} }: Reply): string | undefined {
  const nested = Object.values(body).map((inner) => (inner as { message?: unknown } | null)?.message);
  return [body.faultstring, ...nested].find((words) => typeof words === "string");
}

function reasonFor(status: number, message: string | undefined): ProviderFailure {
  if (status === 429) return "Throttled";
  if (status === 401) return "Unauthorized";
  // Octavia's answer to an option that the balancer's provider lacks.
  if (status === 501 && message !== undefined) return "InvalidSpec";
  if (status >= 500 || status < 400 || status === 408) return "Transient";
  if (/quota|allowed.*exceeded|No more IP addresses/i.test(message ?? "") && !/policy/i.test(message ?? ""))
    return "NoCapacity";
  if (status === 403) return "Unauthorized";
  return message === undefined || status === 409 ? "Transient" : "InvalidSpec";
}

export function failure(doing: string, reply: Reply, secrets: readonly string[]): ProviderError {
  const message = errorMessageIn(reply);
  const reason = reasonFor(reply.status, message);
  const advice = reason === "NoCapacity" ? ". Free some, or ask the cloud's operator for more" : "";
  const words = message
    ? redact(message, secrets, MAX_ERROR_LENGTH).replace(/\.$/, "")
    : `the reply was HTTP ${reply.status}`;
  return new ProviderError(reason, `Cannot ${doing}: ${words}${advice}`);
}

export const pause = (clock: Clock, ms: number) => new Promise<void>((resolve) => clock.after(ms, resolve));
