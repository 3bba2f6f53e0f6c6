/** Receives the engine's metrics. Every call must return at once. */
export interface Metrics {
  /** Called when a reconcile has ended. */
  pass(controller: string, result: "done" | "wait" | "error", ms: number): void;
  event(controller: string, type: "Normal" | "Warning", reason: string): void;
}

/** How many Machines one cluster has in one phase. */
export interface Headcount {
  namespace: string;
  cluster: string;
  phase: string;
  machines: number;
}
