// What applying manifests would do to machines. It writes nothing and calls no cloud.

import { kindOfClone } from "../../api/contract.ts";
import { specDifferences } from "../../api/differences.ts";
import { applyMergePatch, nonEmpty } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import {
  Annotation,
  asStored,
  beside,
  contentOf,
  isDeleting,
  Label,
  labelOf,
  ownerOf,
  titleOf,
  typeOf,
} from "../../api/meta.ts";
import type { KubeObject, Manifest, ObjectRef } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { kindOf } from "../../reconciler/read.ts";
import { type Forecast, groupChanges, type MachineChange } from "../../sdk/forecast.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Change } from "../apply/declaration.ts";
import { companionNotes, isCompanion } from "../apply/foreign.ts";
import { listAfter } from "../apply/hook-problems.ts";
import type { Prepared } from "../apply/prepare.ts";
import type { ObserverOptions } from "../describe/snapshot.ts";
import { readHold, readStore, readTargetCluster } from "../read.ts";
import { expandChanges, type Expansion } from "./expansion.ts";
import { forecastForeignControlPlane } from "./foreign-control-plane.ts";
import { type Demand, hostShortages } from "./host-shortage.ts";
import type { Overlay } from "./overlay.ts";

/** For a pool, a control plane or a hand-written Machine. */
export interface PoolPlan extends Forecast, ObjectRef {
  cluster: string;
  kind: string;
  /** How many Machines it has now. */
  current: number;
  notes: string[];
  /** Where the user edited something else, such as a class: the titles of those objects. */
  editedBy?: string[];
  /** For a pool that a class makes: its name in the Cluster's topology. */
  topologyName?: string;
}

export interface Plan {
  totals: Record<"create" | MachineChange["action"], number>;
  /** Only those in which something will happen, or of which there is something to say. */
  pools: PoolPlan[];
  /** Edits that will change no machine, and what will hold machines up. */
  notes: string[];
  /** On request: the objects that are derived from the input, as they will be. Secrets have no data. */
  objects?: Manifest[];
}

/** A pool that is no longer derived is deleted, and so loses all its Machines. */
const emptied = (pool: KubeObject) => applyMergePatch(pool, { spec: { replicas: 0 } }) as KubeObject;

async function forecastOf(object: KubeObject, cluster: Cluster, overlay: Overlay, registry: KindRegistry) {
  const hooks = registry.hooksOf(typeOf(object));
  const change = overlay.changeTo(typeOf(object), object.metadata);
  const before = change ? change.before : object;
  if (isDeleting(object) || registry.refusalOf(object)) return undefined;
  if (hooks.forecast) return hooks.forecast(object, overlay, { before, cluster, stored: overlay.stored });
  if (object.kind === cluster.spec.controlPlaneRef?.kind) {
    const machines = await overlay.list(Machine, cluster.metadata);
    return forecastForeignControlPlane(object, before, machines.filter(isControlPlane));
  }

  const effects = (before && hooks.diff?.(before, object)) ?? [];
  const causes = effects
    .filter(({ effect }) => effect === "inPlace")
    .map(({ field, from, to }) => ({ field, from, to }));
  const changes = groupChanges([
    { action: "update", name: ownerOf(object, Machine)?.name ?? object.metadata.name, causes },
  ]);
  return { current: 1, create: 0, changes, peak: 1, notes: [] };
}

/** The control plane, the Machines and InfraMachines that change, and the pools. */
async function subjectsIn(cluster: Cluster, overlay: Overlay, registry: KindRegistry): Promise<KubeObject[]> {
  const ref = cluster.spec.controlPlaneRef;
  const controlPlane = ref && (await overlay.get(kindOf(ref), beside(cluster, ref.name)));
  const changes = overlay.changesIn(cluster.metadata);
  const roleOf = (object: KubeObject) => registry.hooksOf(typeOf(object)).role;
  const pools = registry.kindsWith((hooks) => hooks.role === "pool" && hooks.forecast).toReversed();
  return [
    ...(controlPlane ? [controlPlane] : []),
    ...changes.flatMap(({ after }) =>
      after && (after.kind === Machine.kind || roleOf(after) === "infraMachine") ? [after] : [],
    ),
    ...(await Promise.all(pools.map((kind) => overlay.list<KubeObject>(kind, cluster.metadata)))).flat(),
    ...changes.flatMap(({ before, after }) => (before && !after && roleOf(before) === "pool" ? [emptied(before)] : [])),
  ];
}

