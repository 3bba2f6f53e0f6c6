// What the operator has put beyond any manager's reach. Only the operator's own writes count: whatever a manager
// loses is a broken promise.

import { Annotation, Cluster, isDeleting, type KubeObject, Label, Machine, MachineSet } from "@ironherd/core";
import { IPAddressClaim } from "@ironherd/core/provider";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { isOfControlPlane } from "./manifests.ts";
import { type Edit, Site, USER } from "./site.ts";
import type { World } from "./world.ts";

export const isInfrastructure = ({ kind }: KubeObject) =>
  kind === SimulatedMachine.kind || kind === SimulatedCluster.kind;

const titleOf = ({ kind, metadata }: KubeObject) => `${kind} ${metadata.name}`;

const ownerOf = (object?: KubeObject) => object?.metadata.ownerReferences?.find(({ controller }) => controller)?.name;

export const namesItsPool = ({ metadata: { labels = {} } }: KubeObject) =>
  Label.setName in labels || Label.controlPlaneName in labels;

const isClaimable = (machine: KubeObject) => ownerOf(machine) !== undefined || namesItsPool(machine);

const mentions = (part: unknown, identity: string) => JSON.stringify(part ?? {}).includes(identity);

export class Losses {
  /** The identities of instances and networks that no object can answer for. `orphans` must report them. */
  readonly identities = new Set<string | undefined>();
  /** The names of Machines that went without their InfraMachine's deletion, or whose InfraMachine went that way. */
  readonly machines = new Set<string>();
  /** The names of MachineSets that went without deleting their Machines. */
  readonly sets = new Set<string>();
  /** The names of Machines that no owner can take back. */
  readonly unowned = new Set<string>();
  /** The cluster cannot come to rest again, and is only fit to be deleted. */
  ruined = false;
  /** The Cluster went without deleting its members. */
  cluster = false;
  readonly #world: World;
  /** The identity that each infrastructure object was last given, by kind and name. */
  readonly #given = new Map<string, string>();
  /** By kind and name, which a move keeps: the operator has taken its finalizers, and nobody has put them back. */
  readonly #withoutFinalizers = new Set<string>();
  /** By UID: the operator has taken its status, or restored it without one, and no status has named its identity since. */
  readonly #withoutStatus = new Set<string>();
  /** By UID: the operator has taken its record during a launch, before the status had a copy, and it is not back. */
  readonly #withoutRecord = new Set<string>();
  /** Machines from which the operator has taken the owner, by name, and that owner's name. */
  readonly #withoutOwner = new Map<string, { machine: KubeObject; owner: string }>();

  constructor(world: World) {
    this.#world = world;
  }

  /** The identity whose resources the object keeps from being leaked, if it does. */
  heldBy(object: KubeObject): string | undefined {
    const { finalizers, annotations } = object.metadata;
    if (!finalizers && !this.#withoutFinalizers.has(titleOf(object))) return undefined;
    return annotations?.[Annotation.identity] ?? this.#given.get(titleOf(object));
  }

  hear({ by, before, after }: Edit): void {
    this.#hearOwners(by, before, after);
    const object = (after ?? before)!;
    const { uid, finalizers, annotations } = object.metadata;
    const identity = annotations?.[Annotation.identity];
    if (by !== USER && identity && isInfrastructure(object)) this.#given.set(titleOf(object), identity);
    if (!after && by === USER) this.lose(object);
    else if (!after && !finalizers && this.#withoutRecord.has(uid))
      this.#giveUp(object, this.#given.get(titleOf(object)));
    if (!after) return;

    if (finalizers) this.#withoutFinalizers.delete(titleOf(object));
    else if (by === USER && before?.metadata.finalizers) this.#withoutFinalizers.add(titleOf(object));
    const given = this.#given.get(titleOf(object));
    if (!isInfrastructure(object) || given === undefined) return;
    if (mentions(after, given)) this.#withoutRecord.delete(uid);
    else if (by === USER && mentions(before, given)) this.#withoutRecord.add(uid);
    const { status } = after as { status?: unknown };
    if (mentions(status, given)) this.#withoutStatus.delete(uid);
    else if (by === USER && !status) this.#withoutStatus.add(uid);
    // Neither the metadata nor the status says any longer what the object has made.
    if (by === USER && this.#withoutStatus.has(uid) && !mentions(after, given)) this.#giveUp(object, given);
  }

  /** The object is gone, and no manager has let it go. */
  lose(object: KubeObject): void {
    const { name } = object.metadata;
    if (isInfrastructure(object)) this.#giveUp(object, this.#given.get(titleOf(object)));
    if (object.kind === Machine.kind || object.kind === SimulatedMachine.kind) {
      this.machines.add(name);
      this.ruined ||= isOfControlPlane(name);
    }
    if (object.kind === MachineSet.kind) this.sets.add(name);
    if (object.kind === SimulatedCluster.kind) this.ruined = true;
    if (object.kind === Cluster.kind) this.ruined = this.cluster = true;
  }

  /** Whether this Machine's address is claimed for an InfraMachine that was lost, which keeps another from launching. */
  blocks(site: Site, machine: string): boolean {
    return this.identities.has(site.get(IPAddressClaim, `${machine}-lan`)?.metadata.labels?.[Label.claimant] ?? "");
  }

  disown({ metadata: { name } }: KubeObject): void {
    this.unowned.add(name);
    this.ruined ||= isOfControlPlane(name);
  }

  /** A MachineSet that is being deleted adopts nothing, as in Kubernetes. */
  #hearOwners(by: string, before: KubeObject | undefined, after: KubeObject | undefined): void {
    if (after?.kind === Machine.kind) {
      if (by === USER && before && isClaimable(before) && !isClaimable(after)) this.disown(after);
      // A restore brings a Machine without its owner.
      const owner = before ? ownerOf(before) : after.metadata.labels?.[Label.setName];
      if (ownerOf(after)) this.#withoutOwner.delete(after.metadata.name);
      else if (by === USER && owner) this.#withoutOwner.set(after.metadata.name, { machine: after, owner });
    }
    if (after || before?.kind !== MachineSet.kind || !isDeleting(before)) return;
    for (const { machine, owner } of this.#withoutOwner.values())
      if (owner === before.metadata.name) this.disown(machine);
  }

  #giveUp(object: KubeObject, identity: string | undefined): void {
    if (identity === undefined) return;
    this.identities.add(identity);
    this.#world.timeline.note(USER, `has lost the record of ${titleOf(object)} (${identity})`);
  }
}
