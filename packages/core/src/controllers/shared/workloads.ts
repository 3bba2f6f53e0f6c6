import { messageOf } from "../../api/errors.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { keyOf } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { Cache } from "../../runtime/cache.ts";
import { Client } from "../../runtime/client.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { Topics } from "../../runtime/topics.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Workload } from "../../sdk/workload.ts";
import type { Store } from "../../store/store.ts";
import { accessTo } from "./workload-access.ts";

interface Connection {
  fingerprint?: string;
  store?: Store;
  /** Only while connected. */
  cache?: Cache;
  /** Only while disconnected. */
  reason?: string;
  failures: number;
  probeAt: number;
}

const PROBE_EVERY_MS = 10_000;
const PROBE_TIMEOUT_MS = 10_000;
const RETRY_MS = 2_000;
/** Consecutive probe failures that an established connection survives. */
const FAILURES_TOLERATED = 2;

/** Keeps a connection to each workload cluster, and with it a watch on its Nodes. */
export class Workloads {
  readonly controller = defineController({
    name: "workload-connection",
    for: Cluster,
    pause: "ignore",
    clusterName: () => undefined,
    reconcile: (cluster, ctx) => this.#connect(cluster, ctx),
    // The connection stays during deletion, since the Machines still need their Nodes.
    finalize: (cluster, ctx) => this.#connect(cluster, ctx),
    onGone: ({ metadata }) => this.#disconnect(keyOf(metadata)),
    close: () => [...this.#connections.keys()].forEach((key) => this.#disconnect(key)),
  });
  readonly #registry: KindRegistry;
  readonly #host: ProviderEnvironment;
  readonly #connections = new Map<string, Connection>();
  readonly #changes = new Topics<never>();

  constructor(registry: KindRegistry, host: ProviderEnvironment) {
    this.#registry = registry;
    this.#host = host;
  }

  /** Returns the cluster's connection, and requeues the caller's object when that changes. */
  of(ctx: ReconcileContext, cluster: ObjectRef): Workload {
    this.#changes.subscribe(keyOf(cluster), ctx.subscriber);
    const { cache, reason } = this.#connections.get(keyOf(cluster)) ?? {};
    if (cache)
      return { state: "connected", store: cache.store, objects: new Client(cache, ctx.signal, ctx.subscriber) };
    return reason === undefined ? { state: "connecting" } : { state: "disconnected", reason };
  }

  async #connect(cluster: Cluster, ctx: ReconcileContext): Promise<Outcome> {
    const key = keyOf(cluster.metadata);
    const access = await accessTo(cluster, ctx, this.#registry, this.#host).catch((error: unknown) => {
      if (!this.#connections.has(key)) this.#replace(key, { reason: messageOf(error) });
      throw error;
    });
    if ("missing" in access) {
      if (this.#connections.get(key)?.reason !== access.missing) this.#replace(key, { reason: access.missing });
      return done;
    }
    const known = this.#connections.get(key);
    const connection =
      known?.fingerprint === access.fingerprint ? known : this.#replace(key, { fingerprint: access.fingerprint });
    if (ctx.clock.now() >= connection.probeAt) {
      const before = { ...connection };
      await this.#probe(connection, access.open, ctx);
      if (connection.cache !== before.cache || connection.reason !== before.reason) this.#notify(key);
    }
    return wait(connection.probeAt - ctx.clock.now());
  }

  #disconnect(key: string): void {
    const connection = this.#connections.get(key);
    this.#connections.delete(key);
    connection?.cache?.stop();
    connection?.store?.close().catch(() => {});
    this.#notify(key);
  }

  async #probe(
    connection: Connection,
    open: (signal: AbortSignal) => Promise<Store>,
    ctx: ReconcileContext,
  ): Promise<void> {
    const { clock, log, signal } = ctx;
    try {
      const store = (connection.store ??= await withTimeout(clock, PROBE_TIMEOUT_MS, signal, open));
      await withTimeout(clock, PROBE_TIMEOUT_MS, signal, (limit) => store.list(Node, { limit: 1, signal: limit }));
      connection.cache ??= new Cache({ store, clock, log });
      Object.assign(connection, { reason: undefined, failures: 0, probeAt: clock.now() + PROBE_EVERY_MS });
    } catch (error) {
      connection.probeAt = clock.now() + Math.min(RETRY_MS * ++connection.failures, PROBE_EVERY_MS);
      if (connection.cache && connection.failures <= FAILURES_TOLERATED) return;
      connection.cache?.stop();
      connection.cache = undefined;
      connection.reason = messageOf(error);
    }
  }

  #replace(key: string, fields: Partial<Connection>): Connection {
    this.#disconnect(key);
    const connection = { ...fields, failures: 0, probeAt: 0 };
    this.#connections.set(key, connection);
    return connection;
  }

  #notify(key: string): void {
    this.#changes.publish(key, undefined, undefined);
  }
}
