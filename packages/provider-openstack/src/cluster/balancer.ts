// The API server's Octavia balancer, which takes one change at a time.

import { type ClusterStatus, type OpenStackClusterSpec, wantsFloatingIP } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import { pause } from "../client/http.ts";
import { BalancerFlavors, Balancers, Listeners, Networks, type Shape, Subnets } from "../client/resources.ts";
import { inNeutron, lookUp } from "../lookup.ts";
import { declaredAddress } from "./endpoint.ts";
import type { ClusterScope } from "./scope.ts";

export type Balancer = Shape<typeof Balancers>;
export type DesiredBalancer = NonNullable<NonNullable<OpenStackClusterSpec["apiServer"]>["managedLoadBalancer"]>;

/** A small change is over in moments, so it is waited for, within bounds. */
export async function settledBalancer(cloud: Cloud, id: string): Promise<Balancer | undefined> {
  for (let polls = 1; ; polls++) {
    const balancer = await cloud.find(Balancers, id);
    if (balancer?.provisioning_status !== "PENDING_UPDATE" || polls === 10) return balancer;
    await pause(cloud.client.host.clock, cloud.timing.pollMs / 2);
  }
}

export const listenersOf = async (cloud: Cloud, id: string) =>
  (await cloud.list(Listeners, { loadbalancer_id: id })).filter(({ loadbalancers }) =>
    loadbalancers.some((one) => one.id === id),
  );

async function requestFor(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  status: ClusterStatus,
) {
  const { cloud, names } = scope;
  const network = desired.network && (await inNeutron(cloud, Networks, desired.network));
  const ref = desired.subnets?.[0] ?? (network ? undefined : spec.primarySubnet);
  const subnet = ref && (await inNeutron(cloud, Subnets, ref, { network_id: network?.id ?? status.network?.id }));
  const flavor = desired.flavor
    ? await lookUp(cloud, BalancerFlavors, { filter: { name: desired.flavor } })
    : undefined;
  const usual = status.network?.subnets?.find(({ cidr }) => !cidr?.includes(":")) ?? status.network?.subnets?.[0];
  const vipSubnet = subnet ?? (network ? undefined : usual);
  const family = vipSubnet?.cidr?.includes(":") ? 6 : 4;
  return {
    name: names.balancer,
    vip_network_id: network?.id,
    vip_subnet_id: vipSubnet?.id,
    vip_address: spec.apiServer?.fixedIP ?? (wantsFloatingIP(spec) ? undefined : await declaredAddress(scope, family)),
    provider: desired.provider,
    flavor_id: flavor?.id,
    availability_zone: desired.availabilityZone,
    tags: spec.tags,
  };
}

export async function ensureBalancer(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  desired: DesiredBalancer,
  status: ClusterStatus,
) {
  const { cloud, view } = scope;
  const found = await scope.owned(Balancers);
  const kept = found.find(({ id }) => id === view.status.apiServerManagedLoadBalancer?.id) ?? found[0];
  const duplicates = found.filter((one) => one !== kept);
  for (const duplicate of duplicates) await removeBalancer(cloud, duplicate);
  // Octavia takes no tag while it is busy.
  if (kept && kept.provisioning_status !== "ACTIVE") return { balancer: kept, duplicates };
  const request = kept ? {} : await requestFor(scope, spec, desired, status);
  return { balancer: await scope.ensureOne(Balancers, kept ? [kept] : [], request, Boolean), duplicates };
}

export async function removeBalancer(cloud: Cloud, { id, provisioning_status: state }: Balancer): Promise<void> {
  if (!state.startsWith("PENDING")) await cloud.remove(Balancers, id, "?cascade=true");
}
