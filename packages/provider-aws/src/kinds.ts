import {
  defineInfraCluster,
  defineInfraMachine,
  defineTemplate,
  isExternallyManaged,
  type Problem,
  unsupported,
} from "@ironherd/core";
import * as z from "zod";

const name = z.string().min(1).max(255);
const tags = z.record(z.string().min(1).max(128), z.string().max(256));
const keyName = z.string().max(255).optional();

const resource = z
  .object({ id: name.optional(), filters: z.array(z.object({ name, values: z.array(name).min(1) })).optional() })
  .refine(({ id, filters = [] }) => (id === undefined) === filters.length > 0, "needs either an id or filters");

export type ResourceReference = z.infer<typeof resource>;

const volume = z.object({
  size: z.int().min(8).describe("In GiB."),
  type: name.optional(),
  iops: z.int().min(0).optional(),
  throughput: z.int().min(0).optional(),
  encrypted: z.boolean().optional(),
  encryptionKey: z.string().max(2_048).optional().describe("A KMS key. It turns encryption on."),
  deviceName: name.optional().describe("If given, it must be the image's root device."),
});

const imageLookup = {
  imageLookupFormat: unsupported(),
  imageLookupOrg: unsupported(),
  imageLookupBaseOS: unsupported(),
};

const machineSpec = z.object({
  instanceType: name,
  ami: z.object({ id: name, eksLookupType: unsupported() }),
  subnet: resource.optional().describe("Without it, a private subnet of those that the AWSCluster lists."),
  additionalSecurityGroups: z.array(resource).optional().describe("Without any, the VPC's default group."),
  iamInstanceProfile: z.string().max(2_048).optional().describe("A name or an ARN."),
  sshKeyName: keyName.describe("The AWSCluster's unless set. Empty for no key."),
  rootVolume: volume.optional(),
  additionalTags: tags.optional(),
  uncompressedUserData: z.boolean().optional().describe("False gzips cloud-init data. Ignition is never gzipped."),
  cloudInit: z
    .object({
      insecureSkipSecretsManager: z
        .boolean()
        .optional()
        .describe("Accepts that bootstrap data travels as plain user data."),
      secureSecretsBackend: unsupported(),
      secretCount: unsupported(0),
      secretPrefix: unsupported(),
    })
    .optional(),
  instanceID: z.string().optional().describe("Set by the engine."),

  ...imageLookup,
  assignPrimaryIPv6: unsupported("disabled"),
  capacityReservationId: unsupported(),
  capacityReservationPreference: unsupported(),
  cpuOptions: unsupported(),
  dynamicHostAllocation: unsupported(),
  elasticIpPool: unsupported(),
  hostAffinity: unsupported("default"),
  hostID: unsupported(),
  ignition: unsupported(),
  instanceMetadataOptions: unsupported({
    httpEndpoint: "enabled",
    httpProtocolIpv6: "disabled",
    httpPutResponseHopLimit: 1,
    httpTokens: "optional",
    instanceMetadataTags: "disabled",
  }),
  marketType: unsupported("OnDemand"),
  networkInterfaceType: unsupported("interface"),
  networkInterfaces: unsupported(),
  nonRootVolumes: unsupported(),
  placementGroupName: unsupported(),
  placementGroupPartition: unsupported(),
  privateDnsName: unsupported(),
  publicIP: unsupported(false),
  securityGroupOverrides: unsupported({}),
  spotMarketOptions: unsupported(),
  tenancy: unsupported("default"),
});

export type AWSMachineSpec = z.infer<typeof machineSpec>;

function userDataProblems({ cloudInit }: AWSMachineSpec): Problem[] {
  const path = ["spec", "cloudInit", "insecureSkipSecretsManager"];
  const skip = cloudInit?.insecureSkipSecretsManager;
  if (skip === false)
    return [{ path, message: "cannot be false: delivery through Secrets Manager is not implemented by Ironherd" }];
  const message =
    "is not set, but bootstrap data travels as plain user data all the same; set it to true to accept that";
  return skip ? [] : [{ path, message, warning: true }];
}

