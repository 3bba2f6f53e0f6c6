import { once, setMaxListeners } from "node:events";
import { messageOf } from "../api/errors.ts";
import type { Cache } from "../runtime/cache.ts";
import { systemClock } from "../runtime/clock.ts";
import { acquireLeadership } from "../runtime/leader-election.ts";
import { silentLogger } from "../runtime/logger.ts";
import type { Headcount, Inventory } from "../runtime/metrics.ts";
import { type Engine, type EngineOptions, startEngine } from "./engine.ts";
import { assertNoGoController, watchForGoControllers } from "./go-controllers.ts";

export interface ManagerOptions extends EngineOptions {
  /** How long others wait for this manager if it dies, on Kubernetes: 15 unless set. */
  leaseSeconds?: number;
  /** How long `stop` lets calls in flight go on: 20 seconds unless set. */
  graceMs?: number;
}

export interface Manager {
  /** "standby" while another process holds the lease. */
  readonly role: "starting" | "standby" | "leading" | "stopped";
  /** It is leading, and no reconcile is running or due. */
  readonly idle: boolean;
  /** Counts the Machines of the clusters that it manages. Empty unless it is leading. */
  headcount(): Headcount[];
  /** Undefined unless it is leading. */
  inventory?(): Inventory | undefined;
  /** Undefined unless it is leading. @internal */
  readonly cache?: Cache;
  /** Resolves once it has stopped. Rejects if it cannot take part in the election, or a Go controller is running. */
  readonly stopped: Promise<void>;
  /** Finishes the calls in flight, then frees the lease. */
  stop(): Promise<void>;
}

/** Runs the controllers whenever it holds the store's lease, and asks for the lease whenever it does not. */
export function startManager(options: ManagerOptions): Manager {
  const { store, registry, namespace, watchFilter, leaseSeconds } = options;
  const { clock = systemClock, log = silentLogger, graceMs = 20_000 } = options;
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const stopRequested = once(signal, "abort");
  let role: Manager["role"] = "starting";
  let engine: Engine | undefined;
  let conflict: Error | undefined;

  function onWaiting(): void {
    if (role !== "standby") log.info({}, "waiting for the lease");
    role = "standby";
  }

  async function serve(): Promise<void> {
    const detection = { store, registry, clock };
    await assertNoGoController(detection, signal).catch((error: unknown) => signal.aborted || Promise.reject(error));
    watchForGoControllers(detection, signal, (why) => {
      conflict ??= why;
      stopping.abort();
    });
    const election = { shard: { namespace, watchFilter }, store, clock, log, leaseSeconds, onWaiting, signal };
    for (;;) {
      const leadership = await acquireLeadership({ ...election, admitted: engine !== undefined });
      if (!leadership && conflict) throw conflict;
      if (!leadership) return;
      const { lost } = leadership;
      try {
        engine = startEngine(options, leadership);
        role = "leading";
        log.info({}, "leading");
        // After a slow election, the lease may be lost already.
        if (!lost.aborted) await Promise.race([stopRequested, once(lost, "abort")]);
        if (lost.aborted) log.error({}, `no longer leading: ${messageOf(lost.reason)}`);
        role = "starting";
        await engine.stop(lost.aborted || conflict ? 0 : graceMs);
      } finally {
        await leadership.release();
      }
    }
  }

  const stopped = serve().finally(() => {
    role = "stopped";
    stopping.abort();
  });
  // A caller that only ever calls `stop` gets the failure from there.
  stopped.catch(() => {});
  return {
    get role() {
      return role;
    },
    get idle() {
      return role === "leading" && (engine?.idle ?? false);
    },
    get cache() {
      return role === "leading" ? engine?.cache : undefined;
    },
    headcount: () => (role === "leading" && engine?.headcount()) || [],
    inventory: () => (role === "leading" ? engine?.inventory() : undefined),
    stopped,
    stop() {
      stopping.abort();
      return stopped;
    },
  };
}
