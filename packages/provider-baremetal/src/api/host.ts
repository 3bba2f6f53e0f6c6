import { type Condition, defineKind, type ObjectOf, type Problem } from "@ironherd/core/provider";
import * as z from "zod";
import { parseBmcAddress } from "../bmc/address.ts";
import {
  cleaningMode,
  customDeploy,
  foreignReferences,
  imageFormat,
  imageUrl,
  localReference,
  macAddress,
  objectName,
  text,
} from "./fields.ts";
import { DRIVERS, HostAnnotation } from "./names.ts";

const optionalText = z.string().optional();
const forOperator = z.looseObject({}).optional().describe("For Metal3's operator. The built-in driver refuses it.");

const image = z.object({
  url: imageUrl,
  format: imageFormat.optional(),
  checksum: optionalText,
  checksumType: z.enum(["md5", "sha256", "sha512", "auto"]).optional(),
  ociAuthSecretName: optionalText,
});

const IDLE_TAINTS = "reach no Node, as with Metal3: put them in the Machine's spec.taints";

const spec = z.object({
  bmc: z
    .object({
      address: z.string().max(1_024),
      credentialsName: objectName.describe("A Secret with username and password, and ca.crt for a private CA."),
      disableCertificateVerification: z.boolean().optional(),
    })
    .optional(),
  online: z.boolean().optional().describe("The power that a spare host is to have. A claimed one is kept on."),
  bootMode: z.enum(["UEFI", "UEFISecureBoot", "legacy"]).optional(),
  bootMACAddress: macAddress.optional(),
  architecture: optionalText,
  description: optionalText,
  externallyProvisioned: z.boolean().optional().describe("It runs something else, so no machine may claim it."),
  automatedCleaningMode: cleaningMode.optional().describe("The built-in driver erases no disk in either mode."),
  inspectionMode: z.enum(["disabled", "agent", "fast"]).optional(),
  rootDeviceHints: z.looseObject({}).optional().describe("For whatever writes the disk."),
  hardwareProfile: optionalText,

  consumerRef: z
    .object({
      apiVersion: optionalText,
      kind: optionalText,
      name: optionalText,
      namespace: optionalText,
      uid: optionalText,
      resourceVersion: optionalText,
      fieldPath: optionalText,
    })
    .optional()
    .describe("What has claimed the host. A claim also sets the image and the three kinds of data."),
  image: image.optional(),
  customDeploy: customDeploy.optional(),
  userData: localReference.optional(),
  metaData: localReference.optional(),
  networkData: localReference.optional(),

  raid: forOperator,
  firmware: forOperator,
  networkInterfaces: z.array(z.looseObject({})).optional(),
  preprovisioningNetworkDataName: optionalText,
  disablePowerOff: z.boolean().optional(),
  taints: z
    .array(z.object({ key: z.string(), value: optionalText, effect: z.string(), timeAdded: optionalText }))
    .optional()
    .describe("They have no effect, as with Metal3."),
});

const hardware = z.object({
  hostname: optionalText,
  cpu: z.object({ arch: optionalText, count: z.int().optional(), model: optionalText }).optional(),
  ramMebibytes: z.int().optional(),
  nics: z.array(z.object({ name: optionalText, mac: optionalText, ip: optionalText })).optional(),
  systemVendor: z
    .object({ manufacturer: optionalText, productName: optionalText, serialNumber: optionalText })
    .optional(),
});
export type Hardware = z.infer<typeof hardware>;

const status = z.object({
  conditions: (z.array(z.looseObject({ type: text })) as z.ZodType as z.ZodType<Condition[], Condition[]>).optional(),
  provisioning: z.object({ ID: optionalText, state: optionalText }).optional(),
  operationalStatus: optionalText,
  poweredOn: z.boolean().optional(),
  errorType: optionalText,
  errorMessage: optionalText,
  errorCount: z.int().optional(),
  provisioningFailCount: z.int().optional(),
  hardware: hardware.optional(),
});

function addressProblems({ bmc }: z.infer<typeof spec>): Problem[] {
  const parsed = bmc?.address ? parseBmcAddress(bmc.address) : undefined;
  if (!parsed || !("problem" in parsed)) return [];
  return [{ path: ["spec", "bmc", "address"], message: parsed.problem, warning: parsed.operatorMayKnow }];
}

function driverProblems({ [HostAnnotation.driver]: driver }: Record<string, string> = {}): Problem[] {
  const path = ["metadata", "annotations", HostAnnotation.driver];
  return driver === undefined || DRIVERS.includes(driver) ? [] : [{ path, message: `must be ${DRIVERS.join(" or ")}` }];
}

/** Until its BMC has answered, and while it does not, the edit may be the correction. */
const isAttached = {
  cel: "has(oldSelf.status) && has(oldSelf.status.operationalStatus) && oldSelf.status.operationalStatus == 'OK' && has(oldSelf.status.provisioning) && has(oldSelf.status.provisioning.state) && oldSelf.status.provisioning.state != 'registering'",
  test: ({ status: seen }: { status?: z.infer<typeof status> }) =>
    seen?.operationalStatus === "OK" && (seen.provisioning?.state ?? "registering") !== "registering",
};

export const BareMetalHost = defineKind({
  group: "metal3.io",
  version: "v1alpha1",
  kind: "BareMetalHost",
  shortNames: ["bmh", "bmhost"],
  description: "A physical server, and the way to its BMC.",
  spec,
  status,
  transitions: ["bmc.address", "bootMACAddress"].map((field) => ({
    field,
    edits: ["change", "remove"],
    default: "",
    when: [isAttached],
    message: `cannot be changed while the host is registered: give it the annotation ${HostAnnotation.detached} first`,
  })),
  columns: [
    { name: "State", jsonPath: ".status.provisioning.state" },
    { name: "Consumer", jsonPath: ".spec.consumerRef.name" },
    { name: "On", jsonPath: ".status.poweredOn", type: "boolean" },
    { name: "Error", jsonPath: ".status.errorType" },
    { name: "BMC", jsonPath: ".spec.bmc.address", wide: true },
    { name: "Online", jsonPath: ".spec.online", type: "boolean", wide: true },
    { name: "Message", jsonPath: ".status.errorMessage", wide: true },
    { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
  ],
  check: ({ metadata, spec: declared }) => {
    const { userData, metaData, networkData } = declared;
    return [
      ...addressProblems(declared),
      ...driverProblems(metadata.annotations),
      ...(declared.taints?.length ? [{ path: ["spec", "taints"], message: IDLE_TAINTS, warning: true }] : []),
      ...foreignReferences(metadata.namespace, { userData, metaData, networkData }),
    ];
  },
});

export type BareMetalHost = ObjectOf<typeof BareMetalHost>;
export type HostSpec = BareMetalHost["spec"];
