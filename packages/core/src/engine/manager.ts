import { once } from "node:events";
import { messageOf } from "../api/errors.ts";
import { systemClock } from "../runtime/clock.ts";
import { acquireLeadership } from "../runtime/leader-election.ts";
import { silentLogger } from "../runtime/logger.ts";
import { type Engine, type EngineOptions, startEngine } from "./engine.ts";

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
  /** Resolves once it has stopped; rejects if it cannot take part in the election. */
  readonly stopped: Promise<void>;
  /** Finishes the calls in flight, then frees the lease. */
  stop(): Promise<void>;
}

/** Runs the controllers whenever it holds the store's lease, and asks for the lease whenever it does not. */
export function startManager(options: ManagerOptions): Manager {
  const { store, clock = systemClock, log = silentLogger, leaseSeconds, graceMs = 20_000 } = options;
  const stopping = new AbortController();
  const stopRequested = once(stopping.signal, "abort");
  let role: Manager["role"] = "starting";
  let engine: Engine | undefined;

  function onWaiting(): void {
    if (role !== "standby") log.info({}, "waiting for the lease");
    role = "standby";
  }

  async function serve(): Promise<void> {
    for (;;) {
      const leadership = await acquireLeadership({
        store,
        clock,
        log,
        leaseSeconds,
        onWaiting,
        signal: stopping.signal,
      });
      if (!leadership) return;
      const { lost } = leadership;
      try {
        engine = startEngine(options, lost);
        role = "leading";
        log.info({}, "leading");
        await Promise.race([stopRequested, once(lost, "abort")]);
        if (lost.aborted) log.error({}, `no longer leading: ${messageOf(lost.reason)}`);
        role = "starting";
        await engine.stop(lost.aborted ? 0 : graceMs);
      } finally {
        await leadership.release();
      }
    }
  }

  const stopped = serve().finally(() => (role = "stopped"));
  // A caller that only ever calls `stop` gets the failure from there.
  stopped.catch(() => {});
  return {
    get role() {
      return role;
    },
    get idle() {
      return role === "leading" && (engine?.idle ?? false);
    },
    stopped,
    stop() {
      stopping.abort();
      return stopped;
    },
  };
}
