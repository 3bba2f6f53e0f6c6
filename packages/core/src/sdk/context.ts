import type { Environment } from "../api/manifest/substitute.ts";
import type { ClusterFacts } from "../reconciler/pause.ts";
import type { Client } from "../runtime/client.ts";
import type { Clock } from "../runtime/clock.ts";
import type { Logger } from "../runtime/logger.ts";
import type { CallResult } from "../runtime/metrics.ts";

/** A request that would change something in a cloud or on a BMC. */
export interface CloudWrite {
  /** In the cloud's own terms: "CreateRoute", "POST /v2.0/ports". */
  action: string;
  /** What it acts on, and how. Quote no secret and no bootstrap data. */
  detail: string;
  /** It does nothing but add Ironherd's ownership tags. */
  ownTags?: boolean;
}

/** The process that a provider runs in. */
export interface ProviderEnvironment {
  env: Environment;
  clock: Clock;
  log: Logger;
  /** Where a provider may keep files. */
  stateDirectory: string;
  /**
   * Set during a dry run. Pass every write to it, and send none. Go on as if the write had succeeded, or throw where
   * the reconcile needs its reply.
   */
  intercept?(this: void, write: CloudWrite): void;
  /** Set where the manager serves metrics. Call it after each request to the cloud, with the provider's name. */
  countCall?(this: void, provider: string, result: CallResult): void;
  /** Calls each factory once per manager: keep clients and batches here. A value's `close` is called at shutdown. */
  once<T>(factory: (host: ProviderEnvironment) => T): T;
}

export function createEnvironment(
  parts: Omit<ProviderEnvironment, "once">,
): ProviderEnvironment & { close(): Promise<void> } {
  const values = new Map<unknown, unknown>();
  const host = {
    ...parts,
    once<T>(factory: (host: ProviderEnvironment) => T): T {
      if (!values.has(factory)) values.set(factory, factory(host));
      return values.get(factory) as T;
    },
    async close() {
      for (const value of values.values()) await (value as { close?(): unknown } | undefined)?.close?.();
    },
  };
  return host;
}

/** What every call of an actuator is given. */
export interface Context {
  host: ProviderEnvironment;
  log: Logger;
  /** Pass it to every network call. */
  signal: AbortSignal;
  /** For Secrets, identities and hosts. A change to anything that is read here queues another reconcile. */
  objects: Client;
  /** Absent only where the Cluster was removed by force; deletion must work all the same. */
  cluster: ClusterFacts | undefined;
}

export interface Timing {
  /** How long the cloud's searches may miss something that it has created. */
  settleMs: number;
  /** How often to poll while something is changing. */
  pollMs: number;
}
