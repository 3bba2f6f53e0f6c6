import { conditionOf, isFalse } from "../../api/conditions.ts";
import { valueAt } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Annotation, beside, isDeleting, labelOf, ownedBy } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { awaitChildren, claimedAs, type RestoreWait } from "../../controllers/shared/restore.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { controlled, deleteInOrder, withOwner } from "../../reconciler/ownership.ts";
import { isUnseen } from "../../reconciler/status.ts";
import { type Result, waiting } from "../../reconciler/waiting.ts";
import { done, waitUntil } from "../../runtime/work-queue.ts";
import { applyDerived } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { readCloudFacts } from "./cloud-config/cluster.ts";
import { confirmOwnCluster, hostedDefinition, readOwnCluster } from "./cluster.ts";
import { applyOwn, assertDerived, invalid, isOwnNamespace } from "./derived.ts";
import { HostedCluster } from "./kinds/hosted-cluster.ts";
import { NodePool, pauseEndOf } from "./kinds/node-pool.ts";
import { HostedLabel } from "./names.ts";
import { applySecrets, partNamesOf, pruneParts, relabelParts } from "./pool-parts.ts";
import { poolStatus } from "./pool-status.ts";
import { designPool, expandPool, HELD, poolMeta, unheld } from "./pool.ts";

/** `pruned` lists the parts that were in use when unused ones were last deleted. */
type Context = ControllerContext<NodePool, RestoreWait & { pruned?: string }>;

/** A MachineDeployment's selector has the label too, and keeps it when a write strips the labels. */
const poolNameOn = (object: KubeObject) =>
  labelOf(object, HostedLabel.nodePool) ?? valueAt(object, ["spec", "selector", "matchLabels", HostedLabel.nodePool]);

const ownedIf = <T extends KubeObject>(pool: NodePool, object: T | undefined) =>
  object && poolNameOn(object) === pool.metadata.name ? object : undefined;

const hostedRefOf = (pool: NodePool) => beside(pool, pool.spec.clusterName);

/** The pool's HostedCluster, unless that is being deleted. */
async function hostedOf(pool: NodePool, { objects }: Context): Promise<HostedCluster | undefined> {
  const hosted = await objects.get(HostedCluster, hostedRefOf(pool));
  return hosted && !isDeleting(hosted) ? hosted : undefined;
}

const deploymentOf = async (pool: NodePool, { read }: Context) =>
  (await readOwnCluster(read, hostedRefOf(pool))) && ownedIf(pool, await read.get(MachineDeployment, poolMeta(pool)));

async function deleteHealthCheck(pool: NodePool, { objects, read }: Context): Promise<void> {
  const present = ownedIf(pool, await read.get(MachineHealthCheck, poolMeta(pool)));
  if (present) await objects.delete(MachineHealthCheck, present);
}

/**
 * Waits until the deployment's generation is observed, since its controller may be creating a set from an old template.
 */
async function deleteUnusedParts(pool: NodePool, ctx: Context, registry: KindRegistry, deployment: MachineDeployment) {
  if (deployment.status?.observedGeneration !== deployment.metadata.generation) return;
  const sets = await controlled(ctx.objects, MachineSet, deployment);
  const inUse = [...new Set([deployment, ...sets].flatMap(({ spec }) => partNamesOf(spec.template.spec)))].toSorted();
  if (ctx.state.pruned !== inUse.join()) await pruneParts(ctx, registry, pool, inUse);
  ctx.state.pruned = inUse.join();
}

