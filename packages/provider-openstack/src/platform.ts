import { definePlatform } from "@ironherd/core/provider";
import * as z from "zod";
import { machineSpec, port } from "./api/machine.ts";
import { neutronRef, subnetRef, tags, text } from "./api/references.ts";

export const platform = definePlatform({
  type: "OpenStack",
  field: "openstack",
  credentialKeys: ["clouds.yaml"],
  clusterSettings: z.object({
    cloudName: text.default("openstack").describe("The entry of clouds.yaml."),
    region: text.optional().describe("In place of the entry's region_name."),
    network: neutronRef.optional().describe("Where each machine gets its first port."),
    subnets: z.array(subnetRef).optional(),
    tags,
  }),
  poolSettings: machineSpec
    .pick({ securityGroups: true, serverGroup: true, rootVolume: true, configDrive: true, sshKeyName: true })
    .extend({
      flavor: text,
      imageName: text,
      availabilityZone: text.optional(),
      additionalPorts: z.array(port.omit({ nameSuffix: true, macAddress: true })).optional(),
    }),
  infraCluster: ({ cloudName, region, ...spec }, name) => ({
    ...spec,
    identityRef: name && { name, cloudName, region },
  }),
  machine: ({ flavor, imageName, availabilityZone, additionalPorts, ...spec }) => ({
    failureDomain: availabilityZone,
    spec: {
      ...spec,
      flavor: { filter: { name: flavor } },
      image: { filter: { name: imageName } },
      ports: additionalPorts && [{}, ...additionalPorts],
    },
  }),
  starter: {
    cluster: { cloudName: "${OPENSTACK_CLOUD}", network: { id: "${OPENSTACK_NETWORK_ID}" } },
    pool: { flavor: "${OPENSTACK_NODE_MACHINE_FLAVOR}", imageName: "${OPENSTACK_IMAGE_NAME}" },
  },
  cloud: { name: "openstack", config: async (input) => (await import("./cloud-config.ts")).cloudConfig(input) },
});
