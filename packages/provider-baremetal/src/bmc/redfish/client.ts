// Redfish's protocol: sessions, ETags, tasks and paging. It talks to one origin, whatever the links in a reply say.

import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { setTimeout as pause } from "node:timers/promises";
import {
  messageOf,
  type ProviderEnvironment,
  ProviderError,
  readJson,
  redact,
  systemClock,
  withTimeout,
} from "@ironherd/core/provider";
import axios from "axios";
import type * as z from "zod";
import type { RedfishAddress } from "../address.ts";
import { type Credentials, MAX_ERROR_LENGTH } from "../bmc.ts";
import { Collection, Result, ServiceRoot, SessionService } from "./resources.ts";

export interface RedfishOptions {
  address: RedfishAddress;
  credentials: Credentials;
  /** Whether the BMC's certificate is checked. */
  verify: boolean;
  signal: AbortSignal;
  intercept: ProviderEnvironment["intercept"];
}

interface Request {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  body?: object;
  etag?: string;
  /** It opens or ends our own session, and so changes nothing. */
  ofSession?: boolean;
}

interface Reply {
  status: number;
  header(name: string): string | undefined;
  body: unknown;
}

export type Located<T> = T & { path: string };

const REQUEST_TIMEOUT_MS = 45_000;
const MOST_REPLY_BYTES = 1_024 * 1_024;
const MOST_MEMBERS = 128;
const MOST_PAGES = 16;
const MOST_REDIRECTS = 3;
const FIRST_TASK_POLL_MS = 50;
const SLOWEST_TASK_POLL_MS = 3_000;
const FAILED_TASK = /^(Exception|Killed|Cancelled)$/;
const NO_SUCH_SERVICE = [404, 405, 501];

