import { isIP } from "node:net";
import { defineKind, mappingToList, reversible, type ObjectOf } from "@ironherd/core/provider";
import * as z from "zod";
import { macAddress, ofMapping, text } from "./fields.ts";

const list = <Item extends z.ZodType>(item: Item) => z.array(item).optional();
const keyed = <Shape extends z.ZodRawShape>(shape: Shape) => list(z.object({ key: text, ...shape }));

const ip = z.string().refine((value) => isIP(value) > 0, "must be an IP address");
const object = z.enum(["machine", "metal3machine", "baremetalhost"]);
const fromAnnotation = z.object({ object, annotation: text });
export type AnnotationSource = z.infer<typeof fromAnnotation>;

const pool = { name: text, apiGroup: z.string().optional(), kind: z.string().optional() };
const fromPool = { fromPoolRef: z.object(pool).optional(), fromPoolAnnotation: fromAnnotation.optional() };

const metaData = z.object({
  strings: keyed({ value: z.string() }),
  objectNames: keyed({ object }),
  namespaces: keyed({}),
  indexes: keyed({
    offset: z.int().min(0).optional(),
    step: z.int().min(0).optional(),
    prefix: z.string().optional(),
    suffix: z.string().optional(),
  }),
  fromLabels: keyed({ object, label: text }),
  fromAnnotations: keyed(fromAnnotation.shape),
  fromHostInterfaces: keyed({ interface: text.optional(), fromBootMAC: z.boolean().optional() }),
  ipAddressesFromPool: keyed(pool),
  prefixesFromPool: keyed(pool),
  gatewaysFromPool: keyed(pool),
  dnsServersFromPool: keyed(pool),
});

const link = z.object({
  id: text,
  name: text.optional(),
  mtu: z.int().min(0).max(9_000).optional(),
  macAddress: z.object({
    string: macAddress.optional(),
    fromHostInterface: text.optional(),
    fromAnnotation: fromAnnotation.optional(),
  }),
});
export type Link = z.infer<typeof link>;

const services = z.object({ dns: list(ip), dnsFromIPPool: text.optional() });
export type Services = z.infer<typeof services>;

const route = z.object({
  network: ip,
  prefix: z.int().min(0).max(128).optional(),
  gateway: z.object({ string: ip.optional(), fromIPPool: text.optional(), ...fromPool }),
  services: services.optional(),
});

const network = z.object({ id: text, link: text, routes: list(route) });
export type Network = z.infer<typeof network>;

const staticNetwork = network.extend({ ipAddressFromIPPool: z.string().optional(), ...fromPool });
export type StaticNetwork = z.infer<typeof staticNetwork>;

const BOND_MODES = "balance-rr active-backup balance-xor broadcast balance-tlb balance-alb 802.3ad".split(" ");

const networkData = z.object({
  links: z
    .object({
      ethernets: list(link.extend({ type: z.enum("bridge dvs hw_veb hyperv ovs tap vhostuser vif phy".split(" ")) })),
      bonds: list(
        link.extend({
          bondMode: z.enum(BOND_MODES),
          bondLinks: list(text),
          bondXmitHashPolicy: z.enum(["layer2", "layer3+4", "layer2+3"]).optional(),
          parameters: list(z.object({ name: text, value: z.unknown() })),
        }),
      ),
      vlans: list(link.extend({ vlanID: z.int().min(0).max(4_096), vlanLink: text })),
    })
    .optional(),
  networks: z
    .object({
      ipv4: list(staticNetwork),
      ipv6: list(staticNetwork),
      ipv4DHCP: list(network),
      ipv6DHCP: list(network),
      ipv6SLAAC: list(network),
    })
    .optional(),
  services: services.optional(),
});

const spec = z.object({
  clusterName: text.optional(),
  metaData: metaData.optional(),
  networkData: networkData.optional(),
});
export type Metal3DataTemplateSpec = z.infer<typeof spec>;

const parameterList = mappingToList(
  (value) => ({ value }),
  ({ value }) => value,
);

const inEachBond = (bonds: unknown, change: (parameters: unknown) => unknown) =>
  Array.isArray(bonds)
    ? bonds.map(ofMapping((bond) => (bond.parameters ? { ...bond, parameters: change(bond.parameters) } : bond)))
    : bonds;

const withListedParameters = reversible(
  (bonds, context) => inEachBond(bonds, (parameters) => parameterList(parameters, context)),
  (bonds, context) => inEachBond(bonds, (parameters) => parameterList.revert?.(parameters, context)),
);

export const Metal3DataTemplate = defineKind({
  group: "infrastructure.cluster.x-k8s.io",
  version: "v1beta2",
  contract: "v1beta2",
  kind: "Metal3DataTemplate",
  shortNames: ["m3dt", "m3datatemplate", "m3datatemplates", "metal3dt", "metal3datatemplate"],
  description: "How each host's metadata and network data are made. Editing it changes no host that is claimed.",
  spec,
  status: z.object({ indexes: list(z.object({ name: z.string(), index: z.int() })) }),
  convertsFrom: {
    v1beta1: [
      ...["ipAddresses", "prefixes", "gateways", "dnsServers"].map((what) => ({
        from: `spec.metaData.${what}FromIPPool`,
        to: `spec.metaData.${what}FromPool`,
      })),
      { from: "spec.networkData.links.bonds", convert: withListedParameters },
    ],
  },
});

export type Metal3DataTemplate = ObjectOf<typeof Metal3DataTemplate>;
