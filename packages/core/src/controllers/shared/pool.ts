// What the MachineSet and MachineDeployment controllers do alike.

import { randomInt } from "node:crypto";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas, selectorOf } from "../../api/kinds/pool.ts";
import { Finalizer, Label, nameAsLabel } from "../../api/names.ts";
import {
  beside,
  controllerOf,
  hasFinalizer,
  isDeleting,
  type KubeObject,
  labelOf,
  type OwnerReference,
  type ResourceType,
} from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { matchesSelector } from "../../api/selector.ts";
import { stillThere } from "../../reconciler/catch-up.ts";
import { byOwner } from "../../reconciler/indexes.ts";
import { typeOfReferenced } from "../../reconciler/references.ts";
import { type Client, withFinalizer } from "../../runtime/client.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { inParallel } from "../../runtime/parallel.ts";
import type { ClusterFacts } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { adoptedBy, isOrphanOf } from "./adoption.ts";
import { claimedAs } from "./restore.ts";

type PoolObject = MachineSet | MachineDeployment;

/** For a patch: the object's owners with one more, which replaces an earlier object of its name. */
export function withOwner(object: KubeObject, owner: OwnerReference): OwnerReference[] | undefined {
  const { ownerReferences = [] } = object.metadata;
  if (ownerReferences.some(({ uid }) => uid === owner.uid)) return undefined;
  return [...ownerReferences.filter(({ kind, name }) => kind !== owner.kind || name !== owner.name), owner];
}

/** The metadata patch that makes an object a part of its cluster. */
export const joining = (object: KubeObject, cluster: ClusterFacts, finalizer?: string) => ({
  finalizers: finalizer && withFinalizer(object, finalizer),
  labels: { [Label.clusterName]: cluster.name },
  ownerReferences: controllerOf(object) ? undefined : withOwner(object, cluster.asOwner),
});

/** `/scale` cannot be read without `spec.replicas`, so that one default is written. */
export const claimPool = <T extends PoolObject>(
  ctx: ReconcileContext,
  type: ResourceType<T>,
  pool: T,
  cluster: ClusterFacts | undefined,
  finalizer: string,
) =>
  ctx.objects.patch(type, pool, {
    metadata: cluster && { ...joining(pool, cluster, finalizer), annotations: claimedAs(pool) },
    spec: { replicas: desiredReplicas(pool) },
  });

export const clusterObstacle = (pool: PoolObject, cluster: ClusterFacts | undefined) =>
  `Cluster ${pool.spec.clusterName} ${cluster ? "is being deleted" : "does not exist"}`;

export async function controlled<T extends KubeObject>(objects: Client, type: ResourceType<T>, owner: KubeObject) {
  const owned = await objects.select(type, byOwner, beside(owner, owner.metadata.uid));
  return owned.filter((object) => controllerOf(object)?.uid === owner.metadata.uid);
}

export const stillControlled = <T extends KubeObject>(
  ctx: ReconcileContext,
  type: ResourceType<T>,
  owner: KubeObject,
) => stillThere(ctx, type, owner, () => controlled(ctx.objects, type, owner));

const byPoolLabel: Index<KubeObject> = (object) => [
  labelOf(object, object.kind === "Machine" ? Label.setName : Label.deploymentName),
];

/**
 * Takes back what lost its owner, as in a restore. Only what is labelled with the pool's own name qualifies:
 * a loose selector must never hand someone's hand-written Machine to a pool that may delete it.
 */
export async function adoptOrphans<T extends Machine | MachineSet>(
  ctx: ReconcileContext,
  type: ResourceType<T>,
  pool: PoolObject,
) {
  const labelled = await ctx.objects.select(type, byPoolLabel, beside(pool, nameAsLabel(pool.metadata.name)));
  const ours = labelled.filter(
    (orphan) =>
      isOrphanOf(pool, orphan) &&
      !isDeleting(orphan) &&
      orphan.spec.clusterName === pool.spec.clusterName &&
      matchesSelector(selectorOf(pool), orphan.metadata.labels),
  );
  if (ours.length === 0) return;
  // They may be orphans because the pool has just been deleted, and the cache has not heard of it yet.
  const poolType: ResourceType = pool.kind === MachineSet.kind ? MachineSet : MachineDeployment;
  const live = await ctx.objects.fetch(poolType, pool.metadata);
  if (live?.metadata.uid !== pool.metadata.uid || isDeleting(live)) return;
  await inParallel(ours, (orphan) => ctx.objects.patch(type, orphan, { metadata: adoptedBy(pool, orphan) }));
}

/** Deletes what a deleted object owns, unless the user asked to keep that (`--cascade=orphan`). */
export async function deleteDependants<T extends KubeObject>(
  ctx: ReconcileContext,
  owner: KubeObject,
  type: ResourceType<T>,
  dependants: readonly T[],
) {
  if (hasFinalizer(owner, Finalizer.orphan)) return;
  await inParallel(dependants, (object) => deleteInOrder(ctx.objects, type, object));
}

const FINALIZERS: Partial<Record<string, string>> = {
  [Machine.kind]: Finalizer.machine,
  [MachineSet.kind]: Finalizer.machineSet,
  [MachineDeployment.kind]: Finalizer.machineDeployment,
};

/** An object that its controller has not seen yet, or that was stripped of its finalizer, would go at once. */
export async function deleteInOrder<T extends KubeObject>(objects: Client, type: ResourceType<T>, object: T) {
  const finalizer = FINALIZERS[type.kind];
  const finalizers = finalizer && withFinalizer(object, finalizer);
  await objects.delete(type, finalizers ? await objects.patch(type, object, { metadata: { finalizers } }) : object);
}

/** Makes the Cluster an owner of a template, so that it moves and goes with it. Returns why it cannot be used. */
export async function claimTemplate(
  ctx: ReconcileContext,
  registry: Registry,
  cluster: ClusterFacts,
  user: KubeObject,
  ref: TypedReference,
): Promise<string | undefined> {
  const type = await typeOfReferenced(ctx, ref);
  const template = type && (await ctx.objects.get(type, beside(user, ref.name)));
  if (!type || !template) return `${ref.kind} ${ref.name} does not exist`;
  await ctx.objects.patch(type, template, { metadata: { ownerReferences: withOwner(template, cluster.asOwner) } });
  return registry.refusalOf(template);
}

/** No vowels, so that no word is spelt by chance. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
export const randomSuffix = () =>
  Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
