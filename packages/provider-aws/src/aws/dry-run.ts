// Tells reads from writes in a dry run, describes each write, and stands in for its reply. Pure.

import type { CloudWrite } from "@ironherd/core/provider";
import { isOwnershipTag, type Tagged, tagsOf } from "../tags.ts";
import type { Fields, Service } from "./services.ts";

/** Part of the ID of whatever a dry run would have made. */
const NEW = "(new)";

export const isRead = (service: Service, action: string, input: Fields) =>
  /^(Describe|Get|Head|List)[A-Z]|^AssumeRole$/.test(action) || (service === "ec2" && input.DryRun === true);

export const namesPlaceholder = (value: unknown) => JSON.stringify(value).includes(NEW);

/** So that no object records an ID that AWS will never show. */
export const withoutPlaceholders = <T>(value: T): T =>
  JSON.parse(
    JSON.stringify(value, (_, field: unknown) =>
      typeof field === "string" && field.includes(NEW) ? undefined : field,
    ),
  ) as T;

/** These services are sent bootstrap data, so only the fields that name something are quoted. */
const STORES: Service[] = ["s3", "secretsmanager", "ssm"];
const NAMES = ["Bucket", "Key", "Name", "SecretId"];
const UNQUOTED = ["UserData", "ClientToken", "TagSpecifications", "Tags", "Description", "MinCount", "MaxCount"];

function inWords(value: unknown, field = ""): string[] {
  if (value === undefined || UNQUOTED.includes(field)) return [];
  if (typeof value !== "object") return [`${field}=${value as string}`];
  if (!Array.isArray(value)) return Object.entries(value ?? {}).flatMap(([name, inner]) => inWords(inner, name));
  if (value.every((item) => typeof item === "string")) return [`${field}=${value.join(",")}`];
  return value.map((item) => `[${inWords(item, field).join(" ")}]`);
}

export function describeWrite(service: Service, action: string, input: Fields): CloudWrite {
  const quoted = Object.entries(input).filter(([field]) => !STORES.includes(service) || NAMES.includes(field));
  const detail = inWords(Object.fromEntries(quoted)).join(" ");
  if (!/^(Create|CreateOrUpdate|Add|Delete|Remove)Tags$/.test(action)) return { action, detail };
  const tags = Object.entries(tagsOf(input as Tagged));
  const ownTags = /^(Create|Add)/.test(action) && tags.every(([key]) => isOwnershipTag(key));
  const listed = tags.map(([key, value]) => (ownTags || !value ? key : `${key}=${value}`));
  return { action, detail: [detail, ...listed].join(" "), ownTags };
}

const ipv6 = (Ipv6CidrBlock: unknown) =>
  Ipv6CidrBlock ? [{ Ipv6CidrBlock, Ipv6CidrBlockState: { State: "associated" } }] : [];

/** The replies that a reconcile reads. Each is of a resource that is ready, so that nothing waits for it. */
const REPLIES: Record<string, (input: Fields) => Fields> = {
  CreateVpc: ({ CidrBlock, Ipv6CidrBlock, Ipv6Pool, AmazonProvidedIpv6CidrBlock }) => ({
    Vpc: {
      VpcId: `vpc-${NEW}`,
      State: "available",
      CidrBlock,
      Ipv6CidrBlockAssociationSet: ipv6(
        Ipv6CidrBlock ?? ((Ipv6Pool ?? AmazonProvidedIpv6CidrBlock) ? "2001:db8::/56" : undefined),
      ),
    },
  }),
  CreateSubnet: (input) => ({
    Subnet: {
      ...input,
      SubnetId: `subnet-${NEW}-${input.CidrBlock as string}`,
      Ipv6CidrBlockAssociationSet: ipv6(input.Ipv6CidrBlock),
    },
  }),
  CreateInternetGateway: () => ({ InternetGateway: { InternetGatewayId: `igw-${NEW}` } }),
  CreateEgressOnlyInternetGateway: () => ({
    EgressOnlyInternetGateway: { EgressOnlyInternetGatewayId: `eigw-${NEW}` },
  }),
  AllocateAddress: () => ({ AllocationId: `eipalloc-${NEW}`, PublicIp: `address-${NEW}` }),
  CreateNatGateway: ({ SubnetId }) => ({ NatGateway: { NatGatewayId: `nat-${NEW}`, SubnetId, State: "available" } }),
  CreateRouteTable: () => ({ RouteTable: { RouteTableId: `rtb-${NEW}` } }),
  CreateSecurityGroup: ({ GroupName }) => ({ GroupId: `sg-${NEW}-${GroupName as string}` }),
  CreateLoadBalancer: ({ Name, Type, Scheme, SecurityGroups, Subnets }) => ({
    DNSName: NEW,
    LoadBalancers: [
      {
        LoadBalancerName: Name,
        LoadBalancerArn: `arn:${NEW}`,
        DNSName: NEW,
        Type,
        Scheme,
        SecurityGroups,
        AvailabilityZones: (Subnets as string[]).map((SubnetId) => ({ SubnetId, ZoneName: NEW })),
      },
    ],
  }),
  CreateTargetGroup: ({ Name }) => ({ TargetGroups: [{ TargetGroupArn: `arn:${NEW}/${Name as string}` }] }),
  CreateLaunchTemplate: () => ({ LaunchTemplate: { LaunchTemplateId: `lt-${NEW}`, LatestVersionNumber: 1 } }),
  RunInstances: () => ({ Instances: [{ InstanceId: `i-${NEW}`, State: { Name: "running" } }] }),
};

export const placeholderReply = (action: string, input: Fields): Fields => REPLIES[action]?.(input) ?? {};
