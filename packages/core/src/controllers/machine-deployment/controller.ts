import { no, yes } from "../../api/conditions.ts";
import { applyMergePatch } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Annotation, annotationOf, Finalizer, isDeleting, Label, nameAsLabel } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { controlled } from "../../reconciler/ownership.ts";
import { conditionsOf } from "../../reconciler/status.ts";
import { waiting, type WaitingResult } from "../../reconciler/waiting.ts";
import { done, waitUntil } from "../../runtime/work-queue.ts";
import { isAvailable, ownerConditions, scaling } from "../shared/machine-counts.ts";
import { adoptOrphans, poolDefinition, poolSummary, waitingForCluster } from "../shared/pool.ts";
import { type Arrivals, awaitChildren, awaitsRestoredParts, isRestored, type RestoreWait } from "../shared/restore.ts";
import { revisionsOf } from "./revisions.ts";
import { boundsOf, type Member } from "./rollout.ts";
import { deferGrowth, planSets, revisionOf, type SetChange, sizeAfter } from "./sets.ts";

type Context = ControllerContext<MachineDeployment, RestoreWait>;

async function membersOf(ctx: Context): Promise<Member[]> {
  const sets = await ctx.owned(MachineSet);
  return Promise.all(sets.map(async (set) => ({ set, machines: await controlled(ctx.objects, Machine, set) })));
}

/** A restored deployment waits for its newest set, and for enough others to reach its replica count. */
function setArrivals(deployment: MachineDeployment, members: readonly Member[]): Arrivals {
  const size = members.reduce((total, { set }) => total + desiredReplicas(set), 0);
  const complete =
    members.some(({ set }) => revisionOf(set) >= revisionOf(deployment)) && size >= desiredReplicas(deployment);
  return { count: members.length, missing: complete ? undefined : "waits for its MachineSets" };
}

const adds = (change: SetChange) => change.do === "create" || sizeAfter(change) > desiredReplicas(change.set);

async function carryOut(ctx: Context, change: SetChange): Promise<void> {
  const { objects } = ctx;
  // A restored set that is empty is kept for a while, since its Machines may still be restored.
  if (change.do === "delete" && awaitsRestoredParts(ctx, change.set)) return;
  if (change.do === "delete") return objects.delete(MachineSet, change.set);
  if (change.do === "update") return void (await objects.patch(MachineSet, change.set, change.patch));

  const { metadata, spec } = applyMergePatch(change.set, change.patch) as MachineSet;
  const { uid: _uid, resourceVersion: _version, creationTimestamp: _time, ...declared } = metadata;
  await objects.create(MachineSet, { metadata: declared, spec });
  await ctx.event({ type: "Normal", reason: "CreatedMachineSet", message: `Created MachineSet ${metadata.name}` });
}

/** For an invalid spec, which blocks creation and rollouts but never a scale-down. */
async function onlyShrink(ctx: Context, deployment: MachineDeployment): Promise<void> {
  if (validateSpec(MachineDeployment, deployment).value === undefined) return;
  const held = { ...deployment, spec: { ...deployment.spec, paused: true } };
  for (const change of planSets(held, await membersOf(ctx), ctx.clock.now())) {
    const replicas = sizeAfter(change);
    if (replicas < desiredReplicas(change.set)) await ctx.objects.patch(MachineSet, change.set, { spec: { replicas } });
  }
}

/** Plans again only if a set or a Machine has changed, since a plan sorts every Machine. */
function plannerFor(deployment: MachineDeployment, now: number) {
  let last: { objects: KubeObject[]; changes: SetChange[] } | undefined;
  return (members: readonly Member[]) => {
    const objects = members.flatMap(({ set, machines }) => [set, ...machines]);
    if (last?.objects.length !== objects.length || last.objects.some((one, index) => one !== objects[index]))
      last = { objects, changes: planSets(deployment, members, now) };
    return last.changes;
  };
}

