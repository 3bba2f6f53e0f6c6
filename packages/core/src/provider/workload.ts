import type { Objects } from "../runtime/objects.ts";
import type { Store } from "../store/store.ts";

export interface Connected {
  state: "connected";
  store: Store;
  objects: Objects;
}

/**
 * The way to a cluster's own API server. "connecting" lasts only until the first answer or failure, and is no
 * reason to conclude anything.
 */
export type Workload = Connected | { state: "connecting" } | { state: "disconnected"; reason: string };
