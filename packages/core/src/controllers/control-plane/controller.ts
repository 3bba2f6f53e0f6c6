// Reconciles any control plane of Machines. The provider's actuator decides which Machines to create and delete.

import { no, yes } from "../../api/conditions.ts";
import { endpointOf } from "../../api/contract.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, Finalizer, hasFinalizer, oldestFirst, ownerOf, sameKind } from "../../api/meta.ts";
import type { KubeObject, Manifest, ResourceType } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { withRecoveryCopy } from "../../reconciler/recovery.ts";
import { conditionsOf, statusWith } from "../../reconciler/status.ts";
import { type Result, waiting } from "../../reconciler/waiting.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { ControlPlaneActuator, ControlPlaneContext } from "../../sdk/control-plane.ts";
import type { ControlPlane } from "../../sdk/kinds/control-plane.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Reach } from "../../sdk/workload.ts";
import { completeAdoptions, isPendingAdoption } from "../shared/adoption.ts";
import { awaitedMachines } from "../shared/machine-counts.ts";
import { claimTemplate, randomSuffix } from "../shared/pool.ts";
import { awaitChildren, claimedAs, isRestored, machineArrivals } from "../shared/restore.ts";
import { forecastControlPlane } from "./forecast.ts";
import { conditionsFor, controlPlaneDomains, type Findings, newMachine, summaryOf } from "./machines.ts";
import { claimMembers, confirmMembers, type Context, workersOf } from "./members.ts";

const WORKERS_RECHECK_MS = 5_000;

function infrastructureObstacle(cluster: ClusterFacts): string | undefined {
  if (!cluster.infrastructureProvisioned) return "Waiting for the cluster's infrastructure";
  return endpointOf(cluster) ? undefined : `Cluster ${cluster.name} has no spec.controlPlaneEndpoint`;
}

/** Blocks a scale-down until the instances of restored Machines have been observed. */
function pendingAdoption(machines: readonly Machine[], desired: number): string | undefined {
  const pending = machines.length > desired ? machines.find(isPendingAdoption) : undefined;
  return pending && `Waiting for the instance of the restored Machine ${pending.metadata.name}`;
}

