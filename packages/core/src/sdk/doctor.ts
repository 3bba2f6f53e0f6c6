import type { ContractObject } from "../api/contract.ts";
import type { ClusterFacts } from "../reconciler/pause.ts";
import type { Context } from "./context.ts";

export interface Check {
  /** What was checked: "credentials of Cluster default/web", "BMC of host rack1-07". */
  subject: string;
  result: "ok" | "warning" | "failed";
  /** What was seen and, unless all is well, what to do about it. Quote no secret. */
  message: string;
}

/** Machines of one spec that a cluster declares. */
export interface Demand<Spec = unknown> {
  spec: Spec;
  /** How many of them have no instance yet. */
  toLaunch: number;
}

export interface DoctorCluster<Spec = unknown> {
  cluster: ClusterFacts;
  infraCluster: ContractObject;
  demand: Demand<Spec>[];
}

/** Its `objects` show the store with the user's files laid over it. Nothing may be changed, there or in the cloud. */
export interface DoctorContext<Spec = unknown> extends Omit<Context, "cluster"> {
  /** Absent for all namespaces. */
  namespace: string | undefined;
  /** The clusters on this provider's infrastructure. There may be none. */
  clusters: DoctorCluster<Spec>[];
}
