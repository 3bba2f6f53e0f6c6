// Computes the ingress rules of each security group. Pure.

import type { IpPermission } from "@aws-sdk/client-ec2";
import type { AWSClusterSpec } from "../api/cluster.ts";
import type { GroupRole } from "../api/fields.ts";
import type { IngressRule } from "../api/network.ts";
import { invalid } from "../aws/errors.ts";
import { canonical } from "./layout.ts";

/** One source on one range of ports, which is the unit in which AWS compares rules. */
export interface Rule {
  protocol: string;
  fromPort?: number;
  toPort?: number;
  /** A CIDR block, a security group or a prefix list. */
  source: string;
  description?: string;
}

export interface RuleInputs {
  spec: AWSClusterSpec;
  groups: Partial<Record<GroupRole, string>>;
  /** The second is there in a dual stack. */
  vpcBlocks: string[];
  natIPs: string[];
  /** That of the balancer, and that of the API servers behind it. */
  ports: { frontend: number; backend: number };
}

const CALICO = [
  { description: "bgp (calico)", protocol: "tcp", fromPort: 179, toPort: 179 },
  { description: "IP-in-IP (calico)", protocol: "4", fromPort: -1, toPort: 65_535 },
];

const PROTOCOLS: Record<string, string> = { "1": "icmp", "6": "tcp", "17": "udp", icmpv6: "58" };
const WITH_PORTS = ["tcp", "udp", "icmp", "58"];

function admit(traffic: Omit<Rule, "source">, sources: readonly (string | undefined)[]): Rule[] {
  const protocol = PROTOCOLS[traffic.protocol] ?? traffic.protocol;
  const { description, fromPort, toPort } = traffic;
  return sources
    .filter((source) => source !== undefined)
    .map((source) => ({
      protocol,
      ...(WITH_PORTS.includes(protocol) && { fromPort, toPort }),
      source: /^[\da-f.:]+\/\d+$/i.test(source) ? canonical(source) : source,
      description,
    }));
}

const tcp = (description: string, fromPort: number, toPort = fromPort) => ({
  description,
  protocol: "tcp",
  fromPort,
  toPort,
});

function custom({ groups, natIPs }: RuleInputs, rules: IngressRule[] = []): Rule[] {
  return rules.flatMap((rule) => {
    const byRole = (rule.sourceSecurityGroupRoles ?? []).map((role) => {
      if (groups[role]) return groups[role];
      throw invalid(`The rule "${rule.description}" admits the ${role} group, which this cluster does not have`);
    });
    const { cidrBlocks = [], ipv6CidrBlocks = [], sourceSecurityGroupIds = [], natGatewaysIPsSource } = rule;
    const named = [...cidrBlocks, ...ipv6CidrBlocks, ...sourceSecurityGroupIds, ...byRole];
    if (natGatewaysIPsSource) return admit(rule, [...named, ...natIPs.map((ip) => `${ip}/32`)]);
    return admit(rule, named.length > 0 ? named : [groups.controlplane]);
  });
}

export function rulesFor(role: GroupRole, inputs: RuleInputs): Rule[] {
  const { spec, groups, vpcBlocks, natIPs, ports } = inputs;
  const { network = {}, bastion = {}, controlPlaneLoadBalancer: balancer = {} } = spec;
  const everyone = ["0.0.0.0/0", "::/0"].slice(0, vpcBlocks.length);
  const orEveryone = (blocks: string[] = []) =>
    blocks.length > 0 ? blocks.filter((block) => vpcBlocks.length > 1 || !block.includes(":")) : everyone;
  const machines = [groups.controlplane, groups.node];
  const extraPorts = (balancer.additionalListeners ?? []).map(({ port }) => port);
  // Upstream's balancers lead to 6443, whatever the Cluster says.
  const behindBalancer = [...new Set([ports.backend, 6_443, ...extraPorts])];
  const onEveryMachine = () => [
    ...(network.cni ? (network.cni.cniIngressRules ?? []) : CALICO).flatMap((rule) => admit(rule, machines)),
    ...admit(tcp("SSH", 22), bastion.enabled ? [groups.bastion] : []),
  ];

  switch (role) {
    case "bastion":
      return bastion.enabled && !bastion.disableIngressRules
        ? admit(tcp("SSH", 22), orEveryone(bastion.allowedCIDRBlocks))
        : [];
    case "controlplane":
      return [
        ...onEveryMachine(),
        ...behindBalancer.flatMap((port) => admit(tcp("Kubernetes API", port), [groups["apiserver-lb"], ...machines])),
        ...admit(tcp("etcd", 2_379), [groups.controlplane]),
        ...admit(tcp("etcd peer", 2_380), [groups.controlplane]),
        ...custom(inputs, network.additionalControlPlaneIngressRules),
      ];
    case "node":
      return [
        ...onEveryMachine(),
        ...admit(tcp("Node Port Services", 30_000, 32_767), orEveryone(network.nodePortIngressRuleCidrBlocks)),
        ...admit(tcp("Kubelet API", 10_250), machines),
        ...custom(inputs, network.additionalNodeIngressRules),
      ];
    case "apiserver-lb": {
      // Machines reach an internet-facing balancer from outside: through NAT, or from their own IPv6 address.
      const throughNat = [...natIPs.map((ip) => `${ip}/32`), ...vpcBlocks.slice(1)];
      const cluster = balancer.scheme === "internal" ? vpcBlocks : throughNat;
      const others = balancer.ingressRules?.length ? [] : everyone;
      return [
        ...[ports.frontend, ...extraPorts].flatMap((port) =>
          admit(tcp("Kubernetes API", port), [...cluster, ...others]),
        ),
        ...custom(inputs, balancer.ingressRules),
      ];
    }
    case "lb":
      return [];
  }
}

export const rulesOf = (permissions: IpPermission[] = []): Rule[] =>
  permissions.flatMap(({ IpProtocol: protocol = "", FromPort: fromPort, ToPort: toPort, ...sources }) =>
    [
      ...(sources.IpRanges ?? []).map(({ CidrIp, Description }) => [CidrIp, Description]),
      ...(sources.Ipv6Ranges ?? []).map(({ CidrIpv6, Description }) => [CidrIpv6, Description]),
      ...(sources.UserIdGroupPairs ?? []).map(({ GroupId, Description }) => [GroupId, Description]),
      ...(sources.PrefixListIds ?? []).map(({ PrefixListId, Description }) => [PrefixListId, Description]),
    ].flatMap(([source, description]) => admit({ protocol, fromPort, toPort, description }, [source])),
  );

export function permissionOf({ protocol, fromPort, toPort, source, description: Description }: Rule): IpPermission {
  const ports = { IpProtocol: protocol, FromPort: fromPort ?? -1, ToPort: toPort ?? -1 };
  if (source.includes(":")) return { ...ports, Ipv6Ranges: [{ CidrIpv6: source, Description }] };
  if (source.includes("/")) return { ...ports, IpRanges: [{ CidrIp: source, Description }] };
  if (source.startsWith("pl-")) return { ...ports, PrefixListIds: [{ PrefixListId: source, Description }] };
  return { ...ports, UserIdGroupPairs: [{ GroupId: source, Description }] };
}

/** Those of `rules` that `others` lack, each once. */
export function missingFrom(rules: Rule[], others: Rule[]): Rule[] {
  const keyOf = ({ protocol, fromPort, toPort, source }: Rule) => [protocol, fromPort, toPort, source].join(" ");
  const lacking = new Map(rules.map((rule) => [keyOf(rule), rule]));
  for (const rule of others) lacking.delete(keyOf(rule));
  return [...lacking.values()];
}
