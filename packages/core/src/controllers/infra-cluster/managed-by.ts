// Detects an InfraCluster that lost its `managed-by` annotation, which would otherwise be provisioned a second time.

import { isTrue, unknown } from "../../api/conditions.ts";
import { type ContractObject, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Annotation, hasFinalizer, infrastructureFinalizer } from "../../api/meta.ts";
import { identityOf } from "../../reconciler/identity.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import type { Client } from "../../runtime/client.ts";

/** A condition of a Cluster, which stays once it is set. */
export const MANAGED_ELSEWHERE = "InfrastructureManagedElsewhere";

const wasManagedElsewhere = (cluster: Cluster) => isTrue(cluster, MANAGED_ELSEWHERE);

/** Whether it lacks `managed-by` and no manager provisioned it, although its cluster already has infrastructure. */
export async function hasLostManagedBy(objects: Client, cluster: ClusterFacts, infra: ContractObject) {
  const claimed = identityOf(infra) !== undefined || hasFinalizer(infra, infrastructureFinalizer(infra.kind));
  if (claimed || isExternallyManaged(infra)) return false;
  // The status covers the case that the annotation was lost before the Cluster got the condition.
  if (cluster.infrastructureProvisioned && isProvisioned(infra)) return true;
  return (await objects.view(Cluster, cluster, wasManagedElsewhere)) ?? false;
}

export const MANAGED_BY_REMOVED = unknown(
  "ManagedByRemoved",
  "This cluster already has infrastructure, and nothing says that Ironherd built it, so none is built. " +
    `Put back the annotation that was removed: ${Annotation.managedBy} if it is someone else's, ` +
    `or else ${Annotation.identity}. To have new infrastructure built, create a new cluster`,
);
