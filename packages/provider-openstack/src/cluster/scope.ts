// Finds the project's resources that belong to one cluster.

import { type ClusterContext, ProviderError } from "@ironherd/core/provider";
import { type ClusterView, viewOf, wantsBalancer } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import {
  Balancers,
  type Collection,
  FloatingIPs,
  Groups,
  Networks,
  type Resource,
  Routers,
  Subnets,
  titleOf,
} from "../client/resources.ts";
import { addTags, bastionOf, identityOn, listOwned, ownershipTagOf, oldestFirst } from "../ownership.ts";
import { upstreamDescribes } from "../upstream-record.ts";

export type Role = "controlplane" | "worker" | "bastion";

/** The names that upstream gives. A name does not prove ownership. */
export function namesOf({ object, cluster }: ClusterContext) {
  const name = cluster?.name ?? object.metadata.name;
  const base = `${object.metadata.namespace}-${name}`;
  return {
    network: `k8s-clusterapi-cluster-${base}`,
    balancer: `k8s-clusterapi-cluster-${base}-kubeapi`,
    group: (role: Role) => `k8s-cluster-${base}-secgroup-${role}`,
    bastion: `${name}-bastion`,
  };
}

export class ClusterScope {
  readonly cloud: Cloud;
  readonly context: ClusterContext;
  readonly view: ClusterView;
  readonly names: ReturnType<typeof namesOf>;

  constructor(cloud: Cloud, context: ClusterContext) {
    this.cloud = cloud;
    this.context = context;
    this.view = viewOf(context.object);
    this.names = namesOf(context);
  }

  get ownershipTag(): string {
    return ownershipTagOf(this.context.identity);
  }

  /**
   * Lists resources with our ownership tag, and untagged ones from the Go provider whose ID is in the status and whose
   * name matches.
   */
  async owned<T extends Resource>(of: Collection<T>): Promise<T[]> {
    const { cloud, view } = this;
    const expectsBalancer =
      view.status.apiServerManagedLoadBalancer ?? (wantsBalancer(view.spec) && cloud.has("load-balancer"));
    if (of.path === Balancers.path && !expectsBalancer) return [];
    const found = await listOwned(cloud, of, this.context.identity);
    for (const [id, name] of this.#recorded(of)) {
      const one = id && !found.some((other) => other.id === id) ? await cloud.find(of, id) : undefined;
      if (one && one.name === name && !identityOn(one)) found.push(one);
    }
    return found.toSorted(oldestFirst);
  }

  /** The status holds only an address, so upstream's description must bear it out. One that the spec names is the user's. */
  async floatingIPs(of: "api" | "bastion") {
    const { spec, status } = this.view;
    const found = await listOwned(this.cloud, FloatingIPs, this.identityOf(of));
    const address =
      of === "bastion"
        ? status.bastion?.floatingIP
        : (status.apiServerManagedLoadBalancer?.ip ?? spec.controlPlaneEndpoint?.host);
    const named = of === "bastion" ? spec.bastion?.floatingIP : spec.apiServer?.floatingIP;
    if (found.length > 0 || named || !status.network || !address || !/^[\d.]+$/.test(address))
      return found.toSorted(oldestFirst);
    const suffix = ` ${this.names.network.replace("k8s-clusterapi-cluster-", "")}`;
    return (await this.cloud.list(FloatingIPs, { floating_ip_address: address })).filter(
      (one) =>
        one.floating_ip_address === address &&
        !identityOn(one) &&
        upstreamDescribes(one.description) &&
        one.description?.endsWith(suffix),
    );
  }

  identityOf(part: "api" | "bastion"): string {
    return part === "bastion" ? bastionOf(this.context.identity) : this.context.identity;
  }

  /** Ensures that exactly one exists. A create whose reply was lost can leave a duplicate; the one in use is kept. */
  async ensureOne<T extends Resource>(
    of: Collection<T>,
    found: T[],
    fields: object,
    inUse: (one: T) => unknown,
    ownershipTag = this.ownershipTag,
  ): Promise<T> {
    if (found.length === 0) await this.#refuseToRebuild(of, fields);
    const kept =
      found.find(inUse) ?? found[0] ?? (await this.cloud.create(of, { ...fields, description: ownershipTag }));
    for (const duplicate of found) if (duplicate !== kept) await this.cloud.remove(of, duplicate.id);
    await addTags(this.cloud, of, kept, [
      ...(identityOn(kept) ? [] : [ownershipTag]),
      ...(of.service === "network" ? (this.view.spec.tags ?? []) : []),
    ]);
    return kept;
  }

  /** Without its status, a cluster that the Go provider built would get a second of everything. */
  async #refuseToRebuild(of: Collection, { name }: { name?: string }): Promise<void> {
    if (!name || !this.view.spec.controlPlaneEndpoint?.host) return;
    const sameName = await this.cloud.list(of, { name, project_id: this.cloud.token.projectID });
    const untagged = sameName.find((one) => one.name === name && !identityOn(one));
    if (!untagged) return;
    const advice =
      "If it is this cluster's, restore the OpenStackCluster's status, which holds its IDs; otherwise rename it";
    throw new ProviderError(
      "InvalidSpec",
      `The ${titleOf(of, untagged)} has no ownership tag, and its name does not prove ownership. ${advice}`,
    );
  }

  #recorded({ path }: Collection): [id: string | undefined, name: string][] {
    const {
      names,
      view: { spec, status },
    } = this;
    const builds = Boolean(spec.managedSubnets?.length) && !spec.network;
    const byPath: Record<string, [string | undefined, string][] | false> = {
      [Networks.path]: builds && [[status.network?.id, names.network]],
      [Subnets.path]: builds && [[status.network?.subnets?.[0]?.id, names.network]],
      [Routers.path]: builds && !spec.router && [[status.router?.id, names.network]],
      [Balancers.path]: [[status.apiServerManagedLoadBalancer?.id, names.balancer]],
      [Groups.path]: [
        [status.controlPlaneSecurityGroup?.id, names.group("controlplane")],
        [status.workerSecurityGroup?.id, names.group("worker")],
        [status.bastionSecurityGroup?.id, names.group("bastion")],
      ],
    };
    return byPath[path] || [];
  }
}
