// A move or a restore, by whatever tool, creates an owner's dependants behind the manager's back, and the watch on them
// may lag. So before an owner creates any, or goes for want of them, the store itself is asked.

import { clusterNameOf } from "../api/kinds/core.ts";
import { Machine } from "../api/kinds/machine.ts";
import { Label } from "../api/names.ts";
import { beside, type KubeObject, type ResourceType, type StringMap } from "../api/object.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import { byCluster } from "./indexes.ts";

/** Brings the cache up to date on those of the owner's cluster, or only on those with these labels. */
export async function catchUp(
  { objects }: ReconcileContext,
  type: ResourceType,
  owner: KubeObject,
  labels?: StringMap,
) {
  const selector = { matchLabels: labels ?? { [Label.clusterName]: clusterNameOf(owner) ?? "" } };
  await objects.fetchAll(type, { namespace: owner.metadata.namespace, selector });
}

/** What a deletion has to wait for. `read` looks in the cache. */
export async function stillThere<T>(
  ctx: ReconcileContext,
  type: ResourceType,
  owner: KubeObject,
  read: () => Promise<T[]>,
) {
  const cached = await read();
  if (cached.length > 0) return cached;
  await catchUp(ctx, type, owner);
  return read();
}

/** Those of the cluster whose infrastructure is being deleted. */
export const machinesLeftOn = (ctx: ReconcileContext, infra: KubeObject) =>
  stillThere(ctx, Machine, infra, () =>
    ctx.objects.select(Machine, byCluster, beside(infra, clusterNameOf(infra) ?? "")),
  );
