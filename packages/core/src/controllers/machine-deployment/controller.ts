import { acceptance, conditionOf, flag, no, yes } from "../../api/conditions.ts";
import { applyMergePatch } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas, selectorOf } from "../../api/kinds/pool.ts";
import { Annotation, Finalizer, Label, nameAsLabel } from "../../api/names.ts";
import { annotationOf, isDeleting } from "../../api/object.ts";
import { formatSelector } from "../../api/selector.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { catchUp } from "../../reconciler/catch-up.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED, StatusPacer } from "../../reconciler/status.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, soonest, waitUntil } from "../../runtime/work-queue.ts";
import { pauseOf, readCluster } from "../../sdk/context.ts";
import { allMachines, awaitedMachines, countsOf, isAvailable, scaling } from "../shared/machine-counts.ts";
import {
  adoptOrphans,
  claimPool,
  clusterObstacle,
  controlled,
  deleteDependants,
  stillControlled,
} from "../shared/pool.ts";
import { type Arrivals, awaitsRestoredParts, isRestored, RestoreWaits } from "../shared/restore.ts";
import { boundsOf, type Member } from "./rollout.ts";
import { inTurn, planSets, revisionOf, type SetChange, sizeAfter } from "./sets.ts";

async function membersOf({ objects }: ReconcileContext, deployment: MachineDeployment): Promise<Member[]> {
  const sets = await controlled(objects, MachineSet, deployment);
  return Promise.all(sets.map(async (set) => ({ set, machines: await controlled(objects, Machine, set) })));
}

/** Its newest set must be there, and enough of the others to make up its size. */
function setArrivals(deployment: MachineDeployment, members: readonly Member[]): Arrivals {
  const revision = Number(annotationOf(deployment, Annotation.revision)) || 0;
  const size = members.reduce((total, { set }) => total + desiredReplicas(set), 0);
  const complete = members.some(({ set }) => revisionOf(set) >= revision) && size >= desiredReplicas(deployment);
  return { count: members.length, missing: complete ? undefined : "waits for its MachineSets" };
}

const adds = (change: SetChange) => change.do === "create" || sizeAfter(change) > desiredReplicas(change.set);

async function carryOut(ctx: ReconcileContext, change: SetChange): Promise<void> {
  const { objects } = ctx;
  // An empty set that was restored may yet get the Machines that it had still to delete.
  if (change.do === "delete" && awaitsRestoredParts(ctx, change.set)) return;
  if (change.do === "delete") return objects.delete(MachineSet, change.set);
  if (change.do === "update") return void (await objects.patch(MachineSet, change.set, change.patch));

  const { metadata, spec } = applyMergePatch(change.set, change.patch) as MachineSet;
  const { uid: _uid, resourceVersion: _version, creationTimestamp: _time, ...declared } = metadata;
  await objects.create(MachineSet, { metadata: declared, spec });
  await ctx.event({ type: "Normal", reason: "CreatedMachineSet", message: `Created MachineSet ${metadata.name}` });
}

/** A field that is refused blocks creation, and so rollouts, but never a scale-down. */
async function onlyShrink(ctx: ReconcileContext, deployment: MachineDeployment): Promise<void> {
  if (validateSpec(MachineDeployment, deployment).value === undefined) return;
  const held = { ...deployment, spec: { ...deployment.spec, paused: true } };
  for (const change of planSets(held, await membersOf(ctx, deployment), ctx.clock.now())) {
    const replicas = sizeAfter(change);
    if (replicas < desiredReplicas(change.set)) await ctx.objects.patch(MachineSet, change.set, { spec: { replicas } });
  }
}

export class MachineDeploymentController implements Controller<MachineDeployment> {
  readonly name = "machinedeployment";
  readonly type = MachineDeployment;
  readonly restMs = 100;
  readonly #pacer = new StatusPacer();
  readonly #restores = new RestoreWaits();

