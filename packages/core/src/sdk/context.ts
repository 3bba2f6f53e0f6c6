import { type Hold, markedHoldOf, readHolds } from "../api/hold.ts";
import { ConfigMap } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { Annotation } from "../api/names.ts";
import { beside, type DraftMeta, hasAnnotation, isDeleting, ownedBy } from "../api/object.ts";
import { identityOf } from "../reconciler/identity.ts";
import type { Client } from "../runtime/client.ts";
import type { Clock } from "../runtime/clock.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Environment } from "../store/open.ts";

/** The process that a provider runs in. */
export interface ProviderEnvironment {
  env: Environment;
  clock: Clock;
  log: Logger;
  /** Where a provider may keep files. */
  stateDirectory: string;
  /** One value for each factory and manager: the place for clients and batches. Its `close`, if any, is called last. */
  once<T>(factory: (host: ProviderEnvironment) => T): T;
}

export function createEnvironment(
  parts: Omit<ProviderEnvironment, "once">,
): ProviderEnvironment & { close(): Promise<void> } {
  const values = new Map<unknown, unknown>();
  const host = {
    ...parts,
    once<T>(factory: (host: ProviderEnvironment) => T): T {
      if (!values.has(factory)) values.set(factory, factory(host));
      return values.get(factory) as T;
    },
    async close() {
      for (const value of values.values()) await (value as { close?(): unknown } | undefined)?.close?.();
    },
  };
  return host;
}

function markOn(cluster: Cluster): { marked?: Hold } {
  const marked = markedHoldOf(`Cluster ${cluster.metadata.name}`, cluster);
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
  ...markOn(cluster),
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
  const ours = cluster?.marked ?? cluster?.standby ?? markedHoldOf("It", object);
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

/** What every call of an actuator is given. */
export interface Context {
  host: ProviderEnvironment;
  log: Logger;
  /** Pass it to every network call. */
  signal: AbortSignal;
  /** For Secrets, identities and hosts. A change to whatever is read here causes another pass. */
  objects: Client;
  /** Absent only where the Cluster was removed by force; deletion must work all the same. */
  cluster: ClusterFacts | undefined;
}

export interface Timing {
  /** How long the cloud's searches may miss something that it has created. */
  settleMs: number;
  /** How often to look while something is changing. */
  pollMs: number;
}
