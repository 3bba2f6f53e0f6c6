import { once, setMaxListeners } from "node:events";
import { messageOf } from "../api/errors.ts";
import { systemClock } from "../runtime/clock.ts";
import { acquireLeadership } from "../runtime/leader-election.ts";
import { silentLogger } from "../runtime/logger.ts";
import type { Headcount } from "../runtime/metrics.ts";
import { type Engine, type EngineOptions, startEngine } from "./engine.ts";
import { assertNoRival, watchForRivals } from "./go-controllers.ts";

export interface ManagerOptions extends EngineOptions {
  /** How long others wait for this manager if it dies, on Kubernetes: 15 unless set. */
  leaseSeconds?: number;
  /** How long `stop` lets calls in flight go on: 20 seconds unless set. */
  graceMs?: number;
}

export interface Manager {
  /** "standby" while another process holds the lease. */
  readonly role: "starting" | "standby" | "leading" | "stopped";
  /** It is leading, and no pass is under way or due. */
  readonly idle: boolean;
  /** Of the clusters that it manages, and empty unless it is leading. */
  headcount(): Headcount[];
  /** Resolves once it has stopped; rejects if it cannot take part in the election, or a Go controller is at work. */
  readonly stopped: Promise<void>;
  /** Finishes the calls in flight, then frees the lease. */
  stop(): Promise<void>;
}

/** Runs the controllers whenever it holds the store's lease, and asks for the lease whenever it does not. */
export function startManager(options: ManagerOptions): Manager {
  const {
    store,
    registry,
    namespace,
    watchFilter,
    clock = systemClock,
    log = silentLogger,
    leaseSeconds,
    graceMs = 20_000,
  } = options;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const stopRequested = once(stopping.signal, "abort");
  let role: Manager["role"] = "starting";
  let engine: Engine | undefined;
  let rival: Error | undefined;

  function onWaiting(): void {
    if (role !== "standby") log.info({}, "waiting for the lease");
    role = "standby";
  }

  async function serve(): Promise<void> {
    const lookout = { store, registry, clock };
    await assertNoRival(lookout, stopping.signal).catch(
      (error: unknown) => stopping.signal.aborted || Promise.reject(error),
    );
    watchForRivals(lookout, stopping.signal, (why) => {
      rival ??= why;
      stopping.abort();
    });
    for (;;) {
      const leadership = await acquireLeadership({
        shard: { namespace, watchFilter },
        store,
        clock,
        log,
        leaseSeconds,
        onWaiting,
        admitted: engine !== undefined,
        signal: stopping.signal,
      });
      if (!leadership && rival) throw rival;
      if (!leadership) return;
      const { lost } = leadership;
      try {
        engine = startEngine(options, leadership);
        role = "leading";
        log.info({}, "leading");
        // An election that took long enough has lost the lease already.
        if (!lost.aborted) await Promise.race([stopRequested, once(lost, "abort")]);
        if (lost.aborted) log.error({}, `no longer leading: ${messageOf(lost.reason)}`);
        role = "starting";
        await engine.stop(lost.aborted || rival ? 0 : graceMs);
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
    headcount: () => (role === "leading" && engine?.headcount()) || [],
    stopped,
    stop() {
      stopping.abort();
      return stopped;
    },
  };
}
