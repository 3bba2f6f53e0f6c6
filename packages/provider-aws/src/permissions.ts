// Probes the manager's IAM permissions without changing anything: EC2's with DryRun, and other services' reads by
// making them. Every ID here names nothing, so that a service that ignores DryRun changes nothing either.

import { readFileSync } from "node:fs";
import { isProviderError } from "@ironherd/core/provider";
import type { StoredCluster } from "./api/cluster.ts";
import type { AWSMachineSpec } from "./api/machine.ts";
import type { Aws } from "./aws/client.ts";
import { codeOf, isDenied, NOT_FOUND } from "./aws/errors.ts";
import type { Fields, Service } from "./aws/services.ts";

const none = (prefix: string) => `${prefix}-${"0".repeat(17)}`;
const [VpcId, SubnetId, GroupId, RouteTableId] = ["vpc", "subnet", "sg", "rtb"].map(none);
const [InternetGatewayId, AllocationId, AssociationId] = ["igw", "eipalloc", "rtbassoc"].map(none);
const tagging = { Resources: [none("i")], Tags: [{ Key: "ironherd.io/identity", Value: "" }] };
const route = { RouteTableId, DestinationCidrBlock: "0.0.0.0/0", GatewayId: InternetGatewayId };
const rule = { GroupId, IpPermissions: [{ IpProtocol: "-1", UserIdGroupPairs: [{ GroupId }] }] };

/** EC2's actions that take DryRun and need parameters. Its other Describe actions need none. */
const EC2_PROBES: Record<string, Fields> = {
  AllocateAddress: { Domain: "vpc" },
  AssociateRouteTable: { RouteTableId, SubnetId },
  AttachInternetGateway: { InternetGatewayId, VpcId },
  AuthorizeSecurityGroupIngress: rule,
  CreateEgressOnlyInternetGateway: { VpcId },
  CreateInternetGateway: {},
  CreateNatGateway: { SubnetId, AllocationId },
  CreateRoute: route,
  CreateRouteTable: { VpcId },
  CreateSecurityGroup: { VpcId, GroupName: "probe", Description: "probe" },
  CreateSubnet: { VpcId, CidrBlock: "10.0.0.0/24" },
  CreateTags: tagging,
  DeleteEgressOnlyInternetGateway: { EgressOnlyInternetGatewayId: none("eigw") },
  DeleteInternetGateway: { InternetGatewayId },
  DeleteNatGateway: { NatGatewayId: none("nat") },
  DeleteRouteTable: { RouteTableId },
  DeleteSecurityGroup: { GroupId },
  DeleteSubnet: { SubnetId },
  DeleteTags: tagging,
  DeleteVpc: { VpcId },
  DeleteVpcEndpoints: { VpcEndpointIds: [none("vpce")] },
  DescribeVpcAttribute: { VpcId, Attribute: "enableDnsSupport" },
  DetachInternetGateway: { InternetGatewayId, VpcId },
  DisassociateRouteTable: { AssociationId },
  GetSecurityGroupsForVpc: { VpcId },
  ModifyNetworkInterfaceAttribute: { NetworkInterfaceId: none("eni"), Groups: [GroupId] },
  ReleaseAddress: { AllocationId },
  ReplaceRoute: route,
  ReplaceRouteTableAssociation: { AssociationId, RouteTableId },
  RevokeSecurityGroupEgress: rule,
  RevokeSecurityGroupIngress: rule,
  TerminateInstances: { InstanceIds: [none("i")] },
};

/** A cluster runs and is deleted without these. */
const OPTIONAL = [
  "ec2:DeleteVpcEndpoints",
  "ec2:DescribeDhcpOptions",
  "ec2:DescribeVpcEndpoints",
  "ec2:GetSecurityGroupsForVpc",
  "ec2:ReplaceRouteTableAssociation",
  "s3:GetBucketPolicy",
  "s3:GetBucketTagging",
];

type Probe = [service: Service, action: string, input: Fields];

