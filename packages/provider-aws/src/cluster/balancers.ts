// Load balancers of both generations, in one shape. Finding, tagging and deleting them.

import type { LoadBalancerDescription } from "@aws-sdk/client-elastic-load-balancing";
import type { LoadBalancer, TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import type { Callers } from "../aws/services.ts";
import { type TagChanges, tagList, type Tags, tagsOf } from "../tags.ts";
import { ownerOf, type ClusterScope, type CloudResource } from "./scope.ts";

export interface BalancerFacts {
  name: string;
  /** A classic one has none. */
  arn?: string;
  type: string;
  vpcID?: string;
  dnsName?: string;
  scheme?: string;
  state?: string;
  subnetIDs: string[];
  zones: string[];
  groupIDs: string[];
  classic?: LoadBalancerDescription;
}

export type Balancer = CloudResource<BalancerFacts>;

export const networkFacts = ({ AvailabilityZones = [], ...balancer }: LoadBalancer): BalancerFacts => ({
  name: balancer.LoadBalancerName!,
  arn: balancer.LoadBalancerArn,
  type: balancer.Type === "network" ? "nlb" : "alb",
  vpcID: balancer.VpcId,
  dnsName: balancer.DNSName,
  scheme: balancer.Scheme,
  state: balancer.State?.Code,
  subnetIDs: AvailabilityZones.map(({ SubnetId }) => SubnetId!),
  zones: AvailabilityZones.map(({ ZoneName }) => ZoneName!),
  groupIDs: balancer.SecurityGroups ?? [],
});

export const classicFacts = (balancer: LoadBalancerDescription): BalancerFacts => ({
  name: balancer.LoadBalancerName!,
  type: "classic",
  vpcID: balancer.VPCId,
  dnsName: balancer.DNSName,
  scheme: balancer.Scheme,
  subnetIDs: balancer.Subnets ?? [],
  zones: balancer.AvailabilityZones ?? [],
  groupIDs: balancer.SecurityGroups ?? [],
  classic: balancer,
});

/** Every one in the region: neither generation can be searched by VPC or by tag. */
export async function listBalancers(aws: Callers): Promise<BalancerFacts[]> {
  const [{ LoadBalancers = [] }, { LoadBalancerDescriptions = [] }] = await Promise.all([
    aws.elbv2("DescribeLoadBalancers", {}),
    aws.elb("DescribeLoadBalancers", {}),
  ]);
  return [...LoadBalancers.map(networkFacts), ...LoadBalancerDescriptions.map(classicFacts)];
}

const isArn = (id: string) => id.startsWith("arn:");
const TAG_LOOKUPS_IN_ONE_CALL = 20;

/** By ARN, or by the name of a classic balancer. */
export async function readTags(aws: Callers, ids: string[]): Promise<Map<string, Tags>> {
  const tags = new Map<string, Tags>();
  for (const arns = ids.filter(isArn); arns.length > 0;) {
    const request = { ResourceArns: arns.splice(0, TAG_LOOKUPS_IN_ONE_CALL) };
    for (const one of (await aws.elbv2("DescribeTags", request)).TagDescriptions ?? [])
      tags.set(one.ResourceArn!, tagsOf(one));
  }
  for (const names = ids.filter((id) => !isArn(id)); names.length > 0;) {
    const request = { LoadBalancerNames: names.splice(0, TAG_LOOKUPS_IN_ONE_CALL) };
    for (const one of (await aws.elb("DescribeTags", request)).TagDescriptions ?? [])
      tags.set(one.LoadBalancerName!, tagsOf(one));
  }
  return tags;
}

export async function retag(aws: Callers, id: string, { remove, set }: TagChanges): Promise<void> {
  if (isArn(id)) {
    if (remove.length > 0) await aws.elbv2("RemoveTags", { ResourceArns: [id], TagKeys: remove });
    await aws.elbv2("AddTags", { ResourceArns: [id], Tags: tagList(set) });
  } else {
    const LoadBalancerNames = [id];
    if (remove.length > 0) await aws.elb("RemoveTags", { LoadBalancerNames, Tags: remove.map((Key) => ({ Key })) });
    await aws.elb("AddTags", { LoadBalancerNames, Tags: tagList(set) });
  }
}

export const idOf = ({ arn, name }: BalancerFacts) => arn ?? name;

export async function findBalancers(scope: ClusterScope, vpcIDs: string[]): Promise<Balancer[]> {
  if (vpcIDs.length === 0) return [];
  const near = (await listBalancers(scope.aws)).filter(({ vpcID }) => vpcIDs.includes(vpcID!));
  const tags = await readTags(scope.aws, near.map(idOf));
  // Unlike its name, a balancer's DNS name is never given to another.
  const { apiServerElb, secondaryAPIServerELB } = scope.status.networkStatus ?? {};
  const recorded = [scope.endpoint.host, apiServerElb?.dnsName, secondaryAPIServerELB?.dnsName];
  return near.map((raw) => {
    const own = tags.get(idOf(raw)) ?? {};
    const owner = ownerOf(scope, own, raw.dnsName !== undefined && recorded.includes(raw.dnsName));
    return { id: idOf(raw), title: `load balancer ${raw.name}`, tags: own, owner, raw };
  });
}

/** Upstream's controller recognises a target group by these prefixes. A name has no room for more than a hyphen's difference. */
export const targetGroupName = ({ identity, frontendPort, secondary }: ClusterScope, port: number) =>
  `${port === frontendPort ? "apiserver-target" : "additional-listener"}${secondary ? "" : "-"}${identity.slice(-6)}-${port}`;

/** Whether Ironherd named it for this cluster. The first release's names end in the same way. */
export const hasOurName = ({ identity }: ClusterScope, { TargetGroupName = "" }: TargetGroup) =>
  TargetGroupName.replace(/-\d+$/, "").endsWith(identity.slice(-6));

export async function findTargetGroups(scope: ClusterScope, vpcIDs: string[], balancers: Balancer[]) {
  const { TargetGroups = [] } = await scope.aws.elbv2("DescribeTargetGroups", {});
  // By name too, because a target group outlives its VPC.
  const near = TargetGroups.filter((group) => vpcIDs.includes(group.VpcId!) || hasOurName(scope, group));
  const tags = await readTags(
    scope.aws,
    near.map(({ TargetGroupArn }) => TargetGroupArn!),
  );
  return near.map((raw): CloudResource<TargetGroup> => {
    const [id, own] = [raw.TargetGroupArn!, tags.get(raw.TargetGroupArn!) ?? {}];
    const corroborated = balancers.some(
      ({ id: arn, owner }) => owner !== "others" && raw.LoadBalancerArns?.includes(arn),
    );
    return {
      id,
      title: `target group ${raw.TargetGroupName}`,
      tags: own,
      owner: ownerOf(scope, own, corroborated),
      raw,
    };
  });
}
