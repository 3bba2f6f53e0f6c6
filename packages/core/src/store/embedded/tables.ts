// The embedded store's file format, and all of its SQL.

import { InputError } from "../../api/errors.ts";
import { qualifiedKind, typeOf } from "../../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef, ResourceType } from "../../api/object.ts";
import type { Scope } from "../store.ts";
import { connect, type Connection, isBusy } from "./sqlite.ts";

export const FORMAT_VERSION = 1;

const SCHEMA = `
  CREATE TABLE kinds (kind TEXT PRIMARY KEY, body TEXT NOT NULL);
  CREATE TABLE objects (
    kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
    uid TEXT NOT NULL UNIQUE, body TEXT NOT NULL,
    PRIMARY KEY (kind, namespace, name)
  );
  CREATE TABLE owners (owner TEXT NOT NULL, dependant TEXT NOT NULL, PRIMARY KEY (dependant, owner)) WITHOUT ROWID;
  CREATE INDEX owners_by_owner ON owners (owner);
  CREATE TABLE changes (
    revision INTEGER PRIMARY KEY,
    kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
    deleted INTEGER NOT NULL, body TEXT NOT NULL
  );
  CREATE INDEX changes_by_kind ON changes (kind, revision);
  PRAGMA user_version = ${FORMAT_VERSION};
`;

const BUSY_TIMEOUT_MS = 30_000;
const IN_SCOPE = "kind = :kind AND (:namespace = '' OR namespace = :namespace) AND (:name = '' OR name = :name)";

type Parameters = Record<string, string | number>;

export interface Change {
  revision: number;
  deleted: boolean;
  object: KubeObject;
}

const located = (kind: GroupKind, { namespace = "", name = "" }: Scope) => ({
  kind: qualifiedKind(kind),
  namespace,
  name,
});

export class Tables {
  readonly #connection: Connection;
  readonly #statements = new Map<string, ReturnType<Connection["prepare"]>>();
  readonly #history: number;
  /** Cached for the length of a transaction. */
  #head: number | undefined;
  #recorded = 0;

