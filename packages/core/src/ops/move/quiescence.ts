// Pure checks for why objects cannot change managers yet.

import type { Condition } from "../../api/conditions.ts";
import { isExternallyManaged } from "../../api/contract.ts";
import { valueAt } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { beside, hasAnnotation, isDeleting, keyOf, sameKind } from "../../api/meta.ts";
import type { GroupKind, ObjectRef } from "../../api/object.ts";
import { launchRecordOf } from "../../controllers/shared/launch-record.ts";
import { isPaused, moveAnnotationOf, withoutHold } from "./annotations.ts";
import { Clusterctl, isActive, isAnyCluster, type Item, itemTitle, nameOf, sourceOf } from "./item.ts";

/** The manager that must acknowledge a pause. "none": the move itself holds the lease. */
export type ActiveManager = "none" | "ironherd" | "foreign";

const about = (items: readonly Item[], reasonOf: (item: Item) => string | false | undefined) =>
  items.flatMap((item) => {
    const reason = reasonOf(item);
    return reason ? [`${itemTitle(item)} ${reason}`] : [];
  });

/** Returns a test for whether one of these items is paused, by itself or with its Cluster. */
function pausedAmong(items: readonly Item[]) {
  const isHeld = (item: Item) => isPaused(item) || moveAnnotationOf(item) !== undefined;
  const clusters = new Set(
    items
      .filter((item) => isAnyCluster(item) && isHeld(item))
      .flatMap((item) => [item.object.metadata, sourceOf(item) ?? []].flat().map(keyOf)),
  );
  const clusterOf = (item: Item) => (isAnyCluster(item) ? nameOf(item) : clusterNameOf(item.object));
  return (item: Item) => isHeld(item) || clusters.has(keyOf(beside(item.object, clusterOf(item) ?? "")));
}

function pausedByUser(items: readonly Item[]) {
  const paused = pausedAmong(items.map(withoutHold));
  return (item: Item) => paused(withoutHold(item));
}

function pausedCondition({ object }: Item): Condition | undefined {
  const lists = [valueAt(object, ["status", "conditions"]), valueAt(object, ["status", "v1beta2", "conditions"])];
  return (lists.flat() as (Condition | undefined)[]).find((condition) => condition?.type === "Paused");
}

const reportsPause = ({ hooks, object }: Item) => hooks.move?.reportsPause?.(object) ?? false;

const isInDoubt = ({ hooks, object }: Item) =>
  hooks.role === "infraMachine" &&
  launchRecordOf(object)?.sentAt !== undefined &&
  !valueAt(object, ["spec", "providerID"]);

/** Problems that waiting cannot resolve. */
export function deadEnds(items: readonly Item[]): string[] {
  const paused = pausedByUser(items);
  const includes = (ref: GroupKind & ObjectRef) =>
    items.some(({ type, object }) => sameKind(type, ref) && keyOf(object.metadata) === keyOf(ref));
  return about(items, (item) => {
    const source = sourceOf(item);
    if (source && !includes(source))
      return `is part of ${source.kind} ${keyOf(source)}: move that, with --namespace ${source.namespace}`;
    if (!isDeleting(item.object)) return undefined;
    if (isAnyCluster(item)) return "is being deleted: wait until it is gone";
    return paused(item) && "is being deleted while paused: end the pause until it is gone";
  });
}

/** Work that only running controllers can finish. */
export function unfinished(items: readonly Item[]): string[] {
  const paused = pausedByUser(items);
  return about(items, (item) => {
    if (isDeleting(item.object)) return "is being deleted";
    // No controller resolves a launch that the user has paused. The launch record moves, and the target resolves it.
    if (isInDoubt(item) && !paused(item)) return "is being launched";
    const reason = item.hooks.move?.unsettled?.(item.object);
    return reason && `is not settled: ${reason}`;
  });
}

/** Finds Paused conditions left from an earlier pause, which would be mistaken for acknowledgements of the next. */
export function stalePauses(items: readonly Item[]): string[] {
  const paused = pausedAmong(items);
  const isStale = (item: Item) => reportsPause(item) && !paused(item) && pausedCondition(item)?.status === "True";
  return about(items.filter(isStale), () => "still reports an earlier pause");
}

const blocksMove = ({ object }: Item) => hasAnnotation(object, Clusterctl.blockMove);

export const blocking = (items: readonly Item[]) =>
  about(items.filter(blocksMove), () => `has the annotation ${Clusterctl.blockMove}`);

/** Objects that are paused, but whose controller may still have a call in flight. */
export function unacknowledged(items: readonly Item[], manager: ActiveManager): string[] {
  const paused = pausedAmong(items);
  return about(items, (item) => {
    if (manager === "none" || !isActive(item) || isExternallyManaged(item.object) || !paused(item)) return undefined;
    const condition = pausedCondition(item);
    const answers = condition !== undefined || (manager === "ironherd" && reportsPause(item));
    return answers && condition?.status !== "True" && "has not acknowledged the pause";
  });
}
