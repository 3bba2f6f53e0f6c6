// The objects derived from a HostedCluster, and its pause rule. Nothing here writes.

import { type Hold, readHolds } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Annotation, beside, Finalizer, keyOf, Label } from "../../api/meta.ts";
import type { DraftMeta, ObjectRef } from "../../api/object.ts";
import { picking } from "../../controllers/shared/propagation.ts";
import { clusterFacts, holdOf } from "../../reconciler/pause.ts";
import { type Read, type Reader, readFrom } from "../../reconciler/read.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { Client } from "../../runtime/client.ts";
import { typeMeta } from "../../sdk/derived.ts";
import type { Desired } from "../../sdk/desired.ts";
import { cloudConfigCopyName, credentialsCopyName } from "./copies.ts";
import { derivedMeta } from "./derived.ts";
import { ExternalInfraCluster, HostedCluster, hostedClusterOf, targetOf } from "./kinds/hosted-cluster.ts";
import type { NodePool } from "./kinds/node-pool.ts";
import { HOSTED_FINALIZER, HostedAnnotation } from "./names.ts";

/** Derived objects inherit the watch-filter label, so that the same manager reconciles them. */
const inherited = ({ labels = {} }: DraftMeta) => picking(labels, (key) => key === Label.watchFilter);

/** The Cluster comes first, since a move finds the rest of its namespace through it. */
export function expandCluster({ metadata, spec }: HostedCluster): [cluster: Desired, infra: Desired] {
  const { platform, controlPlaneEndpoint, failureDomains, cloudConfig } = spec;
  const { name } = metadata;
  const common = derivedMeta(metadata, name, inherited(metadata));
  const source = cloudConfig?.key === undefined ? "" : `${cloudConfigCopyName(name)}/${cloudConfig.key}`;
  const annotations = {
    [HostedAnnotation.hostedCluster]: keyOf(metadata),
    [Annotation.cloudConfig]: cloudConfig ? source : null,
  };
  const infrastructureRef = { apiGroup: ExternalInfraCluster.group, kind: ExternalInfraCluster.kind, name };
  const credentials = spec.credentials && { name: credentialsCopyName(name) };
  const cluster = {
    ...typeMeta(Cluster),
    metadata: { ...common, annotations, finalizers: [Finalizer.cluster] },
    spec: { infrastructureRef, controlPlaneEndpoint },
  };
  const infra = {
    ...typeMeta(ExternalInfraCluster),
    metadata: common,
    spec: { platform, controlPlaneEndpoint, failureDomains, credentials },
  };
  return [{ object: cluster, owns: ["spec.infrastructureRef", "spec.controlPlaneEndpoint"] }, { object: infra }];
}

/** Returns a Cluster in a HostedCluster's target namespace only if that HostedCluster created it. */
export const ifOwn = (cluster: Cluster | undefined) =>
  cluster && hostedClusterOf(recovered(cluster)) ? cluster : undefined;

export const readOwnCluster = async (read: Read, hosted: ObjectRef) => ifOwn(await read.get(Cluster, targetOf(hosted)));

/** For a deletion, which would leave machines behind if a lagging watch showed no Cluster. */
export const confirmOwnCluster = async (objects: Client, hosted: ObjectRef) =>
  ifOwn(await objects.getConfirmed(Cluster, targetOf(hosted)));

/** The `pausedBy` hook of a HostedCluster and its NodePools: a hold on the HostedCluster, or on its Cluster. */
export async function pausedWithCluster(object: HostedCluster | NodePool, read: Read): Promise<Hold | undefined> {
  const name = "clusterName" in object.spec ? object.spec.clusterName : object.metadata.name;
  const hosted = await read.get(HostedCluster, beside(object, name));
  if (!hosted) return undefined;
  const cluster = await readOwnCluster(read, hosted.metadata);
  const holds = await readHolds((ref) => read.get(ConfigMap, ref), hosted.metadata);
  const own = holdOf(object, { spec: {}, ...(cluster && clusterFacts(cluster)), name, ...holds });
  const above = holdOf(hosted, undefined);
  return own ?? (above && { ...above, message: above.message.replace(/^It\b/, `HostedCluster ${name}`) });
}

/** What the controllers of both kinds have in common. Their Cluster is in another namespace. */
export const hostedDefinition = {
  clusterName: () => undefined,
  pause: "report",
  pausedBy: (object: HostedCluster | NodePool, ctx: Reader) => pausedWithCluster(object, readFrom(ctx)),
  finalizer: HOSTED_FINALIZER,
  restMs: 100,
  state: () => ({}),
} as const;