  /** `history` is how many changes are kept for watches to catch up from. */
  constructor(file: string, history: number, seed: (tables: Tables) => void) {
    this.#connection = connect(file);
    this.#history = history;
    this.#connection.exec(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`);
    const format = this.#format();
    if (format > FORMAT_VERSION) {
      this.close();
      throw new InputError(`${file} has format ${format}, and this Ironherd reads up to ${FORMAT_VERSION}: upgrade it`);
    }
    this.#useWriteAheadLog();
    // A launch that was recorded must still be recorded after a power cut.
    this.#connection.exec("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
    if (format > 0) return;
    this.transaction("write", () => {
      if (this.#format() > 0) return;
      this.#connection.exec(SCHEMA);
      seed(this);
    });
  }

  transaction<T>(mode: "read" | "write" | "dryRun", work: () => T): T {
    this.#connection.exec(mode === "read" ? "BEGIN" : "BEGIN IMMEDIATE");
    try {
      const result = work();
      if (mode !== "write") return result;
      this.#run("DELETE FROM changes WHERE revision <= :oldest", { oldest: this.head() - this.#history });
      this.#connection.exec("COMMIT");
      return result;
    } finally {
      this.#head = undefined;
      if (this.#connection.inTransaction) this.#connection.exec("ROLLBACK");
    }
  }

  /**
   * Runs one of several writes in a transaction. An error before it has written anything fails that write alone.
   * Any other error is thrown, and fails the whole transaction.
   */
  attempt<T>(work: () => T): { result: T } | { error: unknown } {
    const recorded = this.#recorded;
    try {
      return { result: work() };
    } catch (error) {
      if (this.#recorded !== recorded || !this.#connection.inTransaction) throw error;
      return { error };
    }
  }

  /** As `head`, outside a transaction. */
  peek(): number {
    return this.#number("SELECT coalesce(max(revision), 0) AS n FROM changes");
  }

  /** The revision of the latest write. */
  head(): number {
    return (this.#head ??= this.peek());
  }

  /** The earliest revision from which a watch would miss nothing. */
  horizon(): number {
    return this.#number("SELECT coalesce(min(revision), 1) - 1 AS n FROM changes");
  }

  kind(kind: GroupKind): ResourceType | undefined {
    return this.#bodies<ResourceType>("SELECT body FROM kinds WHERE kind = :kind", { kind: qualifiedKind(kind) })[0];
  }

  kinds(): ResourceType[] {
    return this.#bodies<ResourceType>("SELECT body FROM kinds ORDER BY kind", {});
  }

  addKind({ group, version, kind, plural, namespaced, hasStatus }: ResourceType): void {
    const body = JSON.stringify({ group, version, kind, plural, namespaced, hasStatus });
    this.#run("INSERT OR IGNORE INTO kinds VALUES (:kind, :body)", { kind: qualifiedKind({ group, kind }), body });
  }

  get(kind: GroupKind, ref: ObjectRef): KubeObject | undefined {
    const sql = "SELECT body FROM objects WHERE kind = :kind AND namespace = :namespace AND name = :name";
    const row = this.#statement(sql).get(located(kind, ref)) as { body: string } | undefined;
    return row && (JSON.parse(row.body) as KubeObject);
  }

  /** Objects in order of namespace and name, starting after `after`. */
  page(kind: GroupKind, scope: Scope, after: ObjectRef | undefined, limit: number): KubeObject[] {
    const start = after ?? { namespace: scope.namespace, name: "" };
    if (scope.namespace) {
      const names = scope.name ? "name = :name AND" : ":name = '' AND";
      const sql = `SELECT body FROM objects WHERE kind = :kind AND namespace = :namespace AND ${names} name > :after ORDER BY name LIMIT :limit`;
      return this.#bodies(sql, { ...located(kind, scope), after: start.name, limit });
    }
    return this.#bodies(
      `SELECT body FROM objects WHERE ${IN_SCOPE} AND (namespace, name) > (:afterNamespace, :afterName)
       ORDER BY namespace, name LIMIT :limit`,
      { ...located(kind, scope), afterNamespace: start.namespace ?? "", afterName: start.name, limit },
    );
  }

  exists(uid: string): boolean {
    return this.#number("SELECT count(*) AS n FROM objects WHERE uid = :uid", { uid }) > 0;
  }

  countIn(namespace: string): number {
    return this.#number("SELECT count(*) AS n FROM objects WHERE namespace = :namespace", { namespace });
  }

  dependantsOf(uid: string): KubeObject[] {
    return this.#bodies("SELECT body FROM owners JOIN objects ON uid = dependant WHERE owner = :uid", { uid });
  }

  changesAfter(revision: number, kind: GroupKind, scope: Scope, limit: number): Change[] {
    const rows = this.#statement(
      `SELECT revision, deleted, body FROM changes WHERE ${IN_SCOPE} AND revision > :revision
       ORDER BY revision LIMIT :limit`,
    ).all({ ...located(kind, scope), revision, limit }) as { revision: number; deleted: number; body: string }[];
    return rows.map((row) => ({
      revision: row.revision,
      deleted: row.deleted === 1,
      object: JSON.parse(row.body) as KubeObject,
    }));
  }

  scopesChangedAfter(revision: number): { kind: string; namespace: string }[] {
    const sql = "SELECT DISTINCT kind, namespace FROM changes NOT INDEXED WHERE revision > :revision";
    return this.#statement(sql).all({ revision }) as { kind: string; namespace: string }[];
  }

  /** Saves or removes an object under the next revision, and returns it as a reader would see it. */
  record(object: KubeObject, action: "save" | "remove", before?: KubeObject): KubeObject {
    const revision = (this.#head = this.head() + 1);
    this.#recorded++;
    const { uid, ownerReferences = [] } = object.metadata;
    const body = JSON.stringify({ ...object, metadata: { ...object.metadata, resourceVersion: String(revision) } });
    const row = { ...located(typeOf(object), object.metadata), body };

    if (action === "remove") this.#run("DELETE FROM objects WHERE uid = :uid", { uid });
    else if (before) this.#run("UPDATE objects SET body = :body WHERE uid = :uid", { uid, body });
    else this.#run("REPLACE INTO objects VALUES (:kind, :namespace, :name, :uid, :body)", { ...row, uid });
    if (!before || before.metadata.ownerReferences !== object.metadata.ownerReferences) {
      this.#run("DELETE FROM owners WHERE dependant = :uid", { uid });
      for (const owner of action === "save" ? ownerReferences : [])
        this.#run("REPLACE INTO owners VALUES (:owner, :uid)", { owner: owner.uid, uid });
    }
    const change = { ...row, revision, deleted: Number(action === "remove") };
    this.#run("INSERT INTO changes VALUES (:revision, :kind, :namespace, :name, :deleted, :body)", change);
    return JSON.parse(body) as KubeObject;
  }

  close(): void {
    this.#statements.clear();
    this.#connection.close();
  }

  #format(): number {
    return this.#number("SELECT user_version AS n FROM pragma_user_version");
  }

  /** Retries, because SQLite can skip its busy timeout when two processes switch a new file at once. */
  #useWriteAheadLog(): void {
    for (const deadline = performance.now() + BUSY_TIMEOUT_MS; ;) {
      try {
        this.#connection.exec("PRAGMA journal_mode = WAL");
        return;
      } catch (error) {
        if (!isBusy(error) || performance.now() > deadline) throw error;
      }
    }
  }

  #statement(sql: string) {
    const statement = this.#statements.get(sql) ?? this.#connection.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  #run(sql: string, parameters: Parameters): void {
    this.#statement(sql).run(parameters);
  }

  #number(sql: string, parameters: Parameters = {}): number {
    return (this.#statement(sql).get(parameters) as { n: number }).n;
  }

  #bodies<T = KubeObject>(sql: string, parameters: Parameters): T[] {
    const rows = this.#statement(sql).all(parameters) as { body: string }[];
    return rows.map(({ body }) => JSON.parse(body) as T);
  }
}
