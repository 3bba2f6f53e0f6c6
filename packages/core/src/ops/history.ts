// `rollout history` and `rollout undo`.

import { InputError } from "../api/errors.ts";
import { equal, type Fields, mergePatchBetween } from "../api/json.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { MachineSet } from "../api/kinds/machine-set.ts";
import { beside, controllerOf, Label, labelOf, sameKind, titleOf } from "../api/meta.ts";
import { type Revision, revisionsOf } from "../controllers/machine-deployment/revisions.ts";
import { revisionOf } from "../controllers/machine-deployment/sets.ts";
import { intentOf } from "../controllers/shared/template.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import type { Store } from "../store/store.ts";
import type { Target } from "./operations.ts";
import { readStore } from "./read.ts";

export interface RolloutRevision extends Revision {
  /** How many of its Machines exist. */
  replicas: number;
  current: boolean;
}

export async function rolloutHistory(
  { store, registry }: { store: Store; registry: KindRegistry },
  { kind, object, cluster, hooks }: Target,
): Promise<RolloutRevision[]> {
  const read = readStore(store, registry);
  const isDerived = hooks?.role === "pool" && hooks.target;
  const deployment = sameKind(kind, MachineDeployment)
    ? (object as MachineDeployment)
    : isDerived && (await read.get(MachineDeployment, isDerived(object)));
  if (!deployment || !cluster)
    throw new InputError(`a ${kind.kind} keeps no revisions: to go back, apply its earlier manifest`);
  const all = await read.list(MachineSet, beside(deployment, deployment.spec.clusterName));
  const sets = all.filter((set) => controllerOf(set)?.uid === deployment.metadata.uid);
  return revisionsOf(deployment, sets).map((one) => ({
    ...one,
    replicas: sets.find((set) => revisionOf(set) === one.revision)?.status?.replicas ?? 0,
    current: equal(one.spec, intentOf(deployment.spec.template.spec)),
  }));
}

/** The patch that gives a pool the template of an earlier revision: the latest other one unless `revision` is set. */
export function undoPatch({ object, hooks }: Target, history: readonly RolloutRevision[], revision?: number): Fields {
  const title = titleOf(object);
  if (object.kind !== MachineDeployment.kind)
    throw new InputError(`${title} is not a MachineDeployment: to go back, apply its earlier manifest`);
  const source =
    hooks?.sourceOf?.(object)?.kind ?? (labelOf(object, Label.topologyOwned) === undefined ? undefined : "class");
  if (source) throw new InputError(`${title} would be set back by its ${source}: undo the change there`);
  const wanted = history.findLast((one) => (revision ? one.revision === revision : !one.current));
  const kept = history.map((one) => one.revision).join(", ") || "none";
  if (!wanted)
    throw new InputError(`${title} has no ${revision ? `revision ${revision}` : "earlier revision"}; it has: ${kept}`);
  return {
    spec: {
      template: { spec: mergePatchBetween(intentOf((object as MachineDeployment).spec.template.spec), wanted.spec) },
    },
  };
}
