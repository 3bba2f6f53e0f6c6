import { conditionOf, no, updateFrom, yes } from "../../api/conditions.ts";
import { ConfigMap, Namespace, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { isDeleting, keyOf } from "../../api/meta.ts";
import { someOf } from "../../api/words.ts";
import { awaitChildren, claimedAs, type RestoreWait } from "../../controllers/shared/restore.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { deleteInOrder } from "../../reconciler/ownership.ts";
import { conditionsOf, standardConditions } from "../../reconciler/status.ts";
import { type Result, waiting, WaitingError, type WaitingResult } from "../../reconciler/waiting.ts";
import { done } from "../../runtime/work-queue.ts";
import { applyDerived } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { cloudFlags } from "./cloud-config/flags.ts";
import { confirmOwnCluster, expandCluster, hostedDefinition, ifOwn, readOwnCluster } from "./cluster.ts";
import { applyCopies } from "./copies.ts";
import { applyOwn, assertDerived, deleteLabelled, derivedMeta, invalid, isOwnNamespace } from "./derived.ts";
import { ExternalInfraCluster, HostedCluster, targetOf } from "./kinds/hosted-cluster.ts";
import { NodePool } from "./kinds/node-pool.ts";
import { HOSTED_FINALIZER, HostedAnnotation } from "./names.ts";

type Context = ControllerContext<HostedCluster, RestoreWait>;

async function claimNamespace(ctx: Context, hosted: HostedCluster, cluster: Cluster | undefined): Promise<void> {
  const { namespace: name } = targetOf(hosted.metadata);
  const annotations = { [HostedAnnotation.hostedCluster]: keyOf(hosted.metadata) };
  const ours = await isOwnNamespace(ctx.objects, hosted.metadata);
  if (ours) return;
  if (ours === undefined) return void (await ctx.objects.create(Namespace, { metadata: { name, annotations } }));
  const namespace = await ctx.objects.get(Namespace, { name });
  // A move copies the Cluster, but creates its namespace without the annotation.
  if (cluster && namespace) return void (await ctx.objects.patch(Namespace, namespace, { metadata: { annotations } }));
  const consent = `${HostedAnnotation.hostedCluster}: ${keyOf(hosted.metadata)}`;
  throw new WaitingError(
    `The namespace ${name} exists. To use it for this cluster, give it the annotation "${consent}"`,
  );
}

async function applyCluster(ctx: Context, hosted: HostedCluster): Promise<void> {
  const [cluster, infra] = expandCluster(hosted);
  const existing = await ctx.objects.get(ExternalInfraCluster, infra.object.metadata);
  if (existing) assertDerived(existing, infra.object);
  const applied = await applyDerived<Cluster>(
    ctx,
    cluster,
    (present) => ifOwn(present) ?? assertDerived(present, cluster.object),
  );
  if (applied && !isDeleting(applied)) await applyOwn(ctx, infra);
}

/** Also deletes the user's health checks, which are not garbage-collected if no Cluster was ever created. */
async function cleanNamespace({ objects }: Context, hosted: HostedCluster): Promise<void> {
  const like = derivedMeta(hosted.metadata, "");
  for (const type of [ExternalInfraCluster, ConfigMap, Secret]) await deleteLabelled(objects, type, like);
  for (const check of await objects.fetchAll(MachineHealthCheck, { namespace: like.namespace }))
    if (check.spec.clusterName === hosted.metadata.name) await objects.delete(MachineHealthCheck, check);
}

export function hostedClusterController(registry: KindRegistry) {
  const platformOf = ({ spec }: HostedCluster) => registry.providerOfPlatform(spec.platform?.type)?.platform;

  async function reconcile(claimed: HostedCluster, ctx: Context): Promise<Result> {
    const cluster = await readOwnCluster(ctx.read, claimed.metadata);
    // A move removes the Cluster first. If the watch had not brought its pause yet, the Cluster would be made again.
    if (!cluster) await ctx.assertCurrent();
    const infra = await ctx.read.get(ExternalInfraCluster, targetOf(claimed.metadata));
    const count = [cluster, infra].filter(Boolean).length;
    const arrivals = { count, missing: count < 2 ? "waits for its Cluster and ExternalInfraCluster" : undefined };
    const { owner: hosted, waitingFor } = await awaitChildren(ctx, HostedCluster, claimed, arrivals);
    const obstacle = waitingFor ?? registry.refusalOf(hosted);
    if (obstacle) return invalid(obstacle);
    await claimNamespace(ctx, hosted, cluster);
    await applyCluster(ctx, hosted);
    const problems = await applyCopies(ctx, hosted, platformOf(hosted));
    return problems.length > 0 ? invalid(problems.join(". ")) : done;
  }

  /** Deletes Machines first and credentials last. The namespace is kept, since it may hold other objects. */
  async function finalize(hosted: HostedCluster, ctx: Context): Promise<Result> {
    const { objects } = ctx;
    const cluster = await confirmOwnCluster(objects, hosted.metadata);
    if (cluster) await claimNamespace(ctx, hosted, cluster);
    // The Cluster is deleted before the pools, so that its Machines are not drained.
    if (cluster) await deleteInOrder(objects, Cluster, cluster);
    const pools = await (cluster
      ? ctx.read.list(NodePool, hosted.metadata)
      : ctx.listConfirmed(NodePool, hosted.metadata.name));
    for (const pool of pools) await deleteInOrder(objects, NodePool, pool, HOSTED_FINALIZER);
    if (cluster) {
      // Credentials that have expired must be replaceable until the end.
      if (!registry.refusalOf(hosted)) await applyCopies(ctx, hosted, platformOf(hosted));
      return waiting("Deleting", conditionOf(cluster, "Deleting")?.message || "Waiting for its Cluster to go");
    }
    if (pools.length > 0)
      return waiting("Deleting", `Waiting for NodePool ${someOf(pools.map(({ metadata }) => metadata.name))} to go`);
    if (await isOwnNamespace(objects, hosted.metadata)) await cleanNamespace(ctx, hosted);
    return done;
  }

  async function status(hosted: HostedCluster, ctx: Context, blocked?: WaitingResult) {
    const cluster = await readOwnCluster(ctx.read, hosted.metadata);
    const trouble = blocked && no(blocked.reason, blocked.message);
    const problem = isDeleting(hosted) ? undefined : trouble;
    if (problem && conditionOf(hosted, "ValidConfiguration")?.message !== problem.message)
      await ctx.event({ type: "Warning", reason: problem.reason, message: problem.message });
    const mirrored = (type: string) =>
      updateFrom(conditionOf(cluster, type)) ?? no("Waiting", "Waiting for its Cluster");
    const cloud = hosted.spec.cloudConfig && platformOf(hosted)?.cloud;
    return {
      observedGeneration: hosted.metadata.generation,
      targetNamespace: cluster?.metadata.namespace,
      cloudFlags: cloud && cloudFlags(cloud.name, hosted.spec.version),
      conditions: conditionsOf(ctx, hosted, {
        Available: trouble ?? mirrored("ControlPlaneAvailable"),
        ValidConfiguration: problem ?? yes("AsExpected"),
        CloudConfigDelivered: hosted.spec.cloudConfig && mirrored("CloudConfigDelivered"),
        ...standardConditions(registry.refusalOf(hosted), isDeleting(hosted) ? (blocked?.message ?? "") : undefined),
      }),
    };
  }

  return defineController<HostedCluster, RestoreWait>({
    ...hostedDefinition,
    name: "hostedcluster",
    for: HostedCluster,
    claim: (hosted) => ({ metadata: { annotations: claimedAs(hosted) } }),
    reconcile,
    finalize,
    status,
  });
}
