import { unsupported } from "@ironherd/core/provider";
import * as z from "zod";
import { GROUP_ROLES, groupOverrides, name, optionalText, tags } from "./fields.ts";

const isBlock = (text: string) => z.cidrv4().safeParse(text).success || z.cidrv6().safeParse(text).success;

export const blocks = z.array(z.string().refine(isBlock, "must be a CIDR block such as 10.0.0.0/16")).optional();

const port = z.int().min(-1).max(65_535);
const portRange = { description: z.string().max(255), fromPort: port, toPort: port };

export const ingressRules = z
  .array(
    z.object({
      ...portRange,
      protocol: z.enum(["-1", "4", "tcp", "udp", "icmp", "58", "50"]),
      cidrBlocks: blocks,
      ipv6CidrBlocks: blocks,
      sourceSecurityGroupIds: z.array(name).optional(),
      sourceSecurityGroupRoles: z.array(z.enum(GROUP_ROLES)).optional(),
      natGatewaysIPsSource: z.boolean().optional(),
    }),
  )
  .optional()
  .describe("A rule that names no source admits the control plane.");

export type IngressRule = NonNullable<z.infer<typeof ingressRules>>[number];

const subnet = z.object({
  id: name.describe("The subnet's ID, or a name for one that is to be made."),
  resourceID: name.optional().describe("The subnet's ID, where id is only a name for it."),
  availabilityZone: name.optional(),
  isPublic: z.boolean().optional(),
  isIpv6: z.boolean().optional(),
  zoneType: optionalText.describe("Only a subnet in an availability-zone is chosen unasked."),
  cidrBlock: optionalText,
  ipv6CidrBlock: optionalText,
  natGatewayId: optionalText,
  parentZoneName: optionalText,
  routeTableId: optionalText,
  tags: tags.optional(),
});

export type SubnetSpec = z.infer<typeof subnet>;

/** Undefined for a subnet that has only a name yet. */
export const subnetIDOf = ({ id, resourceID }: SubnetSpec) =>
  resourceID ?? (/^subnet-[0-9a-f]+$/.test(id) ? id : undefined);

export const isInRegularZone = ({ zoneType }: SubnetSpec) => !zoneType || zoneType === "availability-zone";

const vpc = z.object({
  id: name.optional().describe("A VPC of your own. Without it one is made, and its ID is written here."),
  cidrBlock: optionalText.describe("10.0.0.0/16 unless set."),
  ipv6: z
    .object({
      cidrBlock: optionalText,
      poolId: optionalText.describe("A pool of your own addresses. Without it, Amazon provides them."),
      egressOnlyInternetGatewayId: optionalText,
      ipamPool: unsupported(),
    })
    .optional()
    .describe("Even when empty, it asks for a dual stack."),
  internetGatewayId: optionalText,
  tags: tags.optional(),
  availabilityZoneSelection: z.enum(["Ordered", "Random"]).optional(),
  availabilityZoneUsageLimit: z.int().min(1).optional().describe("3 unless set."),
  subnetSchema: z.enum(["PreferPrivate", "PreferPublic"]).optional().describe("Which subnets get most addresses."),
  privateDnsHostnameTypeOnLaunch: z.enum(["ip-name", "resource-name"]).optional(),
  carrierGatewayId: unsupported(),
  elasticIpPool: unsupported(),
  emptyRoutesDefaultVPCSecurityGroup: z
    .boolean()
    .optional()
    .describe("Removes the rules of the default group of a VPC that is made."),
  ipamPool: unsupported(),
  secondaryCidrBlocks: z
    .array(z.object({ ipv4CidrBlock: z.cidrv4("must be an IPv4 block such as 100.64.0.0/16") }))
    .optional()
    .describe("Added to a VPC that is made. One that is taken out of the list stays."),
});

export type VpcSpec = z.infer<typeof vpc>;

export const network = z.object({
  vpc: vpc.optional(),
  subnets: z
    .array(subnet)
    // So that a server-side apply keeps the IDs that are filled into each entry.
    .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"] })
    .optional()
    .describe("Without any, a public and a private one are made in each zone."),
  cni: z
    .object({
      cniIngressRules: z
        .array(z.object({ ...portRange, fromPort: port.optional().describe("0 unless set."), protocol: name }))
        .optional(),
    })
    .optional()
    .describe("What the machines admit from each other. Calico's rules unless set."),
  additionalControlPlaneIngressRules: ingressRules,
  additionalNodeIngressRules: ingressRules,
  nodePortIngressRuleCidrBlocks: blocks.describe("Who may reach NodePorts. Everyone unless set."),
  securityGroupOverrides: groupOverrides,
});
