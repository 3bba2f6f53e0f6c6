import { groupBy } from "../api/collections.ts";
import { beside, controllerOf, Finalizer, hasFinalizer } from "../api/meta.ts";
import type { KubeObject, OwnerReference, ResourceType } from "../api/object.ts";
import { type Client, withFinalizer } from "../runtime/client.ts";
import { inParallel } from "../runtime/parallel.ts";
import { byOwner } from "./indexes.ts";

/** Returns the ownerReferences to patch in, or undefined if `owner` is present. It replaces a namesake's entry. */
export function withOwner(object: KubeObject, owner: OwnerReference): OwnerReference[] | undefined {
  const { ownerReferences = [] } = object.metadata;
  if (ownerReferences.some(({ uid }) => uid === owner.uid)) return undefined;
  return [...ownerReferences.filter(({ kind, name }) => kind !== owner.kind || name !== owner.name), owner];
}

export async function controlled<T extends KubeObject>(objects: Client, type: ResourceType<T>, owner: KubeObject) {
  const owned = await objects.select(type, byOwner, beside(owner, owner.metadata.uid));
  return owned.filter((object) => controllerOf(object)?.uid === owner.metadata.uid);
}

const FINALIZERS: Partial<Record<string, string>> = {
  Cluster: Finalizer.cluster,
  Machine: Finalizer.machine,
  MachineSet: Finalizer.machineSet,
  MachineDeployment: Finalizer.machineDeployment,
  MachinePool: Finalizer.machinePool,
};

/** Restores a missing finalizer before deleting, or the object would vanish at once and orphan its dependants. */
export async function deleteInOrder<T extends KubeObject>(
  objects: Client,
  type: ResourceType<T>,
  object: T,
  finalizer = FINALIZERS[type.kind],
) {
  const finalizers = finalizer && withFinalizer(object, finalizer);
  await objects.delete(type, finalizers ? await objects.patch(type, object, { metadata: { finalizers } }) : object);
}

/** Deletes the dependants of a deleted object, unless the user asked to keep them (`--cascade=orphan`). */
export async function deleteDependants<T extends KubeObject>(
  objects: Client,
  owner: KubeObject,
  type: ResourceType<T>,
  dependants: readonly T[],
) {
  if (!hasFinalizer(owner, Finalizer.orphan)) await inParallel(dependants, (one) => deleteInOrder(objects, type, one));
}

/** Groups objects by their controller's UID, or by "" if they have no controller. */
export const byController = <T extends KubeObject>(objects: readonly T[]) =>
  groupBy(objects, (object) => controllerOf(object)?.uid ?? "");
