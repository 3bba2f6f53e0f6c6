// The templates and bootstrap data of a NodePool. Each stays for as long as a MachineSet names it.

import { valueAt } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import type { MachineSpec } from "../../api/kinds/machine.ts";
import { CLUSTER_SECRET, Label, nameAsLabel } from "../../api/names.ts";
import {
  beside,
  keyOf,
  type KubeObject,
  labelOf,
  type ResourceType,
  sameKind,
  type Unstructured,
} from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { typeOfReferenced } from "../../reconciler/references.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { CloudFacts } from "../../sdk/platform.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ignoring } from "../../store/errors.ts";
import { PULL_SECRET_KEY, SSH_KEY_KEY } from "./copies.ts";
import { derivedMeta, keep, Obstacle, readerOf, readKey, sweep } from "./derived.ts";
import { completeIgnition, type IgnitionConfig, ignitionStub } from "./ignition.ts";
import type { HostedCluster } from "./kinds/hosted-cluster.ts";
import type { NodePool } from "./kinds/node-pool.ts";
import { type Design, poolMeta } from "./pool.ts";

export interface PoolParts {
  ctx: ReconcileContext;
  registry: Registry;
  pool: NodePool;
  hosted: HostedCluster;
  design: Design;
  cloud: CloudFacts | undefined;
}

/** One that exists is left as it is: its name says what it was made from. */
async function keepTemplate({ ctx, pool }: PoolParts, ref: TypedReference, spec: unknown): Promise<void> {
  const type = await typeOfReferenced<Unstructured>(ctx, ref);
  if (!type) throw new Obstacle(`The kind ${ref.kind} is not installed: add its provider`);
  await keep(ctx.objects, type, { metadata: poolMeta(pool, ref.name), spec });
}

/** Keys, token and cloud config are brought up to date in place, so they reach the next machine and replace none. */
async function keepUserData({ ctx, pool, hosted, design, cloud }: PoolParts, name: string, own?: IgnitionConfig) {
  const { ignitionEndpoint: endpoint, sshKey, pullSecret } = hosted.spec;
  const value = async (source: { name: string } | undefined, ...keys: string[]) =>
    source && readKey(readerOf(ctx), hosted, source.name, ...keys);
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
  await keep(ctx.objects, Secret, { metadata: poolMeta(pool, name), type: CLUSTER_SECRET, data }, ["data"]);
}

/** A template names its Secrets without a namespace, so they must stand beside its copy. */
async function copySecretsOf({ ctx: { objects }, registry, hosted }: PoolParts, template: KubeObject): Promise<void> {
  for (const { name, namespace, ...kind } of registry.referencesOf(template)) {
    if (!sameKind(kind, Secret) || namespace !== undefined) continue;
    const source = await objects.get(Secret, beside(template, name));
    if (!source) throw new Obstacle(`The Secret ${name} does not exist`);
    await keep(objects, Secret, { metadata: derivedMeta(hosted.metadata, name), data: source.data }, ["data"]);
  }
}

export async function keepParts(parts: PoolParts): Promise<void> {
  const { machine, bootstrap } = parts.design;
  await keepTemplate(parts, machine.ref, { template: { spec: machine.spec } });
  if ("secret" in bootstrap) return keepUserData(parts, bootstrap.secret, bootstrap.own);
  await copySecretsOf(parts, bootstrap.source);
  await keepTemplate(parts, bootstrap.ref, valueAt(bootstrap.source, ["spec"]));
}

/** Puts back labels that a write has stripped. What the pool's own MachineDeployment names is the pool's. */
export async function relabelParts(ctx: ReconcileContext, pool: NodePool, { spec }: MachineDeployment): Promise<void> {
  const { infrastructureRef, bootstrap } = spec.template.spec;
  const data = bootstrap.configRef ?? { apiGroup: "", kind: Secret.kind, name: bootstrap.dataSecretName ?? "" };
  for (const ref of [infrastructureRef, data]) {
    const metadata = poolMeta(pool, ref.name);
    const type = await typeOfReferenced(ctx, ref);
    const part = type && (await ctx.objects.get(type, metadata));
    if (part && labelOf(part, Label.nodePool) === undefined)
      await ctx.objects.patch(type, part, { metadata: { labels: metadata.labels } });
  }
}

export const partNamesOf = ({ infrastructureRef, bootstrap }: MachineSpec) => [
  infrastructureRef.name,
  bootstrap.configRef?.name ?? bootstrap.dataSecretName ?? "",
];

/** Deletes the parts that neither these nor any set names. It cannot be undone, so the store itself is asked. */
export async function sweepParts(
  ctx: ReconcileContext,
  registry: Registry,
  pool: NodePool,
  wanted: string[],
): Promise<void> {
  const like = poolMeta(pool);
  const selector = { matchLabels: { [Label.deploymentName]: nameAsLabel(pool.metadata.name) } };
  const sets = await ctx.objects.fetchAll(MachineSet, { namespace: like.namespace, selector });
  const spared = [...wanted, ...sets.flatMap(({ spec }) => partNamesOf(spec.template.spec))];
  const own = registry.providerOfPlatform(pool.spec.platform?.type)?.machine?.kind.kind;
  const bootstraps = registry.providers.flatMap(({ bootstrap }) => bootstrap?.kind.kind ?? []);
  const templates = registry.kinds.filter(({ kind }) => [own, ...bootstraps].some((of) => kind === `${of}Template`));
  for (const type of [...templates, Secret] as ResourceType[])
    await sweep(ctx.objects, type, like, spared).catch(ignoring("NotFound"));
}