async function build(pool: NodePool, ctx: Context, registry: KindRegistry, hosted: HostedCluster): Promise<Result> {
  const design = await designPool(ctx.read, registry, pool, hosted);
  const cluster = await readOwnCluster(ctx.read, hosted.metadata);
  const isMissing = !cluster || isDeleting(cluster);
  if (isMissing || isUnseen(hosted)) {
    const isInvalid = isMissing && isFalse(hosted, "ValidConfiguration");
    const why = isInvalid ? `: ${conditionOf(hosted, "ValidConfiguration")?.message}` : "";
    return invalid(`Waiting for HostedCluster ${hosted.metadata.name}${why}`);
  }
  const present = await ctx.objects.get(MachineDeployment, poolMeta(pool));
  if (present && !ownedIf(pool, present)) assertDerived(present, { metadata: poolMeta(pool) });
  if (present && isDeleting(present)) return done;
  if (present) await relabelParts(ctx, pool, present);

  const cloud = await readCloudFacts(ctx, registry, cluster.metadata);
  await applySecrets({ ctx, registry, pool, hosted, design, cloud });
  let deployment = present;
  for (const desired of expandPool(pool, design, present)) {
    if (desired.object.kind !== MachineDeployment.kind) await applyOwn(ctx, desired);
    // The deployment's ownership was checked above, by its selector as well as its labels.
    else deployment = await applyDerived<MachineDeployment>(ctx, desired);
    if (present && desired.causes?.length)
      await ctx.event({ type: "Normal", reason: "Rolling", message: "Its machine settings have changed" });
  }
  if (!pool.spec.management?.autoRepair) await deleteHealthCheck(pool, ctx);
  if (deployment) await deleteUnusedParts(pool, ctx, registry, deployment);
  return done;
}

export const nodePoolController = (registry: KindRegistry) =>
  defineController<NodePool, Context["state"]>({
    ...hostedDefinition,
    name: "nodepool",
    for: NodePool,
    throttleStatus: true,
    addFinalizer: async (pool, ctx) => (await hostedOf(pool, ctx)) !== undefined,

    async claim(pool, ctx) {
      const hosted = await hostedOf(pool, ctx);
      const ownerReferences = hosted && withOwner(pool, ownedBy(hosted));
      return { metadata: { annotations: claimedAs(pool), ownerReferences } };
    },

    async reconcile(claimed, ctx) {
      const hosted = await ctx.objects.get(HostedCluster, hostedRefOf(claimed));
      if (!hosted) return invalid(`HostedCluster ${claimed.spec.clusterName} does not exist`);
      if (isDeleting(hosted)) return invalid(`HostedCluster ${claimed.spec.clusterName} is being deleted`);
      const deployment = await deploymentOf(claimed, ctx);
      const now = ctx.clock.now();
      if (pauseEndOf(claimed) > now) {
        const annotations = { [Annotation.paused]: HELD, ...deployment?.metadata.annotations };
        if (deployment) await ctx.objects.patch(MachineDeployment, deployment, { metadata: { annotations } });
        return waitUntil(pauseEndOf(claimed), now);
      }
      const arrivals = deployment ? { count: 1 } : { count: 0, missing: "waits for its MachineDeployment" };
      const { owner: pool, waitingFor } = await awaitChildren(ctx, NodePool, claimed, arrivals);
      return waitingFor ? invalid(waitingFor) : build(pool, ctx, registry, hosted);
    },

    async finalize(pool, ctx) {
      const { objects } = ctx;
      // Deletes nothing unless the Cluster or the namespace belongs to the pool's HostedCluster.
      const ours =
        (await confirmOwnCluster(objects, hostedRefOf(pool))) ?? (await isOwnNamespace(objects, hostedRefOf(pool)));
      if (!ours) return done;
      await deleteHealthCheck(pool, ctx);
      const found = ownedIf(pool, await ctx.getConfirmed(MachineDeployment, poolMeta(pool)));
      if (!found) return pruneParts(ctx, registry, pool, []).then(() => done);
      await relabelParts(ctx, pool, found);
      const resumed = await objects.patch(MachineDeployment, found, { metadata: { annotations: unheld(found) } });
      await deleteInOrder(objects, MachineDeployment, resumed);
      return waiting("Deleting", conditionOf(found, "Deleting")?.message || "Waiting for its Machines to go");
    },

    async status(pool, ctx, blocked) {
      const deployment = await deploymentOf(pool, ctx);
      const sets = deployment ? await controlled(ctx.objects, MachineSet, deployment) : [];
      const why = isDeleting(pool) ? { deleting: blocked?.message } : { obstacle: blocked?.message };
      return poolStatus(pool, { deployment, sets, refusal: registry.refusalOf(pool), ...why }, ctx.clock.now());
    },
  });
