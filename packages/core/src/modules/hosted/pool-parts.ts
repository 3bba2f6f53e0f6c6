// The templates and bootstrap data of a NodePool. Each stays for as long as a MachineSet names it.

import { Secret } from "../../api/kinds/builtin.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import type { MachineSpec } from "../../api/kinds/machine.ts";
import { beside, CLUSTER_SECRET, keyOf, Label, labelOf, nameAsLabel, sameKind } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { readFrom, typeOfReferenced } from "../../reconciler/read.ts";
import { WaitingError } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { CloudFacts } from "../../sdk/platform.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { PULL_SECRET_KEY, SSH_KEY_KEY } from "./copies.ts";
import { applyOwn, deleteLabelled, derivedMeta, desiredSecret, readKey } from "./derived.ts";
import { completeIgnition, type IgnitionConfig, ignitionStub } from "./ignition.ts";
import type { HostedCluster } from "./kinds/hosted-cluster.ts";
import type { NodePool } from "./kinds/node-pool.ts";
import { HostedLabel } from "./names.ts";
import { type Design, poolMeta } from "./pool.ts";

interface PoolParts {
  ctx: ReconcileContext;
  registry: KindRegistry;
  pool: NodePool;
  hosted: HostedCluster;
  design: Design;
  cloud: CloudFacts | undefined;
}

/** Updates keys, token and cloud config in place, so that they apply to new machines and replace none. */
async function applyUserData({ ctx, pool, hosted, design, cloud }: PoolParts, name: string, own?: IgnitionConfig) {
  const { ignitionEndpoint: endpoint, sshKey, pullSecret } = hosted.spec;
  const value = async (source: { name: string } | undefined, ...keys: string[]) =>
    source && readKey(readFrom(ctx), hosted, source.name, ...keys);
  const base =
    own ??
    ignitionStub({
      url: endpoint?.url ?? "",
      authority: await value(endpoint?.ca, "ca.crt", "tls.crt"),
      token: await value(endpoint?.token, "token"),
      pool: keyOf(pool.metadata),
    });
  const config = completeIgnition(base, {
    sshKeys: await value(sshKey, SSH_KEY_KEY),
    pullSecret: await value(pullSecret, PULL_SECRET_KEY),
    version: design.intent.version,
    cloud,
  });
  const data = { value: config.toString("base64"), format: Buffer.from("ignition").toString("base64") };
  await applyOwn(ctx, desiredSecret(poolMeta(pool, name), data, CLUSTER_SECRET));
}

/** Copies the template's Secrets to the target namespace, since it references them without a namespace. */
async function copySecretsOf({ ctx, registry, hosted }: PoolParts, template: KubeObject): Promise<void> {
  for (const { name, namespace, ...kind } of registry.referencesOf(template)) {
    if (!sameKind(kind, Secret) || namespace !== undefined) continue;
    const source = await ctx.objects.get(Secret, beside(template, name));
    if (!source) throw new WaitingError(`The Secret ${name} does not exist`);
    await applyOwn(ctx, desiredSecret(derivedMeta(hosted.metadata, name), source.data));
  }
}

export function applySecrets(parts: PoolParts): Promise<void> {
  const { bootstrap } = parts.design;
  return "secret" in bootstrap
    ? applyUserData(parts, bootstrap.secret, bootstrap.own)
    : copySecretsOf(parts, bootstrap.source);
}

/** Restores stripped labels on the parts that the pool's own MachineDeployment references. */
export async function relabelParts(ctx: ReconcileContext, pool: NodePool, { spec }: MachineDeployment): Promise<void> {
  const { infrastructureRef, bootstrap } = spec.template.spec;
  const data = bootstrap.configRef ?? { apiGroup: "", kind: Secret.kind, name: bootstrap.dataSecretName ?? "" };
  for (const ref of [infrastructureRef, data]) {
    const metadata = poolMeta(pool, ref.name);
    const type = await typeOfReferenced(ctx, ref);
    const part = type && (await ctx.objects.get(type, metadata));
    if (part && labelOf(part, HostedLabel.nodePool) === undefined)
      await ctx.objects.patch(type, part, { metadata: { labels: metadata.labels } });
  }
}

export const partNamesOf = ({ infrastructureRef, bootstrap }: MachineSpec) => [
  infrastructureRef.name,
  bootstrap.configRef?.name ?? bootstrap.dataSecretName ?? "",
];

/** Deletes the parts that are not in `wanted` and that no MachineSet references. */
export async function pruneParts(ctx: ReconcileContext, registry: KindRegistry, pool: NodePool, wanted: string[]) {
  const like = poolMeta(pool);
  const bucket = { namespace: like.namespace, name: pool.spec.clusterName };
  const selector = { matchLabels: { [Label.deploymentName]: nameAsLabel(pool.metadata.name) } };
  await ctx.objects.refresh(MachineSet, { index: byCluster, bucket, selectors: [selector] });
  const sets = await ctx.objects.select(MachineSet, byCluster, bucket);
  const spared = [...wanted, ...sets.flatMap(({ spec }) => partNamesOf(spec.template.spec))];
  const own = registry.providerOfPlatform(pool.spec.platform?.type)?.machine?.kind.kind;
  const bootstraps = registry.providers.flatMap(({ bootstrap }) => bootstrap?.kind.kind ?? []);
  const templates = registry.kinds.filter(({ kind }) => [own, ...bootstraps].some((of) => kind === `${of}Template`));
  for (const type of [...templates, Secret] as ResourceType[])
    await deleteLabelled(ctx.objects, type, like, spared).catch(ignoring("NotFound"));
}
