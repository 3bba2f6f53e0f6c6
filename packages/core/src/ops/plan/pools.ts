// Puts a rehearsal into words: which Machines, and because of which fields. Pure.

import { type Difference, differences } from "../../api/differences.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { byName, isDeleting } from "../../api/object.ts";
import { count } from "../../api/words.ts";
import { type Member, rolloutHeldUntil } from "../../controllers/machine-deployment/rollout.ts";
import { machineMetadata } from "../../controllers/machine-set/scale.ts";
import { inherited, picking } from "../../controllers/shared/propagation.ts";
import { inPlaceFields, outdatedBy, setFacts } from "../../controllers/shared/template.ts";
import type { Forecast, MachineChange } from "../../sdk/forecast.ts";
import { type Rehearsal, rehearseDeployment, rehearseSet } from "./rehearsal.ts";

interface Fate {
  action: MachineChange["action"];
  machine: Machine;
  causes: Difference[];
}

function grouped(fates: readonly Fate[]): MachineChange[] {
  const groups = new Map<string, MachineChange>();
  for (const { action, machine, causes } of fates.toSorted((a, b) => byName(a.machine, b.machine))) {
    const key = JSON.stringify([action, causes]);
    const group = groups.get(key) ?? { action, machines: [], causes };
    groups.set(key, group);
    group.machines.push(machine.metadata.name);
  }
  return [...groups.values()];
}

function inPlaceChanges(machine: Machine, set: MachineSet): Difference[] {
  const [wanted, earlier] = [machineMetadata(set), inherited(machine)];
  const ours = (part: "labels" | "annotations") =>
    picking(machine.metadata[part], (key) => key in { ...wanted[part], ...earlier[part] });
  return [
    ...differences({ labels: ours("labels"), annotations: ours("annotations") }, wanted, "spec.template.metadata"),
    ...differences(inPlaceFields(machine.spec), inPlaceFields(set.spec.template.spec), "spec.template.spec"),
  ];
}

function forecastOf(
  pool: MachineSet | MachineDeployment,
  members: readonly Member[],
  rehearsal: Rehearsal,
  outdated: (set: MachineSet) => Difference[],
): Forecast {
  const { removed, created, peak } = rehearsal;
  const real = new Set(members.flatMap(({ machines }) => machines).filter((machine) => !isDeleting(machine)));
  const shrinking = [{ field: "spec.replicas", from: real.size, to: desiredReplicas(pool) }];
  // Where a pool shrinks while it rolls, the first to go are those that nothing replaces.
  const replaced = new Set(
    removed
      .filter(({ set }) => outdated(set).length > 0)
      .toReversed()
      .slice(0, created),
  );
  const leaving = removed.map((entry): Fate =>
    replaced.has(entry)
      ? { action: "replace", machine: entry.machine, causes: outdated(entry.set) }
      : { action: "delete", machine: entry.machine, causes: shrinking },
  );
  const updated = rehearsal.members.flatMap(({ set, machines }) =>
    machines
      .filter((machine) => real.has(machine))
      .map((machine): Fate => ({ action: "update", machine, causes: inPlaceChanges(machine, set) })),
  );
  return {
    create: created - replaced.size,
    changes: grouped([...leaving, ...updated.filter(({ causes }) => causes.length > 0)]),
    peak,
  };
}

export const forecastSet = (member: Member, now: number) =>
  forecastOf(member.set, [member], rehearseSet(member, now), () => []);

export function forecastDeployment(deployment: MachineDeployment, members: readonly Member[], now: number): Forecast {
  const { rollout } = deployment.spec;
  const outdated = (set: MachineSet) => outdatedBy(setFacts(set), deployment.spec, now);
  const rehearsal = rehearseDeployment(deployment, members, now);
  const kept = rehearsal.members
    .filter(({ set }) => outdated(set).length > 0)
    .flatMap(({ machines }) => machines).length;
  const until = rolloutHeldUntil(deployment);
  const notes = [
    ...(kept > 0 && until ? [`${count(kept, "outdated Machine")} will stay until ${until}`] : []),
    ...(Date.parse(rollout?.after ?? "") > now ? [`every Machine will be replaced at ${rollout?.after}`] : []),
  ];
  return { ...forecastOf(deployment, members, rehearsal, outdated), notes };
}
