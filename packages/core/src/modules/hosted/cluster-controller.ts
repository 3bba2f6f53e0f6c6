import { acceptance, conditionOf, flag, no, type ConditionUpdate, updateFrom, yes } from "../../api/conditions.ts";
import { combinePatches } from "../../api/json.ts";
import { ConfigMap, Namespace, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Annotation, Finalizer } from "../../api/names.ts";
import { hasFinalizer, isDeleting, keyOf } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { claimedAs, RestoreWaits } from "../../controllers/shared/restore.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { recover } from "../../reconciler/recovery.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import type { Registry } from "../../sdk/registry.ts";
import { cloudFlags } from "./cloud-config/flags.ts";
import { clusterFor, fetchOwnCluster, hostedHoldOf, infraFor, readOwnCluster } from "./cluster.ts";
import { keepCopies } from "./copies.ts";
import {
  assertDerived,
  catchingUp,
  derivedMeta,
  isOwnNamespace,
  keep,
  Obstacle,
  readerOf,
  sweep,
  wordsOf,
} from "./derived.ts";
import { ExternalInfraCluster, HostedCluster, targetOf } from "./kinds/hosted-cluster.ts";
import { NodePool } from "./kinds/node-pool.ts";

const isCurrent = async ({ objects }: ReconcileContext, { metadata }: HostedCluster) =>
  (await objects.fetch(HostedCluster, metadata))?.metadata.resourceVersion === metadata.resourceVersion;

async function claimNamespace(
  ctx: ReconcileContext,
  hosted: HostedCluster,
  cluster: Cluster | undefined,
): Promise<void> {
  const { namespace: name } = targetOf(hosted.metadata);
  const annotations = { [Annotation.hostedCluster]: keyOf(hosted.metadata) };
  const ours = await isOwnNamespace(ctx.objects, hosted.metadata);
  if (ours) return;
  if (ours === undefined) return void (await ctx.objects.create(Namespace, { metadata: { name, annotations } }));
  const namespace = await ctx.objects.get(Namespace, { name });
  // A move brings the Cluster, but makes a bare namespace for it.
  if (cluster && namespace) return void (await ctx.objects.patch(Namespace, namespace, { metadata: { annotations } }));
  const consent = `${Annotation.hostedCluster}: ${keyOf(hosted.metadata)}`;
  throw new Obstacle(`The namespace ${name} exists. To use it for this cluster, give it the annotation "${consent}"`);
}

/** The Cluster is made before all else in its namespace, since a move finds the rest through it. */
async function keepCluster({ objects }: ReconcileContext, hosted: HostedCluster): Promise<Cluster> {
  const [draft, infra] = [clusterFor(hosted), infraFor(hosted)];
  const namesake = await objects.get(ExternalInfraCluster, infra.metadata);
  if (namesake) assertDerived(namesake, infra);
  const present =
    (await objects.get(Cluster, draft.metadata)) ??
    (await objects.create(Cluster, { ...draft, metadata: { ...draft.metadata, finalizers: [Finalizer.cluster] } }));
  assertDerived(present, draft);
  if (isDeleting(present)) return present;
  await keep(objects, ExternalInfraCluster, infra, ["spec"]);
  const withdrawn = { metadata: { annotations: { [Annotation.cloudConfig]: null } } };
  return objects.patch(
    Cluster,
    present,
    combinePatches(withdrawn, catchingUp(present, draft, []), { spec: draft.spec }),
  );
}

/** The user's own health checks go with the Cluster, unless none was ever made. */
async function sweepNamespace({ objects }: ReconcileContext, hosted: HostedCluster): Promise<void> {
  const like = derivedMeta(hosted.metadata, "");
  for (const type of [ExternalInfraCluster, ConfigMap, Secret]) await sweep(objects, type, like);
  for (const check of await objects.fetchAll(MachineHealthCheck, { namespace: like.namespace }))
    if (check.spec.clusterName === hosted.metadata.name) await objects.delete(MachineHealthCheck, check);
}

