// OpenStack's network_data.json, which is what cloud-init reads from a config drive. Pure.

import { isIP } from "node:net";
import type { Link, Metal3DataTemplateSpec, Network, Services, StaticNetwork } from "../api/data-template.ts";
import { macAddress } from "../api/fields.ts";
import { poolNameAt, type PoolSource } from "./pool-names.ts";
import { missing, macOf, poolOf, requiredAnnotation, type Sources } from "./sources.ts";

type Template = NonNullable<Metal3DataTemplateSpec["networkData"]>;
type Family = 4 | 6;

function netmask(prefix: number, family: Family): string {
  const [groups, bits, radix, separator] = family === 4 ? ([4, 8, 10, "."] as const) : ([8, 16, 16, ":"] as const);
  const group = (index: number) => 2 ** bits - 2 ** (bits - Math.min(Math.max(prefix - index * bits, 0), bits));
  return Array.from({ length: groups }, (_, index) => group(index).toString(radix)).join(separator);
}

function poolFor(sources: Sources, named: string | undefined, from: PoolSource) {
  const name = poolNameAt(from, named, (source) => requiredAnnotation(sources, source));
  return poolOf(sources, name || missing("a network or a gateway in the template that names no pool"));
}

function linksOf({ ethernets = [], bonds = [], vlans = [] }: Template["links"] = {}, sources: Sources) {
  const common = ({ id, name, mtu, macAddress: { string, fromAnnotation, fromHostInterface } }: Link, key: string) => {
    const found =
      string ?? (fromAnnotation ? requiredAnnotation(sources, fromAnnotation) : macOf(sources, fromHostInterface));
    return {
      id,
      name,
      mtu: mtu || 1_500,
      [key]: macAddress.safeParse(found).data ?? missing(`no MAC address for ${id}`),
    };
  };
  return [
    ...ethernets.map((link) => ({ type: link.type, ...common(link, "ethernet_mac_address") })),
    ...bonds.map((link) => ({
      ...Object.fromEntries(link.parameters?.map(({ name, value }) => [`bond_${name}`, value]) ?? []),
      type: "bond",
      ...common(link, "ethernet_mac_address"),
      bond_mode: link.bondMode,
      bond_links: link.bondLinks ?? [],
      bond_xmit_hash_policy: link.bondXmitHashPolicy,
    })),
    ...vlans.map((link) => ({
      type: "vlan",
      ...common(link, "vlan_mac_address"),
      vlan_id: link.vlanID,
      vlan_link: link.vlanLink,
    })),
  ];
}

const servicesOf = ({ dns = [], dnsFromIPPool }: Services = {}, sources: Sources) =>
  [...dns, ...(dnsFromIPPool ? poolOf(sources, dnsFromIPPool).dns() : [])].map((address) => ({ type: "dns", address }));

function networksOf(networks: Template["networks"] = {}, sources: Sources) {
  const dynamic = (type: string, family: Family) => (network: Network) => ({
    type,
    id: network.id,
    link: network.link,
    routes: (network.routes ?? []).map(({ network: to, prefix = 0, gateway, services }) => ({
      network: to,
      netmask: netmask(prefix, family),
      gateway: gateway.string ?? poolFor(sources, gateway.fromIPPool, gateway).gateway(),
      services: servicesOf(services, sources),
    })),
  });
  const fixed = (family: Family) => (network: StaticNetwork) => {
    const { address, prefix } = poolFor(sources, network.ipAddressFromIPPool, network).address();
    if (isIP(address) !== family) missing(`no IPv${family} address for the network ${network.id}`);
    return { ...dynamic(`ipv${family}`, family)(network), ip_address: address, netmask: netmask(prefix, family) };
  };
  const { ipv4 = [], ipv6 = [], ipv4DHCP = [], ipv6DHCP = [], ipv6SLAAC = [] } = networks;
  return [
    ...ipv4.map(fixed(4)),
    ...ipv6.map(fixed(6)),
    ...ipv4DHCP.map(dynamic("ipv4_dhcp", 4)),
    ...ipv6DHCP.map(dynamic("ipv6_dhcp", 6)),
    ...ipv6SLAAC.map(dynamic("ipv6_slaac", 6)),
  ] as { id: string; ip_address?: string }[];
}

export const renderNetworkData = (template: Template, sources: Sources) => ({
  links: linksOf(template.links, sources),
  networks: networksOf(template.networks, sources),
  services: servicesOf(template.services, sources),
});
