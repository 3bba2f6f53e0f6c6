import { defineInfraMachine, defineTemplate, type Problem, unsupported } from "@ironherd/core/provider";
import * as z from "zod";
import { groupOverrides, imageLookup, keyName, name, optionalText, tags, toggle } from "./fields.ts";

const reference = z.object({
  id: name.optional(),
  filters: z.array(z.object({ name, values: z.array(name).min(1) })).optional(),
});
const EITHER = "needs either an id or filters";

export const resource = reference.refine(({ id, filters = [] }) => (id === undefined) === filters.length > 0, EITHER);
const subnet = reference.refine(({ id, filters = [] }) => id !== undefined || filters.length > 0, EITHER);

export type ResourceReference = z.infer<typeof resource>;

export const volume = z.object({
  size: z.int().min(8).describe("In GiB."),
  type: name.optional(),
  iops: z.int().min(0).optional(),
  throughput: z.int().min(0).optional(),
  encrypted: z.boolean().optional(),
  encryptionKey: optionalText.describe("A KMS key. It turns encryption on."),
  deviceName: name.optional().describe("That of a root volume must be the image's root device."),
});

export type Volume = z.infer<typeof volume>;

const cloudInit = z.object({
  insecureSkipSecretsManager: z.boolean().optional().describe("Sends bootstrap data as plain user data."),
  secureSecretsBackend: z.enum(["secrets-manager", "ssm-parameter-store"]).optional(),
  secretPrefix: optionalText.describe("Where another manager has put the bootstrap data, which is removed from there."),
  secretCount: z.int().min(0).max(100).optional().describe("In how many pieces."),
});

const ignition = z.object({
  version: z.enum(["2.3", "3.0", "3.1", "3.2", "3.3", "3.4"]).optional().describe("The bootstrap data's unless set."),
  storageType: z.enum(["ClusterObjectStore", "UnencryptedUserData"]).optional(),
  proxy: z
    .object({ httpProxy: optionalText, httpsProxy: optionalText, noProxy: z.array(z.string()).optional() })
    .optional(),
  tls: z.object({ certificateAuthorities: z.array(z.string()).optional() }).optional(),
});

const ami = z.object({
  id: name.optional(),
  eksLookupType: z.enum(["AmazonLinux", "AmazonLinuxGPU", "AmazonLinux2023", "AmazonLinux2023GPU"]).optional(),
});

export const machineSpec = z.object({
  instanceType: name,
  ami: ami.optional().describe("Without an id, the newest image whose name fits the Machine's Kubernetes version."),
  ...imageLookup,
  iamInstanceProfile: optionalText.describe("A name or an ARN."),
  sshKeyName: keyName.describe("The AWSCluster's unless set. Empty for no key."),
  additionalTags: tags.optional().describe("A change is made to the instance in place."),
  rootVolume: volume.optional(),
  nonRootVolumes: z.array(volume).optional().describe("They are deleted with the instance."),

  subnet: subnet.optional().describe("Without it, one of those that the AWSCluster lists."),
  publicIP: z.boolean().optional(),
  assignPrimaryIPv6: toggle,
  additionalSecurityGroups: z.array(resource).optional().describe("A change is made to the instance in place."),
  securityGroupOverrides: groupOverrides,
  networkInterfaces: z.array(name).max(2).optional().describe("Interfaces that exist, in place of a new one."),
  networkInterfaceType: z.enum(["interface", "efa"]).optional(),
  privateDnsName: z
    .object({
      hostnameType: z.enum(["ip-name", "resource-name"]).optional(),
      enableResourceNameDnsARecord: z.boolean().optional(),
      enableResourceNameDnsAAAARecord: z.boolean().optional(),
    })
    .optional(),

  instanceMetadataOptions: z
    .object({
      httpEndpoint: toggle,
      httpProtocolIpv6: toggle,
      httpPutResponseHopLimit: z.int().min(1).max(64).optional(),
      httpTokens: z.enum(["optional", "required"]).optional(),
      instanceMetadataTags: toggle,
    })
    .optional(),
  marketType: z.enum(["OnDemand", "Spot", "CapacityBlock"]).optional(),
  spotMarketOptions: z.object({ maxPrice: optionalText }).optional().describe("Even when empty, it asks for spot."),
  capacityReservationId: optionalText,
  capacityReservationPreference: z.enum(["", "None", "CapacityReservationsOnly", "Open"]).optional(),
  placementGroupName: optionalText,
  placementGroupPartition: z.int().min(1).max(7).optional(),
  tenancy: z.enum(["", "default", "dedicated", "host"]).optional(),
  hostID: optionalText,
  hostAffinity: z.enum(["default", "host"]).optional().describe("It counts only with host tenancy."),

  uncompressedUserData: z.boolean().optional().describe("False gzips cloud-init data. Ignition is never gzipped."),
  cloudInit: cloudInit.optional(),
  ignition: ignition.optional(),
  instanceID: z.string().optional().describe("Set by the engine."),

  cpuOptions: z
    .object({
      confidentialCompute: z.enum(["Disabled", "AMDEncryptedVirtualizationNestedPaging"]).optional(),
      nestedVirtualization: toggle,
    })
    .optional(),
  dynamicHostAllocation: z
    .object({ tags: tags.optional() })
    .optional()
    .describe("Even when empty, it allocates a Dedicated Host, which is released after the instance."),
  elasticIpPool: unsupported(),
});

