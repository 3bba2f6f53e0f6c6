// What is still lacking of the two states that every run must reach.

import {
  Cluster,
  ExternalInfraCluster,
  HostedCluster,
  isDeleting,
  Machine,
  MachineDeployment,
  MachineHealthCheck,
  MachineSet,
  NodePool,
  type ResourceType,
  Secret,
} from "@ironherd/core";
import { IPAddressClaim, type KubeObject, Label } from "@ironherd/core/provider";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";
import { KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import type { Cast } from "./cast.ts";
import { isAlive, type Server } from "./cloud.ts";
import { controlPlaneOf, isControlPlaneAtRest } from "./control-plane.ts";
import { strip } from "./kubectl.ts";
import { CONTROL_PLANE, HOSTED, POOL } from "./manifests.ts";
import { deleteStrays } from "./orphans.ts";
import { isAtRest, machinesOf } from "./pool-bounds.ts";

export const hasEverBeenSick = ({ cloud }: Cast) =>
  cloud.servers.some(({ providerID }) => cloud.kubelets.longestOutageMs(providerID) !== undefined);

export function unrest({ world, cloud, invariants: { losses }, user: { home } }: Cast): string | undefined {
  if (!isAtRest(home, world.style, POOL)) return "the pool is not as declared";
  if (!isControlPlaneAtRest(home)) return "the control plane is not as declared";
  if (home.all(Machine).some(isDeleting)) return "a Machine is still being deleted";
  const names = new Set(home.all(Machine).map(({ metadata }) => metadata.name));
  // An instance that showed itself only after its Machine had gone is for `orphans` to find.
  const named = new Set(home.all(Machine).map(({ spec }) => spec.providerID));
  const isLost = ({ identity, providerID }: Server) => losses.identities.has(identity) && !named.has(providerID);
  const running = cloud.servers.filter(
    (one) => isAlive(one) && !one.foreign && !isLost(one) && (!one.overdue || names.has(one.name)),
  );
  const [found, wanted] = [running, [...machinesOf(home, POOL), ...controlPlaneOf(home)].map(({ spec }) => spec)].map(
    (list) =>
      list
        .map(({ providerID = "" }) => providerID)
        .toSorted()
        .join(),
  );
  return found === wanted ? undefined : `the cloud runs ${found}, and the Machines name ${wanted}`;
}

/** All that goes with a cluster, at whatever stage it is deleted. */
const MEMBERS: ResourceType[] = [
  HostedCluster,
  NodePool,
  Cluster,
  MachineDeployment,
  MachineSet,
  KubeadmControlPlane,
  Machine,
  ExternalInfraCluster,
  SimulatedCluster,
  KubeadmConfig,
  SimulatedMachine,
];
/** These go only as the Cluster's dependants, and a move may leave them where it came from. */
const SETTINGS: ResourceType[] = [SimulatedMachineTemplate, KubeadmConfigTemplate, MachineHealthCheck];

export function remains({ cloud, user, invariants: { losses } }: Cast): string | undefined {
  const [object] = [
    ...MEMBERS.flatMap((kind) => [...user.home.all(kind), ...user.away.all(kind)]),
    ...(losses.cluster ? [] : SETTINGS.flatMap((kind) => user.home.all(kind))),
  ];
  if (object) return `${object.kind} ${object.metadata.name} still exists`;
  const isOwedClaim = ({ metadata: { name, labels } }: KubeObject) =>
    !losses.machines.has(name.replace(/-lan$/, "")) && !losses.identities.has(labels?.[Label.claimant]);
  const claim = user.home.all(IPAddressClaim).find(isOwedClaim);
  if (claim) return `IPAddressClaim ${claim.metadata.name} still exists`;
  const isOwed = ({ identity }: { identity?: string }) => !losses.identities.has(identity);
  const server = cloud.servers.find((one) => isAlive(one) && !one.foreign && !one.overdue && isOwed(one));
  if (server) return `${server.providerID} still runs`;
  return [...cloud.networks.all].some(isOwed) ? "the network still exists" : undefined;
}

/** The operator deletes the objects that their own losses have left useless. */
async function tidyUp(cast: Cast): Promise<void> {
  const { world, user, invariants } = cast;
  const { style } = world;
  const { machines, sets, unowned, cluster } = invariants.losses;
  const { home } = user;
  await deleteStrays(cast);
  for (const name of machines) {
    if (!home.get(SimulatedMachine, name) || invariants.losses.blocks(home, name)) await user.delete(Machine, name);
    if (!home.get(Machine, name)) await user.delete(KubeadmConfig, name);
  }
  for (const name of unowned) await user.delete(Machine, name);
  for (const set of sets)
    for (const { metadata } of home.get(MachineSet, set) ? [] : machinesOf(home, set))
      await user.delete(Machine, metadata.name);
  // Nothing shows any longer whose it is, and the pool's status says to remove it.
  const unclaimable = style === HOSTED && !home.get(MachineDeployment, POOL);
  for (const type of unclaimable ? ([Secret, SimulatedMachineTemplate] as ResourceType[]) : [])
    for (const { metadata } of home.all(type)) if (!metadata.labels) await user.delete(type, metadata.name);
  for (const machine of cluster && !home.get(KubeadmControlPlane, CONTROL_PLANE) ? controlPlaneOf(home) : [])
    if (machine.metadata.annotations) await strip(world, home, machine, "annotations");
  for (const type of cluster ? MEMBERS : [])
    for (const { metadata } of home.all(type)) await user.delete(type, metadata.name);
}

export async function until(cast: Cast, lack: (cast: Cast) => string | undefined): Promise<void> {
  for (; (cast.awaited = lack(cast)); await cast.world.timeline.sleep(1_000)) await tidyUp(cast);
  if (lack === unrest) cast.invariants.plans.compare(cast.user.home);
}