function probeOf(
  permission: string,
  { partition, region, accountID }: Aws,
  Bucket: string | undefined,
): Probe | undefined {
  const [service, action = ""] = permission.split(":");
  if (service === "ec2") {
    const input = EC2_PROBES[action] ?? (action.startsWith("Describe") ? {} : undefined);
    return input && ["ec2", action, { ...input, DryRun: true }];
  }
  const arn = (path: string) =>
    `arn:${partition}:elasticloadbalancing:${region}:${accountID}:${path}/probe/${"0".repeat(16)}`;
  const [LoadBalancerArn, TargetGroupArn] = [arn("loadbalancer/net"), arn("targetgroup")];
  const reads: Record<string, Probe> = {
    DescribeListeners: ["elbv2", action, { LoadBalancerArn }],
    DescribeLoadBalancerAttributes: ["elbv2", action, { LoadBalancerArn }],
    DescribeLoadBalancers: ["elbv2", action, { LoadBalancerArns: [LoadBalancerArn] }],
    DescribeTags: ["elbv2", action, { ResourceArns: [LoadBalancerArn] }],
    DescribeTargetGroups: ["elbv2", action, { TargetGroupArns: [TargetGroupArn] }],
    DescribeTargetHealth: ["elbv2", action, { TargetGroupArn }],
    GetBucketPolicy: ["s3", action, { Bucket }],
    GetBucketTagging: ["s3", action, { Bucket }],
    ListBucket: ["s3", "HeadBucket", { Bucket }],
  };
  return reads[action];
}

/** Those of iam-policy.json that this cluster needs. */
function neededBy({ managed, spec }: StoredCluster, machines: AWSMachineSpec[]): string[] {
  const stored = machines.filter(({ ignition, cloudInit }) => !ignition && !cloudInit?.insecureSkipSecretsManager);
  const backends = stored.map(({ cloudInit }) => cloudInit?.secureSecretsBackend ?? "secrets-manager");
  const { vpc } = spec.network ?? {};
  const applies: Record<string, boolean> = {
    Machines: true,
    SecretsManager: backends.includes("secrets-manager"),
    ParameterStore: backends.includes("ssm-parameter-store"),
    Ignition: spec.s3Bucket !== undefined,
    Network: managed,
    VpcOptions: managed && Boolean(vpc?.secondaryCidrBlocks?.length || vpc?.emptyRoutesDefaultVPCSecurityGroup),
    LoadBalancers: managed,
  };
  const policy = readFileSync(new URL("../assets/iam-policy.json", import.meta.url), "utf8");
  const { Statement } = JSON.parse(policy) as { Statement: { Sid: string; Action: string[] }[] };
  const actions = Statement.filter(({ Sid }) => applies[Sid]).flatMap(({ Action }) => Action);
  // A launch is probed with each machine's own image and instance profile.
  return actions.filter((action) => action !== "ec2:RunInstances").toSorted();
}

async function send(aws: Aws, [service, action, input]: Probe): Promise<"allowed" | "denied" | "unknown"> {
  try {
    await (aws[service] as (action: string, input: Fields) => Promise<unknown>)(action, input);
    return "allowed";
  } catch (error) {
    if (codeOf(error) === "DryRunOperation") return "allowed";
    if (isDenied(error)) return "denied";
    if (isProviderError(error) && error.reason === "Throttled") throw error;
    // EC2 may look for the resource before it checks the permission.
    return service !== "ec2" && NOT_FOUND.test(codeOf(error)) ? "allowed" : "unknown";
  }
}

export async function probePermissions(aws: Aws, cluster: StoredCluster, machines: AWSMachineSpec[]) {
  const found = { allowed: [] as string[], denied: [] as string[], optional: [] as string[], unknown: [] as string[] };
  for (const permission of neededBy(cluster, machines)) {
    const probe = probeOf(permission, aws, cluster.spec.s3Bucket?.name);
    const [verdict = "unknown"] = probe ? await aws.lookUp(["probe", probe], async () => [await send(aws, probe)]) : [];
    found[verdict === "denied" && OPTIONAL.includes(permission) ? "optional" : verdict].push(permission);
  }
  return found;
}
