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
 * The way to a cluster's own API server. "connecting" lasts only until the first answer or failure, and is no
 * reason to conclude anything.
 */
export type Workload = Connected | { state: "connecting" } | { state: "disconnected"; reason: string };

/** How a controller gets at what other parts of the engine know of a cluster. A change causes another pass. */
export interface Reach {
  workloadOf(ctx: ReconcileContext, cluster: ObjectRef): Workload;
  cloudOf(ctx: ReconcileContext, cluster: ObjectRef): Promise<CloudFacts | undefined>;
}
