// What a cluster's objects know of their Cluster, and whether they are paused.

import { type Hold, moveHoldOf, readHolds } from "../api/hold.ts";
import { ConfigMap } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { Annotation } from "../api/names.ts";
import { beside, type DraftMeta, hasAnnotation, isDeleting, ownedBy } from "../api/object.ts";
import type { Client } from "../runtime/client.ts";
import { identityOf } from "./identity.ts";

function annotatedHold(cluster: Cluster): { marked?: Hold } {
  const marked = moveHoldOf(`Cluster ${cluster.metadata.name}`, cluster);
  return marked ? { marked } : {};
}

/** What the parts of a cluster know of it. Its counts are left out, so that they wake nobody. */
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
  /** Where a cluster of this name has moved to. What stands in its place here is held. */
  departure?: string;
  /** It was restored or copied, and has not been activated. */
  standby?: Hold;
};

export async function readCluster(
  objects: Client,
  member: { metadata: DraftMeta },
  name: string | undefined,
): Promise<ClusterFacts | undefined> {
  if (name === undefined) return undefined;
  const facts = await objects.view(Cluster, beside(member, name), clusterFacts);
  return facts && { ...facts, ...(await readHolds((ref) => objects.get(ConfigMap, ref), facts)) };
}

type HoldFacts = Pick<ClusterFacts, "name" | "spec" | "departure" | "marked" | "standby">;

/** Why nothing may be done to an object now, if there is a reason. Ours come first, since each sets a pause too. */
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

/** The hold that counts, given one from a kind's own rule. A move's, a backup's or a standby's comes before a user's. */
export function pausedBy(object: { metadata: DraftMeta }, cluster: HoldFacts | undefined, more: Hold | undefined) {
  const hold = holdOf(object, cluster);
  return more && more.reason !== "Paused" ? more : (hold ?? more);
}
