import { type CloudConfigInput, definePlatform } from "@ironherd/core/provider";
import * as z from "zod";
import { name, region } from "./api/fields.ts";
import { resource, volume } from "./api/machine.ts";

const resourceTags = z.array(z.object({ key: z.string().min(1).max(128), value: z.string().max(256) })).optional();

const tagsFrom = (list: z.infer<typeof resourceTags>) =>
  list && Object.fromEntries(list.map(({ key, value }) => [key, value]));

const serviceEndpoints = z
  .array(
    z.object({
      name: z.string().regex(/^[a-z0-9-]+$/, "must be the name of a service, such as ec2"),
      url: z.string().regex(/^https:\/\/[^\s"\\;#]+$/, "must be an https address"),
    }),
  )
  .optional();

const placement = z
  .object({
    tenancy: z.enum(["default", "dedicated", "host"]).optional(),
    spot: z.object({ maxPrice: name.optional() }).optional().describe("Even when empty, it asks for spot."),
    capacityReservation: z.object({ id: name }).optional(),
  })
  .refine(({ spot, capacityReservation }) => !(spot && capacityReservation), "cannot have spot and a reservation");

function withServiceOverrides({ text, settings }: CloudConfigInput): string {
  const parsed = z.object({ region: z.string().optional(), serviceEndpoints }).safeParse(settings ?? {});
  const [mistake] = parsed.error?.issues ?? [];
  if (mistake) throw new Error(`The AWS setting ${mistake.path.join(".")} ${mistake.message}`);
  const { region: signingRegion, serviceEndpoints: endpoints = [] } = parsed.data ?? {};
  if (endpoints.length === 0) return text;
  if (!region.safeParse(signingRegion).success) throw new Error("AWS service endpoints need a region beside them");
  if (/^\s*\[\s*ServiceOverride\b/im.test(text))
    throw new Error("The cloud config has a ServiceOverride, and so have the serviceEndpoints: keep them in one place");
  const sections = endpoints.map(
    ({ name: service, url }, index) =>
      `[ServiceOverride "${index}"]\n\tService = ${service}\n\tRegion = ${signingRegion}\n\tURL = ${url}\n\tSigningRegion = ${signingRegion}\n`,
  );
  return [text.replace(/([^\n])$/, "$1\n"), ...sections].filter(Boolean).join("\n");
}

export const platform = definePlatform({
  type: "AWS",
  field: "aws",
  credentialKeys: ["credentials"],
  clusterSettings: z.object({
    region,
    resourceTags: resourceTags.describe("For every instance and volume."),
    serviceEndpoints: serviceEndpoints.describe("For the cloud controller."),
  }),
  poolSettings: z.object({
    instanceType: name,
    ami: name,
    subnet: resource,
    instanceProfile: name.optional(),
    securityGroups: z.array(resource).optional().describe("The VPC's default group unless set."),
    rootVolume: volume.optional(),
    resourceTags,
    placement: placement.optional(),
  }),
  infraCluster: (settings, secret) => ({
    region: settings.region,
    additionalTags: tagsFrom(settings.resourceTags),
    identityRef: secret && { kind: "Secret", name: secret },
  }),
  machine: (pool, { format }) => ({
    spec: {
      instanceType: pool.instanceType,
      ami: { id: pool.ami },
      subnet: pool.subnet,
      iamInstanceProfile: pool.instanceProfile,
      additionalSecurityGroups: pool.securityGroups,
      rootVolume: pool.rootVolume,
      additionalTags: tagsFrom(pool.resourceTags),
      tenancy: pool.placement?.tenancy,
      spotMarketOptions: pool.placement?.spot,
      capacityReservationId: pool.placement?.capacityReservation?.id,
      // Ignition can neither unzip its config nor run the script that reads Secrets Manager.
      ...(format === "ignition" && { ignition: { storageType: "UnencryptedUserData" }, uncompressedUserData: true }),
    },
  }),
  starter: {
    cluster: { region: "${AWS_REGION}" },
    pool: {
      instanceType: "${AWS_NODE_MACHINE_TYPE:=m5.large}",
      ami: "${AWS_AMI_ID}",
      subnet: { id: "${AWS_SUBNET_ID}" },
      instanceProfile: "${AWS_NODE_INSTANCE_PROFILE:=}",
    },
  },
  cloud: { name: "aws", config: (input) => ({ text: withServiceOverrides(input) }) },
});
