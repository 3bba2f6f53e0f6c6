// Reads an object's Cluster, and decides whether the object is paused.

import { type Hold, moveHoldOf, readHolds } from "../api/hold.ts";
import { ConfigMap } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { Annotation, beside, hasAnnotation, isDeleting, ownedBy } from "../api/meta.ts";
import type { DraftMeta } from "../api/object.ts";
import type { Client } from "../runtime/client.ts";
import { identityOf } from "./identity.ts";

function annotatedHold(cluster: Cluster): { marked?: Hold } {
  const marked = moveHoldOf(`Cluster ${cluster.metadata.name}`, cluster);
  return marked ? { marked } : {};
}

/** The Cluster fields that other controllers read. Replica counts are left out, so that they requeue nothing. */
export const clusterFacts = (cluster: Cluster) => ({
  name: cluster.metadata.name,
  namespace: cluster.metadata.namespace ?? "",
  asOwner: ownedBy(cluster),
  identity: identityOf(cluster),
  labels: cluster.metadata.labels,
  spec: cluster.spec,
  deleting: isDeleting(cluster),
  infrastructureProvisioned: cluster.status?.initialization?.infrastructureProvisioned ?? false,
  controlPlaneInitialized: cluster.status?.initialization?.controlPlaneInitialized ?? false,
  ...annotatedHold(cluster),
});

export type ClusterFacts = ReturnType<typeof clusterFacts> & {
  /** Says where a cluster of this name was moved to. Objects of that cluster in this store are paused. */
  departure?: string;
  /** Set if the cluster was restored or copied, and has not been activated. */
  standby?: Hold;
};

export async function readCluster(
  objects: Client,
  member: { metadata: DraftMeta },
  name: string | undefined,
): Promise<ClusterFacts | undefined> {
  if (name === undefined) return undefined;
  const facts = await objects.view(Cluster, beside(member, name), clusterFacts);
  return facts && Object.assign(facts, await readHolds((ref) => objects.get(ConfigMap, ref), facts));
}

type HoldFacts = Pick<ClusterFacts, "name" | "spec" | "departure" | "marked" | "standby">;

/** Returns why an object is paused. Ironherd's own holds take precedence, since each also sets the plain pause. */
export function holdOf(object: { metadata: DraftMeta }, cluster: HoldFacts | undefined): Hold | undefined {
  if (cluster?.departure) return { reason: "Moved", message: cluster.departure };
  const ours = cluster?.marked ?? cluster?.standby ?? moveHoldOf("It", object);
  if (ours) return ours;
  if (cluster?.spec.paused) {
    const message = `Cluster ${cluster.name} is paused: end the pause first, by setting its spec.paused to false`;
    return { reason: "Paused", message };
  }
  if (!hasAnnotation(object, Annotation.paused)) return undefined;
  return { reason: "Paused", message: `It has the annotation ${Annotation.paused}: remove that to end the pause` };
}

/** The message of `holdOf`. */
export function pauseOf(object: { metadata: DraftMeta }, cluster: HoldFacts | undefined): string | undefined {
  return holdOf(object, cluster)?.message;
}

/** Combines `holdOf` with a kind's own hold. A move, backup or standby takes precedence over a user's pause. */
export function pausedBy(object: { metadata: DraftMeta }, cluster: HoldFacts | undefined, more: Hold | undefined) {
  const hold = holdOf(object, cluster);
  return more && more.reason !== "Paused" ? more : (hold ?? more);
}
