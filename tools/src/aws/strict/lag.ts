import type { Reply } from "./query.ts";
import { parseXml, remove, select, serializeXml, textAt } from "./xml.ts";

/** For each create: the listing that shows what it made, that listing's items, and the field with the ID. */
const KINDS: Record<string, [listing: string, items: string, field: string]> = {
  CreateVpc: ["DescribeVpcs", "vpcSet/item", "vpcId"],
  CreateSubnet: ["DescribeSubnets", "subnetSet/item", "subnetId"],
  CreateRouteTable: ["DescribeRouteTables", "routeTableSet/item", "routeTableId"],
  CreateSecurityGroup: ["DescribeSecurityGroups", "securityGroupInfo/item", "groupId"],
  CreateInternetGateway: ["DescribeInternetGateways", "internetGatewaySet/item", "internetGatewayId"],
  CreateNatGateway: ["DescribeNatGateways", "natGatewaySet/item", "natGatewayId"],
  AllocateAddress: ["DescribeAddresses", "addressesSet/item", "allocationId"],
  CreateLoadBalancer: ["DescribeLoadBalancers", "DescribeLoadBalancersResult/LoadBalancers/member", "LoadBalancerArn"],
  CreateTargetGroup: ["DescribeTargetGroups", "DescribeTargetGroupsResult/TargetGroups/member", "TargetGroupArn"],
};

/** Listings that have not caught up with the parts of a network that were just made. */
export class Lag {
  /** By ID: from how many more listings it is missing. */
  readonly #missing = new Map<string, { listings: number }>();
  readonly #next = new Map<string, { listings: number }>();
  #usual = 0;

  delayAll(listings: number): void {
    this.#usual = listings;
  }

  hideNext(action: string): () => void {
    const delay = { listings: Infinity };
    this.#next.set(action, delay);
    return () => void (delay.listings = 0);
  }

  apply(action: string, reply: Reply): Reply {
    if (reply.status !== 200) return reply;
    const made = KINDS[action] && new RegExp(`<${KINDS[action][2]}>(.+?)<`).exec(reply.body.toString())?.[1];
    if (made && !this.#missing.has(made)) {
      this.#missing.set(made, this.#next.get(action) ?? { listings: this.#usual });
      this.#next.delete(action);
    }

    const [, items, field] = Object.values(KINDS).find(([listing]) => listing === action) ?? [];
    if (!items || !field || ![...this.#missing.values()].some(({ listings }) => listings > 0)) return reply;
    const listing = parseXml(reply.body);
    for (const item of select(listing, items)) {
      const delay = this.#missing.get(textAt(item, field));
      if (delay && delay.listings-- > 0) remove(item);
    }
    return { ...reply, body: serializeXml(listing) };
  }
}
