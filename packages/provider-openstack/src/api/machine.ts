import { type Conversion, defineInfraMachine, defineKind, defineTemplate, reversible } from "@ironherd/core/provider";
import * as z from "zod";
import { address, byIdOr, flag, identityRef, neutronRef, subnetRef, tags, text } from "./references.ts";
import { portsTransition } from "./transitions.ts";

const volume = z.object({
  type: text.optional(),
  availabilityZone: z
    .object({ from: z.enum(["Name", "Machine"]).optional(), name: text.optional() })
    .refine(({ from, name }) => (from === "Machine") === (name === undefined), 'needs either a name or "from: Machine"')
    .optional(),
});
const sizeGiB = z.int().min(1);

const byIdOrName = byIdOr({ name: text.optional(), tags: z.array(text).optional() });
const image = z
  .object({
    ...byIdOrName.shape,
    imageRef: z.object({ name: text }).optional().describe("An Image of the OpenStack Resource Controller."),
  })
  .refine(
    ({ imageRef, ...others }) => (imageRef ? !others.id && !others.filter : byIdOrName.safeParse(others).success),
    "needs an id or a filter, or else an imageRef",
  );

export const port = z.object({
  network: neutronRef.optional().describe("The cluster's unless set."),
  fixedIPs: z.array(z.object({ subnet: subnetRef.optional(), ipAddress: address.optional() })).optional(),
  securityGroups: z.array(neutronRef).optional().describe("In place of the cluster's managed group."),
  nameSuffix: text.optional(),
  description: text.optional(),
  tags,
  trunk: flag,
  adminStateUp: flag,
  enablePortSecurity: flag,
  propagateUplinkStatus: flag,
  macAddress: text.optional(),
  hostID: text.optional(),
  vnicType: text.optional(),
  allowedAddressPairs: z.array(z.object({ ipAddress: text, macAddress: text.optional() })).optional(),
  profile: z.object({ ovsHWOffload: flag, trustedVF: flag }).optional(),
  valueSpecs: z.array(z.object({ name: text, key: text, value: text })).optional(),
});
export type PortSpec = z.infer<typeof port>;

const hint = z
  .object({
    type: z.enum(["Bool", "String", "Number"]),
    bool: flag,
    string: text.optional(),
    number: z.int().optional(),
  })
  .refine((value) => Object.hasOwn(value, value.type.toLowerCase()), "needs the field that its type names");

const distinct = (names: unknown[]) => new Set(names).size === names.length;

export const machineSpec = z.object({
  identityRef: identityRef.optional().describe("The OpenStackCluster's unless set."),
  flavor: byIdOr({ name: text.optional() }),
  image,
  serverGroup: byIdOr({ name: text.optional() }).optional(),
  sshKeyName: z.string().max(255).optional(),
  ports: z
    .array(port)
    .refine(
      (all) => distinct(all.map(({ nameSuffix }, index) => nameSuffix ?? String(index))),
      "must differ in nameSuffix",
    )
    .optional()
    .describe("Without any, one port on the cluster's network."),
  securityGroups: z.array(neutronRef).optional().describe("Added to every port."),
  trunk: flag,
  tags,
  serverMetadata: z.array(z.object({ key: text, value: z.string().max(255) })).optional(),
  configDrive: flag,
  rootVolume: volume.extend({ sizeGiB }).optional(),
  additionalBlockDevices: z
    .array(
      z.object({
        name: text,
        sizeGiB,
        storage: z.object({ type: z.enum(["Local", "Volume"]), volume: volume.optional() }),
      }),
    )
    .refine(
      (all) => distinct(["root", ...all.map(({ name }) => name)]),
      'must have distinct names, none of them "root"',
    )
    .optional(),
  schedulerHintAdditionalProperties: z.array(z.object({ name: text, value: hint })).optional(),
  floatingIPPoolRef: z
    .object({ apiGroup: text.optional(), kind: text, name: text })
    .optional()
    .describe("An OpenStackFloatingIPPool, or another pool of floating IPs, from which the server gets one."),
});
export type OpenStackMachineSpec = z.infer<typeof machineSpec>;

export const invert = (value: unknown) => (typeof value === "boolean" ? !value : value);
export const inverted = reversible(invert, invert);

const renamingInverted = (from: string, to: string) => (ports: unknown) =>
  Array.isArray(ports)
    ? ports.map((one: unknown) => {
        if (typeof one !== "object" || one === null || !(from in one)) return one;
        const { [from]: value, ...rest } = one as Record<string, unknown>;
        return { ...rest, [to]: invert(value) };
      })
    : ports;

const portSecurity = reversible(
  renamingInverted("disablePortSecurity", "enablePortSecurity"),
  renamingInverted("enablePortSecurity", "disablePortSecurity"),
);

/** From v1beta1, for a machine's spec at this path. */
export const machineConversion = (at: string): Conversion => [
  { from: `${at}.flavor`, to: `${at}.flavor.filter.name` },
  { from: `${at}.flavorID`, to: `${at}.flavor.id` },
  { from: `${at}.ports`, convert: portSecurity },
];

export const OpenStackMachine = defineInfraMachine({
  version: "v1beta2",
  kind: "OpenStackMachine",
  shortNames: ["osm"],
  description: "The Nova server of one Machine. Its settings are read at launch.",
  spec: machineSpec,
  status: { instanceID: z.string().optional(), instanceState: z.string().optional() },
  transitions: [
    ...Object.keys(machineSpec.omit({ identityRef: true, ports: true }).shape).map((field) => ({ field })),
    portsTransition,
  ],
  columns: [{ name: "State", jsonPath: ".status.instanceState" }],
  convertsFrom: { v1beta1: machineConversion("spec") },
});

export const OpenStackMachineTemplate = defineTemplate(OpenStackMachine, { shortNames: ["osmt"] });

export const OpenStackServer = defineKind({
  group: OpenStackMachine.group,
  version: "v1alpha1",
  kind: "OpenStackServer",
  shortNames: ["oss"],
  description: "The Go provider's record of a server. Ironherd reads its IDs and deletes it with its owner.",
  spec: z.looseObject({}),
  status: z.looseObject({}),
  check: ({ metadata }) =>
    metadata.ownerReferences?.length
      ? []
      : [{ path: ["spec"], message: "is not implemented by Ironherd: declare an OpenStackMachine" }],
});
