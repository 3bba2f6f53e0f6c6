// A cluster whose machines kubeadm bootstraps, and what must hold of its control plane.

import { Cluster, isDeleting, isTrue, Label, Machine, type ResourceType, Secret } from "@ironherd/core";
import { newAuthority } from "@ironherd/core/pki";
import { SimulatedMachineTemplate } from "@ironherd/core/testing";
import { KubeadmConfigTemplate, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { type Cloud, isAlive, type Server } from "./cloud.ts";
import type { Losses } from "./losses.ts";
import {
  CLUSTER,
  CONTROL_PLANE,
  type Draft,
  isOfControlPlane,
  named,
  plainStyle,
  referenceTo,
  type Style,
  VERSION,
} from "./manifests.ts";
import { type Edit, type Site, USER } from "./site.ts";
import type { World } from "./world.ts";

// The user brings the certificates, since making one waits for a real thread.
const { certificate } = await newAuthority("simulation", { now: Date.now(), days: 1, algorithm: "ECDSA-P256" });

const certificateFor = (purpose: string): [ResourceType, Draft] => [
  Secret,
  {
    metadata: { ...named(`${CLUSTER}-${purpose}`), labels: { [Label.clusterName]: CLUSTER } },
    data: { "tls.crt": btoa(certificate) },
  },
];

export const isCertificate = (draft: Draft) => JSON.stringify(draft).includes("tls.crt");

const machineTemplate = { spec: { infrastructureRef: referenceTo(SimulatedMachineTemplate, "small") } };

export const KUBEADM: Style = plainStyle({
  name: "kubeadm",
  controlPlaneRef: referenceTo(KubeadmControlPlane, CONTROL_PLANE),
  bootstrap: { configRef: referenceTo(KubeadmConfigTemplate, "workers") },
  more: [
    ...["ca", "proxy", "sa", "etcd"].map(certificateFor),
    [KubeadmConfigTemplate, { metadata: named("workers"), spec: { template: { spec: {} } } }],
    [KubeadmControlPlane, { metadata: named(CONTROL_PLANE), spec: { replicas: 1, version: VERSION, machineTemplate } }],
  ],
});

export const controlPlaneOf = (site: Site) =>
  site.all(Machine).filter(({ metadata }) => isOfControlPlane(metadata.name));

/** Also where there is none. */
export function isControlPlaneAtRest(site: Site): boolean {
  const { spec } = site.get(KubeadmControlPlane, CONTROL_PLANE) ?? {};
  const machines = controlPlaneOf(site);
  return (
    machines.length === (spec?.replicas ?? 0) &&
    machines.every((machine) => isTrue(machine, "Available") && machine.spec.version === spec?.version)
  );
}

export class ControlPlaneBounds {
  readonly #world: World;
  readonly #cloud: Cloud;
  readonly #losses: Losses;
  #mostDeclared = 0;
  #started = false;
  #doomed = false;

  constructor(world: World, cloud: Cloud, losses: Losses) {
    this.#losses = losses;
    this.#world = world;
    this.#cloud = cloud;
  }

  hear({ site, by, before, after }: Edit): void {
    if (after?.kind === KubeadmControlPlane.kind)
      this.#mostDeclared = Math.max(this.#mostDeclared, (after as KubeadmControlPlane).spec.replicas ?? 1);
    if (after?.kind === Cluster.kind) {
      // A new cluster under the old name.
      if (by === USER && !before && !after.metadata.annotations && this.#doomed) this.#started = this.#doomed = false;
      this.#started ||= (after as Cluster).status?.initialization?.controlPlaneInitialized === true;
      this.#doomed ||= isDeleting(after) && after.metadata.finalizers !== undefined;
    }
    if (by === USER && before?.kind === Cluster.kind && !after) this.#doomed = true;
    const { length } = after?.kind === Machine.kind && !before ? controlPlaneOf(site) : [];
    if (length > this.#mostDeclared + 1) this.#violate(`${by} made ${length} Machines of ${this.#mostDeclared}`);
  }

  launched(server: Server): void {
    const [peer] = this.#peersOf(server);
    if (server.founds && (peer || this.#started)) this.#violate(`${server.name} starts a second cluster`);
  }

  terminated(server: Server): void {
    if (!isOfControlPlane(server.name) || !this.#started || this.#doomed || this.#losses.machines.has(server.name))
      return;
    const survives = this.#cloud.servers.some(
      (other) => other !== server && isOfControlPlane(other.name) && other.state === "running",
    );
    if (!survives) this.#violate(`${server.name} was its last machine`);
  }

  #peersOf({ name }: Server): Server[] {
    return this.#cloud.servers.filter(
      (other) =>
        other.name !== name &&
        isOfControlPlane(other.name) &&
        isAlive(other) &&
        !other.overdue &&
        !this.#losses.identities.has(other.identity),
    );
  }

  #violate(detail: string): void {
    this.#world.violate("one control plane", detail);
  }
}
