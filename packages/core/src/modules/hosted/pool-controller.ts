import { conditionOf, isFalse } from "../../api/conditions.ts";
import { applyMergePatch, combinePatches, valueAt } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Annotation, Finalizer, Label } from "../../api/names.ts";
import {
  annotationOf,
  beside,
  type Draft,
  hasFinalizer,
  isDeleting,
  keyOf,
  type KubeObject,
  labelOf,
  ownedBy,
} from "../../api/object.ts";
import { controlled, withOwner } from "../../controllers/shared/pool.ts";
import { claimedAs, RestoreWaits } from "../../controllers/shared/restore.ts";
import { acknowledgePause, StatusPacer } from "../../reconciler/status.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import { holdOf } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { readCloudFacts } from "./cloud-config/cluster.ts";
import { fetchOwnCluster, hostedHoldOf, readOwnCluster } from "./cluster.ts";
import { assertDerived, isOwnNamespace, keep, Obstacle, readerOf, wordsOf } from "./derived.ts";
import { HostedCluster } from "./kinds/hosted-cluster.ts";
import { NodePool, pauseEndOf } from "./kinds/node-pool.ts";
import { keepParts, partNamesOf, relabelParts, sweepParts } from "./pool-parts.ts";
import { type PoolFindings, poolStatus } from "./pool-status.ts";
import { deploymentPatch, designPool, healthCheckFor, poolMeta } from "./pool.ts";

/** The value of the pause annotation where `pausedUntil` has set it, and so may take it away. */
const HELD = "NodePool";

/** A MachineDeployment's selector has the label too, and keeps it when a write strips the labels. */
const poolNameOn = (object: KubeObject) =>
  labelOf(object, Label.nodePool) ?? valueAt(object, ["spec", "selector", "matchLabels", Label.nodePool]);

const ownedIf = <T extends KubeObject>(pool: NodePool, object: T | undefined) =>
  object && poolNameOn(object) === pool.metadata.name ? object : undefined;

const holding = (deployment: MachineDeployment, held: boolean) => {
  const present = annotationOf(deployment, Annotation.paused);
  const value = held ? (present ?? HELD) : present === HELD ? null : present;
  return { metadata: { annotations: { [Annotation.paused]: value } } };
};

async function keepHealthCheck({ objects }: ReconcileContext, pool: NodePool, wanted: boolean): Promise<void> {
  if (wanted) return void (await keep(objects, MachineHealthCheck, healthCheckFor(pool), ["spec"]));
  const present = ownedIf(pool, await objects.get(MachineHealthCheck, poolMeta(pool)));
  if (present) await objects.delete(MachineHealthCheck, present);
}

