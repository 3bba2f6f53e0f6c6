import { randomUUID } from "node:crypto";
import type { Answer, Json, OpenStackCall } from "../gateway.ts";

/** A resource, with the fields that the fake itself reads. */
export interface Item extends Json {
  id: string;
  name?: string;
  status?: string;
  tags: string[];
  /** Absent on what every project sees. */
  project_id?: string;
}

/** A call that has been signed in, its path split after the API's root. */
export interface Request extends OpenStackCall {
  project: string;
  steps: string[];
}

export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function refuseIf(condition: unknown, status: number, message: string): void {
  if (condition) throw new Refusal(status, message);
}

export const ok = (body?: Json, status = body ? 200 : 204): Answer => ({ status, body });

export class FakeState {
  /** By collection, such as "servers". */
  readonly quotas: Record<string, number> = {};
  readonly settings = {
    pageSize: 50,
    softDelete: false,
    microversion: "2.93",
    tokenSeconds: 3_600,
    balancerProvider: "amphora",
    /** OVN has them from 2.12. */
    ovnHealthChecks: true,
  };
  readonly #tables = new Map<string, Item[]>();
  #serial = 0;

  /** A number that has not been given out before. */
  next(): number {
    return ++this.#serial;
  }

  all(table: string, where: Json = {}): Item[] {
    return (this.#tables.get(table) ?? []).filter((item) =>
      Object.entries(where).every(([key, value]) => item[key] === value),
    );
  }

  visible(table: string, project: string): Item[] {
    return this.all(table).filter(({ project_id = project }) => project_id === project);
  }

  get(table: string, id: unknown, project: string): Item {
    const item = this.visible(table, project).find((one) => one.id === id);
    if (item) return item;
    throw new Refusal(404, `${table} ${String(id)} could not be found.`);
  }

  add(table: string, fields: Json): Item {
    const item: Item = { id: randomUUID(), tags: [], created_at: String(this.next()).padStart(9, "0"), ...fields };
    this.#tables.set(table, [...this.all(table), item]);
    return item;
  }

  remove(table: string, where: Json): void {
    const doomed = this.all(table, where);
    this.#tables.set(
      table,
      this.all(table).filter((item) => !doomed.includes(item)),
    );
  }

  isFull(table: string, project: string): boolean {
    return this.all(table, { project_id: project }).length >= (this.quotas[table] ?? Infinity);
  }

  /** The link names a host that does not exist, as behind a badly set proxy. */
  page(key: string, items: Item[], { query }: Request): Answer {
    const start = items.findIndex(({ id }) => id === query.get("marker")) + 1;
    const shown = items.slice(start, start + this.settings.pageSize);
    const next = start + shown.length < items.length ? `?marker=${shown.at(-1)?.id}` : undefined;
    if (!next) return ok({ [key]: shown });
    return ok({
      [key]: shown,
      ...(key === "images"
        ? { next: `/v2/images${next}` }
        : { [`${key}_links`]: [{ rel: "next", href: `http://127.0.0.1:1/${next}` }] }),
    });
  }
}

export function hasTags({ tags }: Item, query: URLSearchParams): boolean {
  const [every, some] = [query.get("tags")?.split(",") ?? query.getAll("tag"), query.get("tags-any")?.split(",")];
  return every.every((tag) => tags.includes(tag)) && (some?.some((tag) => tags.includes(tag)) ?? true);
}

/** What a service does besides storing what it is sent. */
export interface Behaviour {
  creating?(table: string, fields: Json, project: string): Json | undefined;
  deleting?(table: string, item: Item, request: Request): void;
  show?(table: string, item: Item): Item;
}

/** The plain collection that Neutron, Octavia, Cinder and Glance all serve. */
export function serveCollection(
  state: FakeState,
  request: Request,
  behaviour: Behaviour = {},
  fixed: Json = {},
): Answer {
  const {
    method,
    query,
    body,
    project,
    steps: [collection = "", id],
  } = request;
  const table = collection.replaceAll("-", "_");
  const one = table.slice(0, -1);
  const show = (item: Item) => behaviour.show?.(table, item) ?? item;
  const create = (fields: Json) => {
    refuseIf(state.isFull(table, project), 409, `Quota exceeded for resources: ['${one}'].`);
    return show(
      state.add(table, {
        project_id: project,
        ...fields,
        ...fixed,
        ...behaviour.creating?.(table, { ...fields, ...fixed }, project),
      }),
    );
  };
  if (method === "POST")
    return ok(
      body?.[table] ? { [table]: (body[table] as Json[]).map(create) } : { [one]: create(body?.[one] as Json) },
      201,
    );
  if (id === undefined || id === "detail") {
    const filters = [...query.keys()].filter((key) => !/^(tag|marker|limit|metadata)/.test(key));
    const matches = (item: Item) =>
      hasTags(item, query) && filters.every((key) => query.getAll(key).includes(String(item[key])));
    const inScope = state
      .visible(table, project)
      .filter((item) => Object.keys(fixed).every((key) => item[key] === fixed[key]));
    return state.page(table, inScope.filter(matches).map(show), request);
  }
  const item = state.get(table, id, project);
  if (method === "GET") return ok(table === "images" ? item : { [one]: show(item) });
  if (method === "PUT") return ok({ [one]: show(Object.assign(item, body?.[one] ?? body)) });
  behaviour.deleting?.(table, item, request);
  state.remove(table, { id });
  return ok();
}
