// How large each of a deployment's sets should be now. Pure: the controller and `plan` both run it.

import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Annotation, annotationOf, hasAnnotation, isDeleting, oldestFirst } from "../../api/meta.ts";
import { resolveCount } from "../../api/schema.ts";
import { deletionOrder, hasDeleteAnnotation } from "../machine-set/scale.ts";
import { isAvailable } from "../shared/machine-counts.ts";
import { outdatedBy, setFacts } from "../shared/template.ts";

export interface Member {
  set: MachineSet;
  machines: readonly Machine[];
}

export const replacesOnDelete = ({ spec }: MachineDeployment) => spec.rollout?.strategy?.type === "OnDelete";

/** If the deployment keeps its outdated Machines until the user acts, returns what the user must do. */
export function rolloutHeldUntil(deployment: MachineDeployment): string | undefined {
  if (deployment.spec.paused) return "the rollout is resumed";
  return replacesOnDelete(deployment) ? "someone deletes them: the strategy is OnDelete" : undefined;
}

export function boundsOf(deployment: MachineDeployment) {
  const replicas = desiredReplicas(deployment);
  if (replacesOnDelete(deployment)) return { replicas, most: replicas, leastAvailable: replicas };
  const { maxSurge = 1, maxUnavailable = 0 } = deployment.spec.rollout?.strategy?.rollingUpdate ?? {};
  const surge = resolveCount(maxSurge, replicas, Math.ceil);
  // With no room on either side, a rollout could never take a step.
  const unavailable = resolveCount(maxUnavailable, replicas, Math.floor) || Number(surge === 0);
  return { replicas, most: replicas + surge, leastAvailable: Math.max(0, replicas - unavailable) };
}

const wasAdopted = ({ set }: Member) => Number(hasAnnotation(set, Annotation.adopted));

/** Returns the up-to-date set. Among several, it prefers the largest, then a restored one, then the oldest. */
export function currentMember(deployment: MachineDeployment, members: readonly Member[], now: number) {
  return members
    .filter(({ set }) => !isDeleting(set) && outdatedBy(setFacts(set), deployment.spec, now).length === 0)
    .toSorted(
      (a, b) =>
        desiredReplicas(b.set) - desiredReplicas(a.set) || wasAdopted(b) - wasAdopted(a) || oldestFirst(a.set, b.set),
    )[0];
}

/** One set while its size is being decided. It knows which Machines a smaller size would cost. */
class Sizing {
  size: number;
  readonly member: Member;
  readonly #lastToGo: Machine[];

  constructor(member: Member) {
    this.member = member;
    this.size = isDeleting(member.set) ? 0 : desiredReplicas(member.set);
    this.#lastToGo = deletionOrder(member.set, member.machines).toReversed();
  }

  get staying(): Machine[] {
    return this.#lastToGo.slice(0, this.size).filter((machine) => !isDeleting(machine));
  }

  get available(): number {
    return this.staying.filter(isAvailable).length;
  }

  /** Machines that are still being deleted count against the surge limit too. */
  get footprint(): number {
    return Math.max(this.size, this.member.machines.length);
  }

  get nextToGo(): Machine | undefined {
    return this.#lastToGo[this.size - 1];
  }

  /** Growing now would undo a scale-down that was meant for a Machine with the delete annotation. */
  get hasPendingDeletion(): boolean {
    return this.#lastToGo.slice(this.size).some((machine) => hasDeleteAnnotation(machine) && !isDeleting(machine));
  }

  shrink(most: number): number {
    const by = Math.max(0, Math.min(most, this.size));
    this.size -= by;
    return by;
  }
}

const sum = (sizings: readonly Sizing[], of: (sizing: Sizing) => number) =>
  sizings.reduce((total, one) => total + of(one), 0);
const totalSize = (sizings: readonly Sizing[]) => sum(sizings, ({ size }) => size);

/** When replicas are lowered, shrinks the sets whose Machines have the delete annotation first. */
function shrinkAnnotated(all: readonly Sizing[], replicas: number): void {
  let taken = 0;
  for (const sizing of all) {
    const lowered = Number(annotationOf(sizing.member.set, Annotation.desiredReplicas) ?? replicas) - replicas;
    const annotated = sizing.staying.filter(hasDeleteAnnotation).length;
    if (annotated === 0 || !(lowered > taken)) continue;
    const vacant = sizing.size - sizing.staying.length;
    const by = Math.min(annotated, lowered - taken);
    sizing.shrink(vacant + by);
    taken += by;
  }
}

function shrinkTo(sizings: readonly Sizing[], most: number): void {
  let excess = totalSize(sizings) - most;
  for (const sizing of sizings) excess -= sizing.shrink(excess);
}

/** Shrinks the old sets as far as availability allows: unavailable Machines first, then the oldest sets. */
function retire(old: readonly Sizing[], current: Sizing, leastAvailable: number): void {
  // Only available new Machines count, so a broken template cannot cause the old Machines' deletion.
  let allowance = totalSize(old) + current.available - leastAvailable;
  let spare = sum([...old, current], ({ available }) => available) - leastAvailable;
  for (const mayCostAvailability of [false, true]) {
    for (const sizing of old) {
      while (sizing.size > 0 && allowance > 0) {
        const costly = sizing.nextToGo !== undefined && isAvailable(sizing.nextToGo);
        if (costly && !(mayCostAvailability && spare > 0)) break;
        spare -= Number(costly);
        allowance -= sizing.shrink(1);
      }
    }
  }
}

/** The size for each set. `current` is the one that may grow. */
export function sizeSets(deployment: MachineDeployment, current: Member, others: readonly Member[]) {
  const { replicas, most, leastAvailable } = boundsOf(deployment);
  const target = new Sizing(current);
  const old = others.toSorted((a, b) => oldestFirst(a.set, b.set)).map((member) => new Sizing(member));
  const all = [...old, target];
  const { paused } = deployment.spec;

  shrinkAnnotated(all, replicas);
  target.shrink(target.size - replicas);
  if (paused) shrinkTo(all, totalSize(old) > 0 ? most : replicas);
  else if (replacesOnDelete(deployment)) {
    for (const sizing of old) sizing.size = sizing.staying.length;
    shrinkTo(all, replicas);
  } else retire(old, target, leastAvailable);

  const room = paused ? replicas - totalSize(all) : most - sum(old, ({ footprint }) => footprint) - target.size;
  if (!target.hasPendingDeletion) target.size += Math.max(0, Math.min(room, replicas - target.size));
  return new Map(all.map(({ member, size }) => [member, size]));
}
