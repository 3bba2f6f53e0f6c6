// What must hold at every step. Each check runs at the write or call that could break it.

import { Cluster, conditionOf, isDeleting, type KubeObject, Label, Machine, type Manager } from "@ironherd/core";
import { Annotation, MachineDeployment } from "@ironherd/core/provider";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { type Cloud, isAlive, type Server } from "./cloud.ts";
import { ControlPlaneBounds } from "./control-plane.ts";
import { isInfrastructure, Losses, namesItsPool } from "./losses.ts";
import { CLUSTER, POOL, UNREADY_SECONDS } from "./manifests.ts";
import { Plans } from "./plans.ts";
import { PoolBounds } from "./pool-bounds.ts";
import type { Process } from "./process.ts";
import { type Edit, type Site, USER } from "./site.ts";
import type { Sites } from "./sites.ts";
import type { World } from "./world.ts";

const providerIDOf = (object: KubeObject | undefined) => (object as Machine | undefined)?.spec?.providerID;

const isToBeRepaired = (object: KubeObject | undefined) =>
  object?.kind === Machine.kind && conditionOf(object as Machine, "OwnerRemediated")?.status === "False";

/** How long a manager that was frozen may take to notice that it no longer leads. */
const WAKING_MS = 1_000;

function isActive(site: Site): boolean {
  const cluster = site.get(Cluster, CLUSTER);
  return cluster !== undefined && !cluster.spec.paused;
}

export class Invariants {
  readonly losses: Losses;
  readonly plans: Plans;
  readonly #world: World;
  readonly #cloud: Cloud;
  readonly #sites: readonly Site[];
  readonly #bounds: PoolBounds;
  readonly #controlPlane: ControlPlaneBounds;
  readonly #standbys: ReadonlySet<Site>;
  /** The provider ID that each object has had, by UID. */
  readonly #providerIDs = new Map<string, string>();
  /** The identities that only a backup holds while it is being restored. */
  #inBackup: (string | undefined)[] = [];

  constructor(world: World, cloud: Cloud, sites: Sites) {
    this.losses = new Losses(world);
    this.plans = new Plans(world);
    this.#standbys = sites.standbys;
    this.#world = world;
    this.#cloud = cloud;
    this.#sites = sites.live;
    this.#bounds = new PoolBounds(world, POOL, (machine) => this.#deservesRepair(machine));
    this.#controlPlane = new ControlPlaneBounds(world, cloud, this.losses);
    cloud.onLaunch = (server) => this.#launched(server);
    cloud.onTermination = (server) => this.#terminated(server);
    cloud.networks.onCreate = () => {
      const networks = [...cloud.networks.all].filter(({ identity }) => !this.losses.identities.has(identity));
      if (networks.length > 1) world.violate("no second instance", "the cluster gets a second network");
      this.#checkLeaks();
    };
  }

  /** A site with these objects is lost, and its backup lacks those that were being deleted. */
  restoring(objects: readonly KubeObject[], late: boolean): void {
    this.#inBackup = objects.filter(isInfrastructure).map((object) => this.losses.heldBy(object));
    for (const object of objects.filter(isDeleting)) this.losses.lose(object);
    // A restore drops owners, so nothing says whose a Machine without labels is.
    const machines = objects.filter(({ kind, metadata }) => kind === Machine.kind && !metadata.name.startsWith("copy"));
    const unlabelled = machines.filter((machine) => !namesItsPool(machine));
    for (const machine of unlabelled) this.losses.disown(machine);
    const ofLostSets = machines.filter(({ metadata }) => this.losses.sets.has(metadata.labels?.[Label.setName] ?? ""));
    // A pool that has just lost its annotations cannot tell that it was restored, and so does not wait for its Machines.
    const isUnmarked = objects.some(
      ({ kind, metadata }) => kind === MachineDeployment.kind && !metadata.annotations?.[Annotation.revision],
    );
    // The pool may seem to be at rest before its surplus has arrived.
    const pool = objects.find(({ kind }) => kind === MachineDeployment.kind) as MachineDeployment | undefined;
    const hasSurplus =
      machines.filter(({ metadata }) => metadata.name.startsWith(POOL)).length > (pool?.spec.replicas ?? 0);
    this.#bounds.restoring(late || hasSurplus, isUnmarked ? machines.length : unlabelled.length + ofLostSets.length);
  }

  restored(): void {
    this.#inBackup = [];
    this.#bounds.restoring(false);
    this.#checkLeaks();
  }

