// Describes the resources that `build` makes for a spec, for `plan`. It calls nothing.

import {
  changesBetween,
  type InfrastructureChange,
  type InfrastructureEdit,
  type InfrastructureResource,
} from "@ironherd/core/provider";
import { type AWSClusterSpec, type LoadBalancerSpec, storedCluster } from "../api/cluster.ts";
import { GROUP_ROLES, type GroupRole } from "../api/fields.ts";
import { isInRegularZone, type SubnetSpec } from "../api/network.ts";
import { isForPods } from "../tags.ts";
import { bindingOf, DEFAULT_API_PORT, KubeadmControlPlane } from "./backend.ts";
import { timingOf } from "./desired-balancer.ts";
import { canonical, defaultSubnets } from "./layout.ts";
import { desiredListeners } from "./network-balancer.ts";
import { type Rule, type RuleInputs, RULES } from "./rules.ts";

interface Facts {
  name: string;
  ports: RuleInputs["ports"];
  /** The addresses of NAT gateways that are not ours. */
  natIPs: string[];
  ownsVpc: boolean;
}

/** Only AWS knows its zones, so those of the default layout are numbered. */
function subnetsOf({ network = {} }: AWSClusterSpec, { name, ownsVpc }: Facts): SubnetSpec[] {
  const { vpc = {}, subnets = [] } = network;
  if (subnets.length > 0 || !ownsVpc) return subnets;
  const zones = Array.from({ length: vpc.availabilityZoneUsageLimit ?? 3 }, (_, index) => `zone-${index + 1}`);
  return defaultSubnets(name, vpc.cidrBlock || "10.0.0.0/16", zones, vpc);
}

function natZonesOf(subnets: readonly SubnetSpec[]): string[] {
  const regular = subnets.filter((subnet) => isInRegularZone(subnet) && !isForPods(subnet.tags));
  const zonesOf = (isPublic: boolean) => [
    ...new Set(regular.filter((one) => (one.isPublic ?? false) === isPublic).map((one) => one.availabilityZone ?? "")),
  ];
  const serving = zonesOf(true).filter((zone) => zonesOf(false).includes(zone));
  return serving.length > 0 || subnets.every(({ isPublic }) => isPublic) ? serving : zonesOf(true).slice(0, 1);
}

function networkOf(
  { network: { vpc = {} } = {} }: AWSClusterSpec,
  subnets: readonly SubnetSpec[],
  { name }: Facts,
): InfrastructureResource[] {
  const resources = [
    {
      type: "VPC",
      name: `${name}-vpc`,
      settings: {
        tags: vpc.tags,
        emptyRoutesDefaultVPCSecurityGroup: vpc.emptyRoutesDefaultVPCSecurityGroup || undefined,
      },
    },
    ...(vpc.secondaryCidrBlocks ?? []).map(({ ipv4CidrBlock }) => ({
      type: "VPC block",
      name: canonical(ipv4CidrBlock),
    })),
    { type: "internet gateway", name: `${name}-igw` },
    ...(vpc.ipv6 ? [{ type: "egress-only gateway", name: `${name}-eigw` }] : []),
    ...subnets.flatMap(({ id, cidrBlock, availabilityZone, isPublic = false, tags }) => {
      const title = cidrBlock ? `${canonical(cidrBlock)} in ${availabilityZone}` : id;
      return [
        { type: "subnet", name: title, settings: { isPublic, tags, hostnameType: vpc.privateDnsHostnameTypeOnLaunch } },
        {
          type: "route table",
          name: `of ${title}`,
          settings: { defaultRoute: isPublic ? "internet gateway" : "NAT gateway" },
        },
      ];
    }),
    ...natZonesOf(subnets).flatMap((zone) =>
      ["Elastic IP", "NAT gateway"].map((type) => ({ type, name: `in ${zone}` })),
    ),
  ];
  return resources.map((resource) => ({ ...resource, retained: true }));
}

function ruleName(role: string, { protocol, fromPort, toPort, source }: Rule): string {
  const ports = fromPort === undefined ? "" : ` ${fromPort === toPort ? fromPort : `${fromPort}-${toPort}`}`;
  const traffic = protocol === "-1" ? "all traffic" : /^\d/.test(protocol) ? `protocol ${protocol}` : protocol;
  return `${role}: ${traffic}${ports} from ${source.replace(/^(the .*)\/32$/, "$1")}`;
}

