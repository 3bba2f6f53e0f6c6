import type { KubeObject } from "../api/object.ts";

/** Receives the engine's metrics. Every call must return at once. */
export interface Metrics {
  /** Called when a reconcile has ended. */
  pass(controller: string, result: "done" | "wait" | "error", ms: number): void;
  event(controller: string, type: "Normal" | "Warning", reason: string): void;
  /** Called when a provider's request to its cloud has ended. */
  call?(this: void, provider: string, result: CallResult): void;
}

export type CallResult = "ok" | "error" | "throttled";

/** What a manager is working on. */
export interface Inventory {
  /** The cached objects of every kind that it reconciles. */
  objects: KubeObject[];
  /** By controller: how many objects wait for a reconcile or are in one. */
  queueDepths: Record<string, number>;
}

/** How many Machines one cluster has in one phase. */
export interface Headcount {
  namespace: string;
  cluster: string;
  phase: string;
  machines: number;
}
