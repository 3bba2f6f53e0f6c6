// What keeps objects from changing managers at this moment. Pure.

import type { Condition } from "../../api/conditions.ts";
import { isExternallyManaged } from "../../api/contract.ts";
import { valueAt } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { beside, hasAnnotation, isDeleting, keyOf, sameKind, titleOf } from "../../api/object.ts";
import { launchRecordOf } from "../../controllers/shared/launch-record.ts";
import { ExternalInfraCluster, HostedCluster, hostedClusterOf } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import type { Registry } from "../../sdk/registry.ts";
import { isPaused, moveAnnotationOf, unmarked } from "./annotations.ts";
import { isDrivenHost } from "./hosts.ts";
import { Clusterctl, isActive, isCluster, isHosted, type Item } from "./item.ts";

/** Whose word is needed that nothing is in flight. */
export type Witness = "nobody" | "ours" | "another's";

const about = (items: readonly Item[], reasonOf: (item: Item) => string | false | undefined) =>
  items.flatMap((item) => {
    const reason = reasonOf(item);
    return reason ? [`${titleOf(item.object)} ${reason}`] : [];
  });

/** Tells whether one of these is paused, by itself or with its Cluster. */
function pausedAmong(items: readonly Item[]) {
  const isHeld = (item: Item) => isPaused(item) || moveAnnotationOf(item) !== undefined;
  const clusters = new Set(
    items
      .filter((item) => (isCluster(item) || isHosted(item)) && isHeld(item))
      .flatMap(({ object }) => [object.metadata, hostedClusterOf(object) ?? []].flat().map(keyOf)),
  );
  return (item: Item) => isHeld(item) || clusters.has(keyOf(beside(item.object, clusterNameOf(item.object) ?? "")));
}

function pausedByUser(items: readonly Item[]) {
  const paused = pausedAmong(items.map(unmarked));
  return (item: Item) => paused(unmarked(item));
}

function pausedCondition({ object }: Item): Condition | undefined {
  const lists = [valueAt(object, ["status", "conditions"]), valueAt(object, ["status", "v1beta2", "conditions"])];
  return (lists.flat() as (Condition | undefined)[]).find((condition) => condition?.type === "Paused");
}

function hasOurController({ type, object }: Item, registry: Registry): boolean {
  const { machine, cluster } = registry.providerOf(type) ?? {};
  const kinds = [
    Cluster,
    MachineDeployment,
    MachineSet,
    Machine,
    HostedCluster,
    NodePool,
    ExternalInfraCluster,
    machine?.kind,
    cluster?.kind,
  ];
  return kinds.some((kind) => kind && sameKind(kind, type)) && !isExternallyManaged(object);
}

const isInDoubt = ({ type, object }: Item, registry: Registry) =>
  registry.providerOf(type)?.machine?.kind.kind === type.kind &&
  launchRecordOf(object)?.sentAt !== undefined &&
  !valueAt(object, ["spec", "providerID"]);

/** What no wait would end. */
export function deadEnds(items: readonly Item[]): string[] {
  const paused = pausedByUser(items);
  return about(items, (item) => {
    const maker = isCluster(item) ? hostedClusterOf(item.object) : undefined;
    if (maker && !items.some((other) => isHosted(other) && keyOf(other.object.metadata) === keyOf(maker)))
      return `is part of HostedCluster ${keyOf(maker)}: move that, with --namespace ${maker.namespace}`;
    if (!isDeleting(item.object)) return undefined;
    if (isCluster(item) || isHosted(item)) return "is being deleted: wait until it is gone";
    return paused(item) && "is being deleted while paused: end the pause until it is gone";
  });
}

/** What only running controllers can finish. */
export function unfinished(items: readonly Item[], registry: Registry): string[] {
  const paused = pausedByUser(items);
  return about(items, (item) => {
    if (isDeleting(item.object)) return "is being deleted";
    // Under the user's pause nothing would resolve it. The record of the launch travels, and the target will.
    if (isInDoubt(item, registry) && !paused(item)) return "is being launched";
    const reason = registry.providerOf(item.type)?.move?.unsettled?.(item.object);
    return reason && `is not settled: ${reason}`;
  });
}

/** A Paused condition that is left from an earlier pause would pass for the answer to the next. */
export function stillWaking(items: readonly Item[], registry: Registry): string[] {
  const paused = pausedAmong(items);
  return about(
    items,
    (item) =>
      (hasOurController(item, registry) || isDrivenHost(item)) &&
      !paused(item) &&
      pausedCondition(item)?.status === "True" &&
      "still reports an earlier pause",
  );
}

export const blocking = (items: readonly Item[]) =>
  about(
    items,
    ({ object }) => hasAnnotation(object, Clusterctl.blockMove) && `has the annotation ${Clusterctl.blockMove}`,
  );

/** What is paused, but may still have a call in flight. */
export function unacknowledged(items: readonly Item[], registry: Registry, witness: Witness): string[] {
  const paused = pausedAmong(items);
  return about(items, (item) => {
    if (witness === "nobody" || !isActive(item) || isExternallyManaged(item.object) || !paused(item)) return undefined;
    const condition = pausedCondition(item);
    const answers = condition !== undefined || (witness === "ours" && hasOurController(item, registry));
    return answers && condition?.status !== "True" && "has not acknowledged the pause";
  });
}
