// What EC2 holds of a cluster and around it. Read-only.

import type * as ec2 from "@aws-sdk/client-ec2";
import type { TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import { filter, findInstances } from "../aws/client.ts";
import { Tag, type Tagged, tagsOf } from "../tags.ts";
import { type Balancer, findBalancers, findTargetGroups } from "./balancers.ts";
import { isOurs, ownerOf, type Site, type Thing } from "./site.ts";

export interface Inventory {
  /** The one that the spec names, and any that carry our mark. */
  vpcs: Thing<ec2.Vpc>[];
  /** These five hold everything in those VPCs, whoever's it is. */
  subnets: Thing<ec2.Subnet>[];
  routeTables: Thing<ec2.RouteTable>[];
  groups: Thing<ec2.SecurityGroup>[];
  balancers: Balancer[];
  targetGroups: Thing<TargetGroup>[];
  internetGateways: Thing<ec2.InternetGateway>[];
  egressGateways: Thing<ec2.EgressOnlyInternetGateway>[];
  /** Without those that have been deleted, which AWS shows for another hour. */
  natGateways: Thing<ec2.NatGateway>[];
  addresses: Thing<ec2.Address>[];
  bastions: Thing<ec2.Instance>[];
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
export const justMade = <Raw>([noun, idOf]: KindOf<Raw>, raw: Raw): Thing<Raw> => ({
  id: idOf(raw)!,
  title: `${noun} ${idOf(raw)}`,
  tags: {},
  owner: "us",
  raw,
});

function recordedIDs({ spec: { network }, status }: Site): Set<string | undefined> {
  const groups = Object.values(status.networkStatus?.securityGroups ?? {});
  return new Set([network?.vpc?.id, ...groups.map(({ id }) => id)]);
}

const isAttachedTo = (vpcIDs: string[], { Attachments = [] }: ec2.EgressOnlyInternetGateway) =>
  Attachments.some(({ VpcId }) => vpcIDs.includes(VpcId!));

class Survey {
  readonly #site: Site;
  readonly #marked: { Filters: ec2.Filter[] };
  readonly #recorded: Set<string | undefined>;

  constructor(site: Site) {
    this.#site = site;
    this.#marked = { Filters: [filter(`tag:${Tag.identity}`, site.identity)] };
    this.#recorded = recordedIDs(site);
  }

  async take(): Promise<Inventory> {
    const { aws } = this.#site;
    const [vpcs, { SecurityGroups: markedGroups = [] }] = await Promise.all([
      this.#vpcs(),
      aws.ec2("DescribeSecurityGroups", this.#marked),
    ]);
    const vpcIDs = [...new Set([...vpcs.map(({ id }) => id), ...markedGroups.map(({ VpcId }) => VpcId!)])];
    const own = vpcs.filter(isOurs).map(({ id }) => id);
    const inOwnVpc = ({ VpcId }: { VpcId?: string }) => own.includes(VpcId!);
    const within = vpcIDs.length > 0 ? { Filters: [filter("vpc-id", ...vpcIDs)] } : undefined;

    const [subnets, tables, groups, balancers, gateways, natGateways, bastions] = await Promise.all([
      within && aws.ec2("DescribeSubnets", within),
      within && aws.ec2("DescribeRouteTables", within),
      within && aws.ec2("DescribeSecurityGroups", within),
      findBalancers(this.#site, vpcIDs),
      this.#gateways(vpcs),
      within && aws.ec2("DescribeNatGateways", { Filter: within.Filters }),
      this.#bastions(own),
    ]);
    const living = natGateways?.NatGateways?.filter(({ State }) => State !== "deleted");
    const nats = this.#things(KINDS.natGateway, living, inOwnVpc);
    // A group's name is unique in its VPC, so the cluster whose balancer is there has the groups of its name.
    const besideBalancer = ({ VpcId }: ec2.SecurityGroup) =>
      balancers.some((balancer) => balancer.owner === "inherited" && balancer.raw.vpcID === VpcId);
    return {
      vpcs,
      subnets: this.#things(KINDS.subnet, subnets?.Subnets, inOwnVpc),
      routeTables: this.#things(KINDS.routeTable, tables?.RouteTables, inOwnVpc),
      groups: this.#things(
        KINDS.group,
        [...markedGroups, ...(groups?.SecurityGroups ?? [])],
        (group) => inOwnVpc(group) || besideBalancer(group),
      ).map((group) => (this.#isOverride(group) ? { ...group, owner: "others" } : group)),
      balancers,
      targetGroups: await findTargetGroups(this.#site, vpcIDs, balancers),
      ...gateways,
      natGateways: nats,
      addresses: await this.#addresses(nats),
      bastions,
    };
  }

  /** One that we made stays ours, even once the spec names it as an override. */
  #isOverride({ id, owner }: Thing): boolean {
    return owner === "inherited" && Object.values(this.#site.spec.network?.securityGroupOverrides ?? {}).includes(id);
  }

  async #vpcs(): Promise<Thing<ec2.Vpc>[]> {
    const { aws, spec } = this.#site;
    const id = spec.network?.vpc?.id;
    const { Vpcs: marked = [] } = await aws.ec2("DescribeVpcs", this.#marked);
    const isUnmarked = id && !marked.some(({ VpcId }) => VpcId === id);
    const named = isUnmarked ? await aws.ec2("DescribeVpcs", { Filters: [filter("vpc-id", id)] }) : undefined;
    return this.#things(KINDS.vpc, [...marked, ...(named?.Vpcs ?? [])], () => false);
  }

  async #gateways(vpcs: Thing<ec2.Vpc>[]) {
    const { aws } = this.#site;
    const own = vpcs.filter(isOurs).map(({ id }) => id);
    const isAttached = (gateway: ec2.EgressOnlyInternetGateway) => isAttachedTo(own, gateway);
    const { InternetGateways: marked = [] } = await aws.ec2("DescribeInternetGateways", this.#marked);
    const attached =
      own.length > 0 && !marked.some(isAttached)
        ? await aws.ec2("DescribeInternetGateways", { Filters: [filter("attachment.vpc-id", ...own)] })
        : undefined;
    // No filter finds these by their VPC.
    const dualStack = vpcs.some((vpc) => isOurs(vpc) && vpc.raw.Ipv6CidrBlockAssociationSet?.length);
    const egress = dualStack ? await aws.ec2("DescribeEgressOnlyInternetGateways", {}) : undefined;
    const all = [...marked, ...(attached?.InternetGateways ?? [])];
    return {
      internetGateways: this.#things(KINDS.internetGateway, all, isAttached),
      egressGateways: this.#things(KINDS.egressGateway, egress?.EgressOnlyInternetGateways?.filter(isAttached)),
    };
  }

  async #addresses(natGateways: Thing<ec2.NatGateway>[]): Promise<Thing<ec2.Address>[]> {
    const { aws } = this.#site;
    const { Addresses: marked = [] } = await aws.ec2("DescribeAddresses", this.#marked);
    const unmarked = natGateways
      .filter(isOurs)
      .flatMap(({ raw }) => raw.NatGatewayAddresses?.flatMap(({ AllocationId }) => AllocationId ?? []) ?? [])
      .filter((id) => !marked.some(({ AllocationId }) => AllocationId === id));
    const Filters = [filter("allocation-id", ...unmarked)];
    const inUse = unmarked.length > 0 ? await aws.ec2("DescribeAddresses", { Filters }) : undefined;
    return this.#things(KINDS.address, [...marked, ...(inUse?.Addresses ?? [])]);
  }

  async #bastions(own: string[]): Promise<Thing<ec2.Instance>[]> {
    const { aws, identity, spec, status } = this.#site;
    const found = await aws.instancesMarked(identity);
    const id = status.bastion?.id;
    if (id && !found.some(({ InstanceId }) => InstanceId === id)) found.push(...(await aws.instancesWithID(id)));
    if (!id && found.length === 0 && spec.bastion?.enabled && own.length > 0) {
      found.push(...(await findInstances(aws, filter("vpc-id", ...own), filter(`tag:${Tag.role}`, "bastion"))));
    }
    const living = found.filter(({ State }) => State?.Name !== "terminated");
    return this.#things(KINDS.bastion, living).filter(isOurs);
  }

  /** Each once, in the order of their IDs. */
  #things<Raw extends Tagged>(
    kind: KindOf<Raw>,
    found: Raw[] = [],
    vouches: (raw: Raw) => boolean = () => true,
  ): Thing<Raw>[] {
    const things = found.map((raw): [string, Thing<Raw>] => {
      const [thing, tags] = [justMade(kind, raw), tagsOf(raw)];
      return [
        thing.id,
        { ...thing, tags, owner: ownerOf(this.#site, tags, this.#recorded.has(thing.id) || vouches(raw)) },
      ];
    });
    return [...new Map(things).values()].toSorted((a, b) => (a.id < b.id ? -1 : 1));
  }
}

export const takeInventory = (site: Site) => new Survey(site).take();

/** In the order in which they go. */
export const ec2Things = (found: Inventory): Thing[] => [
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
