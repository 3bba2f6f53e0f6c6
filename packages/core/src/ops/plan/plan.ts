// What applying manifests would do to machines. It writes nothing and calls no cloud.

import { kindOfClone } from "../../api/contract.ts";
import { differences } from "../../api/differences.ts";
import { equal, valueAt } from "../../api/json.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import {
  beside,
  type GroupKind,
  isDeleting,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  titleOf,
  typeOf,
} from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { inPlaceFields, intentOf } from "../../controllers/shared/template.ts";
import { pauseOf } from "../../sdk/context.ts";
import type { Forecast, MachineChange } from "../../sdk/forecast.ts";
import type { Registry } from "../../sdk/registry.ts";
import type { Prepared } from "../apply/prepare.ts";
import {
  byController,
  type ClusterSnapshot,
  factsOf,
  type ObserverOptions,
  observing,
  poolsOf,
} from "../describe/snapshot.ts";
import { foreseeHosted, rollingTemplates } from "./hosted.ts";
import { Overlay, type PlannedChange } from "./overlay.ts";
import { forecastDeployment, forecastSet } from "./pools.ts";

/** For a pool, a control plane or a hand-written Machine. */
export interface PoolPlan extends Forecast, ObjectRef {
  cluster: string;
  kind: string;
  /** How many Machines it has now. */
  current: number;
  notes: string[];
}

export interface Plan {
  totals: Record<"create" | MachineChange["action"], number>;
  /** Only those in which something will happen, or of which there is something to say. */
  pools: PoolPlan[];
  /** Edits that will change no machine. */
  notes: string[];
}

function forecastMachine({ before, after }: PlannedChange): Forecast {
  if (!before) return { create: 1, changes: [], peak: 1 };
  const [was, will] = [(before as Machine).spec, (after as unknown as Machine).spec];
  const causes = differences(inPlaceFields(was), inPlaceFields(will), "spec");
  const idle = was.providerID ? differences(intentOf(was), intentOf(will), "spec").map(({ field }) => field) : [];
  return {
    create: 0,
    changes: causes.length > 0 ? [{ action: "update", machines: [after.metadata.name], causes }] : [],
    peak: 1,
    notes:
      idle.length > 0
        ? [`the edit to ${someOf(idle)} does nothing, as its instance exists: delete the Machine and apply it again`]
        : [],
  };
}

/** An object that has Machines, how many, and what will become of them. */
type Prospect = [object: Manifest | KubeObject, current: number, forecast: Forecast];

async function controlPlaneProspects(
  overlay: Overlay,
  registry: Registry,
  { cluster, machines: all }: ClusterSnapshot,
): Promise<Prospect[]> {
  const ref = cluster.spec.controlPlaneRef;
  const read = (kind: GroupKind, name: string) => overlay.get<KubeObject & Manifest>(kind, beside(cluster, name));
  const controlPlane = ref && (await read({ group: ref.apiGroup, kind: ref.kind }, ref.name));
  if (!controlPlane || registry.refusalOf(controlPlane)) return [];

  const machines = all.filter(isControlPlane);
  const contract = registry.providerOf(typeOf(controlPlane))?.controlPlane;
  if (contract)
    return [
      [controlPlane, machines.length, await contract.forecast({ controlPlane, machines, read, now: overlay.now })],
    ];
  const change = overlay.changeTo(typeOf(controlPlane), controlPlane.metadata);
  const notes =
    change && specChanges(change).length > 0
      ? ["its provider cannot say what this change will do to its Machines"]
      : [];
  return [[controlPlane, machines.length, { create: 0, changes: [], peak: machines.length, notes }]];
}