async function planFor(
  object: KubeObject,
  cluster: Cluster,
  overlay: Overlay,
  registry: KindRegistry,
): Promise<PoolPlan[]> {
  const forecast = await forecastOf(object, cluster, overlay, registry);
  const { create = 0, changes = [], notes = [] } = forecast ?? {};
  if (!forecast || create + changes.length + notes.length === 0) return [];

  // A derived pool is reported as the pool that the user wrote.
  const { derived, editedBy = [] } = overlay.changeTo(typeOf(object), object.metadata) ?? {};
  const written = derived && registry.hooksOf(typeOf(derived.source)).role === "pool" ? derived.source : object;
  const withCauses = (change: MachineChange) =>
    change.action === "replace" && derived?.causes ? { ...change, causes: derived.causes } : change;
  const others = editedBy.filter((title) => title !== titleOf(written));
  const holdOn = (one: KubeObject) =>
    readHold(overlay, registry, one, one === object ? cluster.metadata : registry.clusterOf(one)?.ref);
  const hold = create + changes.length > 0 && ((derived && (await holdOn(derived.source))) ?? (await holdOn(object)));
  const { namespace, name } = written.metadata;
  const topologyName = labelOf(object, Label.topologyName) ?? labelOf(object, Label.topologyPoolName);
  return [
    {
      cluster: cluster.metadata.name,
      kind: written.kind,
      namespace,
      name,
      ...forecast,
      changes: changes.map(withCauses),
      notes: hold ? [...notes, `${hold.message}, so this happens only once the pause ends`] : notes,
      ...(others.length > 0 && { editedBy: others }),
      ...(topologyName && { topologyName }),
    },
  ];
}

const EFFECTS = {
  newMachinesOnly: "reaches only Machines that are created later",
  none: "does nothing, as its instance exists",
  unknown: "may or may not change its instance: its provider does not say",
};

const RENAME =
  '. To replace those that exist, give the template a new name and refer to that, or use "rollout restart"';

/** Edits that replace and update no Machine. It never quotes a value, since templates may hold secrets. */
function idleEdits({ before, after, type }: Change, registry: KindRegistry, now: number): string[] {
  if (!before) return [];
  const isTemplate = kindOfClone(type.kind) !== type.kind;
  const effects =
    registry.hooksOf(type).diff?.(before, asStored(after, now)) ??
    (isTemplate ? specDifferences(before, after).map((one) => ({ ...one, effect: "newMachinesOnly" })) : []);
  return Object.entries(EFFECTS).flatMap(([effect, words]) => {
    const fields = effects.filter((one) => one.effect === effect).map(({ field }) => field);
    return fields.length > 0
      ? [`${titleOf(after)}: the edit to ${someOf(fields)} ${words}${isTemplate ? RENAME : ""}`]
      : [];
  });
}

function asManifest(object: KubeObject): Manifest {
  const {
    apiVersion,
    kind,
    metadata: { namespace, name, labels, annotations },
  } = object;
  const { [Annotation.lastApplied]: _record, ...declared } = annotations ?? {};
  const content = kind === Secret.kind ? {} : contentOf(object);
  return { apiVersion, kind, metadata: { namespace, name, labels, annotations: nonEmpty(declared) }, ...content };
}

/** The same input and the same store give the same plan. */
export async function planManifests(
  prepared: Prepared,
  options: ObserverOptions & { objects?: boolean },
): Promise<Plan> {
  const { store, registry, clock } = options;
  return planMachines(prepared, await expandChanges(readStore(store, registry, clock), registry, prepared), options);
}

export const totalsOf = (pools: readonly PoolPlan[]): Plan["totals"] => {
  const totals = { create: 0, replace: 0, update: 0, delete: 0 };
  for (const { create, changes } of pools) {
    totals.create += create;
    for (const { action, machines } of changes) totals[action] += machines.length;
  }
  return totals;
};

export async function planMachines(
  prepared: Prepared,
  { overlay, notes, used }: Expansion,
  options: ObserverOptions & { objects?: boolean },
): Promise<Plan> {
  const { store, registry } = options;
  const planCluster = async (ref: ObjectRef) => {
    const cluster = await readTargetCluster(overlay, registry, ref);
    const subjects = cluster ? await subjectsIn(cluster, overlay, registry) : [];
    const planned = async (object: KubeObject) =>
      (await planFor(object, cluster!, overlay, registry)).map((forecast) => ({ object, forecast }) satisfies Demand);
    return (await Promise.all(subjects.map(planned))).flat();
  };
  const demands = (await Promise.all(prepared.clusters.map(planCluster))).flat();
  const pools = demands.map(({ forecast }) => forecast);
  const shortages = await hostShortages(demands, overlay, registry, listAfter(prepared.changes, store));
  const unused = prepared.changes.filter((change) => !used.has(titleOf(change.after)) && !isCompanion(change));
  return {
    totals: totalsOf(pools),
    pools,
    notes: [
      ...notes,
      ...unused.flatMap((change) => idleEdits(change, registry, overlay.now())),
      ...shortages,
      ...companionNotes(prepared.changes, store.home),
    ],
    ...(options.objects && {
      objects: overlay.changes.flatMap(({ derived, after }) => (derived && after ? asManifest(after) : [])),
    }),
  };
}
