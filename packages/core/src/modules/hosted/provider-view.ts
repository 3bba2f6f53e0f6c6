// Presents an ExternalInfraCluster to a provider as a `managed-by` InfraCluster of the provider's own kind.

import { memoized } from "../../api/collections.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { Annotation, apiVersionOf, sameKind, typeOf } from "../../api/meta.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ExternalInfraCluster } from "./kinds/hosted-cluster.ts";

function translate(registry: KindRegistry, external: ExternalInfraCluster): ContractObject | undefined {
  const { platform: declared, credentials, controlPlaneEndpoint } = external.spec;
  const { platform, cluster } = registry.providerOfPlatform(declared?.type) ?? {};
  const settings = platform?.clusterSettings.safeParse(declared[platform.field] ?? {});
  if (!platform || !cluster || !settings?.success) return undefined;
  const annotations = {
    ...external.metadata.annotations,
    [Annotation.managedBy]: ExternalInfraCluster.kind,
    [Annotation.ready]: String(isProvisioned(external) && !registry.refusalOf(external)),
  };
  return {
    apiVersion: apiVersionOf(cluster.kind),
    kind: cluster.kind.kind,
    metadata: { ...external.metadata, annotations },
    spec: { ...platform.infraCluster(settings.data, credentials?.name), controlPlaneEndpoint },
  };
}

export const isExternalInfra = (object: ContractObject): object is ExternalInfraCluster =>
  sameKind(typeOf(object), ExternalInfraCluster);

/** The `providerView` hook. It returns undefined if the platform settings are invalid. */
export const providerViews = (registry: KindRegistry) =>
  memoized((infra: ExternalInfraCluster) => translate(registry, recovered(infra)));
