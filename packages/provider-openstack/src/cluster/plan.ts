// Describes the resources that `ensure` makes for a spec, for `plan`. It calls nothing.

import {
  changesBetween,
  type InfrastructureChange,
  type InfrastructureEdit,
  type InfrastructureResource,
} from "@ironherd/core/provider";
import { apiPorts, type OpenStackClusterSpec, viewOf, wantsBalancer, wantsFloatingIP } from "../api/cluster.ts";
import { rolesOf, wantedRules } from "./groups.ts";
import { checksOf } from "./listeners.ts";

function networkOf(
  { managedSubnets: [subnet] = [], router, enableExternalNetwork }: OpenStackClusterSpec,
  name: string,
): InfrastructureResource[] {
  if (!subnet) return [];
  return [
    { type: "network", name },
    { type: "subnet", name: subnet.cidr, settings: { dnsNameservers: subnet.dnsNameservers ?? [] } },
    ...(router || enableExternalNetwork === false ? [] : [{ type: "router", name }]),
  ];
}

/** Groups stand in rules by name, since their IDs may not exist yet. */
function firewallOf(spec: OpenStackClusterSpec, ranges: string[]): InfrastructureResource[] {
  const roles = spec.managedSecurityGroups ? rolesOf(spec) : [];
  const groups = new Map(roles.map((role) => [role, { id: `the ${role} group` }]));
  return roles.flatMap((role) => [
    { type: "security group", name: role },
    ...[...wantedRules(role, spec, ranges, groups).values()].map((rule) => {
      const ports = [...new Set([rule.port_range_min, rule.port_range_max])].join("-");
      const remote = `${rule.direction === "ingress" ? "from" : "to"} ${rule.remote_ip_prefix ?? rule.remote_group_id ?? "anywhere"}`;
      return {
        type: "firewall rule",
        name: [`${role}:`, rule.ethertype, rule.protocol ?? "all traffic", ports, remote].filter(Boolean).join(" "),
      };
    }),
  ]);
}

function bastionOf({ bastion, enableExternalNetwork }: OpenStackClusterSpec, name: string): InfrastructureResource[] {
  if (!bastion?.enabled) return [];
  const hasOwnAddress = enableExternalNetwork !== false && !bastion.floatingIP && !bastion.spec?.floatingIPPoolRef;
  return [
    { type: "bastion", name, fixed: { ...bastion.spec, availabilityZone: bastion.availabilityZone } },
    ...(hasOwnAddress ? [{ type: "floating IP", name: "of the bastion" }] : []),
  ];
}

function balancerOf(spec: OpenStackClusterSpec, name: string): InfrastructureResource[] {
  const desired = spec.apiServer?.managedLoadBalancer;
  if (!desired || !wantsBalancer(spec)) return [];
  const { allowedCIDRs = [] } = desired;
  const allowed = allowedCIDRs.length > 0 && spec.bastion?.enabled ? [...allowedCIDRs, "the bastion"] : allowedCIDRs;
  return [
    { type: "load balancer", name, retained: true },
    ...apiPorts(spec).map((port) => ({
      type: "listener",
      name: `${name}:${port}`,
      settings: { allowedCIDRs: allowed.toSorted(), monitor: checksOf(desired) },
    })),
  ];
}

export function plan({
  before,
  after,
  object,
  cluster,
}: InfrastructureEdit<OpenStackClusterSpec>): InfrastructureChange[] {
  const { name } = cluster.metadata;
  const recorded = viewOf(object).status.network?.subnets?.flatMap(({ cidr }) => cidr ?? []);
  const ranges = recorded ?? after.managedSubnets?.map(({ cidr }) => cidr) ?? ["the cluster's subnets"];
  const { controlPlaneEndpoint, apiServer } = before ?? after;
  const makesAddress = !apiServer?.floatingIP && !controlPlaneEndpoint?.host;
  const resourcesOf = (spec: OpenStackClusterSpec) => [
    ...networkOf(spec, name),
    ...firewallOf(spec, ranges),
    ...bastionOf(spec, `${name}-bastion`),
    ...balancerOf(spec, "apiserver"),
    ...(makesAddress && wantsFloatingIP(spec)
      ? [{ type: "floating IP", name: "of the API server", retained: true }]
      : []),
  ];
  return changesBetween(before ? resourcesOf(before) : [], resourcesOf(after));
}