function poolProspects(snapshot: ClusterSnapshot, registry: Registry, now: number): Prospect[] {
  const machinesOf = byController(snapshot.machines);
  const memberOf = (set: MachineSet) => ({ set, machines: machinesOf(set.metadata.uid) });
  return poolsOf(snapshot)
    .pools.filter(({ pool }) => !isDeleting(pool) && !registry.refusalOf(pool))
    .map(({ pool, sets, machines }) => [
      pool,
      machines.length,
      pool.kind === MachineSet.kind
        ? forecastSet(memberOf(pool), now)
        : forecastDeployment(pool, sets.map(memberOf), now),
    ]);
}

async function planCluster(overlay: Overlay, registry: Registry, snapshot: ClusterSnapshot): Promise<PoolPlan[]> {
  const cluster = factsOf(snapshot);
  const prospects: Prospect[] = [
    ...(await controlPlaneProspects(overlay, registry, snapshot)),
    ...overlay
      .changesIn(Machine, cluster)
      .map((change): Prospect => [change.after, change.before ? 1 : 0, forecastMachine(change)]),
    ...poolProspects(snapshot, registry, overlay.now),
  ];
  return prospects.flatMap(([object, current, { create, changes, peak, notes = [] }]) => {
    const eventful = create + changes.length > 0;
    const pause = eventful ? pauseOf(object, cluster) : undefined;
    const named = {
      cluster: cluster.name,
      kind: object.kind,
      namespace: cluster.namespace,
      name: object.metadata.name,
    };
    const delay = pause ? [`${pause}, so this happens only once the pause ends`] : [];
    return eventful || notes.length > 0
      ? [{ ...named, current, peak, create, changes, notes: [...notes, ...delay] }]
      : [];
  });
}

const specChanges = ({ before, after }: PlannedChange) =>
  differences(valueAt(before, ["spec"]), after.spec, "spec").map(({ field }) => field);

/** Never quotes a value: templates may hold secrets. */
function idleEdit(change: PlannedChange, registry: Registry): string[] {
  const { type, before, after } = change;
  const fields = specChanges(change);
  if (!before || fields.length === 0) return [];
  const edit = `${titleOf(after)}: the edit to ${someOf(fields)}`;
  if (kindOfClone(type.kind) !== type.kind) {
    return [
      `${edit} reaches only Machines that are created later. To replace those that exist, give the template a new name and refer to that, or use "rollout restart"`,
    ];
  }
  const intent = (set: unknown) => intentOf((set as MachineSet).spec.template.spec);
  if (type === MachineSet && !equal(intent(before), intent(after))) {
    return [`${titleOf(after)}: a set replaces no Machine, so its new template reaches only those created later`];
  }
  const launched =
    registry.providerOf(typeOf(after))?.machine?.kind === type && valueAt(before, ["spec", "providerID"]);
  return launched ? [`${edit} does nothing, as its instance exists`] : [];
}

/** The same input and the same store give the same plan. */
export async function planManifests(prepared: Prepared, options: ObserverOptions): Promise<Plan> {
  const { registry } = options;
  const { pools, notes } = await observing(options, async (observer) => {
    const hosted = await foreseeHosted(new Overlay(observer, prepared.changes), registry, prepared.clusters);
    const overlay = new Overlay(observer, [...prepared.changes, ...hosted.changes]);
    const snapshots = await Promise.all(prepared.clusters.map((ref) => overlay.snapshot(ref)));
    const plans = snapshots.map(async (snapshot) => (snapshot ? planCluster(overlay, registry, snapshot) : []));
    const rolling = new Set(await rollingTemplates(overlay, prepared.clusters));
    const edits = prepared.changes.filter(({ after }) => !rolling.has(titleOf(after)));
    return {
      pools: (await Promise.all(plans)).flat().map((plan) => hosted.retell(plan)),
      notes: [...hosted.notes, ...edits.flatMap((change) => idleEdit(change, registry))],
    };
  });
  const totals = { create: 0, replace: 0, update: 0, delete: 0 };
  for (const { create, changes } of pools) {
    totals.create += create;
    for (const { action, machines } of changes) totals[action] += machines.length;
  }
  return { totals, pools, notes };
}
