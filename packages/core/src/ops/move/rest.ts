// What keeps objects from changing managers at this moment. Pure.

import type { Condition } from "../../api/conditions.ts";
import { isExternallyManaged } from "../../api/contract.ts";
import { valueAt } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import {
  beside,
  type GroupKind,
  hasAnnotation,
  isDeleting,
  keyOf,
  type ObjectRef,
  sameKind,
} from "../../api/object.ts";
import { launchRecordOf } from "../../controllers/shared/launch-record.ts";
import { isPaused, moveAnnotationOf, withoutHold } from "./annotations.ts";
import { Clusterctl, isActive, isAnyCluster, type Item, itemTitle, nameOf, sourceOf } from "./item.ts";

/** Whose word is needed that nothing is in flight. */
export type ActiveManager = "none" | "ironherd" | "foreign";

const about = (items: readonly Item[], reasonOf: (item: Item) => string | false | undefined) =>
  items.flatMap((item) => {
    const reason = reasonOf(item);
    return reason ? [`${itemTitle(item)} ${reason}`] : [];
  });

/** Tells whether one of these is paused, by itself or with its Cluster. */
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

/** What no wait would end. */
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

/** What only running controllers can finish. */
export function unfinished(items: readonly Item[]): string[] {
  const paused = pausedByUser(items);
  return about(items, (item) => {
    if (isDeleting(item.object)) return "is being deleted";
    // Under the user's pause nothing would resolve it. The record of the launch travels, and the target will.
    if (isInDoubt(item) && !paused(item)) return "is being launched";
    const reason = item.hooks.move?.unsettled?.(item.object);
    return reason && `is not settled: ${reason}`;
  });
}

/** A Paused condition that is left from an earlier pause would pass for the answer to the next. */
export function stalePauses(items: readonly Item[]): string[] {
  const paused = pausedAmong(items);
  const isStale = (item: Item) => reportsPause(item) && !paused(item) && pausedCondition(item)?.status === "True";
  return about(items.filter(isStale), () => "still reports an earlier pause");
}

const blocksMove = ({ object }: Item) => hasAnnotation(object, Clusterctl.blockMove);

export const blocking = (items: readonly Item[]) =>
  about(items.filter(blocksMove), () => `has the annotation ${Clusterctl.blockMove}`);

/** What is paused, but may still have a call in flight. */
export function unacknowledged(items: readonly Item[], manager: ActiveManager): string[] {
  const paused = pausedAmong(items);
  return about(items, (item) => {
    if (manager === "none" || !isActive(item) || isExternallyManaged(item.object) || !paused(item)) return undefined;
    const condition = pausedCondition(item);
    const answers = condition !== undefined || (manager === "ironherd" && reportsPause(item));
    return answers && condition?.status !== "True" && "has not acknowledged the pause";
  });
}