export const AWSMachine = defineInfraMachine({
  version: "v1beta2",
  contract: "v1beta1",
  kind: "AWSMachine",
  shortNames: ["awsm"],
  description: "The EC2 instance of one Machine. Its settings are read at launch.",
  spec: machineSpec,
  status: { instanceState: z.string().optional() },
  columns: [{ name: "State", jsonPath: ".status.instanceState" }],
  check: ({ spec }) => userDataProblems(spec),
});

export const AWSMachineTemplate = defineTemplate(AWSMachine, { shortNames: ["awsmt"] });

/** On infrastructure that someone else manages, these describe it and ask for nothing. */
const described = z.string().optional();

const subnet = z.object({
  id: name,
  resourceID: name.optional().describe("The subnet's ID, where id is only a name for it."),
  availabilityZone: name.optional(),
  isPublic: z.boolean().optional(),
  isIpv6: z.boolean().optional(),
  zoneType: described.describe("Only a subnet in an availability-zone is chosen unasked."),
  cidrBlock: described,
  ipv6CidrBlock: described,
  natGatewayId: described,
  parentZoneName: described,
  routeTableId: described,
  tags: tags.optional(),
});

const vpc = z.object({
  id: name.optional().describe("Narrows the search for subnets and security groups by filter."),
  cidrBlock: described,
  internetGatewayId: described,
  tags: tags.optional(),
  availabilityZoneSelection: unsupported("Ordered"),
  availabilityZoneUsageLimit: unsupported(3),
  carrierGatewayId: unsupported(),
  elasticIpPool: unsupported(),
  emptyRoutesDefaultVPCSecurityGroup: unsupported(false),
  ipamPool: unsupported(),
  ipv6: unsupported(),
  privateDnsHostnameTypeOnLaunch: unsupported(),
  secondaryCidrBlocks: unsupported(),
  subnetSchema: unsupported("PreferPrivate"),
});

const loadBalancerDefaults = { scheme: "internet-facing", crossZoneLoadBalancing: false };

const calicoRules = [
  { description: "bgp (calico)", protocol: "tcp", fromPort: 179, toPort: 179 },
  { description: "IP-in-IP (calico)", protocol: "4", fromPort: -1, toPort: 65_535 },
];

const clusterSpec = z.object({
  region: z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, "must be a region such as eu-west-1"),
  sshKeyName: keyName.describe("For machines that name no key."),
  additionalTags: tags.optional().describe("For every machine of the cluster."),
  partition: described,
  network: z
    .object({
      vpc: vpc.optional(),
      subnets: z.array(subnet).optional(),
      additionalControlPlaneIngressRules: unsupported(),
      additionalNodeIngressRules: unsupported(),
      cni: unsupported({ cniIngressRules: calicoRules }),
      nodePortIngressRuleCidrBlocks: unsupported(),
      securityGroupOverrides: unsupported({}),
    })
    .optional(),

  ...imageLookup,
  bastion: unsupported(
    { enabled: false, allowedCIDRBlocks: ["0.0.0.0/0"] },
    { enabled: false, allowedCIDRBlocks: ["0.0.0.0/0", "::/0"] },
  ),
  controlPlaneLoadBalancer: unsupported(
    { ...loadBalancerDefaults, loadBalancerType: "classic" },
    { ...loadBalancerDefaults, loadBalancerType: "disabled" },
  ),
  identityRef: unsupported({ kind: "AWSClusterControllerIdentity", name: "default" }),
  s3Bucket: unsupported(),
  secondaryControlPlaneLoadBalancer: unsupported(),
});

export type AWSClusterSpec = z.infer<typeof clusterSpec>;

export const AWSCluster = defineInfraCluster({
  version: "v1beta2",
  contract: "v1beta1",
  kind: "AWSCluster",
  shortNames: ["awsc"],
  description: "The region and network that a cluster's instances run in. Someone else manages the network.",
  spec: clusterSpec,
  status: { networkStatus: z.unknown().optional(), bastion: z.unknown().optional() },
  immutable: ["region"],
  columns: [
    { name: "Region", jsonPath: ".spec.region" },
    { name: "VPC", jsonPath: ".spec.network.vpc.id" },
  ],
  check: (object) =>
    isExternallyManaged(object)
      ? []
      : [
          {
            path: ["metadata", "annotations"],
            message: "needs cluster.x-k8s.io/managed-by: building a network is not implemented by Ironherd",
          },
        ],
});
