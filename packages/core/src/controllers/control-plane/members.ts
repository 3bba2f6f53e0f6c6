// Lists, confirms and adopts a control plane's Machines.

import { combinePatches, equal } from "../../api/json.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { controllerOf, Finalizer, isDeleting, Label, labelOf, nameAsLabel } from "../../api/meta.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Index } from "../../runtime/indexer.ts";
import type { ControlPlane } from "../../sdk/kinds/control-plane.ts";
import { StoreError } from "../../store/errors.ts";
import { adoptedBy, isOrphanOf } from "../shared/adoption.ts";
import type { RestoreWait } from "../shared/restore.ts";
import { inPlacePatch } from "../shared/template.ts";
import { inPlaceOf } from "./machines.ts";

/** `confirmed`: the Machines have been listed from the store since the manager started or the last pause ended. */
export type Context = ControllerContext<ControlPlane, RestoreWait & { confirmed?: boolean }>;

const controlPlanesByCluster: Index<Machine> = (machine) => (isControlPlane(machine) ? [machine.spec.clusterName] : []);

/** Lists the workers from the store. Watching them would requeue the control plane on every change to one. */
export async function workersOf(ctx: Context, { namespace, name }: ClusterFacts): Promise<Machine[]> {
  const selector = { matchLabels: { [Label.clusterName]: name } };
  const own = new Set((await ctx.owned(Machine)).map(({ metadata }) => metadata.uid));
  const all = await ctx.objects.fetchAll(Machine, { namespace, selector });
  return all.filter((machine) => !isControlPlane(machine) && !own.has(machine.metadata.uid));
}

/** The Machines that the control plane owns, and those labelled as its cluster's control plane. */
const membersOf = async (ctx: Context, cluster: ClusterFacts) => [
  ...new Set([...(await ctx.owned(Machine)), ...(await ctx.objects.select(Machine, controlPlanesByCluster, cluster))]),
];

function refresh({ objects }: Context, cluster: ClusterFacts): Promise<void> {
  const matchExpressions = [{ key: Label.controlPlane, operator: "Exists" as const }];
  const selectors = [{ matchLabels: { [Label.clusterName]: cluster.name }, matchExpressions }];
  return objects.refresh(Machine, { index: controlPlanesByCluster, bucket: cluster, selectors });
}

/** Throws a conflict unless the store has exactly the Machines on which a decision was made. */
export async function confirmMembers(ctx: Context, cluster: ClusterFacts, seen: readonly Machine[]): Promise<void> {
  await refresh(ctx, cluster);
  const summary = (machines: readonly Machine[]) =>
    machines.map((one) => `${one.metadata.uid} ${isDeleting(one)}`).toSorted();
  if (!equal(summary(seen), summary(await membersOf(ctx, cluster))))
    throw new StoreError("Conflict", "the control plane's Machines have changed since they were read");
}

/** Adopts orphans and updates Machines in place. Returns a message if a control-plane Machine has another owner. */
export async function claimMembers(object: ControlPlane, ctx: Context, cluster: ClusterFacts, hook: string) {
  // A move or a restore creates Machines during a pause, and the watch may lag.
  if (!ctx.state.confirmed) await refresh(ctx, cluster);
  ctx.state.confirmed = true;
  const { name, uid } = object.metadata;
  for (const machine of await membersOf(ctx, cluster)) {
    const orphan = isOrphanOf(object, machine) && labelOf(machine, Label.controlPlaneName) === nameAsLabel(name);
    if (!orphan && controllerOf(machine)?.uid !== uid)
      return `Machine ${machine.metadata.name} is part of the control plane, but does not belong to this ${object.kind}`;
    // The provider may delete the Machine before its own controller has put back a lost finalizer.
    const finalizers = withFinalizer(machine, Finalizer.machine);
    const guards = { metadata: { finalizers, annotations: { [hook]: isDeleting(machine) ? undefined : "" } } };
    const adoption = orphan ? { metadata: adoptedBy(object, machine) } : undefined;
    const update = inPlacePatch(machine, inPlaceOf(object, cluster.name));
    await ctx.objects.patch(Machine, machine, combinePatches(update, adoption, guards));
  }
  return undefined;
}
