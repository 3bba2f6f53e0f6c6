import {
  defineInfraCluster,
  defineInfraMachine,
  defineTemplate,
  FAILURE_DOMAINS_FROM_V1BETA1,
  reversible,
  type Kind,
  type Problem,
} from "@ironherd/core/provider";
import * as z from "zod";
import {
  cleaningMode,
  customDeploy,
  foreignReferences,
  imageFormat,
  imageUrl,
  localReference,
  ofMapping,
  text,
} from "./fields.ts";
import { hostSelector } from "./selector.ts";

export const machineSpec = z.object({
  hostSelector: hostSelector.optional().describe("The hosts of its namespace that will do. Any, unless set."),
  image: z
    .object({
      url: imageUrl,
      diskFormat: imageFormat.optional().describe("The built-in driver mounts a live-iso, and writes no other."),
      checksum: z.string().optional(),
      checksumType: z.enum(["md5", "sha256", "sha512"]).optional(),
    })
    .optional(),
  customDeploy: customDeploy.optional(),
  dataTemplate: localReference.optional().describe("The Metal3DataTemplate for its metadata and network data."),
  userData: localReference.optional().describe("A Secret to use in place of the Machine's bootstrap data."),
  metaData: localReference.optional().describe("A Secret to use in place of the template's metadata."),
  networkData: localReference.optional().describe("A Secret to use in place of the template's network data."),
  automatedCleaningMode: cleaningMode.optional().describe("Handed on to the host."),
  failureDomain: text.optional().describe("The Machine's, unless set."),
});
export type Metal3MachineSpec = z.infer<typeof machineSpec>;

export function imageProblems({ image, customDeploy: installer }: Metal3MachineSpec): Problem[] {
  if (!image) return installer ? [] : [{ path: ["spec", "image"], message: "is required, unless customDeploy is set" }];
  return URL.canParse(image.url) ? [] : [{ path: ["spec", "image", "url"], message: "must be a URL" }];
}

export const Metal3Machine = defineInfraMachine({
  version: "v1beta2",
  kind: "Metal3Machine",
  shortNames: ["m3m", "m3machine", "m3machines", "metal3m", "metal3machine"],
  description: "A Machine's claim on one BareMetalHost, and what that is to boot.",
  spec: machineSpec,
  check({ metadata, spec }) {
    const { dataTemplate, userData, metaData, networkData } = spec;
    const references = { dataTemplate, userData, metaData, networkData };
    return [...imageProblems(spec), ...foreignReferences(metadata.namespace, references)];
  },
  convertsFrom: {
    v1beta1: [
      { from: "spec.image.format", to: "spec.image.diskFormat" },
      // Go's clients write an empty image beside a customDeploy.
      { from: "spec.image", convert: ofMapping((image) => (Object.values(image).some(Boolean) ? image : undefined)) },
      { from: "spec.dataTemplate", convert: ofMapping(({ name, namespace }) => ({ name, namespace })) },
    ],
  },
});

const template = defineTemplate(Metal3Machine, {
  shortNames: ["m3mt", "m3machinetemplate", "m3machinetemplates", "metal3mt", "metal3machinetemplate"],
});
const nodeReuse = z.boolean().optional().describe("Keeps a released host for the pool that had it.");
const templateSpec = template.spec.extend({ nodeReuse });

export const Metal3MachineTemplate = { ...template, spec: templateSpec } as Kind<
  typeof templateSpec,
  NonNullable<typeof template.status>
>;

export const clusterSpec = z.object({
  cloudProviderEnabled: z.boolean().optional().describe("Something else gives the Nodes their provider IDs."),
  failureDomains: z
    .array(
      z.object({
        name: text,
        controlPlane: z.boolean().optional(),
        attributes: z.record(z.string(), z.string()).optional(),
      }),
    )
    .optional(),
});
export type Metal3ClusterSpec = z.infer<typeof clusterSpec>;

const opposite = reversible(
  (value, { manifest, refuse }) => {
    if (typeof value !== "boolean") return refuse("must be true or false");
    const { cloudProviderEnabled } = manifest.spec as Metal3ClusterSpec;
    if (cloudProviderEnabled === value) refuse("contradicts cloudProviderEnabled; keep only that");
    return cloudProviderEnabled === undefined ? !value : undefined;
  },
  (enabled) => !enabled,
);

export const Metal3Cluster = defineInfraCluster({
  version: "v1beta2",
  kind: "Metal3Cluster",
  shortNames: ["m3c", "m3cluster", "m3clusters", "metal3c", "metal3cluster"],
  description: "The address of a bare-metal cluster's API server, which the site provides.",
  spec: clusterSpec,
  convertsFrom: {
    v1beta1: [
      { from: "spec.noCloudProvider", to: "spec.cloudProviderEnabled", convert: opposite },
      { ...FAILURE_DOMAINS_FROM_V1BETA1, from: "spec.failureDomains" },
      FAILURE_DOMAINS_FROM_V1BETA1,
    ],
  },
});
