// Computes the ingress rules of each security group. Pure.

import type { IpPermission } from "@aws-sdk/client-ec2";
import type { AWSClusterSpec, LoadBalancerSpec } from "../api/cluster.ts";
import type { GroupRole } from "../api/fields.ts";
import type { IngressRule } from "../api/network.ts";
import { invalid } from "../aws/errors.ts";
import { DEFAULT_API_PORT } from "./backend.ts";
import type { Gateways } from "./gateways.ts";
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
  nat: Pick<Gateways, "publicIPs" | "allPublicIPs">;
  /** That of the balancer, and that of the API servers behind it. */
  ports: { frontend: number; backend: number };
  /** A network balancer without the cluster's security group, which can be admitted only by address. */
  ungroupedBalancer: boolean;
  present: Partial<Record<GroupRole, Rule[]>>;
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

const hosts = (addresses: string[]) => addresses.map((address) => `${address}/32`);
const everyoneIn = ({ vpcBlocks }: RuleInputs) => ["0.0.0.0/0", "::/0"].slice(0, vpcBlocks.length);
const balancersOf = ({
  controlPlaneLoadBalancer: first = {},
  secondaryControlPlaneLoadBalancer: second,
}: AWSClusterSpec) => (second ? [first, second] : [first]);

const extraPortsOf = ({ spec }: RuleInputs) =>
  balancersOf(spec).flatMap(({ additionalListeners = [] }) => additionalListeners.map(({ port }) => port));

/** Whether any rule admits a block of addresses to this TCP port. */
const admitsBlock = (port: number, rules: Rule[] = []) =>
  rules.some(
    ({ protocol, fromPort = 0, toPort = 65_535, source }) =>
      ["tcp", "-1"].includes(protocol) && fromPort <= port && port <= toPort && source.includes("/"),
  );

export const natIPsOf = ({ publicIPs, allPublicIPs }: RuleInputs["nat"]) =>
  publicIPs.length > 0 ? publicIPs : allPublicIPs;

function custom({ groups, nat }: RuleInputs, rules: IngressRule[] = [], natIPs = natIPsOf(nat)): Rule[] {
  return rules.flatMap((rule) => {
    const byRole = (rule.sourceSecurityGroupRoles ?? []).map((role) => {
      if (groups[role]) return groups[role];
      throw invalid(`The rule "${rule.description}" admits the ${role} group, which this cluster does not have`);
    });
    const { cidrBlocks = [], ipv6CidrBlocks = [], sourceSecurityGroupIds = [], natGatewaysIPsSource } = rule;
    const named = [...cidrBlocks, ...ipv6CidrBlocks, ...sourceSecurityGroupIds, ...byRole];
    if (natGatewaysIPsSource) return admit(rule, [...named, ...hosts(natIPs)]);
    return admit(rule, named.length > 0 ? named : [groups.controlplane]);
  });
}

export interface GroupRules {
  wanted: Rule[];
  /** Never added, and never revoked: upstream's controller or an earlier release made them, and clients may need them. */
  kept: Rule[];
}

function onEveryMachine({ spec: { network = {}, bastion = {} }, groups }: RuleInputs): Rule[] {
  const cni = network.cni ? (network.cni.cniIngressRules ?? []) : CALICO;
  return [
    ...cni.flatMap((rule) => admit({ ...rule, fromPort: rule.fromPort ?? 0 }, [groups.controlplane, groups.node])),
    ...admit(tcp("SSH", 22), bastion.enabled ? [groups.bastion] : []),
  ];
}

const orEveryone = (inputs: RuleInputs, blocks: string[] = []) =>
  blocks.length > 0
    ? blocks.filter((block) => inputs.vpcBlocks.length > 1 || !block.includes(":"))
    : everyoneIn(inputs);

function bastionRules(inputs: RuleInputs): GroupRules {
  const { enabled, disableIngressRules, allowedCIDRBlocks } = inputs.spec.bastion ?? {};
  const sources = enabled && !disableIngressRules ? orEveryone(inputs, allowedCIDRBlocks) : [];
  return { wanted: admit(tcp("SSH", 22), sources), kept: [] };
}

