// What a HostedCluster and its NodePools add to the reports on their Cluster. Pure.

import { conditionOf, type HasConditions, isFalse } from "../../api/conditions.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { Annotation } from "../../api/names.ts";
import { annotationOf, isDeleting, type KubeObject } from "../../api/object.ts";
import type { NodePool } from "./kinds/node-pool.ts";

export const UNSEEN = "no manager has looked at it yet";

type Reporting = KubeObject & HasConditions & { status?: { observedGeneration?: number } };

export const isUnseen = (object: Reporting) =>
  (object.status?.observedGeneration ?? 0) < (object.metadata.generation ?? 0);

export const isHeld = (pool: NodePool) => isFalse(pool, "ReconciliationActive") && !isUnseen(pool);

/** Why the object has not become the objects that it stands for. */
export function hostedLacks(object: Reporting): string | undefined {
  if (isDeleting(object)) return "it is being deleted";
  if (isUnseen(object)) return UNSEEN;
  return isFalse(object, "ValidConfiguration") ? conditionOf(object, "ValidConfiguration")?.message : undefined;
}

export function nodePoolLacks(pool: NodePool, deployments: readonly MachineDeployment[]): string | undefined {
  const own = deployments.find(({ metadata }) => metadata.name === pool.metadata.name);
  const caughtUp = own && annotationOf(own, Annotation.poolGeneration) === String(pool.metadata.generation);
  return hostedLacks(pool) ?? (caughtUp ? undefined : UNSEEN);
}
