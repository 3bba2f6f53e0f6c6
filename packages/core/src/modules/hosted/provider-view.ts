// Providers need not know of ExternalInfraCluster: they are shown a `managed-by` cluster of their own kind instead.

import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { Annotation } from "../../api/names.ts";
import { apiVersionOf, sameKind, typeOf } from "../../api/object.ts";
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

/** The `providerView` hook. One whose settings cannot be read has no view. */
export function providerViews(registry: KindRegistry) {
  const views = new WeakMap<ExternalInfraCluster, ContractObject | undefined>();
  return (infra: ExternalInfraCluster) => {
    if (!views.has(infra)) views.set(infra, translate(registry, recovered(infra)));
    return views.get(infra);
  };
}