function controlPlaneRules(inputs: RuleInputs): GroupRules {
  const { spec, groups, vpcBlocks, nat, ports, present, ungroupedBalancer } = inputs;
  const declared = spec.network?.additionalControlPlaneIngressRules;
  const own = custom(inputs, declared);
  const fromGroups = (port: number) =>
    admit(tcp("Kubernetes API", port), [groups["apiserver-lb"], groups.controlplane, groups.node]);
  const fromAddresses = (port: number) =>
    admit(
      tcp("Network load balancer", port),
      spec.controlPlaneLoadBalancer?.preserveClientIP ? everyoneIn(inputs) : vpcBlocks,
    );
  // Upstream admits a network balancer in the "lb" group, which every machine has.
  const closed = (port: number) => !admitsBlock(port, present.lb);
  const forwarded = [ports.backend, ...extraPortsOf(inputs)];
  return {
    wanted: [
      ...onEveryMachine(inputs),
      ...[DEFAULT_API_PORT, ...forwarded.filter(closed)].flatMap(fromGroups),
      ...forwarded
        .filter((port) => ungroupedBalancer && closed(port) && !admitsBlock(port, own))
        .flatMap(fromAddresses),
      ...admit(tcp("etcd", 2_379), [groups.controlplane]),
      ...admit(tcp("etcd peer", 2_380), [groups.controlplane]),
      ...own,
    ],
    kept: [...[...forwarded, ports.frontend].flatMap(fromGroups), ...custom(inputs, declared, nat.allPublicIPs)],
  };
}

function nodeRules(inputs: RuleInputs): GroupRules {
  const { nodePortIngressRuleCidrBlocks: blocks = [], additionalNodeIngressRules } = inputs.spec.network ?? {};
  const nodePorts = tcp("Node Port Services", 30_000, 32_767);
  // Upstream opens an address family for which no block is listed.
  const unlisted = everyoneIn(inputs).filter(
    (all) => !blocks.some((block) => block.includes(":") === all.includes(":")),
  );
  return {
    wanted: [
      ...onEveryMachine(inputs),
      ...admit(nodePorts, orEveryone(inputs, blocks)),
      ...admit(tcp("Kubelet API", 10_250), [inputs.groups.controlplane, inputs.groups.node]),
      ...custom(inputs, additionalNodeIngressRules),
    ],
    kept: [...admit(nodePorts, unlisted), ...custom(inputs, additionalNodeIngressRules, inputs.nat.allPublicIPs)],
  };
}

function rulesOfBalancer(
  inputs: RuleInputs,
  { scheme, ingressRules = [] }: LoadBalancerSpec,
  isOpenByDefault: boolean,
): GroupRules {
  const { vpcBlocks, nat, ports, present } = inputs;
  const api = (sources: string[], port = ports.frontend) => admit(tcp("Kubernetes API", port), sources);
  const others = isOpenByDefault ? everyoneIn(inputs) : [];
  const internal = scheme === "internal";
  // Without NAT addresses upstream admits everyone, in spite of ingressRules, since machines may come from anywhere.
  const open = internal || nat.publicIPs.length > 0 ? [] : api(everyoneIn(inputs));
  const isOpen = missingFrom(open, present["apiserver-lb"] ?? []).length < open.length;
  const machines = internal ? vpcBlocks : hosts(isOpen ? [] : natIPsOf(nat));
  const anyMachine = internal ? vpcBlocks : [...hosts(nat.allPublicIPs), ...vpcBlocks.slice(1)];
  return {
    wanted: [...api([...machines, ...others]), ...custom(inputs, ingressRules)],
    kept: [
      ...open,
      ...[ports.frontend, ...extraPortsOf(inputs)].flatMap((port) => api([...anyMachine, ...others], port)),
      ...custom(inputs, ingressRules, nat.allPublicIPs),
    ],
  };
}

/** Both balancers have one group, so the ingress rules of either close it to everyone else. */
function balancerRules(inputs: RuleInputs): GroupRules {
  const balancers = balancersOf(inputs.spec);
  const isOpenByDefault = balancers.every(({ ingressRules = [] }) => ingressRules.length === 0);
  const rules = balancers.map((balancer) => rulesOfBalancer(inputs, balancer, isOpenByDefault));
  return { wanted: rules.flatMap(({ wanted }) => wanted), kept: rules.flatMap(({ kept }) => kept) };
}

/** The rules of "lb" are the cloud controller's. */
export const RULES: Partial<Record<GroupRole, (inputs: RuleInputs) => GroupRules>> = {
  bastion: bastionRules,
  controlplane: controlPlaneRules,
  node: nodeRules,
  "apiserver-lb": balancerRules,
};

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
