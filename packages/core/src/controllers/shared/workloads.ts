import { messageOf } from "../../api/errors.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { keyOf, type ObjectRef } from "../../api/object.ts";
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

interface Link {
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
/** In a row, before a connection that worked is given up. */
const FAILURES_TOLERATED = 2;

/** Keeps a connection to each workload cluster, and with it a watch on its Nodes. */
export class Workloads {
  readonly controller = defineController({
    name: "workload-connection",
    for: Cluster,
    pause: "ignore",
    clusterName: () => undefined,
    reconcile: (cluster, ctx) => this.#connect(cluster, ctx),
    // Its Machines need their Nodes until they are gone.
    finalize: (cluster, ctx) => this.#connect(cluster, ctx),
    onGone: ({ metadata }) => this.#disconnect(keyOf(metadata)),
    close: () => [...this.#links.keys()].forEach((key) => this.#disconnect(key)),
  });
  readonly #registry: KindRegistry;
  readonly #host: ProviderEnvironment;
  readonly #links = new Map<string, Link>();
  readonly #changes = new Topics<never>();

  constructor(registry: KindRegistry, host: ProviderEnvironment) {
    this.#registry = registry;
    this.#host = host;
  }

  /** The pass is woken when the answer changes. */
  of(ctx: ReconcileContext, cluster: ObjectRef): Workload {
    this.#changes.subscribe(keyOf(cluster), ctx.subscriber);
    const { cache, reason } = this.#links.get(keyOf(cluster)) ?? {};
    if (cache)
      return { state: "connected", store: cache.store, objects: new Client(cache, ctx.signal, ctx.subscriber) };
    return reason === undefined ? { state: "connecting" } : { state: "disconnected", reason };
  }

  async #connect(cluster: Cluster, ctx: ReconcileContext): Promise<Outcome> {
    const key = keyOf(cluster.metadata);
    const access = await accessTo(cluster, ctx, this.#registry, this.#host).catch((error: unknown) => {
      if (!this.#links.has(key)) this.#replace(key, { reason: messageOf(error) });
      throw error;
    });
    if ("missing" in access) {
      if (this.#links.get(key)?.reason !== access.missing) this.#replace(key, { reason: access.missing });
      return done;
    }
    const known = this.#links.get(key);
    const link =
      known?.fingerprint === access.fingerprint ? known : this.#replace(key, { fingerprint: access.fingerprint });
    if (ctx.clock.now() >= link.probeAt) {
      const before = { ...link };
      await this.#probe(link, access.open, ctx);
      if (link.cache !== before.cache || link.reason !== before.reason) this.#announce(key);
    }
    return wait(link.probeAt - ctx.clock.now());
  }

  #disconnect(key: string): void {
    const link = this.#links.get(key);
    this.#links.delete(key);
    link?.cache?.stop();
    link?.store?.close().catch(() => {});
    this.#announce(key);
  }

  async #probe(link: Link, open: () => Promise<Store>, { clock, log, signal }: ReconcileContext): Promise<void> {
    try {
      const store = (link.store ??= await open());
      await withTimeout(clock, PROBE_TIMEOUT_MS, signal, (limit) => store.list(Node, { limit: 1, signal: limit }));
      link.cache ??= new Cache({ store, clock, log });
      Object.assign(link, { reason: undefined, failures: 0, probeAt: clock.now() + PROBE_EVERY_MS });
    } catch (error) {
      link.probeAt = clock.now() + Math.min(RETRY_MS * ++link.failures, PROBE_EVERY_MS);
      if (link.cache && link.failures <= FAILURES_TOLERATED) return;
      link.cache?.stop();
      link.cache = undefined;
      link.reason = messageOf(error);
    }
  }

  #replace(key: string, fields: Partial<Link>): Link {
    this.#disconnect(key);
    const link = { ...fields, failures: 0, probeAt: 0 };
    this.#links.set(key, link);
    return link;
  }

  #announce(key: string): void {
    this.#changes.publish(key, undefined, undefined);
  }
}
