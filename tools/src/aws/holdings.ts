// What an account holds, read without any of the code under test.

import type { Element } from "@xmldom/xmldom";
import { askMoto, askMotoInJson, sendToMoto } from "./direct.ts";
import { parseXml, select, textAt } from "./strict/xml.ts";

/** Each listing's API, action, items and the field that names an item. */
const LISTINGS = [
  ["ec2", "DescribeVpcs", "vpcSet/item", "vpcId"],
  ["ec2", "DescribeSubnets", "subnetSet/item", "subnetId"],
  ["ec2", "DescribeRouteTables", "routeTableSet/item", "routeTableId"],
  ["ec2", "DescribeSecurityGroups", "securityGroupInfo/item", "groupId"],
  ["ec2", "DescribeInternetGateways", "internetGatewaySet/item", "internetGatewayId"],
  ["ec2", "DescribeEgressOnlyInternetGateways", "egressOnlyInternetGatewaySet/item", "egressOnlyInternetGatewayId"],
  ["ec2", "DescribeNatGateways", "natGatewaySet/item", "natGatewayId"],
  ["ec2", "DescribeVpcEndpoints", "vpcEndpointSet/item", "vpcEndpointId"],
  ["ec2", "DescribeAddresses", "addressesSet/item", "allocationId"],
  ["ec2", "DescribeVolumes", "volumeSet/item", "volumeId"],
  ["ec2", "DescribeInstances", "reservationSet/item/instancesSet/item", "instanceId"],
  ["ec2", "DescribeLaunchTemplates", "launchTemplates/item", "launchTemplateName"],
  [
    "autoscaling",
    "DescribeAutoScalingGroups",
    "DescribeAutoScalingGroupsResult/AutoScalingGroups/member",
    "AutoScalingGroupName",
  ],
  ["elb", "DescribeLoadBalancers", "DescribeLoadBalancersResult/LoadBalancerDescriptions/member", "LoadBalancerName"],
  ["elbv2", "DescribeLoadBalancers", "DescribeLoadBalancersResult/LoadBalancers/member", "LoadBalancerName"],
  ["elbv2", "DescribeTargetGroups", "DescribeTargetGroupsResult/TargetGroups/member", "TargetGroupName"],
] as const;

/** AWS goes on listing these for a while. */
export const isGone = (item: Element) =>
  textAt(item, "state") === "deleted" || textAt(item, "instanceState/name") === "terminated";

const detailsOf = (item: Element) =>
  ["tagSet", "ipPermissions", "routeSet", "associationSet", "attachmentSet", "mapPublicIpOnLaunch"]
    .map((field) => textAt(item, field).replaceAll(/\s+/g, ""))
    .join(" ");

export async function holdings(url: string): Promise<string[]> {
  const lines: string[] = [];
  for (const [api, action, path, name] of LISTINGS) {
    const items = select(parseXml(await askMoto(url, api, action)), path).filter((item) => !isGone(item));
    lines.push(...items.map((item) => `${action.slice("Describe".length)} ${textAt(item, name)} ${detailsOf(item)}`));
  }
  type Named = { Name: string }[];
  const { SecretList } = await askMotoInJson<{ SecretList: Named }>(url, "secretsmanager", "ListSecrets");
  const { Parameters } = await askMotoInJson<{ Parameters: Named }>(url, "ssm", "DescribeParameters");
  const buckets = select(parseXml(await sendToMoto(url, "s3")), "Buckets/Bucket");
  return [
    ...lines,
    ...SecretList.map(({ Name }) => `Secrets ${Name}`),
    ...Parameters.map(({ Name }) => `Parameters ${Name}`),
    ...buckets.map((bucket) => `Buckets ${textAt(bucket, "Name")}`),
  ].toSorted();
}
