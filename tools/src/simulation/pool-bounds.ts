import {
  Annotation,
  isDeleting,
  isTrue,
  type KubeObject,
  Machine,
  MachineDeployment,
  MachineSet,
} from "@ironherd/core";
import { namesItsPool } from "./losses.ts";
import type { Style } from "./manifests.ts";
import { type Edit, type Site, USER } from "./site.ts";
import type { World } from "./world.ts";

const isAvailable = (machine: Machine) => isTrue(machine, "Available") && !isDeleting(machine);

/** By name, since labels can be stripped. */
const inPool = (name: string) => (object: KubeObject) => object.metadata.name.startsWith(`${name}-`);

export const machinesOf = (site: Site, pool: string): Machine[] => site.all(Machine).filter(inPool(pool));

/** The pool is what its user has declared, and its controller knows that. */
export function isAtRest(site: Site, style: Style, name: string): boolean {
  const pool = site.get(style.pool, name) as MachineDeployment | undefined;
  const deployment = site.get(MachineDeployment, name);
  if (!pool || !deployment || isDeleting(pool) || pool.status?.observedGeneration !== pool.metadata.generation)
    return false;
  const { metadata, spec, status } = deployment;
  const { replicas, version, drainSeconds } = style.desiredOf(pool);
  const [set, ...others] = site.all(MachineSet).filter(inPool(metadata.name));
  const machines = machinesOf(site, metadata.name);
  return (
    !metadata.deletionTimestamp &&
    spec.replicas === replicas &&
    spec.template.spec.version === version &&
    status?.observedGeneration === metadata.generation &&
    others.length === 0 &&
    set?.metadata.labels !== undefined &&
    set?.spec.template.spec.version === spec.template.spec.version &&
    set?.metadata.annotations?.[Annotation.rolloutAfter] === spec.rollout?.after &&
    set?.status?.observedGeneration === set?.metadata.generation &&
    set?.spec.replicas === spec.replicas &&
    machines.length === spec.replicas &&
    machines.every((machine) => machine.spec.deletion?.nodeDrainTimeoutSeconds === drainSeconds) &&
    machines.every((machine) => isAvailable(machine) && machine.spec.version === spec.template.spec.version)
  );
}

/** No set adopts a Machine that has lost its owner, if it has lost its labels too or is being deleted. */
const isUncounted = (machine: KubeObject) =>
  !machine.metadata.ownerReferences?.some(({ controller }) => controller) &&
  (isDeleting(machine) || !namesItsPool(machine));

/**
 * Holds one pool to its surge and its availability. A controller may act on any size that was declared since
 * the pool was last at rest, as its watch may lag.
 */
export class PoolBounds {
  readonly #world: World;
  readonly #name: string;
  readonly #deservesRepair: (machine: Machine) => boolean;
  #most = 0;
  /** Machines that the pool cannot count, and so makes up for, whatever its size. */
  #uncounted = 0;
  #leastAvailable = 0;
  /** Nothing has been asked of it since it was at rest. */
  #untouched = false;
  #desired: string | undefined;
  #awaitsStraggler = false;

  constructor(world: World, name: string, deservesRepair: (machine: Machine) => boolean) {
    this.#world = world;
    this.#name = name;
    this.#deservesRepair = deservesRepair;
  }

