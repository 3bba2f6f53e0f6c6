// The layouts that users of the Go AWS provider (CAPA) have, and the IAM actions of its controller.

import { randomUUID } from "node:crypto";
import { buildAsCapa, callEc2 } from "./capa.ts";

/** With both secret backends and S3 turned on, for the services that Ironherd calls. */
export const CAPA_ACTIONS = Object.entries({
  ec2: `AllocateAddress AllocateIpamPoolCidr AssignIpv6Addresses AssignPrivateIpAddresses
    AssociateRouteTable AssociateVpcCidrBlock AttachInternetGateway AttachNetworkInterface
    AuthorizeSecurityGroupIngress CreateCarrierGateway CreateEgressOnlyInternetGateway
    CreateInternetGateway CreateLaunchTemplate CreateLaunchTemplateVersion CreateNatGateway
    CreateNetworkInterface CreateRoute CreateRouteTable CreateSecurityGroup CreateSubnet
    CreateTags CreateVpc CreateVpcEndpoint DeleteCarrierGateway DeleteEgressOnlyInternetGateway
    DeleteInternetGateway DeleteLaunchTemplate DeleteLaunchTemplateVersions DeleteNatGateway
    DeleteRouteTable DeleteSecurityGroup DeleteSubnet DeleteTags DeleteVpc DeleteVpcEndpoints
    DescribeAccountAttributes DescribeAddresses DescribeAvailabilityZones
    DescribeCarrierGateways DescribeDhcpOptions DescribeEgressOnlyInternetGateways
    DescribeImages DescribeInstanceTypes DescribeInstances DescribeInternetGateways
    DescribeIpamPools DescribeKeyPairs DescribeLaunchTemplateVersions DescribeLaunchTemplates
    DescribeNatGateways DescribeNetworkInterfaceAttribute DescribeNetworkInterfaces
    DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeTags DescribeVolumes
    DescribeVpcAttribute DescribeVpcEndpoints DescribeVpcs DetachInternetGateway
    DetachNetworkInterface DisassociateAddress DisassociateRouteTable DisassociateVpcCidrBlock
    GetSecurityGroupsForVpc ModifyInstanceAttribute ModifyInstanceMetadataOptions
    ModifyNetworkInterfaceAttribute ModifySubnetAttribute ModifyVpcAttribute ModifyVpcEndpoint
    ReleaseAddress ReplaceRoute RevokeSecurityGroupEgress RevokeSecurityGroupIngress
    RunInstances TerminateInstances UnassignPrivateIpAddresses`,
  elasticloadbalancing: `AddTags ApplySecurityGroupsToLoadBalancer ConfigureHealthCheck CreateListener
    CreateLoadBalancer CreateTargetGroup DeleteListener DeleteLoadBalancer DeleteTargetGroup
    DeregisterInstancesFromLoadBalancer DeregisterTargets DescribeListeners
    DescribeLoadBalancerAttributes DescribeLoadBalancers DescribeTags DescribeTargetGroups
    DescribeTargetHealth ModifyLoadBalancerAttributes ModifyTargetGroupAttributes
    RegisterInstancesWithLoadBalancer RegisterTargets RemoveTags SetSecurityGroups SetSubnets`,
  iam: `CreateServiceLinkedRole PassRole`,
  s3: `CreateBucket DeleteBucket DeleteObject GetObject ListBucket PutBucketPolicy PutBucketTagging
    PutLifecycleConfiguration PutObject`,
  secretsmanager: `CreateSecret DeleteSecret TagResource`,
  ssm: `AddTagsToResource DeleteParameter PutParameter`,
  sts: `AssumeRole`,
}).flatMap(([service, actions]) => actions.split(/\s+/).map((action) => `${service}:${action}`));

/** Public subnets in the zones with these letters, and private ones in those. */
export const subnetsIn = (publicZones, privateZones) =>
  [...publicZones.split(""), ...privateZones.split("")].map((letter, index) => ({
    id: `${index < publicZones.length ? "outer" : "inner"}-${letter}`,
    availabilityZone: `us-east-1${letter}`,
    cidrBlock: `10.0.${index}.0/24`,
    isPublic: index < publicZones.length,
  }));

const office = { description: "office", protocol: "tcp", fromPort: 6443, toPort: 6443, cidrBlocks: ["192.0.2.0/24"] };
const metrics = { description: "metrics", protocol: "tcp", fromPort: 9100, toPort: 9100 };
const nlb = { loadBalancerType: "nlb" };