/** Only an image's file name is quoted, because the rest of its URL may hold a token. */
const summaryOf = (body: object = {}) =>
  JSON.stringify(body, (key, value: unknown) =>
    key === "Image" && typeof value === "string"
      ? value
          .replace(/[?#].*/, "")
          .split("/")
          .at(-1)
      : value,
  );

export class RedfishClient {
  readonly #options: RedfishOptions;
  readonly #agent: HttpAgent;
  #authorization: Record<string, string> = {};
  #session: string | undefined;

  constructor(options: RedfishOptions) {
    const { address, credentials, verify } = options;
    this.#options = options;
    this.#agent = address.origin.startsWith("https:")
      ? new HttpsAgent({ keepAlive: true, rejectUnauthorized: verify, ca: credentials.authority })
      : new HttpAgent({ keepAlive: true });
  }

  /** With a session, or with basic authentication where the BMC has none. */
  async logIn(): Promise<z.infer<typeof ServiceRoot>> {
    const { username, password } = this.#options.credentials;
    const basic = { Authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` };
    const root = await this.get(ServiceRoot, "/redfish/v1/");
    let path = root.Links?.Sessions;
    if (!path) this.#authorization = basic;
    path ??= root.SessionService && (await this.get(SessionService, root.SessionService)).Sessions;
    if (!path) return root;

    const request = {
      method: "POST",
      path,
      body: { UserName: username, Password: password },
      ofSession: true,
    } as const;
    const reply = await this.#send(request);
    if (!NO_SUCH_SERVICE.includes(reply.status)) {
      this.#accept(request, reply);
      this.#session = reply.header("location") ?? Result.parse(reply.body)["@odata.id"];
    }
    const token = reply.header("x-auth-token");
    this.#authorization = token ? { "X-Auth-Token": token } : basic;
    return root;
  }

  async close(): Promise<void> {
    // A session that cannot be ended expires by itself.
    if (this.#session) await this.#send({ method: "DELETE", path: this.#session, ofSession: true }).catch(() => {});
    this.#agent.destroy();
  }

  async get<Schema extends z.ZodObject>(schema: Schema, path: string): Promise<Located<z.output<Schema>>> {
    const { data } = schema.safeParse((await this.#call({ method: "GET", path })).body);
    if (!data) throw this.failure(`does not answer in Redfish at ${path}`);
    return { ...data, path };
  }

  async paths(collection: string | undefined): Promise<string[]> {
    const found: string[] = [];
    for (let path = collection, pages = 0; path; pages++) {
      const page = await this.get(Collection, path);
      found.push(...(page.Members ?? []).slice(0, MOST_MEMBERS + 1));
      if (found.length > MOST_MEMBERS || pages === MOST_PAGES) throw this.failure(`lists too much at ${collection}`);
      path = page["Members@odata.nextLink"];
    }
    return found;
  }

  /** Reads the members one at a time, because BMCs handle concurrent requests badly. */
  async members<Schema extends z.ZodObject>(schema: Schema, collection: string | undefined) {
    const found: Located<z.output<Schema>>[] = [];
    for (const path of await this.paths(collection)) found.push(await this.get(schema, path));
    return found;
  }

  /** Resolves when the action has been carried out. */
  async act(path: string, body: object): Promise<void> {
    const request = { method: "POST", path, body } as const;
    await this.#finish(request, await this.#send(request));
  }

  async patch(path: string, body: object): Promise<void> {
    const attempt = async (form: (etag: string) => string) => {
      const current = await this.#call({ method: "GET", path });
      const etag = current.header("etag") ?? Result.parse(current.body)["@odata.etag"];
      return this.#send({ method: "PATCH", path, body, etag: etag && form(etag) });
    };
    let reply = await attempt((etag) => etag);
    if (reply.status === 412) reply = await attempt((etag) => etag);
    // Some firmware gives out weak ETags, and then matches only strong ones.
    if (reply.status === 412) reply = await attempt((etag) => etag.replace(/^W\//, ""));
    await this.#finish({ method: "PATCH", path }, reply);
  }

  failure(what: string, reason: ProviderError["reason"] = "Transient"): ProviderError {
    const { address, credentials } = this.#options;
    const secrets = [
      credentials.password,
      ...Object.values(this.#authorization).map((value) => value.split(" ").at(-1)),
    ];
    const text = redact(what, secrets, MAX_ERROR_LENGTH);
    return new ProviderError(reason, `The BMC at ${new URL(address.origin).host} ${text}`);
  }

  /** Follows a task to its end, for as long as the signal allows. */
  async #finish(request: Request, first: Reply): Promise<void> {
    let reply = this.#accept(request, first);
    const monitor = reply.header("location") ?? Result.parse(reply.body)["@odata.id"];
    for (let delay = FIRST_TASK_POLL_MS; ; delay = Math.min(2 * delay, SLOWEST_TASK_POLL_MS)) {
      const { TaskState, TaskStatus } = Result.parse(reply.body);
      if (FAILED_TASK.test(TaskState ?? "") || TaskStatus === "Critical") throw this.#refusal(request, reply, "failed");
      const running = TaskState ? TaskState !== "Completed" : reply.status === 202;
      if (!running || !monitor) return;
      await pause(delay, undefined, { signal: this.#options.signal }).catch(() => {
        throw this.failure(`has not finished ${request.method} ${request.path}`);
      });
      reply = this.#accept(request, await this.#send({ method: "GET", path: monitor }));
    }
  }

  async #call(request: Request): Promise<Reply> {
    return this.#accept(request, await this.#send(request));
  }

  #accept(request: Request, reply: Reply): Reply {
    if (reply.status < 300) return reply;
    if (reply.status === 401) throw this.failure("refuses the username or password", "Unauthorized");
    throw this.#refusal(request, reply, `answered ${reply.status} to`);
  }

  #refusal({ method, path }: Request, { status, body }: Reply, verb: string): ProviderError {
    const { error, Messages } = Result.parse(body);
    const why = (error?.["@Message.ExtendedInfo"] ?? Messages)?.at(-1)?.Message ?? error?.message;
    return this.failure(
      `${verb} ${method} ${path}${why ? `: ${why}` : ""}`,
      status === 403 ? "Unauthorized" : undefined,
    );
  }

  async #send(request: Request, redirects = 0): Promise<Reply> {
    const reply = await this.#exchange(request);
    const path = reply.header("location");
    const moved = [307, 308].includes(reply.status) || (request.method === "GET" && [301, 302].includes(reply.status));
    return moved && path && redirects < MOST_REDIRECTS ? this.#send({ ...request, path }, redirects + 1) : reply;
  }

  async #exchange({ method, path, body, etag, ofSession }: Request): Promise<Reply> {
    const { address, signal: parent, intercept } = this.#options;
    if (intercept && method !== "GET" && !ofSession) {
      intercept({ action: `${method} ${path}`, detail: summaryOf(body) });
      return { status: 204, body: undefined, header: () => undefined };
    }
    return withTimeout(systemClock, REQUEST_TIMEOUT_MS, parent, async (signal) => {
      try {
        const { pathname, search } = new URL(path, address.origin);
        const { status, headers, data } = await axios.request<string>({
          url: `${address.origin}/${pathname.replace(/^\//, "")}${search}`,
          method,
          data: body,
          headers: { ...this.#authorization, Accept: "application/json", "OData-Version": "4.0", "If-Match": etag },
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
        throw this.#unreachable(messageOf(signal.aborted ? signal.reason : error));
      }
    });
  }

  #unreachable(why: string): ProviderError {
    if (why.includes("maxContentLength")) return this.failure(`sent a reply of more than ${MOST_REPLY_BYTES} bytes`);
    const remedy = `put its CA under "ca.crt" in the Secret, and use the name that the certificate has`;
    return this.failure(/certificate/i.test(why) ? `is not trusted: ${why}; ${remedy}` : `does not answer: ${why}`);
  }
}