async function rollOut(deployment: MachineDeployment, ctx: Context): Promise<void> {
  const { objects, clock } = ctx;
  const plan = plannerFor(deployment, clock.now());
  const isLowered = (set: MachineSet) =>
    Number(annotationOf(set, Annotation.desiredReplicas)) > desiredReplicas(deployment);
  const sets = await ctx.owned(MachineSet);
  // Which set shrinks depends on the autoscaler's annotations on Machines, which the watch may not have brought yet.
  const ownLabel = { [Label.deploymentName]: nameAsLabel(deployment.metadata.name) };
  await ctx.confirm(Machine, () => (sets.length > 1 ? sets.filter(isLowered) : []), ownLabel);
  await ctx.confirm(MachineSet, async () => plan(await membersOf(ctx)).filter(adds));
  await adoptOrphans(ctx, MachineSet, deployment);

  const members = await membersOf(ctx);
  // Waits while a set is still being restored, since its Machine count is too low.
  if (members.some(({ set }) => !isDeleting(set) && isRestored(set))) return;
  for (const change of deferGrowth(plan(members), members)) await carryOut(ctx, change);
  const present = await ctx.owned(MachineSet);
  const annotations = {
    [Annotation.revision]: String(Math.max(...present.map(revisionOf), 1)),
    [Annotation.revisions]: JSON.stringify(revisionsOf(deployment, present)),
  };
  await objects.patch(MachineDeployment, deployment, { metadata: { annotations } });
}

async function status(deployment: MachineDeployment, ctx: Context, blocked?: WaitingResult) {
  const members = await membersOf(ctx);
  const machines = members.flatMap((member) => member.machines);
  const deleting = isDeleting(deployment);
  const desired = deleting ? 0 : desiredReplicas(deployment);
  const { leastAvailable } = boundsOf(deployment);
  const available = machines.filter(isAvailable).length;
  const shortfall = `${available} of the ${count(leastAvailable, "Machine")} that it needs are available`;
  const blockedInSets = members
    .flatMap(({ set }) => set.status?.conditions ?? [])
    .filter(({ type, reason }) => reason === "Blocked" && (type === "ScalingUp" || type === "Remediating"));
  return {
    ...deployment.status,
    ...poolSummary(deployment, machines),
    phase: machines.length === desired ? "Running" : machines.length < desired ? "ScalingUp" : "ScalingDown",
    conditions: conditionsOf(ctx, deployment, {
      Available: available >= leastAvailable && !deleting ? yes("Available") : no("NotAvailable", shortfall),
      ...scaling(machines, desired, blocked?.message),
      ...Object.fromEntries(blockedInSets.map(({ type, message }) => [type, yes("Blocked", message)])),
      ...ownerConditions(deployment, machines, refusalOf(MachineDeployment, deployment)),
    }),
  };
}

export const machineDeploymentController = () =>
  defineController<MachineDeployment, RestoreWait>({
    ...poolDefinition,
    name: "machinedeployment",
    for: MachineDeployment,
    finalizer: Finalizer.machineDeployment,
    owns: [MachineSet],
    state: () => ({}),
    status,

    async reconcile(deployment, ctx) {
      if (!ctx.cluster || ctx.cluster.deleting) return waitingForCluster(deployment, ctx.cluster);
      const refusal = refusalOf(MachineDeployment, deployment);
      if (refusal) return onlyShrink(ctx, deployment).then(() => waiting("Blocked", refusal));

      await adoptOrphans(ctx, MachineSet, deployment);
      const arrivals = setArrivals(deployment, await membersOf(ctx));
      const { owner, waitingFor } = await awaitChildren(ctx, MachineDeployment, deployment, arrivals);
      if (waitingFor) return waiting("Blocked", waitingFor);
      const now = ctx.clock.now();
      await rollOut(owner, ctx);
      return waitUntil(Date.parse(deployment.spec.rollout?.after ?? ""), now);
    },

    finalize: async (_, ctx) =>
      (await ctx.deleteOwned(MachineSet)).length > 0 ? waiting("Deleting", "Waiting for its MachineSets to go") : done,
  });