export class HostedClusterController implements Controller<HostedCluster> {
  readonly name = "hostedcluster";
  readonly type = HostedCluster;
  readonly restMs = 100;
  readonly #registry: Registry;
  readonly #restores = new RestoreWaits();

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  async reconcile(declared: HostedCluster, ctx: ReconcileContext): Promise<Outcome> {
    const read = readerOf(ctx);
    const cluster = await readOwnCluster(read, declared);
    // A move takes the Cluster first, and a watch that lags would have it made again. What is fetched wakes us.
    if (!cluster && !(await isCurrent(ctx, declared))) return done;
    const pause = await hostedHoldOf(read, declared, declared, cluster);
    if (pause) return acknowledgePause(ctx, HostedCluster, declared, pause);
    if (isDeleting(declared)) return this.#delete(ctx, declared, cluster);

    const claimed = await ctx.objects.patch(HostedCluster, declared, {
      metadata: { finalizers: withFinalizer(declared, Finalizer.hosted), annotations: claimedAs(declared) },
    });
    const count = [cluster, await read(ExternalInfraCluster, targetOf(claimed.metadata))].filter(Boolean).length;
    const arrivals = { count, missing: count < 2 ? "waits for its Cluster and ExternalInfraCluster" : undefined };
    const { owner: hosted, waitingFor } = await this.#restores.check(ctx, HostedCluster, claimed, arrivals);
    if (waitingFor) return this.#report(ctx, hosted, cluster, [waitingFor]);
    const refusal = this.#registry.refusalOf(hosted);
    if (refusal) return this.#report(ctx, hosted, cluster, [refusal]);
    try {
      await claimNamespace(ctx, hosted, cluster);
      const kept = await keepCluster(ctx, hosted);
      return await this.#report(ctx, hosted, kept, await keepCopies(ctx, hosted, this.#platformOf(hosted)));
    } catch (error) {
      return this.#report(ctx, hosted, cluster, [wordsOf(error)]);
    }
  }

  forget(key: string): void {
    this.#restores.forget(key);
  }

  /** Machines first and credentials last. The namespace stays, as others may keep things in it. */
  async #delete(ctx: ReconcileContext, hosted: HostedCluster, cached: Cluster | undefined): Promise<Outcome> {
    if (!hasFinalizer(hosted, Finalizer.hosted)) return done;
    const { objects } = ctx;
    const cluster = cached ?? (await fetchOwnCluster(objects, hosted.metadata));
    if (cluster) await claimNamespace(ctx, hosted, cluster);
    // The Cluster goes first, so that its Machines are not drained.
    if (cluster) await objects.delete(Cluster, await recover(objects, Cluster, cluster));
    const pools = await objects.select(NodePool, byCluster, hosted.metadata);
    for (const pool of pools) {
      const finalizers = withFinalizer(pool, Finalizer.hosted);
      await objects.delete(NodePool, await objects.patch(NodePool, pool, { metadata: { finalizers } }));
    }

    if (cluster || pools.length > 0) {
      // Credentials that have expired must be replaceable until the end.
      if (cluster && !this.#registry.refusalOf(hosted)) await keepCopies(ctx, hosted, this.#platformOf(hosted));
      const names = someOf(pools.map(({ metadata }) => metadata.name));
      const awaited = cluster ? conditionOf(cluster, "Deleting")?.message : `Waiting for NodePool ${names} to go`;
      return this.#report(ctx, hosted, cluster, [], awaited || "Waiting for its Cluster to go");
    }
    if (await isOwnNamespace(objects, hosted.metadata)) await sweepNamespace(ctx, hosted);
    await objects.release(HostedCluster, hosted, Finalizer.hosted);
    return done;
  }

  async #report(
    ctx: ReconcileContext,
    hosted: HostedCluster,
    cluster: Cluster | undefined,
    problems: string[],
    deleting?: string,
  ) {
    const message = problems.join(". ");
    const valid = problems.length === 0 ? yes("AsExpected") : no("InvalidConfiguration", message);
    const mirrored = (type: string): ConditionUpdate =>
      updateFrom(conditionOf(cluster, type)) ?? no("Waiting", "Waiting for its Cluster");
    const trouble = deleting === undefined ? problems.length > 0 && valid : no("Deleting", deleting);
    const cloud = hosted.spec.cloudConfig && this.#platformOf(hosted)?.cloud;
    await ctx.objects.setStatus(HostedCluster, hosted, {
      observedGeneration: hosted.metadata.generation,
      targetNamespace: cluster?.metadata.namespace,
      cloudFlags: cloud && cloudFlags(cloud.name, hosted.spec.version),
      conditions: conditionsOf(ctx, hosted, {
        Available: trouble || mirrored("ControlPlaneAvailable"),
        ValidConfiguration: valid,
        CloudConfigDelivered: hosted.spec.cloudConfig && mirrored("CloudConfigDelivered"),
        SpecAccepted: acceptance(this.#registry.refusalOf(hosted)),
        Paused: NOT_PAUSED,
        Deleting: flag("Deleting", deleting !== undefined, deleting),
      }),
    });
    if (problems.length > 0 && conditionOf(hosted, "ValidConfiguration")?.message !== message)
      await ctx.event({ type: "Warning", reason: valid.reason, message });
    return done;
  }

  #platformOf({ spec }: HostedCluster) {
    return this.#registry.providerOfPlatform(spec.platform?.type)?.platform;
  }
}
