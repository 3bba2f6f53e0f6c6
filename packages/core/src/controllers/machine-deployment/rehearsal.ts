// Simulates a pool in memory with the controllers' own decisions, assuming that nothing fails. Pure.

import { type Condition, yes } from "../../api/conditions.ts";
import { applyMergePatch } from "../../api/json.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { isDeleting, timestamp } from "../../api/meta.ts";
import { newMachine, scaleSet } from "../machine-set/scale.ts";
import { boundsOf, type Member, rolloutHeldUntil } from "./rollout.ts";
import { planSets } from "./sets.ts";

interface Rehearsal {
  /** The final sets, with the surviving real Machines and the simulated ones. */
  members: Member[];
  /** The real Machines that are deleted, in order. */
  removed: { machine: Machine; set: MachineSet }[];
  created: number;
  peak: number;
}

interface Assumptions {
  now: number;
  /** The names of the Machines that a health check will have replaced. */
  repairs: ReadonlyMap<string, unknown>;
  /** New Machines will never join the cluster. */
  blocked: boolean;
  /** Whether the preflight checks will keep the pool from creating and repairing Machines. */
  isHeld(pool: MachineSet | MachineDeployment): boolean;
}

const AVAILABLE: Condition[] = [{ type: "Available", ...yes("Simulated") }];

const stepOf = (set: MachineSet, machines: readonly Machine[]) =>
  isDeleting(set) ? { create: 0, remove: machines.filter((one) => !isDeleting(one)) } : scaleSet(set, machines);

class Simulation {
  members: Member[];
  readonly removed: Rehearsal["removed"] = [];
  peak: number;
  readonly #real: Set<string>;
  readonly #assumed: Assumptions;
  #created = 0;

  constructor(members: readonly Member[], assumed: Assumptions) {
    this.members = [...members];
    this.peak = this.size;
    this.#real = new Set(members.flatMap(({ machines }) => machines.map(({ metadata }) => metadata.uid)));
    this.#assumed = assumed;
  }

  get size(): number {
    return this.members.reduce((total, { machines }) => total + machines.length, 0);
  }

  get result(): Rehearsal {
    const created = this.members
      .flatMap(({ machines }) => machines)
      .filter(({ metadata }) => !this.#real.has(metadata.uid)).length;
    return { members: this.members, removed: this.removed, created, peak: this.peak };
  }

  resize(deployment: MachineDeployment): void {
    for (const change of planSets(deployment, this.members, this.#assumed.now)) {
      const { machines = [] } = this.members.find(({ set }) => set === change.set) ?? {};
      this.members = this.members.filter(({ set }) => set !== change.set);
      if (change.do !== "delete")
        this.members.push({ set: applyMergePatch(change.set, change.patch) as MachineSet, machines });
    }
  }

  /** Counts creations before deletions, as can happen in a real rollout. Returns whether anything changed. */
  scale(): boolean {
    const steps = this.members.map(({ set, machines }) => {
      const { create, remove } = stepOf(set, machines);
      if (this.#assumed.isHeld(set)) return { set, machines, create: 0, remove };
      const repaired = machines.filter(({ metadata }) => this.#assumed.repairs.has(metadata.name));
      return { set, machines, create, remove: [...remove, ...repaired] };
    });
    const created = steps.reduce((total, { create }) => total + create, 0);
    const before = this.size;
    this.peak = Math.max(this.peak, before + created);
    this.members = steps.map(({ set, machines, create, remove }) => {
      const leaving = new Set(remove);
      for (const machine of leaving) if (this.#real.has(machine.metadata.uid)) this.removed.push({ machine, set });
      const staying = machines.filter((machine) => !leaving.has(machine) && !isDeleting(machine));
      return { set, machines: [...staying, ...Array.from({ length: create }, () => this.#newMachine(set))] };
    });
    return created > 0 || this.size !== before;
  }

  #newMachine(set: MachineSet): Machine {
    const uid = String(this.#created++);
    const { metadata, spec } = newMachine(set, uid);
    const stored = { ...metadata, uid, resourceVersion: "", creationTimestamp: timestamp(this.#assumed.now) };
    return {
      apiVersion: set.apiVersion,
      kind: "Machine",
      metadata: stored,
      spec,
      status: this.#assumed.blocked ? {} : { nodeRef: { name: uid }, conditions: AVAILABLE },
    };
  }
}

export function rehearseSet(member: Member, assumed: Assumptions): Rehearsal {
  const simulation = new Simulation([member], assumed);
  while (simulation.scale());
  return simulation.result;
}

const withoutBounds = (deployment: MachineDeployment) =>
  applyMergePatch(deployment, {
    spec: { rollout: { strategy: { rollingUpdate: { maxSurge: "100%", maxUnavailable: "100%" } } } },
  }) as MachineDeployment;

export function rehearseDeployment(
  deployment: MachineDeployment,
  members: readonly Member[],
  assumed: Assumptions,
): Rehearsal {
  const simulation = new Simulation(members, assumed);
  const step = (desired: MachineDeployment) => {
    // Runs twice, since the room that one set gives up is available to another only in the next reconcile.
    simulation.resize(desired);
    simulation.resize(desired);
    return simulation.scale();
  };
  const rolls = !rolloutHeldUntil(deployment) && !assumed.blocked && !assumed.isHeld(deployment);
  const { most } = boundsOf(deployment);
  while (step(deployment) && !(rolls && simulation.peak >= most));

  // A rolling update has the same result at any pace, so once the peak is known the rest runs without bounds.
  const { peak } = simulation;
  if (rolls) while (step(withoutBounds(deployment)));
  return { ...simulation.result, peak: Math.max(peak, simulation.size) };
}
