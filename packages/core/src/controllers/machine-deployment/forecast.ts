// The `forecast` hook of pools: which Machines are created and deleted, and because of which fields.

import { applyMergePatch } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Annotation, controllerOf, isDeleting } from "../../api/meta.ts";
import { count } from "../../api/words.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { summarizeForecast } from "../../sdk/forecast.ts";
import type { Around } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { forecastRepairs } from "../health-check/forecast.ts";
import { inPlaceOf } from "../machine-set/scale.ts";
import { isPendingAdoption } from "../shared/adoption.ts";
import { isAdoptable } from "../shared/pool.ts";
import { outdatedBy, setFacts, updatesOf } from "../shared/template.ts";
import { forecastPreflight } from "./preflight.ts";
import { rehearseDeployment, rehearseSet } from "./rehearsal.ts";
import { type Member, rolloutHeldUntil } from "./rollout.ts";

type Pool = MachineSet | MachineDeployment;

const isDeployment = (pool: Pool): pool is MachineDeployment => pool.kind === MachineDeployment.kind;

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

function notesOn(deployment: MachineDeployment, outdated: number, now: number): string[] {
  const [until, restart] = [rolloutHeldUntil(deployment), deployment.spec.rollout?.after ?? ""];
  return [
    ...(outdated > 0 && until ? [`${count(outdated, "outdated Machine")} will stay until ${until}`] : []),
    ...(Date.parse(restart) > now ? [`every Machine will be replaced at ${restart}`] : []),
  ];
}

function preflightNotes({ now, later }: { now?: string; later?: string }, created: number): string[] {
  if (later) return [`creation and repair ${now ? "are" : "will later be"} held. ${later}`];
  return now && created > 0 ? [`its new Machines come only once the control plane has finished. ${now}`] : [];
}

/** Undefined for a set that is part of a deployment's forecast. */
export async function forecastPool(pool: Pool, read: Read, { before, cluster }: Around<Pool>, registry: KindRegistry) {
  const owners = isDeployment(pool) ? [] : await read.list(MachineDeployment, cluster.metadata);
  if (owners.some((owner) => belongsTo(owner)(pool))) return undefined;
  const sets = isDeployment(pool) ? (await read.list(MachineSet, cluster.metadata)).filter(belongsTo(pool)) : [pool];
  const members = await membersOf(sets, read, cluster);

  const { version, bootstrap } = pool.spec.template.spec;
  const actuator = bootstrap.configRef && registry.providerOf(kindOf(bootstrap.configRef))?.bootstrap;
  const blocker = await actuator?.blocks?.(version, cluster, read);
  const [now, repairs] = [read.now(), await forecastRepairs(read, cluster.metadata)];
  const failuresOf = await forecastPreflight([pool, ...sets], read, cluster, registry);
  const isHeld = (one: Pool) => Object.values(failuresOf(one)).every(Boolean);
  const assumed = { now, repairs, blocked: blocker !== undefined, isHeld };
  const rehearsal = isDeployment(pool) ? rehearseDeployment(pool, members, assumed) : rehearseSet(members[0]!, assumed);

  const outdated = (set: MachineSet) => (isDeployment(pool) ? outdatedBy(setFacts(set), pool.spec, now) : []);
  const removed = rehearsal.removed.map(({ machine, set }) => {
    const { name } = machine.metadata;
    const [causes, other] = [outdated(set), repairs.get(name) ?? deletionOf(set)];
    return { name, causes: causes.length === 0 && other ? [other] : causes };
  });
  const real = new Set(members.flatMap(({ machines }) => machines).filter((machine) => !isDeleting(machine)));
  const size = { current: real.size, before: before && desiredReplicas(before), after: desiredReplicas(pool) };
  const { create, changes, peak } = summarizeForecast({ ...rehearsal, removed, size });
  const isReal = (machine: Machine) => real.has(machine);
  const updates = rehearsal.members.flatMap(({ set, machines }) =>
    updatesOf(machines.filter(isReal), inPlaceOf(set), "spec.template"),
  );
  const kept = rehearsal.members.filter(({ set }) => outdated(set).length > 0).flatMap(({ machines }) => machines);
  const notes = [
    ...preflightNotes(failuresOf(pool), rehearsal.created),
    ...(blocker && rehearsal.created > 0 ? [`its new Machines will not join, so it gets no further. ${blocker}`] : []),
    ...(isDeployment(pool) ? notesOn(pool, kept.length, now) : []),
  ];
  return { current: real.size, create, changes: [...changes, ...updates], peak, notes };
}