/** Groups and NAT gateways stand in rules by name, since their IDs and addresses may not exist yet. */
function firewallOf(spec: AWSClusterSpec, subnets: readonly SubnetSpec[], facts: Facts): InfrastructureResource[] {
  const { vpc = {}, securityGroupOverrides: overrides = {} } = spec.network ?? {};
  const roles = GROUP_ROLES.filter((role) => !overrides[role] && (role !== "bastion" || spec.bastion?.enabled));
  const publicIPs = facts.ownsVpc ? natZonesOf(subnets).map((zone) => `the NAT gateway in ${zone}`) : facts.natIPs;
  const inputs: RuleInputs = {
    spec,
    groups: Object.fromEntries(GROUP_ROLES.map((role) => [role, overrides[role] ?? `the ${role} group`])),
    vpcBlocks: [
      vpc.cidrBlock || (facts.ownsVpc ? "10.0.0.0/16" : "the VPC"),
      ...(vpc.ipv6 ? ["the VPC's IPv6 block"] : []),
    ],
    nat: { publicIPs, allPublicIPs: publicIPs },
    ports: facts.ports,
    ungroupedBalancer: false,
    present: {},
  };
  const rulesIn = (role: GroupRole): InfrastructureResource[] => {
    const { wanted = [], kept = [] } = RULES[role]?.(inputs) ?? {};
    return [...wanted, ...kept].map((rule) => ({
      type: "firewall rule",
      name: ruleName(role, rule),
      tolerated: !wanted.includes(rule),
    }));
  };
  // A group that is overridden later keeps its rules.
  const abandoned = GROUP_ROLES.filter((role) => overrides[role])
    .flatMap(rulesIn)
    .map((rule) => ({ ...rule, tolerated: true }));
  return [
    ...roles.map((role) => ({ type: "security group", name: role, retained: true })),
    ...roles.flatMap(rulesIn),
    ...abandoned,
  ];
}

function balancerOf(
  name: string,
  declared: LoadBalancerSpec,
  subnets: readonly SubnetSpec[],
  { ports }: Facts,
): InfrastructureResource[] {
  const {
    loadBalancerType,
    scheme,
    crossZoneLoadBalancing = false,
    preserveClientIP = false,
    additionalSecurityGroups,
  } = declared;
  if (loadBalancerType === "disabled") return [];
  const reached = subnets.filter(
    (subnet) => isInRegularZone(subnet) && (subnet.isPublic ?? false) !== (scheme === "internal"),
  );
  const placement = declared.subnets?.length
    ? { subnets: declared.subnets }
    : { zones: [...new Set(reached.map((one) => one.availabilityZone))] };
  const listeners = desiredListeners({ declared, port: ports.frontend, backend: { port: ports.backend } });
  return [
    {
      type: "load balancer",
      name,
      retained: true,
      settings: { crossZoneLoadBalancing, additionalSecurityGroups, ...placement },
    },
    ...listeners.map(({ port, healthCheck = {} }) => ({
      type: "listener",
      name: `${name}:${port}`,
      settings: {
        preserveClientIP,
        healthCheck: {
          ...timingOf(healthCheck),
          protocol: healthCheck.protocol ?? "TCP",
          port: healthCheck.port,
          path: healthCheck.path,
        },
      },
    })),
  ];
}

function resourcesOf(spec: AWSClusterSpec, facts: Facts): InfrastructureResource[] {
  const { controlPlaneLoadBalancer: first = {}, secondaryControlPlaneLoadBalancer: second, bastion, s3Bucket } = spec;
  const subnets = subnetsOf(spec, facts);
  const readers = s3Bucket?.presignedURLDuration
    ? []
    : [s3Bucket?.controlPlaneIAMInstanceProfile, s3Bucket?.nodesIAMInstanceProfiles].flat().filter(Boolean);
  return [
    ...(facts.ownsVpc ? networkOf(spec, subnets, facts) : []),
    ...firewallOf(spec, subnets, facts),
    ...balancerOf("apiserver", first, subnets, facts),
    ...(second ? balancerOf(second.name!, second, subnets, facts) : []),
    ...(bastion?.enabled ? [{ type: "bastion", name: `${facts.name}-bastion` }] : []),
    ...(s3Bucket ? [{ type: "bucket", name: s3Bucket.name, retained: true, settings: { readers } }] : []),
  ];
}

export async function plan({
  before,
  after,
  object,
  cluster,
  read,
}: InfrastructureEdit<AWSClusterSpec>): Promise<InfrastructureChange[]> {
  const { controlPlaneRef: ref, clusterNetwork } = cluster.spec;
  const controlPlane =
    ref?.kind === KubeadmControlPlane.kind
      ? await read.get(KubeadmControlPlane, { ...cluster.metadata, name: ref.name })
      : undefined;
  const { vpc = {} } = (before ?? after).network ?? {};
  const facts: Facts = {
    name: cluster.metadata.name,
    ports: {
      frontend: object.spec?.controlPlaneEndpoint?.port || (clusterNetwork?.apiServerPort ?? DEFAULT_API_PORT),
      backend: (controlPlane && bindingOf(controlPlane).port) ?? DEFAULT_API_PORT,
    },
    natIPs: storedCluster(object)?.status.networkStatus?.natGatewaysIPs ?? ["the VPC's NAT gateways"],
    // The ID of an internet gateway is recorded only for a VPC that was made for the cluster.
    ownsVpc: !vpc.id || (before !== undefined && Boolean(vpc.internetGatewayId)),
  };
  const tags = (spec: AWSClusterSpec) =>
    before ? [{ type: "tags", name: "of every resource", settings: spec.additionalTags }] : [];
  return changesBetween(before ? [...resourcesOf(before, facts), ...tags(before)] : [], [
    ...resourcesOf(after, facts),
    ...tags(after),
  ]);
}
