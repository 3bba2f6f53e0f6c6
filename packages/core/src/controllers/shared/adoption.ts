// An owner may have created a substitute for a Machine that is restored later. The substitute is deleted, but only once
// the restored Machine's instance is seen running, because an old backup names instances that are gone.

import { isTrue } from "../../api/conditions.ts";
import { Machine } from "../../api/kinds/machine.ts";
import {
  Annotation,
  annotationOf,
  controlledBy,
  controllerOf,
  hasAnnotation,
  isDeleting,
  oldestFirst,
} from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import type { Client } from "../../runtime/client.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { hasLostInstance } from "../infra-machine/conditions.ts";

/** Whether the object has no controller, or is controlled by an earlier object with this owner's name. */
export function isOrphanOf(owner: KubeObject, object: KubeObject): boolean {
  const controller = controllerOf(object);
  if (!controller) return true;
  const { name, uid } = owner.metadata;
  return controller.kind === owner.kind && controller.name === name && controller.uid !== uid;
}

/** The metadata patch by which an owner adopts an orphan. */
export const adoptedBy = (owner: KubeObject, { kind, metadata }: KubeObject) => ({
  annotations: { [Annotation.adopted]: kind === Machine.kind ? "pending" : "true" },
  ownerReferences: [
    ...(metadata.ownerReferences ?? []).filter(({ uid, controller }) => !controller && uid !== owner.metadata.uid),
    controlledBy(owner),
  ],
});

/** The adopted Machine's instance has not been observed yet, so it must not cause another Machine's deletion. */
export const isPendingAdoption = (machine: Machine) =>
  annotationOf(machine, Annotation.adopted) === "pending" && !isDeleting(machine);

const isObserved = (machine: Machine) => isTrue(machine, "InfrastructureReady") || hasLostInstance(machine);

const creationOf = ({ metadata }: Machine) => Date.parse(metadata.creationTimestamp);

/** Returns the Machines that are surplus now that the instances of `checked` have been observed. Pure. */
function displacedBy(checked: readonly Machine[], machines: readonly Machine[], desired: number): Machine[] {
  const staying = machines.filter(
    (machine) =>
      !isDeleting(machine) &&
      !hasAnnotation(machine, Annotation.deleteMachine) &&
      (checked.includes(machine) || !isPendingAdoption(machine)),
  );
  const arrivedAt = Math.max(...checked.map(creationOf));
  const substitutes = staying
    .filter((machine) => !hasAnnotation(machine, Annotation.adopted) && creationOf(machine) <= arrivedAt)
    .toSorted((a, b) => oldestFirst(b, a));
  const candidates = [
    ...staying.filter((machine) => checked.includes(machine) && hasLostInstance(machine)),
    ...substitutes,
  ];
  return candidates.slice(0, Math.max(0, Math.min(staying.length - desired, checked.length)));
}

/** Sets the delete annotation on surplus Machines, so that a scale-down picks them, then completes the adoptions. */
export async function completeAdoptions(objects: Client, machines: readonly Machine[], desired: number) {
  const checked = machines.filter((machine) => isPendingAdoption(machine) && isObserved(machine));
  if (checked.length === 0) return;
  const displaced = displacedBy(checked, machines, desired);
  const annotate = (machine: Machine) => {
    const annotations = {
      [Annotation.deleteMachine]: displaced.includes(machine) ? "surplus after a restore" : undefined,
      [Annotation.adopted]: checked.includes(machine) ? "true" : undefined,
    };
    return objects.patch(Machine, machine, { metadata: { annotations } });
  };
  const staying = checked.filter((machine) => !displaced.includes(machine));
  await inParallel(displaced, annotate);
  await inParallel(staying, annotate);
}
