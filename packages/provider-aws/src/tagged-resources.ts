// Everything in an account and region that carries an identity, for `orphans`. Machines' instances are listed apart.

import type { FleetContext, TaggedResource } from "@ironherd/core/provider";
import { type Aws, filter, findInstances } from "./aws/client.ts";
import { unlessDenied } from "./aws/errors.ts";
import { idOf, listBalancers, readTags } from "./cluster/balancers.ts";
import { type KindOf, KINDS } from "./cluster/inventory.ts";
import { rootOf } from "./machine/bootstrap-storage.ts";
import { taggedHosts } from "./machine/dedicated-host.ts";
import { connectFleet } from "./machine/fleet.ts";
import { identityOf, Tag, type Tagged, tagsOf } from "./tags.ts";

type Finding = [name: string, identity: string | undefined];

const named = <Raw extends Tagged>([noun, id]: KindOf<Raw>, found: Raw[] = []) =>
  found.map((raw): Finding => [`${noun} ${id(raw)}`, identityOf(raw)]);

async function inEc2(aws: Aws): Promise<Finding[]> {
  const Filters = [filter("tag-key", Tag.identity)];
  // What is attached to an instance goes with it.
  const loose = { Filters: [...Filters, filter("status", "available")] };
  const { NatGateways = [] } = await aws.ec2("DescribeNatGateways", { Filter: Filters });
  const { NetworkInterfaces = [] } = await aws.ec2("DescribeNetworkInterfaces", loose);
  const bastions = await findInstances(aws, filter(`tag:${Tag.part}`, "bastion"));
  return [
    ...named(KINDS.vpc, (await aws.ec2("DescribeVpcs", { Filters })).Vpcs),
    ...named(KINDS.subnet, (await aws.ec2("DescribeSubnets", { Filters })).Subnets),
    ...named(KINDS.routeTable, (await aws.ec2("DescribeRouteTables", { Filters })).RouteTables),
    ...named(KINDS.group, (await aws.ec2("DescribeSecurityGroups", { Filters })).SecurityGroups),
    ...named(KINDS.address, (await aws.ec2("DescribeAddresses", { Filters })).Addresses),
    ...named(KINDS.internetGateway, (await aws.ec2("DescribeInternetGateways", { Filters })).InternetGateways),
    ...named(
      KINDS.egressGateway,
      (await aws.ec2("DescribeEgressOnlyInternetGateways", { Filters })).EgressOnlyInternetGateways,
    ),
    ...named(
      KINDS.natGateway,
      NatGateways.filter(({ State }) => State !== "deleted"),
    ),
    ...named(
      KINDS.bastion,
      bastions.filter(({ State }) => State?.Name !== "terminated"),
    ),
    ...named(["volume", ({ VolumeId }) => VolumeId], (await aws.ec2("DescribeVolumes", loose)).Volumes),
    ...named(["Dedicated Host", ({ HostId }) => HostId], await taggedHosts(aws).catch(unlessDenied)),
    ...NetworkInterfaces.map(({ NetworkInterfaceId, TagSet }): Finding => [
      `interface ${NetworkInterfaceId}`,
      identityOf({ Tags: TagSet }),
    ]),
  ];
}

async function inLoadBalancing(aws: Aws): Promise<Finding[]> {
  const { TargetGroups = [] } = await aws.elbv2("DescribeTargetGroups", {});
  const names = new Map([
    ...(await listBalancers(aws)).map((balancer) => [idOf(balancer), `load balancer ${balancer.name}`] as const),
    ...TargetGroups.map((group) => [group.TargetGroupArn!, `target group ${group.TargetGroupName}`] as const),
  ]);
  const tags = await readTags(aws, [...names.keys()]);
  return [...names].map(([id, name]) => [name, tags.get(id)?.[Tag.identity]]);
}

async function amongSecrets(aws: Aws): Promise<Finding[]> {
  const { SecretList = [] } = await aws.secretsmanager("ListSecrets", {
    Filters: [{ Key: "name", Values: [rootOf("secrets-manager")] }],
  });
  const { Parameters = [] } = await aws.ssm("DescribeParameters", {
    ParameterFilters: [{ Key: "Name", Option: "BeginsWith", Values: [rootOf("ssm-parameter-store")] }],
  });
  return [
    ...SecretList.map((secret): Finding => [`secret ${secret.Name}`, tagsOf(secret)[Tag.identity]]),
    // A listing of parameters has no tags, but ours have the identity in their names.
    ...Parameters.map(({ Name = "" }): Finding => [`parameter ${Name}`, /\/(\w{12}-\w{24})\//.exec(Name)?.[1]]),
  ];
}

/** An account that has no pools need not grant these two reads. */
async function ofPools(aws: Aws): Promise<Finding[]> {
  const groups = await aws.autoscaling("DescribeAutoScalingGroups", {}).catch(unlessDenied);
  const templates = await aws.ec2("DescribeLaunchTemplates", { MaxResults: 200 }).catch(unlessDenied);
  return [
    ...named(["Auto Scaling group", ({ AutoScalingGroupName }) => AutoScalingGroupName], groups?.AutoScalingGroups),
    ...named(["launch template", ({ LaunchTemplateName }) => LaunchTemplateName], templates?.LaunchTemplates),
  ];
}

export async function listTagged(context: FleetContext): Promise<TaggedResource[]> {
  const aws = await connectFleet(context);
  const findings = await Promise.all([inEc2, inLoadBalancing, amongSecrets, ofPools].map((search) => search(aws)));
  return findings.flat().flatMap(([name, identity]) => (identity ? [{ name, identity }] : []));
}
