// What is still lacking of the two states that every run must reach.

import {
  Cluster,
  ExternalInfraCluster,
  HostedCluster,
  isDeleting,
  Machine,
  MachineDeployment,
  type ResourceType,
} from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { KubeadmConfig, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { isAlive } from "./cloud.ts";
import { controlPlaneOf, isControlPlaneAtRest } from "./control-plane.ts";
import type { Managers, Stage } from "./managers.ts";
import { POOL } from "./manifests.ts";
import { isAtRest, machinesOf } from "./pool-bounds.ts";
import type { Site } from "./site.ts";
import type { User } from "./user.ts";

export interface Cast extends Stage {
  user: User;
  managersAt: (site: Site) => Managers;
}

export function unrest({ world, cloud, user: { home } }: Cast): string | undefined {
  if (!isAtRest(home, world.style, POOL)) return "the pool is not as declared";
  if (!isControlPlaneAtRest(home)) return "the control plane is not as declared";
  if (home.all(Machine).some(isDeleting)) return "a Machine is still being deleted";
  const names = new Set(home.all(Machine).map(({ metadata }) => metadata.name));
  // An instance that showed itself only after its Machine had gone is for `orphans` to find.
  const running = cloud.servers.filter((one) => isAlive(one) && !one.foreign && (!one.overdue || names.has(one.name)));
  const [found, wanted] = [running, [...machinesOf(home, POOL), ...controlPlaneOf(home)].map(({ spec }) => spec)].map(
    (list) =>
      list
        .map(({ providerID = "" }) => providerID)
        .toSorted()
        .join(),
  );
  return found === wanted ? undefined : `the cloud runs ${found}, and the Machines name ${wanted}`;
}

export function remains({ cloud, user }: Cast): string | undefined {
  const kinds: ResourceType[] = [
    HostedCluster,
    Cluster,
    ExternalInfraCluster,
    SimulatedCluster,
    KubeadmControlPlane,
    KubeadmConfig,
    MachineDeployment,
    Machine,
    SimulatedMachine,
  ];
  const [object] = [user.home, user.away].flatMap((site) => kinds.flatMap((kind) => site.all(kind)));
  if (object) return `${object.kind} ${object.metadata.name} still exists`;
  const server = cloud.servers.find((one) => isAlive(one) && !one.foreign && !one.overdue);
  return server ? `${server.providerID} still runs` : undefined;
}