export class NodePoolController implements Controller<NodePool> {
  readonly name = "nodepool";
  readonly type = NodePool;
  readonly restMs = 100;
  readonly #registry: Registry;
  readonly #pacer = new StatusPacer();
  readonly #restores = new RestoreWaits();
  /** The parts that were in use at each pool's last sweep. */
  readonly #swept = new Map<string, string>();

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  async reconcile(declared: NodePool, ctx: ReconcileContext): Promise<Outcome> {
    const { objects, clock } = ctx;
    const read = readerOf(ctx);
    const hosted = await objects.get(HostedCluster, beside(declared, declared.spec.clusterName));
    const cluster = hosted && (await readOwnCluster(read, hosted));
    const pause = hosted ? await hostedHoldOf(read, declared, hosted, cluster) : holdOf(declared, undefined);
    if (pause) return acknowledgePause(ctx, NodePool, declared, pause);
    if (isDeleting(declared)) return this.#delete(ctx, declared, cluster);
    if (!hosted || isDeleting(hosted))
      return this.#report(ctx, declared, cluster, {
        obstacle: `HostedCluster ${declared.spec.clusterName} ${hosted ? "is being deleted" : "does not exist"}`,
      });

    const pool = await objects.patch(NodePool, declared, {
      metadata: {
        finalizers: withFinalizer(declared, Finalizer.hosted),
        annotations: claimedAs(declared),
        ownerReferences: withOwner(declared, ownedBy(hosted)),
      },
    });
    const heldForMs = pauseEndOf(pool) - clock.now();
    const deployment = cluster && ownedIf(pool, await objects.get(MachineDeployment, poolMeta(pool)));
    if (heldForMs > 0) {
      if (deployment) await objects.patch(MachineDeployment, deployment, holding(deployment, true));
      const outcome = await this.#report(ctx, pool, cluster);
      return outcome.kind === "wait" || heldForMs === Infinity ? outcome : wait(heldForMs);
    }
    const arrivals = deployment
      ? { count: 1, missing: undefined }
      : { count: 0, missing: "waits for its MachineDeployment" };
    const { owner, waitingFor } = await this.#restores.check(ctx, NodePool, pool, arrivals);
    const obstacle = waitingFor ?? (await this.#build(ctx, owner, hosted, cluster).then(() => undefined, wordsOf));
    return this.#report(ctx, owner, cluster, { obstacle });
  }

  forget(key: string): void {
    this.#pacer.forget(key);
    this.#restores.forget(key);
    this.#swept.delete(key);
  }

  async #build(
    ctx: ReconcileContext,
    pool: NodePool,
    hosted: HostedCluster,
    cluster: Cluster | undefined,
  ): Promise<void> {
    const { objects } = ctx;
    const registry = this.#registry;
    const design = await designPool(readerOf(ctx), registry, pool, hosted);
    if (!cluster || isDeleting(cluster)) {
      const why = isFalse(hosted, "ValidConfiguration")
        ? `: ${conditionOf(hosted, "ValidConfiguration")?.message}`
        : "";
      throw new Obstacle(`Waiting for HostedCluster ${hosted.metadata.name}${why}`);
    }
    if ((hosted.status?.observedGeneration ?? 0) < (hosted.metadata.generation ?? 0))
      throw new Obstacle(`Waiting for HostedCluster ${hosted.metadata.name}`);
    const present = await objects.get(MachineDeployment, poolMeta(pool));
    if (present && !ownedIf(pool, present)) assertDerived(present, { metadata: poolMeta(pool) });
    if (present && isDeleting(present)) return;
    if (present) await relabelParts(ctx, pool, present);

    await keepParts({
      ctx,
      registry,
      pool,
      hosted,
      design,
      cloud: await readCloudFacts(ctx, registry, cluster.metadata),
    });
    const patch = deploymentPatch(pool, design, present);
    const deployment = present
      ? await objects.patch(MachineDeployment, present, combinePatches(patch, holding(present, false)))
      : await objects.create(MachineDeployment, applyMergePatch({}, patch) as Draft<MachineDeployment>);
    await keepHealthCheck(ctx, pool, pool.spec.management?.autoRepair === true);
    if (present && annotationOf(present, Annotation.poolIntent) !== annotationOf(deployment, Annotation.poolIntent))
      await ctx.event({ type: "Normal", reason: "Rolling", message: "Its machine settings have changed" });
    await this.#sweep(ctx, pool, deployment);
  }

  /** Not before the deployment's controller has caught up, as it may be making a set from an earlier template. */
  async #sweep(ctx: ReconcileContext, pool: NodePool, deployment: MachineDeployment): Promise<void> {
    if (deployment.status?.observedGeneration !== deployment.metadata.generation) return;
    const sets = await controlled(ctx.objects, MachineSet, deployment);
    const names = [deployment, ...sets].flatMap(({ spec }) => partNamesOf(spec.template.spec));
    const inUse = [...new Set(names)].toSorted();
    if (this.#swept.get(keyOf(pool.metadata)) === inUse.join()) return;
    await sweepParts(ctx, this.#registry, pool, inUse);
    this.#swept.set(keyOf(pool.metadata), inUse.join());
  }

  /** Where neither the Cluster nor the namespace is its HostedCluster's, nothing there is provably this pool's. */
  async #delete(ctx: ReconcileContext, pool: NodePool, cached: Cluster | undefined): Promise<Outcome> {
    if (!hasFinalizer(pool, Finalizer.hosted)) return done;
    const { objects } = ctx;
    const hosted = beside(pool, pool.spec.clusterName);
    const cluster = cached ?? (await fetchOwnCluster(objects, hosted));
    if (cluster || (await isOwnNamespace(objects, hosted))) {
      const ref = poolMeta(pool);
      const found = ownedIf(
        pool,
        (await objects.get(MachineDeployment, ref)) ?? (await objects.fetch(MachineDeployment, ref)),
      );
      await keepHealthCheck(ctx, pool, false);
      if (found) {
        await relabelParts(ctx, pool, found);
        const finalizers = withFinalizer(found, Finalizer.machineDeployment);
        const patch = combinePatches(holding(found, false), { metadata: { finalizers } });
        await objects.delete(MachineDeployment, await objects.patch(MachineDeployment, found, patch));
        const deleting = conditionOf(found, "Deleting")?.message || "Waiting for its Machines to go";
        return this.#report(ctx, pool, cluster, { deleting });
      }
      await sweepParts(ctx, this.#registry, pool, []);
    }
    await objects.release(NodePool, pool, Finalizer.hosted);
    return done;
  }

  async #report(ctx: ReconcileContext, pool: NodePool, cluster: Cluster | undefined, more: Partial<PoolFindings> = {}) {
    const deployment = cluster && ownedIf(pool, await ctx.objects.get(MachineDeployment, poolMeta(pool)));
    const sets = deployment ? await controlled(ctx.objects, MachineSet, deployment) : [];
    const findings = { deployment, sets, refusal: this.#registry.refusalOf(pool), ...more };
    return this.#pacer.write(ctx, NodePool, pool, poolStatus(pool, findings, ctx.clock.now()));
  }
}
