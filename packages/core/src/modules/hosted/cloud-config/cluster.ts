// The cloud config of a Cluster that asks for one by annotation.

import type { ContractObject } from "../../../api/contract.ts";
import { ConfigMap, Secret } from "../../../api/kinds/builtin.ts";
import { cloudConfigSourceOf, Cluster } from "../../../api/kinds/cluster.ts";
import { Annotation, beside, typeOf } from "../../../api/meta.ts";
import type { ObjectRef } from "../../../api/object.ts";
import { type Reader, readReferenced } from "../../../reconciler/read.ts";
import { WaitingError } from "../../../reconciler/waiting.ts";
import type { CloudFacts } from "../../../sdk/platform.ts";
import type { KindRegistry } from "../../../sdk/provider.ts";
import { isExternalInfra } from "../provider-view.ts";
import { CLOUD_CONFIG_KEY, CLOUD_CONFIG_PATH, cloudFlags } from "./flags.ts";
import { renderCloudConfig } from "./render.ts";

const requestOf = (cluster: Cluster) => ({
  source: cloudConfigSourceOf(cluster),
  infrastructureRef: cluster.spec.infrastructureRef,
});

/** Undefined where the Cluster asks for none. */
export async function readCloudConfig(ctx: Reader, registry: KindRegistry, { namespace, name }: ObjectRef) {
  const { objects } = ctx;
  const member = { metadata: { namespace, name } };
  const { source: named, infrastructureRef } = (await objects.view(Cluster, member.metadata, requestOf)) ?? {};
  if (!named) return undefined;
  const infra = await readReferenced<ContractObject>(ctx, member, infrastructureRef);
  const infraCluster = registry.providerView(infra);
  if (!infra || !infraCluster) throw new WaitingError("The cloud config waits for the cluster's infrastructure");
  if (named.name !== "" && named.key === "")
    throw new WaitingError(`The annotation ${Annotation.cloudConfig} must be CONFIGMAP/KEY, or empty`);

  const { platform } = registry.providerOf(typeOf(infraCluster)) ?? {};
  const ref = beside(member, named.name);
  const source = named.name ? { ref, key: named.key, configMap: await objects.get(ConfigMap, ref) } : undefined;
  const rendered = await renderCloudConfig(source, platform, {
    settings: platform && isExternalInfra(infra) ? infra.spec.platform[platform.field] : undefined,
    cluster: { infraCluster, secret: (secret) => objects.get(Secret, beside(member, secret)) },
  });
  return { ...rendered, cloud: platform?.cloud?.name };
}

const NO_FLAGS = { kubelet: {}, apiServer: {}, controllerManager: {}, cloudControllerManager: {} };

/** Gives no flags on a platform without a cloud controller, since the kubelet would wait for one for ever. */
export async function readCloudFacts(ctx: Reader, registry: KindRegistry, cluster: ObjectRef) {
  const config = await readCloudConfig(ctx, registry, cluster);
  if (!config) return undefined;
  const content = config.data?.[CLOUD_CONFIG_KEY];
  return {
    file: content === undefined ? undefined : { path: CLOUD_CONFIG_PATH, content },
    flags: (version) => (config.cloud ? cloudFlags(config.cloud, version) : NO_FLAGS),
  } satisfies CloudFacts;
}