/** A public and a private subnet of the user's, and no NAT gateway. */
async function givenNetwork(moto) {
  const ec2 = (action, input?) => callEc2(moto, action, input);
  const { vpcId: VpcId, subnets } = await moto.createNetwork();
  const inner = await ec2("CreateSubnet", { VpcId, CidrBlock: "10.0.128.0/24", AvailabilityZone: subnets[0].zone });
  const { InternetGatewayId } = (await ec2("CreateInternetGateway")).InternetGateway;
  await ec2("AttachInternetGateway", { InternetGatewayId, VpcId });
  const { RouteTableId } = (await ec2("CreateRouteTable", { VpcId })).RouteTable;
  await ec2("CreateRoute", { RouteTableId, DestinationCidrBlock: "0.0.0.0/0", GatewayId: InternetGatewayId });
  await ec2("AssociateRouteTable", { RouteTableId, SubnetId: subnets[0].id });
  return { vpc: { id: VpcId }, subnets: [{ id: subnets[0].id }, { id: inner.Subnet.SubnetId }] };
}

async function routeThroughTransitGateway(moto, { infra }) {
  const { TransitGatewayId } = (await callEc2(moto, "CreateTransitGateway")).TransitGateway;
  const { routeTableId: RouteTableId } = infra.spec.network.subnets.find(({ isPublic }) => !isPublic);
  const route = { RouteTableId, DestinationCidrBlock: "0.0.0.0/0" };
  await callEc2(moto, "DeleteRoute", route);
  await callEc2(moto, "CreateRoute", { ...route, TransitGatewayId });
}

/** Each makes what the user brings, and gives the options of `buildAsCapa`. */
export const CAPA_LAYOUTS = {
  "a classic balancer on port 443, and a bucket": () => ({
    apiServerPort: 443,
    spec: {
      additionalTags: { team: "a" },
      network: { subnets: subnetsIn("a", "a") },
      s3Bucket: {
        name: `cluster-api-provider-aws-${randomUUID()}`,
        controlPlaneIAMInstanceProfile: "control-plane",
        nodesIAMInstanceProfiles: ["nodes"],
      },
    },
  }),
  "a network balancer with ingress rules and a second listener, in three public zones and one private": () => ({
    spec: {
      controlPlaneLoadBalancer: {
        ...nlb,
        ingressRules: [office],
        additionalListeners: [{ port: 22623, protocol: "TCP" }],
      },
      network: {
        subnets: subnetsIn("abc", "b"),
        additionalControlPlaneIngressRules: [{ ...metrics, sourceSecurityGroupRoles: ["node"] }],
        additionalNodeIngressRules: [metrics],
      },
    },
  }),
  "a dual stack": () => ({
    spec: { controlPlaneLoadBalancer: nlb, network: { vpc: { ipv6: {} }, subnets: subnetsIn("a", "a") } },
  }),
  "an internal balancer and a transit-gateway route": () => ({
    spec: { controlPlaneLoadBalancer: { ...nlb, scheme: "internal" }, network: { subnets: subnetsIn("a", "a") } },
    afterwards: routeThroughTransitGateway,
  }),
  "a given VPC without NAT, and a network balancer with ingress rules": async (moto) => ({
    spec: { controlPlaneLoadBalancer: { ...nlb, ingressRules: [office] }, network: await givenNetwork(moto) },
  }),
  "a given VPC and a classic balancer": async (moto) => ({ spec: { network: await givenNetwork(moto) } }),
};

/** Builds one of `CAPA_LAYOUTS`. `before` is what the account held apart from CAPA's work. */
export async function buildLayout(moto, layout, where = {}) {
  const { afterwards, ...options } = await CAPA_LAYOUTS[layout](moto);
  const before = await moto.holdings();
  const built = await buildAsCapa(moto, { ...options, ...where });
  await afterwards?.(moto, built);
  // CAPA's tags on the user's subnets outlast the cluster.
  const after = await moto.holdings();
  const tagged = (line) => line.startsWith("Subnets ") && after.find((one) => one.split(" ")[1] === line.split(" ")[1]);
  return { ...built, before: before.map((line) => tagged(line) || line), apiServerPort: options.apiServerPort };
}

/** Writes an object that the store has, as CAPA would: `metadata` and `spec`, and then `status`. */
export async function recordAsCapa(store, type, ref, { metadata, spec, status }) {
  await store.patch(type, ref, JSON.parse(JSON.stringify({ metadata, spec })));
  await store.patch(type, ref, JSON.parse(JSON.stringify({ status })), { subresource: "status" });
}