  hear(edit: Edit): void {
    const { site, by, before, after } = edit;
    const { style } = this.#world;
    const object = (after ?? before)!;
    const isMember = object.kind === Machine.kind && inPool(this.#name)(object);
    if (by !== USER && isMember) this.#check(edit);
    if (by === USER) this.#hearUser(edit, isMember);

    if (object.kind !== style.pool.kind || !isAtRest(site, style, this.#name) || !this.#isSteady(site)) return;
    if (this.#awaitsStraggler) return;
    this.#most = this.#uncounted = 0;
    this.#leastAvailable = Infinity;
    this.#allow(object);
    this.#untouched = true;
  }

  /** A restore brings no status, and so no availability. A Machine that comes very late will have been made up for. */
  restoring(late: boolean, unowned = 0): void {
    // The pool does not count the Machines that it cannot take back, and so makes others.
    this.#uncounted += unowned;
    if (unowned > 0) this.#untouched = false;
    this.#leastAvailable = 0;
    this.#awaitsStraggler = late;
    if (late) this.#untouched = false;
  }

  /** An edit that leaves the pool's spec as it was asks for nothing. */
  #hearUser({ site, before, after }: Edit, isMember: boolean): void {
    const { kind, metadata } = (after ?? before)!;
    const { style } = this.#world;
    // A set that is being deleted adopts nothing, so the pool does not count the Machines that have lost their owner.
    if (site.all(MachineSet).some(isDeleting) && (isMember || kind === MachineSet.kind))
      this.#uncounted += machinesOf(site, this.#name).filter((one) => !one.metadata.ownerReferences).length;
    if (isMember && before && after && !isUncounted(before) && isUncounted(after)) this.#uncounted++;
    if (after && isDeleting(after)) return this.#excuse();
    if (after && kind === style.pool.kind) {
      const desired = JSON.stringify(style.desiredOf(after));
      // The last edit may have gone to a copy that a move had left behind.
      const differs = desired !== this.#desired || (before && desired !== JSON.stringify(style.desiredOf(before)));
      if (differs || !(before || metadata.finalizers)) this.#allow(after);
      this.#desired = desired;
    }
    const lostItsStatus =
      isMember && before && after && isAvailable(before as Machine) && !isAvailable(after as Machine);
    if (lostItsStatus) this.#leastAvailable = 0;
    if (after || !/^(Machine|MachineSet|MachineDeployment|NodePool|SimulatedMachine|Cluster)$/.test(kind)) return;
    this.#excuse();
    // An owner that was removed by force no longer counts the Machines that are leaving after it.
    if (!isMember && kind !== "SimulatedMachine") this.#uncounted += machinesOf(site, this.#name).length;
  }

  /** Neither on its way out, nor a copy that a move may yet discard. */
  #isSteady(site: Site): boolean {
    return site.everything().every(({ kind, metadata }) => {
      return !metadata.annotations?.[Annotation.move] && !(kind.endsWith("Cluster") && metadata.deletionTimestamp);
    });
  }

  #allow(pool: KubeObject): void {
    const { replicas, maxSurge, maxUnavailable } = this.#world.style.desiredOf(pool);
    this.#most = Math.max(this.#most, replicas + maxSurge);
    this.#leastAvailable = Math.min(this.#leastAvailable, replicas - maxUnavailable);
    this.#untouched = false;
  }

  /** Availability has fallen for a reason that is not the rollout's. */
  #excuse(): void {
    this.#leastAvailable = 0;
    this.#untouched = false;
  }

  #check({ site, by, ...versions }: Edit): void {
    const { before, after } = versions as { before?: Machine; after?: Machine };
    if (!after) return;
    const { name, annotations, finalizers } = after.metadata;
    const machines = machinesOf(site, this.#name);
    const created = !before && !annotations?.[Annotation.move];
    // A move takes the finalizers off what it erases.
    const deleted = before && !isDeleting(before) && isDeleting(after) && finalizers && before.metadata.finalizers;
    const violate = (detail: string) => this.#world.violate("rollout bounds", `${by} ${detail}`);

    if (deleted && this.#deservesRepair(after)) return this.#excuse();
    if ((created || deleted) && this.#untouched)
      violate(`${created ? "created" : "deleted"} ${name} although nobody had asked for a change`);
    const most = this.#most + this.#uncounted;
    if (created && machines.length > most)
      violate(`created ${name}, which makes ${machines.length} Machines where ${most} are allowed`);
    if (!before || !isAvailable(before) || isAvailable(after)) return;
    const available = machines.filter(isAvailable).length;
    if (!deleted) this.#excuse();
    else if (available < this.#leastAvailable)
      violate(`deleted ${name}, which leaves ${available} available where ${this.#leastAvailable} are needed`);
  }
}
