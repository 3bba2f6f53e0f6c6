// The `forecast` hooks of pools: which Machines are created and deleted, and because of which fields.

import type { Difference } from "../../api/differences.ts";
import { applyMergePatch } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Annotation } from "../../api/names.ts";
import { controllerOf, isDeleting } from "../../api/object.ts";
import { count } from "../../api/words.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { summarizeForecast } from "../../sdk/forecast.ts";
import type { Around, PoolForecast } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { forecastRepairs } from "../health-check/forecast.ts";
import { inPlaceOf } from "../machine-set/scale.ts";
import { isPendingAdoption } from "../shared/adoption.ts";
import { isAdoptable } from "../shared/pool.ts";
import { outdatedBy, setFacts, updatesOf } from "../shared/template.ts";
import { type Rehearsal, rehearseDeployment, rehearseSet } from "./rehearsal.ts";
import { type Member, rolloutHeldUntil } from "./rollout.ts";

type Pool = MachineSet | MachineDeployment;

/** What the health checks and the bootstrap provider add to the pool's own decisions. */
async function assumptionsFor(pool: Pool, read: Read, cluster: Cluster, registry: KindRegistry) {
  const { version, bootstrap } = pool.spec.template.spec;
  const actuator = bootstrap.configRef && registry.providerOf(kindOf(bootstrap.configRef))?.bootstrap;
  const blocker = await actuator?.blocks?.(version, cluster, read);
  return {
    now: read.now(),
    repairs: await forecastRepairs(read, cluster.metadata),
    blocked: blocker !== undefined,
    blocker,
  };
}

const belongsTo = (pool: Pool) => (object: Machine | MachineSet) =>
  controllerOf(object)?.uid === pool.metadata.uid || isAdoptable(pool, object);

/** A Machine that a restore has brought counts as adopted, since it will be. */
async function membersOf(sets: readonly MachineSet[], read: Read, { metadata }: Cluster): Promise<Member[]> {
  const adopted = { metadata: { annotations: { [Annotation.adopted]: "true" } } };
  const all = (await read.list(Machine, metadata)).map((one) =>
    isPendingAdoption(one) ? (applyMergePatch(one, adopted) as Machine) : one,
  );
  return sets.map((set) => ({ set, machines: all.filter(belongsTo(set)) }));
}

const deletionOf = ({ metadata: { name, deletionTimestamp: to } }: MachineSet) =>
  to && { field: `MachineSet ${name}: metadata.deletionTimestamp`, from: undefined, to };

function forecastOf(
  [before, pool]: [Pool | undefined, Pool],
  members: readonly Member[],
  { repairs, blocker }: Awaited<ReturnType<typeof assumptionsFor>>,
  rehearsal: Rehearsal,
  outdated: (set: MachineSet) => Difference[],
): PoolForecast {
  const all = members.flatMap(({ machines }) => machines);
  const real = new Set(all.filter((machine) => !isDeleting(machine)));
  const removed = rehearsal.removed.map(({ machine, set }) => {
    const { name } = machine.metadata;
    const [causes, other] = [outdated(set), repairs.get(name) ?? deletionOf(set)];
    return { name, causes: causes.length === 0 && other ? [other] : causes };
  });
  const size = { current: real.size, before: before && desiredReplicas(before), after: desiredReplicas(pool) };
  const { create, changes, peak } = summarizeForecast({ ...rehearsal, removed, size });
  const isReal = (machine: Machine) => real.has(machine);
  const updates = rehearsal.members.flatMap(({ set, machines }) =>
    updatesOf(machines.filter(isReal), inPlaceOf(set), "spec.template"),
  );
  const notes =
    blocker && rehearsal.created > 0 ? [`its new Machines will not join, so it gets no further. ${blocker}`] : [];
  return { current: real.size, create, changes: [...changes, ...updates], peak, notes };
}

export async function forecastSet(
  set: MachineSet,
  read: Read,
  { before, cluster }: Around<MachineSet>,
  registry: KindRegistry,
) {
  if ((await read.list(MachineDeployment, cluster.metadata)).some((owner) => belongsTo(owner)(set))) return undefined;
  const members = await membersOf([set], read, cluster);
  const assumed = await assumptionsFor(set, read, cluster, registry);
  return forecastOf([before, set], members, assumed, rehearseSet(members[0]!, assumed), () => []);
}

export async function forecastDeployment(
  deployment: MachineDeployment,
  read: Read,
  { before, cluster }: Around<MachineDeployment>,
  registry: KindRegistry,
): Promise<PoolForecast> {
  const sets = (await read.list(MachineSet, cluster.metadata)).filter(belongsTo(deployment));
  const members = await membersOf(sets, read, cluster);
  const assumed = await assumptionsFor(deployment, read, cluster, registry);
  const outdated = (set: MachineSet) => outdatedBy(setFacts(set), deployment.spec, assumed.now);
  const rehearsal = rehearseDeployment(deployment, members, assumed);
  const forecast = forecastOf([before, deployment], members, assumed, rehearsal, outdated);
  const kept = rehearsal.members.filter(({ set }) => outdated(set).length > 0).flatMap(({ machines }) => machines);
  const [until, restart] = [rolloutHeldUntil(deployment), deployment.spec.rollout?.after ?? ""];
  if (kept.length > 0 && until)
    forecast.notes?.push(`${count(kept.length, "outdated Machine")} will stay until ${until}`);
  if (Date.parse(restart) > assumed.now) forecast.notes?.push(`every Machine will be replaced at ${restart}`);
  return forecast;
}
