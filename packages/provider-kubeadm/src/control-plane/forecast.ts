// Plays the control plane's own decisions forward, in a world where nothing fails.

import {
  createdAt,
  type Difference,
  differences,
  type Forecast,
  type ForecastInput,
  isDeleting,
  type Machine,
  type MachineChange,
} from "@ironherd/core/provider";
import { type ControlPlaneSpec, KubeadmControlPlane, maxSurgeOf } from "../api/kinds.ts";
import { prune } from "../api/prune.ts";
import { incompatibility, outdatedBy } from "./intent.ts";
import { nextStep, type Replica, type Situation } from "./next-step.ts";
import { replicaOf } from "./replicas.ts";

function rehearse(start: Omit<Situation, "initialized" | "etcd">) {
  let { replicas } = start;
  const removed: Replica[] = [];
  for (let created = 0, peak = 0; ;) {
    peak = Math.max(peak, replicas.length);
    const step = nextStep({ ...start, replicas, initialized: replicas.length > 0, etcd: "elsewhere" });
    if (step.do === "create") replicas = [...replicas, { name: `new-${created++}`, failureDomain: step.failureDomain }];
    else if (step.do === "delete") {
      removed.push(step.replica);
      replicas = replicas.filter((replica) => replica !== step.replica);
    } else return { created, removed, peak };
  }
}

/** What reaches a Machine without replacing it. Of its labels and annotations, only the declared ones are compared. */
function inPlaceChanges(
  { machineTemplate: { metadata = {}, spec } }: ControlPlaneSpec,
  machine: Machine,
): Difference[] {
  const fields = ({ deletion, readinessGates, taints }: typeof spec) => prune({ deletion, readinessGates, taints });
  const marks = (["labels", "annotations"] as const).flatMap((part) =>
    Object.entries(metadata[part] ?? {}).flatMap(([key, value]) =>
      differences(machine.metadata[part]?.[key], value, `spec.machineTemplate.metadata.${part}.${key}`),
    ),
  );
  return [...marks, ...differences(fields(machine.spec), fields(spec), "spec.machineTemplate.spec")];
}

export async function forecast({ controlPlane, machines: all, now }: ForecastInput): Promise<Forecast> {
  const spec = KubeadmControlPlane.spec.parse(controlPlane.spec);
  const machines = all.filter((machine) => !isDeleting(machine)).toSorted((a, b) => createdAt(a) - createdAt(b));
  const refusal = incompatibility(spec, all);
  const { created, removed, peak } = rehearse({
    desired: spec.replicas,
    maxSurge: maxSurgeOf(spec),
    replicas: machines.map((machine) => ({
      ...replicaOf(spec, machine, now),
      sick: false,
      ...(refusal && { outdated: false }),
    })),
    failureDomains: [...new Set(machines.flatMap((machine) => machine.spec.failureDomain ?? []))],
  });
  // Where it shrinks while it rolls, the first to go are those that nothing replaces.
  const replaced = removed
    .filter(({ outdated }) => outdated)
    .toReversed()
    .slice(0, created);
  const changes = new Map<string, MachineChange>();
  for (const machine of machines) {
    const replica = removed.find(({ name }) => name === machine.metadata.name);
    const fate = !replica
      ? { action: "update" as const, causes: inPlaceChanges(spec, machine) }
      : replaced.includes(replica)
        ? { action: "replace" as const, causes: outdatedBy(spec, machine, now) }
        : { action: "delete" as const, causes: [{ field: "spec.replicas", from: machines.length, to: spec.replicas }] };
    if (fate.causes.length === 0) continue;
    const key = JSON.stringify(fate);
    changes.set(key, { ...fate, machines: [...(changes.get(key)?.machines ?? []), machine.metadata.name].toSorted() });
  }
  return {
    create: created - replaced.length,
    changes: [...changes.values()],
    peak,
    notes: refusal ? [`the Machines stay as they were made: ${refusal}`] : [],
  };
}
