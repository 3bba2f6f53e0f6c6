import type { ObjectRef } from "../api/object.ts";
import type { Client } from "../runtime/client.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import type { Store } from "../store/store.ts";
import type { CloudFacts } from "./platform.ts";

export interface Connected {
  state: "connected";
  store: Store;
  objects: Client;
}

/**
 * The connection to a workload cluster's API server. "connecting" lasts only until the first answer or failure, so
 * conclude nothing from it.
 */
export type Workload = Connected | { state: "connecting" } | { state: "disconnected"; reason: string };

/** Gives a controller a cluster's workload connection and cloud config. A change to either queues another reconcile. */
export interface Reach {
  workloadOf(ctx: ReconcileContext, cluster: ObjectRef): Workload;
  cloudOf(ctx: ReconcileContext, cluster: ObjectRef): Promise<CloudFacts | undefined>;
}