  acts(process: Process, site: Site, what: string, managers: ReadonlyMap<Process, Manager>): void {
    const violate = (rival: string) =>
      this.#world.violate("one active manager", `${process.name} ${what} while ${rival}`);
    const isAwake = ({ frozenUntil }: Process) => this.#world.timeline.now > frozenUntil + WAKING_MS;
    for (const [other, { role }] of managers)
      if (other !== process && role === "leading" && isAwake(other)) violate(`${other.name} leads`);
    const elsewhere = this.#sites.find((other) => other !== site && isActive(other));
    if (!what.startsWith("asked the cloud")) return;
    if (this.#standbys.has(site)) violate("its copy has not been activated");
    if (elsewhere) violate(`the cluster runs in ${elsewhere.name}`);
    if (site.phaseOfMove === "committed") violate("a move has given the cluster away");
  }

  #launched(server: Server): void {
    const isPublished = this.#sites.some((site) => providerIDOf(site.get(SimulatedMachine, server.name)));
    // One that was lost before any manager had seen it has left nothing to find.
    const counts = ({ foreign, overdue, lost, identity }: Server) =>
      !foreign && !overdue && (!lost || isPublished) && !this.losses.identities.has(identity);
    const twin = this.#cloud.servers.find((other) => other !== server && other.name === server.name && counts(other));
    if (twin) {
      const detail = `${server.name} has had ${twin.providerID}, and gets ${server.providerID}`;
      this.#world.violate("no second instance", detail);
    }
    const sharer = this.#cloud.servers.find(
      (other) =>
        other.address === server.address && other.name !== server.name && other.state !== "terminated" && counts(other),
    );
    if (server.address && sharer)
      this.#world.violate("no address given twice", `${sharer.name} and ${server.name} both have ${server.address}`);
    this.#controlPlane.launched(server);
    this.#checkLeaks();
  }

  #terminated(server: Server): void {
    const { providerID, name, identity, foreign } = server;
    this.#controlPlane.terminated(server);
    const violate = (why: string) =>
      this.#world.violate("nothing foreign deleted", `${providerID} was terminated, ${why}`);
    if (foreign) return violate("and is somebody else's");
    const objects = this.#sites.flatMap((site) => site.get(SimulatedMachine, name) ?? []);
    const hasTwin = this.#cloud.servers.some((other) => other.identity === identity && other.providerID !== providerID);
    const isWanted = (object: KubeObject) => providerIDOf(object) === providerID || (!hasTwin && !providerIDOf(object));
    if (objects.some(isWanted) && !objects.some(isDeleting)) violate(`and ${name} still needs it`);
  }

  edited(edit: Edit): void {
    const { site, by, before, after } = edit;
    const { kind, metadata } = (after ?? before)!;
    if (this.#standbys.has(site)) return this.#editedStandby(edit);
    this.losses.hear(edit);
    this.plans.hear(edit);
    const [was, is] = [this.#providerIDs.get(metadata.uid), providerIDOf(after)];
    if (is) this.#providerIDs.set(metadata.uid, is);
    if (by !== USER && after && was && was !== is && (is || providerIDOf(before)))
      this.#world.violate(
        "no second instance",
        `${by} changed the ID of ${kind} ${metadata.name} from ${was} to ${is}`,
      );
    const server = is && is !== was ? this.#cloud.servers.find(({ providerID }) => providerID === is) : undefined;
    if (by.includes("manager") && kind === SimulatedMachine.kind && server && server.name !== metadata.name)
      this.#world.violate("own data", `${metadata.name} gets ${is}, which booted with the data of ${server.name}`);
    if (by !== USER && isToBeRepaired(after) && !this.#deservesRepair(after as Machine))
      this.#world.violate("no needless repair", `${by} marked Machine ${metadata.name} to be replaced`);
    if (kind === Cluster.kind && this.#sites.every(isActive))
      this.#world.violate("one active manager", `${by} left the cluster unpaused in both stores`);
    if (kind === SimulatedMachine.kind || kind === SimulatedCluster.kind) this.#checkLeaks();
    this.#bounds.hear(edit);
    this.#controlPlane.hear(edit);
  }

  #editedStandby({ by, before, after }: Edit): void {
    const { kind, metadata } = (after ?? before)!;
    const changesTheFleet = kind === Machine.kind && (!before || !after || isDeleting(after));
    if (changesTheFleet && by.includes("manager"))
      this.#world.violate("one active manager", `${by} made or deleted ${metadata.name} in a standby`);
  }

  #deservesRepair({ metadata }: Machine): boolean {
    const { kubelets, servers } = this.#cloud;
    if (this.#sites.some((site) => this.losses.blocks(site, metadata.name))) return true;
    // A Node's clock says since when it has been failing, so a manager's that is ahead shortens the timeout.
    const leastMs = this.#world.weather.faults.has("clockSkew") ? 0 : UNREADY_SECONDS * 1_000;
    return servers.some(
      ({ name, providerID, lost }) =>
        name === metadata.name && (lost || (kubelets.longestOutageMs(providerID) ?? -1) >= leastMs),
    );
  }

  #checkLeaks(): void {
    const { losses } = this;
    const holders = this.#sites.flatMap((site) => [...site.all(SimulatedMachine), ...site.all(SimulatedCluster)]);
    const held = new Set([...holders.map((object) => losses.heldBy(object)), ...this.#inBackup, ...losses.identities]);
    const violate = (what: string) => this.#world.violate("nothing leaked", `no object holds ${what}`);
    for (const server of this.#cloud.servers) {
      if (isAlive(server) && !server.foreign && !server.overdue && !held.has(server.identity))
        violate(`${server.providerID}, which was made for ${server.name}`);
    }
    for (const { identity } of this.#cloud.networks.all) if (!held.has(identity)) violate("the network");
  }
}
