// Redfish's protocol: sessions, ETags, tasks, paging and a BMC that is busy.

import { once } from "node:events";
import { ProviderError, withTimeout } from "@ironherd/core/provider";
import type * as z from "zod";
import { Collection, Result, ServiceRoot, SessionService } from "./resources.ts";
import { type RedfishOptions, type Reply, type Request, Transport } from "./transport.ts";

export type Located<T> = T & { path: string };

const MOST_MEMBERS = 128;
const MOST_PAGES = 16;
const FIRST_TASK_POLL_MS = 50;
const SLOWEST_TASK_POLL_MS = 3_000;
const FAILED_TASK = /^(Exception|Killed|Cancelled)$/;
const NO_SUCH_SERVICE = [404, 405, 501];
/** With these errors iDRAC and iLO say that they have done nothing, and will be ready soon. */
const BUSY = /SYS518|RAC0679|InvalidOperationForSystemState|UnableToModifyDuringSystemPOST/;
const PAUSES_WHEN_BUSY_MS = [3_000, 5_000, 10_000, 20_000, 30_000];
const PAUSES_AFTER_SERVER_ERROR_MS = [3_000, 3_000, 3_000];

const errorTextOf = ({ body }: Reply) => {
  const { error, Messages } = Result.parse(body);
  return JSON.stringify([error, Messages]);
};

function pausesAfter({ method, repeatable = method === "GET" }: Request, reply: Reply): number[] {
  if (reply.status >= 400 && BUSY.test(errorTextOf(reply))) return PAUSES_WHEN_BUSY_MS;
  return repeatable && reply.status >= 500 && reply.status !== 501 ? PAUSES_AFTER_SERVER_ERROR_MS : [];
}

/** The BMC has answered with an error. */
export class Refusal extends ProviderError {
  readonly #reply: Reply;

  constructor(message: string, reply: Reply) {
    super(reply.status === 403 ? "Unauthorized" : "Transient", message);
    this.#reply = reply;
  }

  get status(): number {
    return this.#reply.status;
  }

  mentions(words: RegExp): boolean {
    return words.test(errorTextOf(this.#reply));
  }
}

/** For `catch`: resolves with a refusal, and throws any other error again. */
export function onlyRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  throw error;
}

export class RedfishClient {
  readonly #options: RedfishOptions;
  readonly #transport: Transport;
  #session: string | undefined;

  constructor(options: RedfishOptions) {
    this.#options = options;
    this.#transport = new Transport(options);
  }

  /** With a session, or with basic authentication where the BMC has none. */
  async logIn(): Promise<ServiceRoot> {
    const { username, password } = this.#options.credentials;
    const basic = { Authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` };
    const root = await this.get(ServiceRoot, "/redfish/v1/");
    let path = root.Links?.Sessions;
    if (!path) this.#transport.authorization = basic;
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
    this.#transport.authorization = token ? { "X-Auth-Token": token } : basic;
    return root;
  }

  async close(): Promise<void> {
    // A session that cannot be ended expires by itself.
    if (this.#session)
      await this.#transport.send({ method: "DELETE", path: this.#session, ofSession: true }).catch(() => {});
    this.#transport.close();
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
  async act(path: string, body: object, { repeatable }: Pick<Request, "repeatable"> = {}): Promise<void> {
    const request = { method: "POST", path, body, repeatable } as const;
    await this.#finish(request, await this.#send(request));
  }

  async patch(path: string, body: object, { repeatable }: Pick<Request, "repeatable"> = {}): Promise<void> {
    const request = { method: "PATCH", path, body, repeatable } as const;
    const attempt = async (form: (etag: string) => string) => {
      const current = await this.#call({ method: "GET", path });
      const etag = current.header("etag") ?? Result.parse(current.body)["@odata.etag"];
      return this.#send({ ...request, etag: etag && form(etag) });
    };
    let reply = await attempt((etag) => etag);
    if (reply.status === 412) reply = await attempt((etag) => etag);
    // Some firmware gives out weak ETags and matches only strong ones, and some matches none.
    if (reply.status === 412) reply = await attempt((etag) => etag.replace(/^W\//, ""));
    if (reply.status === 412) reply = await this.#send(request);
    await this.#finish(request, reply);
  }

  failure(what: string, reason: ProviderError["reason"] = "Transient"): ProviderError {
    return new ProviderError(reason, this.#transport.describe(what));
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
      if (!(await this.#pause(delay))) throw this.failure(`has not finished ${request.method} ${request.path}`);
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

  #refusal({ method, path }: Request, reply: Reply, verb: string): Refusal {
    const { error, Messages } = Result.parse(reply.body);
    const why = (error?.["@Message.ExtendedInfo"] ?? Messages)?.at(-1)?.Message ?? error?.message;
    return new Refusal(this.#transport.describe(`${verb} ${method} ${path}${why ? `: ${why}` : ""}`), reply);
  }

  async #send(request: Request): Promise<Reply> {
    for (let repeats = 0; ; repeats++) {
      const reply = await this.#transport.send(request);
      const ms = pausesAfter(request, reply)[repeats];
      if (ms === undefined || !(await this.#pause(ms))) return reply;
    }
  }

  /** False if the session's signal has ended it. */
  async #pause(ms: number): Promise<boolean> {
    const { clock, signal } = this.#options;
    await withTimeout(clock, ms, signal, async (ended) => ended.aborted || once(ended, "abort"));
    return !signal.aborted;
  }
}