  async reconcile(stored: MachineDeployment, ctx: ReconcileContext): Promise<Outcome> {
    const cluster = await readCluster(ctx.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) return acknowledgePause(ctx, MachineDeployment, stored, pause);
    if (isDeleting(stored)) return this.#dissolve(ctx, stored);

    const deployment = await claimPool(ctx, MachineDeployment, stored, cluster, Finalizer.machineDeployment);
    if (!cluster || cluster.deleting) return this.#report(ctx, deployment, clusterObstacle(deployment, cluster));
    const refusal = refusalOf(MachineDeployment, deployment);
    if (refusal) {
      await onlyShrink(ctx, deployment);
      return this.#report(ctx, deployment, refusal);
    }

    await adoptOrphans(ctx, MachineSet, deployment);
    const arrivals = setArrivals(deployment, await membersOf(ctx, deployment));
    const { owner, waitingFor } = await this.#restores.check(ctx, MachineDeployment, deployment, arrivals);
    if (waitingFor) return this.#report(ctx, owner, waitingFor);
    const restart = waitUntil(Date.parse(deployment.spec.rollout?.after ?? ""), ctx.clock.now());
    const reported = await this.#report(ctx, await this.#steer(ctx, owner));
    return soonest(reported, restart);
  }

  forget(key: string): void {
    this.#pacer.forget(key);
    this.#restores.forget(key);
  }

  async #steer(ctx: ReconcileContext, deployment: MachineDeployment): Promise<MachineDeployment> {
    const { objects, clock } = ctx;
    let members = await membersOf(ctx, deployment);
    const lowered = ({ set }: Member) =>
      Number(annotationOf(set, Annotation.desiredReplicas)) > desiredReplicas(deployment);
    if (members.length > 1 && members.some(lowered)) {
      // Which set shrinks depends on the autoscaler's marks, and the watch may not have brought them yet.
      await catchUp(ctx, Machine, deployment, { [Label.deploymentName]: nameAsLabel(deployment.metadata.name) });
      members = await membersOf(ctx, deployment);
    }
    if (planSets(deployment, members, clock.now()).some(adds)) {
      await catchUp(ctx, MachineSet, deployment);
      await adoptOrphans(ctx, MachineSet, deployment);
      members = await membersOf(ctx, deployment);
    }
    // A set that still waits for restored Machines looks emptier than it is.
    if (members.some(({ set }) => !isDeleting(set) && isRestored(set))) return deployment;
    for (const change of inTurn(planSets(deployment, members, clock.now()), members)) await carryOut(ctx, change);

    const revision = Math.max(...(await controlled(objects, MachineSet, deployment)).map(revisionOf), 1);
    return objects.patch(MachineDeployment, deployment, {
      metadata: { annotations: { [Annotation.revision]: String(revision) } },
    });
  }

  async #dissolve(ctx: ReconcileContext, deployment: MachineDeployment): Promise<Outcome> {
    const sets = await stillControlled(ctx, MachineSet, deployment);
    await deleteDependants(ctx, deployment, MachineSet, sets);
    if (sets.length > 0) return this.#report(ctx, deployment);
    await ctx.objects.release(MachineDeployment, deployment, Finalizer.machineDeployment);
    return done;
  }

  async #report(ctx: ReconcileContext, deployment: MachineDeployment, obstacle?: string): Promise<Outcome> {
    const members = await membersOf(ctx, deployment);
    const machines = members.flatMap((member) => member.machines);
    const deleting = isDeleting(deployment);
    const desired = deleting ? 0 : desiredReplicas(deployment);
    const { leastAvailable } = boundsOf(deployment);
    const available = machines.filter(isAvailable).length;
    const shortfall = `${available} of the ${count(leastAvailable, "Machine")} that it needs are available`;
    const blockedSet = members
      .map(({ set }) => conditionOf(set, "ScalingUp"))
      .find((found) => found?.reason === "Blocked");

    return this.#pacer.write(ctx, MachineDeployment, deployment, {
      ...deployment.status,
      ...countsOf(machines),
      observedGeneration: deployment.metadata.generation,
      selector: formatSelector(selectorOf(deployment)),
      phase: machines.length === desired ? "Running" : machines.length < desired ? "ScalingUp" : "ScalingDown",
      conditions: conditionsOf(ctx, deployment, {
        Available: available >= leastAvailable && !deleting ? yes("Available") : no("NotAvailable", shortfall),
        ...scaling(machines, desired, obstacle),
        ...(blockedSet && { ScalingUp: yes("Blocked", blockedSet.message) }),
        MachinesReady: allMachines(machines, "Ready"),
        MachinesUpToDate: allMachines(machines, "UpToDate"),
        SpecAccepted: acceptance(refusalOf(MachineDeployment, deployment)),
        Paused: NOT_PAUSED,
        Deleting: flag("Deleting", deleting, awaitedMachines(machines)),
      }),
    });
  }
}
