import { keyOf } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { Workloads } from "../../controllers/shared/workloads.ts";
import { Cache } from "../../runtime/cache.ts";
import { Client } from "../../runtime/client.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Workload } from "../../sdk/workload.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import { copyOf, type StoreWrite } from "./store-copy.ts";

export interface WorkloadWrite extends StoreWrite {
  /** As `namespace/name`. */
  cluster: string;
}

/** Connects to each workload cluster as usual, and hands the controllers only a copy of it. */
export class WorkloadCopies extends Workloads {
  readonly writes: WorkloadWrite[] = [];
  /** The reason for each cluster that could not be reached. */
  readonly unreachable = new Map<string, string>();
  readonly #caches = new Map<string, Cache>();
  readonly #host: ProviderEnvironment;

  constructor(registry: KindRegistry, host: ProviderEnvironment) {
    super(registry, host);
    this.#host = host;
  }

  override of(ctx: ReconcileContext, ref: ObjectRef): Workload {
    const [cluster, workload] = [keyOf(ref), super.of(ctx, ref)];
    if (workload.state === "disconnected") this.unreachable.set(cluster, workload.reason);
    if (workload.state !== "connected") return workload;
    this.unreachable.delete(cluster);

    let cache = this.#caches.get(cluster);
    if (!cache) {
      const { clock, log } = this.#host;
      const memory = openEmbeddedStore(undefined, { now: () => clock.now() });
      const store = copyOf(workload.store, memory, (write) => this.writes.push({ cluster, ...write }));
      this.#caches.set(cluster, (cache = new Cache({ store, clock, log })));
    }
    return { state: "connected", store: cache.store, objects: new Client(cache, ctx.signal, ctx.subscriber) };
  }

  async close(): Promise<void> {
    for (const cache of this.#caches.values()) {
      cache.stop();
      await cache.store.close();
    }
  }
}
