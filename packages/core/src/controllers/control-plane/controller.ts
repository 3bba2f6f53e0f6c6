// Drives any control plane of Machines: the provider decides which come and go, and this does the rest.

import { no, yes } from "../../api/conditions.ts";
import { endpointOf } from "../../api/contract.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { Annotation, Finalizer, Label, nameAsLabel } from "../../api/names.ts";
import {
  annotationOf,
  controllerOf,
  hasFinalizer,
  isDeleting,
  labelOf,
  oldestFirst,
  ownerOf,
  type ResourceType,
} from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { recovered, withRecoveryCopy } from "../../reconciler/recovery.ts";
import { acknowledgePause, conditionsOf } from "../../reconciler/status.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import { type ClusterFacts, type ProviderEnvironment, pauseOf, readCluster } from "../../sdk/context.ts";
import type { ControlPlaneActuator, ControlPlaneContext } from "../../sdk/control-plane.ts";
import type { ControlPlane } from "../../sdk/kinds/control-plane.ts";
import type { Registry } from "../../sdk/registry.ts";
import type { Reach } from "../../sdk/workload.ts";
import { adoptedBy, completeAdoptions, isOrphanOf, isPendingAdoption } from "../shared/adoption.ts";
import { awaitedMachines } from "../shared/machine-counts.ts";
import { claimTemplate, controlled, deleteDependants, randomSuffix, stillControlled } from "../shared/pool.ts";
import { propagate } from "../shared/propagation.ts";
import { claimedAs, machineArrivals, RestoreWaits } from "../shared/restore.ts";
import { inPlacePatch } from "../shared/template.ts";
import { type Findings, metadataOf, newMachine, summaryOf, templateOf, conditionsFor } from "./machines.ts";

const WORKERS_RECHECK_MS = 5_000;

const controlPlanesByCluster: Index<Machine> = (machine) => (isControlPlane(machine) ? [machine.spec.clusterName] : []);

const domainsOf = (cluster: Cluster) =>
  (cluster.status?.failureDomains ?? []).filter(({ controlPlane }) => controlPlane).map(({ name }) => name);

/** Fetched and not watched, or every worker would wake the control plane. */
async function workersOf({ objects }: ReconcileContext, { namespace, name }: ClusterFacts): Promise<Machine[]> {
  const members = await objects.fetchAll(Machine, {
    namespace,
    selector: { matchLabels: { [Label.clusterName]: name } },
  });
  return members.filter((machine) => !isControlPlane(machine));
}

function infrastructureObstacle(cluster: ClusterFacts): string | undefined {
  if (!cluster.infrastructureProvisioned) return "Waiting for the cluster's infrastructure";
  return endpointOf(cluster) ? undefined : `Cluster ${cluster.name} has no spec.controlPlaneEndpoint`;
}

/** A control plane that is too large may not choose a Machine to delete until it knows which of them run. */
function pendingAdoption(machines: readonly Machine[], desired: number): string | undefined {
  const pending = machines.length > desired ? machines.find(isPendingAdoption) : undefined;
  return pending && `Waiting for the instance of the restored Machine ${pending.metadata.name}`;
}

export class ControlPlaneController implements Controller<ControlPlane> {
  readonly name: string;
  readonly type: ResourceType<ControlPlane>;
  readonly restMs = 100;
  readonly #actuator: ControlPlaneActuator;
  readonly #registry: Registry;
  readonly #reach: Reach;
  readonly #host: ProviderEnvironment;
  readonly #restores = new RestoreWaits();

  constructor(actuator: ControlPlaneActuator, registry: Registry, reach: Reach, host: ProviderEnvironment) {
    this.name = actuator.kind.kind.toLowerCase();
    this.type = actuator.kind as ResourceType as ResourceType<ControlPlane>;
    this.#actuator = actuator;
    this.#registry = registry;
    this.#reach = reach;
    this.#host = host;
  }

