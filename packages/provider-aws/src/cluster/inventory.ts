// Lists a cluster's AWS resources, and others in its VPCs. Read-only.

import type * as ec2 from "@aws-sdk/client-ec2";
import type { TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import { filter, findInstances } from "../aws/client.ts";
import { Tag, type Tagged, tagsOf } from "../tags.ts";
import { type Balancer, findBalancers, findTargetGroups } from "./balancers.ts";
import { isOurs, ownerOf, type ClusterScope, type CloudResource } from "./scope.ts";

export interface Inventory {
  /** The VPC that the spec names, and any with our ownership tag. */
  vpcs: CloudResource<ec2.Vpc>[];
  /** These five include every resource in those VPCs, whoever owns it. */
  subnets: CloudResource<ec2.Subnet>[];
  routeTables: CloudResource<ec2.RouteTable>[];
  groups: CloudResource<ec2.SecurityGroup>[];
  balancers: Balancer[];
  targetGroups: CloudResource<TargetGroup>[];
  internetGateways: CloudResource<ec2.InternetGateway>[];
  egressGateways: CloudResource<ec2.EgressOnlyInternetGateway>[];
  /** Without those that have been deleted, which AWS shows for another hour. */
  natGateways: CloudResource<ec2.NatGateway>[];
  addresses: CloudResource<ec2.Address>[];
  bastions: CloudResource<ec2.Instance>[];
}

/** Each kind's name in words, and its ID. */
export const KINDS = {
  vpc: ["VPC", (raw: ec2.Vpc) => raw.VpcId],
  subnet: ["subnet", (raw: ec2.Subnet) => raw.SubnetId],
  routeTable: ["route table", (raw: ec2.RouteTable) => raw.RouteTableId],
  group: ["security group", (raw: ec2.SecurityGroup) => raw.GroupId],
  internetGateway: ["internet gateway", (raw: ec2.InternetGateway) => raw.InternetGatewayId],
  egressGateway: ["egress-only gateway", (raw: ec2.EgressOnlyInternetGateway) => raw.EgressOnlyInternetGatewayId],
  natGateway: ["NAT gateway", (raw: ec2.NatGateway) => raw.NatGatewayId],
  address: ["Elastic IP", (raw: ec2.Address) => raw.AllocationId],
  bastion: ["bastion", (raw: ec2.Instance) => raw.InstanceId],
} as const;

export type KindOf<Raw> = readonly [string, (raw: Raw) => string | undefined];

/** What a create has just returned. Not every reply repeats the tags. */
export const createdResource = <Raw>([noun, idOf]: KindOf<Raw>, raw: Raw): CloudResource<Raw> => ({
  id: idOf(raw)!,
  title: `${noun} ${idOf(raw)}`,
  tags: {},
  owner: "us",
  raw,
});

function recordedIDs({ spec: { network }, status }: ClusterScope): Set<string | undefined> {
  const groups = Object.values(status.networkStatus?.securityGroups ?? {});
  return new Set([network?.vpc?.id, ...groups.map(({ id }) => id)]);
}

const isAttachedTo = (vpcIDs: string[], { Attachments = [] }: ec2.EgressOnlyInternetGateway) =>
  Attachments.some(({ VpcId }) => vpcIDs.includes(VpcId!));

class InventoryReader {
  readonly #scope: ClusterScope;
  readonly #tagged: { Filters: ec2.Filter[] };
  readonly #recorded: Set<string | undefined>;

  constructor(scope: ClusterScope) {
    this.#scope = scope;
    this.#tagged = { Filters: [filter(`tag:${Tag.identity}`, scope.identity)] };
    this.#recorded = recordedIDs(scope);
  }

  async take(): Promise<Inventory> {
    const { aws } = this.#scope;
    const [vpcs, { SecurityGroups: taggedGroups = [] }] = await Promise.all([
      this.#vpcs(),
      aws.ec2("DescribeSecurityGroups", this.#tagged),
    ]);
    const vpcIDs = [...new Set([...vpcs.map(({ id }) => id), ...taggedGroups.map(({ VpcId }) => VpcId!)])];
    const own = vpcs.filter(isOurs).map(({ id }) => id);
    const inOwnVpc = ({ VpcId }: { VpcId?: string }) => own.includes(VpcId!);
    const within = vpcIDs.length > 0 ? { Filters: [filter("vpc-id", ...vpcIDs)] } : undefined;

    const [subnets, tables, groups, balancers, gateways, natGateways, bastions] = await Promise.all([
      within && aws.ec2("DescribeSubnets", within),
      within && aws.ec2("DescribeRouteTables", within),
      within && aws.ec2("DescribeSecurityGroups", within),
      findBalancers(this.#scope, vpcIDs),
      this.#gateways(vpcs),
      within && aws.ec2("DescribeNatGateways", { Filter: within.Filters }),
      this.#bastions(own),
    ]);
    const living = natGateways?.NatGateways?.filter(({ State }) => State !== "deleted");
    const nats = this.#resources(KINDS.natGateway, living, inOwnVpc);
    // A group's name is unique in its VPC, so the cluster whose balancer is there has the groups of its name.
    const besideBalancer = ({ VpcId }: ec2.SecurityGroup) =>
      balancers.some((balancer) => balancer.owner === "inherited" && balancer.raw.vpcID === VpcId);
    return {
      vpcs,
      subnets: this.#resources(KINDS.subnet, subnets?.Subnets, inOwnVpc),
      routeTables: this.#resources(KINDS.routeTable, tables?.RouteTables, inOwnVpc),
      groups: this.#resources(
        KINDS.group,
        [...taggedGroups, ...(groups?.SecurityGroups ?? [])],
        (group) => inOwnVpc(group) || besideBalancer(group),
      ).map((group) => (this.#isOverride(group) ? { ...group, owner: "others" } : group)),
      balancers,
      targetGroups: await findTargetGroups(this.#scope, vpcIDs, balancers),
      ...gateways,
      natGateways: nats,
      addresses: await this.#addresses(nats),
      bastions,
    };
  }

  /** One that we made stays ours, even once the spec names it as an override. */
  #isOverride({ id, owner }: CloudResource): boolean {
    return owner === "inherited" && Object.values(this.#scope.spec.network?.securityGroupOverrides ?? {}).includes(id);
  }

  async #vpcs(): Promise<CloudResource<ec2.Vpc>[]> {
    const { aws, spec } = this.#scope;
    const id = spec.network?.vpc?.id;
    const { Vpcs: tagged = [] } = await aws.ec2("DescribeVpcs", this.#tagged);
    const isUntagged = id && !tagged.some(({ VpcId }) => VpcId === id);
    const named = isUntagged ? await aws.ec2("DescribeVpcs", { Filters: [filter("vpc-id", id)] }) : undefined;
    return this.#resources(KINDS.vpc, [...tagged, ...(named?.Vpcs ?? [])], () => false);
  }

  async #gateways(vpcs: CloudResource<ec2.Vpc>[]) {
    const { aws } = this.#scope;
    const own = vpcs.filter(isOurs).map(({ id }) => id);
    const isAttached = (gateway: ec2.EgressOnlyInternetGateway) => isAttachedTo(own, gateway);
    const { InternetGateways: tagged = [] } = await aws.ec2("DescribeInternetGateways", this.#tagged);
    const attached =
      own.length > 0 && !tagged.some(isAttached)
        ? await aws.ec2("DescribeInternetGateways", { Filters: [filter("attachment.vpc-id", ...own)] })
        : undefined;
    // No filter finds these by their VPC.
    const dualStack = vpcs.some((vpc) => isOurs(vpc) && vpc.raw.Ipv6CidrBlockAssociationSet?.length);
    const egress = dualStack ? await aws.ec2("DescribeEgressOnlyInternetGateways", {}) : undefined;
    const all = [...tagged, ...(attached?.InternetGateways ?? [])];
    return {
      internetGateways: this.#resources(KINDS.internetGateway, all, isAttached),
      egressGateways: this.#resources(KINDS.egressGateway, egress?.EgressOnlyInternetGateways?.filter(isAttached)),
    };
  }

  async #addresses(natGateways: CloudResource<ec2.NatGateway>[]): Promise<CloudResource<ec2.Address>[]> {
    const { aws } = this.#scope;
    const { Addresses: tagged = [] } = await aws.ec2("DescribeAddresses", this.#tagged);
    const untagged = natGateways
      .filter(isOurs)
      .flatMap(({ raw }) => raw.NatGatewayAddresses?.flatMap(({ AllocationId }) => AllocationId ?? []) ?? [])
      .filter((id) => !tagged.some(({ AllocationId }) => AllocationId === id));
    const Filters = [filter("allocation-id", ...untagged)];
    const inUse = untagged.length > 0 ? await aws.ec2("DescribeAddresses", { Filters }) : undefined;
    return this.#resources(KINDS.address, [...tagged, ...(inUse?.Addresses ?? [])]);
  }

  async #bastions(own: string[]): Promise<CloudResource<ec2.Instance>[]> {
    const { aws, identity, spec, status } = this.#scope;
    const found = await aws.instancesTagged(identity);
    const id = status.bastion?.id;
    if (id && !found.some(({ InstanceId }) => InstanceId === id)) found.push(...(await aws.instancesWithID(id)));
    if (!id && found.length === 0 && spec.bastion?.enabled && own.length > 0) {
      found.push(...(await findInstances(aws, filter("vpc-id", ...own), filter(`tag:${Tag.role}`, "bastion"))));
    }
    const living = found.filter(({ State }) => State?.Name !== "terminated");
    return this.#resources(KINDS.bastion, living).filter(isOurs);
  }

  /** Each once, in the order of their IDs. */
  #resources<Raw extends Tagged>(
    kind: KindOf<Raw>,
    found: Raw[] = [],
    corroborates: (raw: Raw) => boolean = () => true,
  ): CloudResource<Raw>[] {
    const resources = found.map((raw): [string, CloudResource<Raw>] => {
      const [resource, tags] = [createdResource(kind, raw), tagsOf(raw)];
      return [
        resource.id,
        { ...resource, tags, owner: ownerOf(this.#scope, tags, this.#recorded.has(resource.id) || corroborates(raw)) },
      ];
    });
    return [...new Map(resources).values()].toSorted((a, b) => (a.id < b.id ? -1 : 1));
  }
}

export const takeInventory = (scope: ClusterScope) => new InventoryReader(scope).take();

/** In deletion order. */
export const ec2Resources = (found: Inventory): CloudResource[] => [
  ...found.bastions,
  ...found.natGateways.filter(({ raw }) => raw.State !== "failed"),
  ...found.addresses,
  ...found.routeTables,
  ...found.groups,
  ...found.subnets,
  ...found.egressGateways,
  ...found.internetGateways,
  ...found.vpcs,
];