export function controlPlaneController(
  actuator: ControlPlaneActuator,
  registry: KindRegistry,
  reach: Reach,
  host: ProviderEnvironment,
) {
  const { kind, finalizer, hook } = actuator;
  const type = kind as ResourceType as ResourceType<ControlPlane>;

  async function report(object: ControlPlane, ctx: Context, findings: Findings): Promise<Outcome> {
    const { outdated, againInMs } = findings;
    for (const machine of outdated ? await ctx.owned(Machine) : []) {
      const cause = outdated?.get(machine.metadata.name);
      const UpToDate = cause ? no("NotUpToDate", cause) : yes("UpToDate");
      await ctx.objects.setStatus(Machine, machine, statusWith(ctx, machine, { UpToDate }));
    }
    const machines = await ctx.owned(Machine);
    const conditions = conditionsOf(ctx, object, conditionsFor(object, machines, findings));
    const stamp = { now: ctx.clock.now(), generation: object.metadata.generation };
    await ctx.setStatus({
      ...object.status,
      ...summaryOf(object, machines, findings),
      // The finalizer is copied: without it, the object could vanish before removing its hook from the Machines.
      conditions: withRecoveryCopy(conditions, object, { finalizers: [finalizer] }, stamp),
    });
    return againInMs === undefined ? done : wait(againInMs);
  }

  /** Returns undefined while the first connection to the workload cluster is still being made. */
  async function actuatorContext(object: ControlPlane, ctx: Context, cluster: ClusterFacts, held: string | undefined) {
    const { objects, log, signal, clock } = ctx;
    const workload = reach.workloadOf(ctx, cluster);
    if (workload.state === "connecting") return undefined;
    const machines = await ctx.owned(Machine);
    let confirmed: Promise<void> | undefined;
    const confirmMachines = () => (confirmed ??= confirmMembers(ctx, cluster, machines));
    objects.beforeDelete = (deleted) => (sameKind(deleted, Machine) ? confirmMachines() : undefined);
    const obstacleFor = async ({ machineTemplate }: ControlPlane["spec"]) => {
      // Claims the template first, so that it is deleted with the Cluster even if no Machine is created from it.
      const unusable = await claimTemplate(ctx, registry, cluster, object, machineTemplate.spec.infrastructureRef);
      return held ?? infrastructureObstacle(cluster) ?? unusable;
    };
    const common = { host, objects, log, signal, clock, cluster, workload };
    const context: ControlPlaneContext = {
      ...common,
      object,
      obstacleFor,
      confirmMachines,
      cloud: () => reach.cloudOf(ctx, cluster),
      machines: machines.toSorted(oldestFirst),
      workers: () => workersOf(ctx, cluster),
      read: (other, name) => ctx.read.get<KubeObject & Manifest>(other, { namespace: cluster.namespace, name }),
      failureDomains: (await objects.view(Cluster, cluster, controlPlaneDomains)) ?? [],
      obstacle: refusalOf(kind, object) ?? (await obstacleFor(object.spec)),
      async createMachine(own) {
        await confirmMachines();
        const annotations = { ...own.annotations, [hook]: "" };
        const owner = { ...object, spec: own.spec ?? object.spec };
        return objects.create(Machine, newMachine(owner, cluster.name, randomSuffix(), { ...own, annotations }));
      },
      async record(status) {
        context.object = await objects.setStatus(type, context.object, { ...context.object.status, ...status });
      },
      event: (input) => ctx.event(input),
    };
    return context;
  }

  /** A backup from the middle of a rollout has one Machine more than `replicas`, and a second such would be too many. */
  async function arrivalsOf(object: ControlPlane, { read }: Context, facts: ClusterFacts, machines: Machine[]) {
    const desired = object.spec.replicas ?? 1;
    const arrivals = machineArrivals(machines, desired);
    const cluster = isRestored(object) && machines.length === desired && (await read.get(Cluster, facts));
    if (!cluster) return arrivals;
    const { changes } = await forecastControlPlane(actuator, object, read, { before: object, cluster });
    const isRolling = changes.some(({ action }) => action === "replace");
    return isRolling ? { ...arrivals, missing: "waits for the new Machine that its rollout may have made" } : arrivals;
  }

  async function reconcile(claimed: ControlPlane, ctx: Context): Promise<Outcome> {
    const { objects, cluster } = ctx;
    if (cluster?.deleting) return done;
    const [{ value: spec }, refusal] = [validateSpec(kind, claimed), refusalOf(kind, claimed)];
    if (spec === undefined) return report(claimed, ctx, { refusal, waitingFor: refusal });
    if (!cluster) return report(claimed, ctx, { refusal, waitingFor: "No Cluster names this as its control plane" });

    // Recovers `initialized` from the annotation, since a restore drops the status.
    const started = cluster.identity && annotationOf(claimed, Annotation.initialized) === cluster.identity;
    const status = { ...claimed.status, initialization: { controlPlaneInitialized: true } };
    const object = started ? await objects.setStatus(type, claimed, status) : claimed;
    const foreignMachine = await claimMembers(object, ctx, cluster, hook);
    if (foreignMachine) return report(object, ctx, { refusal, waitingFor: foreignMachine });

    const desired = object.spec.replicas ?? 1;
    await completeAdoptions(objects, await ctx.owned(Machine), desired);
    const machines = await ctx.owned(Machine);
    const { owner, waitingFor } = await awaitChildren(
      ctx,
      type,
      object,
      await arrivalsOf(object, ctx, cluster, machines),
    );
    const context = await actuatorContext(owner, ctx, cluster, waitingFor ?? pendingAdoption(machines, desired));
    if (!context) return done;
    const found = await actuator.reconcile(spec, context);
    const annotations = { [Annotation.initialized]: found.initialized ? cluster.identity : undefined };
    const latest = await objects.patch(type, context.object, { metadata: { annotations } });
    return report(latest, ctx, { ...found, refusal: refusal ?? found.refusal });
  }

  /** Waits for the workers, which cannot be drained without a control plane, then deletes all its Machines at once. */
  async function finalize(object: ControlPlane, ctx: Context): Promise<Result> {
    const machines = await ctx.owned(Machine);
    if (machines.length === 0) return done;
    if (hasFinalizer(object, Finalizer.orphan)) return waiting("Deleting", "Its Machines are being orphaned");
    const blocked = (waitingFor: string, afterMs?: number) =>
      report(object, ctx, { waitingFor }).then(() => waiting("Deleting", waitingFor, afterMs));
    const { length: workers } = ctx.cluster ? await workersOf(ctx, ctx.cluster) : [];
    const remedy = "delete them, or the Cluster";
    if (workers > 0) return blocked(`The cluster still has ${count(workers, "worker")}: ${remedy}`, WORKERS_RECHECK_MS);
    const annotations = { [hook]: null, [Annotation.excludeDraining]: "", [Annotation.excludeVolumeWait]: "" };
    for (const machine of await ctx.owned(Machine))
      await ctx.objects.patch(Machine, machine, { metadata: { annotations } });
    return blocked(awaitedMachines(await ctx.deleteOwned(Machine)));
  }

  const isUsable = (object: ControlPlane, { cluster }: Context) =>
    cluster !== undefined && !cluster.deleting && validateSpec(kind, object).value !== undefined;

  return defineController<ControlPlane, Context["state"]>({
    name: kind.kind.toLowerCase(),
    for: type,
    clusterName: (object) => ownerOf(object, Cluster)?.name,
    pause: "report",
    restMs: 100,
    finalizer,
    addFinalizer: isUsable,
    owns: [Machine],
    claim: (object, ctx) => ({
      metadata: { annotations: claimedAs(object) },
      // `/scale` cannot be read without `spec.replicas`, so that one default is written.
      spec: isUsable(object, ctx) ? { replicas: object.spec.replicas ?? 1 } : undefined,
    }),
    state: () => ({}),
    status: "manual",
    reconcile,
    finalize,
  });
}
