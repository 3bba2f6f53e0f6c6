// The managed security groups. Their rules are exactly the declared ones.

import { apiPorts, type ClusterStatus, type OpenStackClusterSpec, type RuleSpec } from "../api/cluster.ts";
import { pathOf } from "../client/cloud.ts";
import { fieldsOf } from "../client/dry-run.ts";
import { Groups, type Rule, Rules, type Shape } from "../client/resources.ts";
import { summaryOf } from "./network.ts";
import { canonicalRange } from "./ranges.ts";
import type { ClusterScope, Role } from "./scope.ts";

type DesiredRule = Omit<RuleSpec, "name">;

const NODES: Role[] = ["controlplane", "worker"];
const PROTOCOLS: Record<string, string> = {
  1: "icmp",
  4: "ipip",
  6: "tcp",
  17: "udp",
  58: "ipv6-icmp",
  icmpv6: "ipv6-icmp",
  any: "",
};

const inbound = (
  description: string,
  portRangeMin: number,
  portRangeMax: number,
  more: Partial<DesiredRule> = {},
): DesiredRule => ({
  description,
  direction: "ingress",
  protocol: "tcp",
  portRangeMin,
  portRangeMax,
  ...more,
});

function desiredRules(role: Role, spec: OpenStackClusterSpec, ranges: string[]): DesiredRule[] {
  const declared = spec.managedSecurityGroups ?? {};
  const outbound = (["IPv4", "IPv6"] as const).map((etherType): DesiredRule => ({ direction: "egress", etherType }));
  if (role === "bastion") return [...outbound, inbound("SSH", 22, 22)];

  const fromNodes = { remoteManagedGroups: NODES };
  const sources = [
    fromNodes,
    ...ranges.filter((range) => !range.includes(":")).map((remoteIPPrefix) => ({ remoteIPPrefix })),
  ];
  const own =
    role === "worker"
      ? [
          ...["tcp", "udp"].flatMap((protocol) =>
            sources.map((source) => inbound("Node ports", 30_000, 32_767, { ...source, protocol })),
          ),
          ...(declared.workerNodesSecurityGroupRules ?? []),
        ]
      : [
          ...[6443, ...apiPorts(spec)].map((port) => inbound("API server", port, port)),
          inbound("etcd", 2379, 2380, { remoteManagedGroups: ["controlplane"] }),
          ...(declared.controlPlaneNodesSecurityGroupRules ?? []),
        ];
  return [
    ...outbound,
    ...own,
    declared.allowAllInClusterTraffic
      ? { description: "Within the cluster", direction: "ingress", ...fromNodes }
      : inbound("kubelet", 10_250, 10_250, fromNodes),
    inbound("SSH", 22, 22, { remoteManagedGroups: ["bastion"] }),
    ...(declared.clusterNodesSecurityGroupRules ?? []),
  ];
}

function rulesOf(desired: DesiredRule, groups: Map<Role, { id: string }>): Rule[] {
  const remotes = desired.remoteManagedGroups?.length
    ? desired.remoteManagedGroups.flatMap((role) => groups.get(role)?.id ?? [])
    : [desired.remoteGroupID];
  return remotes.map((remote_group_id) => ({
    description: desired.description,
    direction: desired.direction,
    ethertype: desired.etherType ?? (desired.remoteIPPrefix?.includes(":") ? "IPv6" : "IPv4"),
    protocol: desired.protocol || undefined,
    port_range_min: desired.portRangeMin || undefined,
    port_range_max: desired.portRangeMax || undefined,
    remote_ip_prefix: desired.remoteIPPrefix,
    remote_group_id,
  }));
}

/** Equal for rules that Neutron takes for duplicates. */
function keyOf(rule: Rule): string {
  const protocol = rule.protocol?.toLowerCase() ?? "";
  const ports = [rule.port_range_min, rule.port_range_max].join("-").replace(/^1-65535$/, "-");
  const range = canonicalRange(rule.remote_ip_prefix ?? "").replace(/.*\/0$/, "");
  return [rule.direction, rule.ethertype, PROTOCOLS[protocol] ?? protocol, ports, range, rule.remote_group_id].join();
}

export const rolesOf = ({ bastion }: OpenStackClusterSpec): Role[] =>
  bastion?.enabled ? [...NODES, "bastion"] : NODES;

/** A group's rules, each once. */
export const wantedRules = (
  role: Role,
  spec: OpenStackClusterSpec,
  ranges: string[],
  groups: Map<Role, { id: string }>,
) =>
  new Map(
    desiredRules(role, spec, ranges)
      .flatMap((desired) => rulesOf(desired, groups))
      .map((rule) => [keyOf(rule), rule]),
  );

export async function ensureGroups(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  ranges: string[],
): Promise<ClusterStatus> {
  if (!spec.managedSecurityGroups) return {};
  const {
    cloud,
    names,
    view: { status },
  } = scope;
  const recorded = [
    status.controlPlaneSecurityGroup?.id,
    status.workerSecurityGroup?.id,
    status.bastionSecurityGroup?.id,
  ];
  const found = await scope.owned(Groups);
  const groups = new Map<Role, Shape<typeof Groups>>();
  for (const role of rolesOf(spec)) {
    const name = names.group(role);
    const sameName = found.filter((group) => group.name === name);
    groups.set(role, await scope.ensureOne(Groups, sameName, { name }, ({ id }) => recorded.includes(id)));
  }
  for (const [role, { id, name, security_group_rules: actual }] of groups) {
    const wanted = wantedRules(role, spec, ranges, groups);
    const surplus = actual.filter((rule) => !wanted.delete(keyOf(rule)));
    const body = { security_group_rules: [...wanted.values()].map((rule) => ({ ...rule, security_group_id: id })) };
    if (wanted.size > 0) await cloud.call("network", { method: "POST", url: Rules.path, body }, `add rules to ${name}`);
    for (const rule of surplus) {
      const request = { method: "DELETE", url: pathOf(Rules, rule.id) } as const;
      await cloud.call("network", request, `delete a rule of ${name} (${fieldsOf(rule)})`, 404);
    }
  }
  const [controlPlaneSecurityGroup, workerSecurityGroup, bastionSecurityGroup] = [...groups.values()].map(summaryOf);
  return { controlPlaneSecurityGroup, workerSecurityGroup, bastionSecurityGroup };
}