  async reconcile(stored: ControlPlane, ctx: ReconcileContext): Promise<Outcome> {
    const cluster = await readCluster(ctx.objects, stored, ownerOf(stored, Cluster)?.name);
    const pause = pauseOf(stored, cluster);
    if (pause) return acknowledgePause(ctx, this.type, stored, pause);
    if (isDeleting(stored)) return this.#dissolve(ctx, stored, cluster);
    if (cluster?.deleting) return done;

    const { value: spec } = validateSpec(this.#actuator.kind, stored);
    const refusal = refusalOf(this.#actuator.kind, stored);
    if (spec === undefined) return this.#report(ctx, stored, { refusal, waitingFor: refusal });
    if (!cluster)
      return this.#report(ctx, stored, { refusal, waitingFor: "No Cluster names this as its control plane" });

    const { objects } = ctx;
    const claimed = await this.#claim(ctx, stored, cluster);
    const stranger = await this.#claimMachines(ctx, claimed, cluster);
    if (stranger) return this.#report(ctx, claimed, { refusal, waitingFor: stranger });

    const desired = claimed.spec.replicas ?? 1;
    await completeAdoptions(objects, await controlled(objects, Machine, claimed), desired);
    const machines = await controlled(objects, Machine, claimed);
    const restore = await this.#restores.check(ctx, this.type, claimed, machineArrivals(machines, desired));
    const held = restore.waitingFor ?? pendingAdoption(machines, desired);
    const context = await this.#contextFor(ctx, restore.owner, cluster, { machines, refusal, held });
    if (!context) return done;
    const report = await this.#actuator.reconcile(spec, context);
    const annotations = { [Annotation.initialized]: report.initialized ? cluster.identity : undefined };
    const object = await objects.patch(this.type, context.object, { metadata: { annotations } });
    return this.#report(ctx, object, { ...report, refusal: refusal ?? report.refusal });
  }

  forget(key: string): void {
    this.#restores.forget(key);
  }

  async #claim({ objects }: ReconcileContext, stored: ControlPlane, cluster: ClusterFacts): Promise<ControlPlane> {
    // `/scale` cannot be read without `spec.replicas`, so that one default is written.
    const object = await objects.patch(this.type, stored, {
      metadata: { finalizers: withFinalizer(stored, this.#actuator.finalizer), annotations: claimedAs(stored) },
      spec: { replicas: stored.spec.replicas ?? 1 },
    });
    if (!cluster.identity || annotationOf(object, Annotation.initialized) !== cluster.identity) return object;
    const initialization = { controlPlaneInitialized: true };
    return objects.setStatus(this.type, object, { ...object.status, initialization });
  }

  /** Takes back what a restore orphaned, and updates in place. Names a control-plane Machine that is not ours. */
  async #claimMachines(
    ctx: ReconcileContext,
    object: ControlPlane,
    cluster: ClusterFacts,
  ): Promise<string | undefined> {
    // After a move or a restore the watch may lag, and a Machine too few would be made up for.
    const selector = { matchExpressions: [{ key: Label.controlPlane, operator: "Exists" as const }] };
    await ctx.objects.fetchAll(Machine, { namespace: cluster.namespace, selector });
    const labelled = await ctx.objects.select(Machine, controlPlanesByCluster, cluster);
    for (const machine of new Set([...(await controlled(ctx.objects, Machine, object)), ...labelled])) {
      const { name, uid } = object.metadata;
      const orphan = isOrphanOf(object, machine) && labelOf(machine, Label.controlPlaneName) === nameAsLabel(name);
      if (!orphan && controllerOf(machine)?.uid !== uid) {
        return `Machine ${machine.metadata.name} is part of the control plane, but does not belong to this ${object.kind}`;
      }
      const { labels, annotations } = propagate(machine, metadataOf(object, cluster.name));
      const adoption = orphan ? adoptedBy(object, machine) : undefined;
      const hook = { [this.#actuator.hook]: isDeleting(machine) ? undefined : "" };
      await ctx.objects.patch(Machine, machine, {
        metadata: {
          labels,
          finalizers: withFinalizer(machine, Finalizer.machine),
          annotations: { ...annotations, ...adoption?.annotations, ...hook },
          ownerReferences: adoption?.ownerReferences,
        },
        spec: inPlacePatch(machine.spec, templateOf(object, cluster.name)),
      });
    }
    return undefined;
  }

  /** Undefined while it is too early to tell whether the cluster answers. */
  async #contextFor(
    ctx: ReconcileContext,
    object: ControlPlane,
    cluster: ClusterFacts,
    { machines, refusal, held }: { machines: Machine[]; refusal?: string; held?: string },
  ) {
    const { objects, log, signal, clock } = ctx;
    const workload = this.#reach.workloadOf(ctx, cluster);
    if (workload.state === "connecting") return undefined;
    const obstacleFor = async (spec: ControlPlane["spec"]) => {
      // First, so that the template goes with the Cluster even if no Machine is ever made from it.
      const unusable = await claimTemplate(
        ctx,
        this.#registry,
        cluster,
        object,
        spec.machineTemplate.spec.infrastructureRef,
      );
      return held ?? infrastructureObstacle(cluster) ?? unusable;
    };
    const context: ControlPlaneContext = {
      host: this.#host,
      objects,
      log,
      signal,
      clock,
      object,
      cluster,
      workload,
      cloud: () => this.#reach.cloudOf(ctx, cluster),
      machines: machines.toSorted(oldestFirst),
      workers: () => workersOf(ctx, cluster),
      failureDomains: (await objects.view(Cluster, cluster, domainsOf)) ?? [],
      obstacle: refusal ?? (await obstacleFor(object.spec)),
      obstacleFor,
      createMachine: (own) => {
        const annotations = { ...own.annotations, [this.#actuator.hook]: "" };
        const owner = { ...object, spec: own.spec ?? object.spec };
        return objects.create(Machine, newMachine(owner, cluster.name, randomSuffix(), { ...own, annotations }));
      },
      record: async (status) => {
        context.object = await objects.setStatus(this.type, context.object, { ...context.object.status, ...status });
      },
      event: (input) => ctx.event(input),
    };
    return context;
  }

  /** The workers go first, as they cannot be drained afterwards. Then there is nothing left to keep in order. */
  async #dissolve(ctx: ReconcileContext, object: ControlPlane, cluster: ClusterFacts | undefined): Promise<Outcome> {
    const { objects } = ctx;
    const machines = () => controlled(objects, Machine, object);
    if ((await stillControlled(ctx, Machine, object)).length === 0) {
      await objects.release(this.type, object, this.#actuator.finalizer);
      return done;
    }
    if (hasFinalizer(object, Finalizer.orphan)) return done;
    const workers = cluster ? await workersOf(ctx, cluster) : [];
    if (workers.length > 0) {
      const waitingFor = `The cluster still has ${count(workers.length, "worker")}: delete them, or the Cluster`;
      return this.#report(ctx, object, { waitingFor, againInMs: WORKERS_RECHECK_MS });
    }
    const annotations = {
      [this.#actuator.hook]: null,
      [Annotation.excludeDraining]: "",
      [Annotation.excludeVolumeWait]: "",
    };
    for (const machine of await machines()) await objects.patch(Machine, machine, { metadata: { annotations } });
    await deleteDependants(ctx, object, Machine, await machines());
    return this.#report(ctx, object, { waitingFor: awaitedMachines(await machines()) });
  }

  async #report(ctx: ReconcileContext, object: ControlPlane, findings: Findings): Promise<Outcome> {
    const { objects } = ctx;
    const { outdated, againInMs } = findings;
    for (const machine of outdated ? await controlled(objects, Machine, object) : []) {
      const cause = outdated?.get(machine.metadata.name);
      const conditions = conditionsOf(ctx, machine, { UpToDate: cause ? no("NotUpToDate", cause) : yes("UpToDate") });
      await objects.setStatus(Machine, machine, { ...machine.status, conditions });
    }
    const machines = await controlled(objects, Machine, object);
    const conditions = conditionsOf(ctx, object, conditionsFor(object, machines, findings));
    const stamp = { now: ctx.clock.now(), generation: object.metadata.generation };
    await objects.setStatus(this.type, object, {
      ...object.status,
      ...summaryOf(object, machines, findings),
      // Without its finalizer it would go with the Cluster before it has taken its hook off the Machines.
      conditions: withRecoveryCopy(conditions, recovered(object), { finalizers: [this.#actuator.finalizer] }, stamp),
    });
    return againInMs === undefined ? done : wait(againInMs);
  }
}
