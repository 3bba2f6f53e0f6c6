// The secondary load balancer. It is built by the same code as the first, from a scope and an inventory of its own.

import { ensureApiServerBalancer, existingBalancer } from "./api-server-balancer.ts";
import { chooseBackend } from "./backend.ts";
import type { Groups } from "./groups.ts";
import type { Inventory } from "./inventory.ts";
import { type ClusterScope, type MutableClusterScope, partOf, SECONDARY } from "./scope.ts";
import type { Subnet } from "./subnets.ts";

/** Divides the balancers and target groups between the first load balancer and the secondary one. */
export function divide({ spec }: ClusterScope, found: Inventory): { first: Inventory; second: Inventory } {
  const name = spec.secondaryControlPlaneLoadBalancer?.name;
  const balancers = found.balancers.filter((one) => one.raw.name === name || partOf(one)?.startsWith(SECONDARY));
  const targetGroups = found.targetGroups.filter(
    (group) =>
      partOf(group)?.startsWith(SECONDARY) || balancers.some(({ id }) => group.raw.LoadBalancerArns?.includes(id)),
  );
  const others = {
    balancers: found.balancers.filter((one) => !balancers.includes(one)),
    targetGroups: found.targetGroups.filter((one) => !targetGroups.includes(one)),
  };
  return { first: { ...found, ...others }, second: { ...found, balancers, targetGroups } };
}

export async function ensureSecondaryBalancer(
  first: MutableClusterScope,
  found: Inventory,
  subnets: Subnet[],
  groups: Groups,
  port: number,
) {
  const declared = first.spec.secondaryControlPlaneLoadBalancer;
  if (!declared) return undefined;
  const scope = {
    ...first,
    secondary: true,
    endpoint: {},
    spec: { ...first.spec, controlPlaneLoadBalancer: declared },
  };
  const backend = await chooseBackend(scope, found, existingBalancer(scope, found)?.raw);
  return ensureApiServerBalancer(scope, found, subnets, groups, { ...backend, port });
}
