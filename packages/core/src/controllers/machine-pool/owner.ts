// Finds the MachinePool that an InfraMachinePool or a bootstrap config belongs to.

import type { Hold } from "../../api/hold.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Annotation, beside, hasAnnotation, ownerOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";

/** Undefined also where the pool no longer names the object. */
export async function readOwningPool(
  { objects }: ReconcileContext,
  object: KubeObject,
): Promise<MachinePool | undefined> {
  const owner = ownerOf(object, MachinePool);
  const pool = owner && (await objects.get(MachinePool, beside(object, owner.name)));
  if (!pool || pool.metadata.uid !== owner.uid) return undefined;
  const { infrastructureRef, bootstrap } = pool.spec.template.spec;
  const isNamed = [infrastructureRef, bootstrap.configRef].some(
    (ref) => ref?.kind === object.kind && ref.name === object.metadata.name,
  );
  return isNamed ? pool : undefined;
}

export async function pausedByPool(object: KubeObject, ctx: ReconcileContext): Promise<Hold | undefined> {
  const pool = await readOwningPool(ctx, object);
  return pool && hasAnnotation(pool, Annotation.paused)
    ? { reason: "Paused", message: `MachinePool ${pool.metadata.name} is paused` }
    : undefined;
}