export type AWSMachineSpec = z.infer<typeof machineSpec>;

export const isSpot = (spec: AWSMachineSpec) => spec.marketType === "Spot" || spec.spotMarketOptions !== undefined;

/** Its bootstrap data would be put where only a role can read it, and it has none. */
export const lacksRole = (spec: AWSMachineSpec) =>
  !spec.iamInstanceProfile && !spec.ignition && !spec.cloudInit?.insecureSkipSecretsManager;

export const ROLE_REMEDY =
  "the instance cannot fetch its cloud-init data from AWS: give it a profile, or set cloudInit.insecureSkipSecretsManager";

export function* machineProblems(spec: AWSMachineSpec): Generator<Problem> {
  const at = (field: string, message: string) => ({ path: ["spec", ...field.split(".")], message });
  const { insecureSkipSecretsManager: plain, secureSecretsBackend } = spec.cloudInit ?? {};
  if (plain && secureSecretsBackend)
    yield at("cloudInit.secureSecretsBackend", "cannot go with insecureSkipSecretsManager");
  if (lacksRole(spec)) yield { ...at("iamInstanceProfile", `is not set, so ${ROLE_REMEDY}`), warning: true };
  if (spec.ami?.eksLookupType)
    yield {
      ...at("ami.eksLookupType", "counts only in an EKS cluster, which the Go AWS provider runs"),
      warning: true,
    };
  for (const field of ["proxy", "tls"] as const) {
    if (!spec.ignition?.[field]) continue;
    if (spec.ignition.storageType === "UnencryptedUserData")
      yield at(`ignition.${field}`, "is for fetching from S3, so it cannot go with UnencryptedUserData");
    if (["2.3", "3.0"].includes(spec.ignition.version ?? ""))
      yield at(`ignition.${field}`, "needs ignition.version 3.1 or later");
  }
  if (spec.spotMarketOptions && (spec.marketType ?? "Spot") !== "Spot")
    yield at("spotMarketOptions", `cannot go with marketType ${spec.marketType}`);
  if (isSpot(spec) && spec.capacityReservationId) yield at("capacityReservationId", "cannot go with spot");
  if (spec.marketType === "CapacityBlock" && !spec.capacityReservationId)
    yield at("capacityReservationId", "is required with marketType CapacityBlock");
  if (spec.placementGroupPartition && !spec.placementGroupName)
    yield at("placementGroupPartition", "needs placementGroupName");
  // Not for hostAffinity, which upstream 2.10.0 wrote into every machine.
  if (spec.hostID && spec.tenancy !== "host") yield at("tenancy", "must be host with hostID");
  if (
    spec.dynamicHostAllocation &&
    (spec.hostID || spec.tenancy !== "host" || (spec.hostAffinity ?? "host") !== "host")
  )
    yield at("dynamicHostAllocation", "needs tenancy host and hostAffinity host, and no hostID");
  if (spec.networkInterfaces?.length && (spec.publicIP || spec.assignPrimaryIPv6 === "enabled"))
    yield {
      ...at("networkInterfaces", "keep the addresses that they have, so publicIP and assignPrimaryIPv6 have no effect"),
      warning: true,
    };
  for (const [index, { deviceName }] of (spec.nonRootVolumes ?? []).entries())
    if (!deviceName) yield { path: ["spec", "nonRootVolumes", index, "deviceName"], message: "is required" };
}

/** Changed in place, or written by a manager after the launch. */
const EDITABLE = ["additionalTags", "additionalSecurityGroups", "securityGroupOverrides", "instanceID"];
/** Only some of their own fields are fixed. */
const PARTLY_FIXED = { cloudInit: "insecureSkipSecretsManager", privateDnsName: "hostnameType" };
/** They must be removable. */
const REFUSED = ["elasticIpPool"];

const fixedAtLaunch = [
  ...Object.keys(machineSpec.shape).filter(
    (field) => ![...EDITABLE, ...REFUSED].includes(field) && !(field in PARTLY_FIXED),
  ),
  ...Object.entries(PARTLY_FIXED).map((path) => path.join(".")),
];

export const AWSMachine = defineInfraMachine({
  version: "v1beta2",
  contract: "v1beta1",
  kind: "AWSMachine",
  shortNames: ["awsm"],
  description: "The EC2 instance of one Machine. All but its tags and security groups is read at launch.",
  spec: machineSpec,
  status: { instanceState: z.string().optional(), interruptible: z.boolean().optional() },
  transitions: fixedAtLaunch.map((field) => ({ field })),
  columns: [{ name: "State", jsonPath: ".status.instanceState" }],
  check: ({ spec }) => [...machineProblems(spec)],
});

export const AWSMachineTemplate = defineTemplate(AWSMachine, { shortNames: ["awsmt"] });
