import { type Context, type Environment, ProviderError, type Timing } from "@ironherd/core/provider";
import type { IdentityRef } from "../api/references.ts";
import { type Call, type OpenStackClient, clients } from "./client.ts";
import { readCredentials } from "./credentials.ts";
import { errorMessageIn, failure, type Reply } from "./http.ts";
import type { Service, Token } from "./keystone.ts";
import { type Collection, type Resource, wordFor } from "./resources.ts";

export type Query = Record<string, string | number | boolean | string[] | undefined>;

const MAX_ITEMS = 100_000;

function timingFrom(env: Environment): Timing {
  const ms = (name: string, unlessSet: number) => {
    const seconds = env[name] ? Number(env[name]) : unlessSet;
    if (seconds > 0 && Number.isFinite(seconds)) return Math.ceil(seconds * 1_000);
    throw new ProviderError("InvalidSpec", `The manager's ${name} must be a positive number`);
  };
  return { settleMs: ms("IRONHERD_OPENSTACK_SETTLE_SECONDS", 120), pollMs: ms("IRONHERD_OPENSTACK_POLL_SECONDS", 3) };
}

/** Only the marker is followed: behind a proxy the links name hosts that must not get the token. */
function nextMarker({ many }: Collection, body: Record<string, unknown>): string | undefined {
  const links = body[`${many}_links`] as { rel: string; href: string }[] | undefined;
  const href = links?.find(({ rel }) => rel === "next")?.href ?? (body.next as string | undefined);
  return (href && new URLSearchParams(href.split("?")[1]).get("marker")) || undefined;
}

export const pathOf = ({ path }: Collection, id: string) => `${path}/${encodeURIComponent(id)}`;

/** One project in one region, bound to one reconcile's abort signal. */
export class Cloud {
  readonly client: OpenStackClient;
  readonly token: Token;
  readonly signal: AbortSignal;
  readonly timing: Timing;

  constructor(client: OpenStackClient, token: Token, signal: AbortSignal) {
    this.client = client;
    this.token = token;
    this.signal = signal;
    this.timing = timingFrom(client.host.env);
  }

  /** Stored in launch records. Keystone's address is left out, as one cloud may have several. */
  get account(): string {
    return `project ${this.token.projectID} in ${this.token.region}`;
  }

  /** The same cloud, for a call that outlives this reconcile. */
  until(signal: AbortSignal): Cloud {
    return new Cloud(this.client, this.token, signal);
  }

  has(service: Service): boolean {
    return this.token.roots[service] !== undefined;
  }

  /** Caches a read-only lookup for one poll interval, because a pool's machines all make the same ones. */
  cached<T>(key: unknown[], ask: (cloud: Cloud) => Promise<T>): Promise<T> {
    return this.client.shared(JSON.stringify([this.account, key]), (signal) => ask(this.until(signal)), this.signal, {
      keepValueMs: () => this.timing.pollMs,
    });
  }

  /** A refusal with a status in `expected` is returned, if it is the service's own. */
  async call(service: Service, request: Omit<Call, "doing">, doing: string, ...expected: number[]): Promise<Reply> {
    const { client, token, signal } = this;
    const headers =
      service === "compute"
        ? { "X-OpenStack-Nova-API-Version": await client.microversion(token.projectID, signal) }
        : undefined;
    const reply = await client.send(token.projectID, service, { ...request, headers, doing }, signal);
    if (reply.status < 300 || (expected.includes(reply.status) && (errorMessageIn(reply) || service === "image")))
      return reply;
    throw failure(doing, reply, [client.secret, token.id]);
  }

  async read<T>(service: Service, url: string, key: string): Promise<T> {
    const doing = `read the ${service} service's ${key}`;
    return this.#part<T>(await this.call(service, { method: "GET", url }, doing), key, doing);
  }

  async list<T extends Resource>(of: Collection<T>, query: Query = {}): Promise<T[]> {
    const doing = `list ${wordFor(of)}s`;
    const items: T[] = [];
    for (let marker: string | undefined; ;) {
      const pairs = Object.entries({ ...query, marker }).flatMap(([key, value]) =>
        [value ?? []].flat().map((one): [string, string] => [key, String(one)]),
      );
      const url = `${of.listAt ?? of.path}?${new URLSearchParams(pairs).toString()}`;
      const reply = await this.call(of.service, { method: "GET", url }, doing);
      const page = this.#part<T[]>(reply, of.many, doing);
      const next = nextMarker(of, reply.body ?? {});
      items.push(...page);
      if (next === undefined || page.length === 0) return items;
      if (next === marker || items.length > MAX_ITEMS)
        throw new ProviderError("Transient", `Cannot ${doing}: the pages do not end`);
      marker = next;
    }
  }

  async find<T extends Resource>(of: Collection<T>, id: string): Promise<T | undefined> {
    const doing = `read ${wordFor(of)} ${id}`;
    const reply = await this.call(of.service, { method: "GET", url: pathOf(of, id) }, doing, 404);
    if (reply.status === 404) return undefined;
    return of.service === "image" ? (reply.body as T | undefined) : this.#part<T>(reply, of.one, doing);
  }

  async create<T extends Resource>(of: Collection<T>, fields: object, beside?: object): Promise<T> {
    const doing = `create a ${wordFor(of)}`;
    const reply = await this.call(
      of.service,
      { method: "POST", url: of.path, body: { [of.one]: fields, ...beside } },
      doing,
    );
    return this.#part<T>(reply, of.one, doing);
  }

  async update<T extends Resource>(of: Collection<T>, id: string, fields: object): Promise<T> {
    const doing = `update ${wordFor(of)} ${id}`;
    return this.#part<T>(
      await this.call(of.service, { method: "PUT", url: pathOf(of, id), body: { [of.one]: fields } }, doing),
      of.one,
      doing,
    );
  }

  async remove(of: Collection, id: string, query = ""): Promise<void> {
    await this.call(of.service, { method: "DELETE", url: pathOf(of, id) + query }, `delete ${wordFor(of)} ${id}`, 404);
  }

  /** A 200 of another shape, such as a portal's page, must not pass for an empty answer. */
  #part<T>({ body }: Reply, key: string, doing: string): T {
    if (typeof body?.[key] === "object" && body[key] !== null) return body[key] as T;
    throw new ProviderError("Transient", `Cannot ${doing}: the reply is not OpenStack's`);
  }
}

export async function openCloud(context: Omit<Context, "cluster">, namespace = "", ref: IdentityRef | undefined) {
  if (!ref)
    throw new ProviderError(
      "InvalidSpec",
      "No identityRef names credentials: set one, here or on the OpenStackCluster",
    );
  const client = context.host.once(clients)(await readCredentials(context.objects, namespace, ref));
  return new Cloud(client, await client.token(context.signal), context.signal);
}
