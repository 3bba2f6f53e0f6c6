// What a HostedCluster stands for, and where it stands. Pure but for `read`.

import { readHolds } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Annotation, Label } from "../../api/names.ts";
import { type Draft, type DraftMeta, keyOf, type KubeObject, type ObjectRef } from "../../api/object.ts";
import { picking } from "../../controllers/shared/propagation.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { Client } from "../../runtime/client.ts";
import { clusterFacts, holdOf } from "../../sdk/context.ts";
import { cloudConfigCopyName, credentialsCopyName } from "./copies.ts";
import { derivedMeta, type Read } from "./derived.ts";
import { ExternalInfraCluster, type HostedCluster, hostedClusterOf, targetOf } from "./kinds/hosted-cluster.ts";

/** What is made for it must fall to the same manager. */
const inherited = ({ labels = {} }: DraftMeta) => picking(labels, (key) => key === Label.watchFilter);

export function infraFor({ metadata, spec }: HostedCluster): Draft<ExternalInfraCluster> {
  const { platform, controlPlaneEndpoint, failureDomains } = spec;
  const credentials = spec.credentials && { name: credentialsCopyName(metadata.name) };
  return {
    metadata: derivedMeta(metadata, metadata.name, inherited(metadata)),
    spec: { platform, controlPlaneEndpoint, failureDomains, credentials },
  };
}

export function clusterFor({ metadata, spec: { controlPlaneEndpoint, cloudConfig } }: HostedCluster): Draft<Cluster> {
  const { name } = metadata;
  const source = cloudConfig?.key === undefined ? "" : `${cloudConfigCopyName(name)}/${cloudConfig.key}`;
  const annotations = {
    [Annotation.hostedCluster]: keyOf(metadata),
    ...(cloudConfig && { [Annotation.cloudConfig]: source }),
  };
  const infrastructureRef = { apiGroup: ExternalInfraCluster.group, kind: ExternalInfraCluster.kind, name };
  return {
    metadata: { ...derivedMeta(metadata, name, inherited(metadata)), annotations },
    spec: { infrastructureRef, controlPlaneEndpoint },
  };
}

/** Undefined also where the Cluster in that place is someone else's. */
function ifOwn(cluster: Cluster | undefined, hosted: ObjectRef): Cluster | undefined {
  const maker = cluster && hostedClusterOf(recovered(cluster));
  return maker && keyOf(maker) === keyOf(hosted) ? cluster : undefined;
}

export const readOwnCluster = async (read: Read, { metadata }: HostedCluster) =>
  ifOwn(await read<Cluster>(Cluster, targetOf(metadata)), metadata);

/** For a deletion, which would leave machines behind if it took a watch's word that there is none. */
export const fetchOwnCluster = async (objects: Client, hosted: ObjectRef) =>
  ifOwn(await objects.fetch(Cluster, targetOf(hosted)), hosted);

/** Why nothing may be done for a HostedCluster or one of its pools now, if there is a reason. */
export async function hostedHoldOf(
  read: Read,
  object: KubeObject,
  hosted: HostedCluster,
  cluster: Cluster | undefined,
) {
  const { name } = hosted.metadata;
  const holds = await readHolds((ref) => read<ConfigMap>(ConfigMap, ref), hosted.metadata);
  const own = holdOf(object, { spec: {}, ...(cluster && clusterFacts(cluster)), name, ...holds });
  const above = holdOf(hosted, undefined);
  return own ?? (above && { ...above, message: above.message.replace(/^It\b/, `HostedCluster ${name}`) });
}
