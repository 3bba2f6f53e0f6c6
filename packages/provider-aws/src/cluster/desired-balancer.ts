import type { LoadBalancerSpec } from "../api/cluster.ts";
import type { Backend } from "./backend.ts";
import type { Part } from "./scope.ts";

/** The desired load balancer for the API server, classic or network. */
export interface DesiredBalancer {
  part: Part & { name: string };
  declared: LoadBalancerSpec;
  scheme: "internet-facing" | "internal";
  vpcID: string;
  subnetIDs: string[];
  zones: string[];
  dualStack: boolean;
  groupIDs: string[];
  port: number;
  backend: Backend;
}

/** With upstream's figures where the spec has none. */
export const timingOf = (check: LoadBalancerSpec["healthCheck"] = {}) => ({
  interval: check.intervalSeconds ?? 5,
  timeout: check.timeoutSeconds ?? 4,
  healthy: check.thresholdCount ?? 2,
  unhealthy: check.unhealthyThresholdCount ?? 6,
});

export const sameMembers = (a: readonly string[], b: readonly string[]) =>
  a.length === b.length && a.every((member) => b.includes(member));

/** Whether any field that is wanted has another value. */
export const differs = <T extends object>(actual: T | undefined, wanted: Partial<T>) =>
  Object.entries(wanted).some(([field, value]) => value !== undefined && actual?.[field as keyof T] !== value);
