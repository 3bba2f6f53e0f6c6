import { ProviderError } from "@ironherd/core/provider";
import type { ClusterStatus, OpenStackClusterSpec } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import {
  FloatingIPs,
  Networks,
  type Port,
  Ports,
  type Resource,
  Routers,
  type Shape,
  Subnets,
  titleOf,
} from "../client/resources.ts";
import { broughtNetwork, inNeutron, theOne } from "../lookup.ts";
import { markOf } from "../marks.ts";
import { canonicalRange } from "./ranges.ts";
import type { Estate } from "./scope.ts";

export const summaryOf = ({ id, name }: Resource) => ({ id, name: name || id });

export const isRouterInterface = ({ device_owner }: Port) =>
  /^network:(router_interface|ha_router_replicated_interface)/.test(device_owner);

async function externalNetworkOf(cloud: Cloud, spec: OpenStackClusterSpec) {
  const external = { "router:external": true };
  if (spec.enableExternalNetwork === false) return undefined;
  if (spec.externalNetwork) return inNeutron(cloud, Networks, spec.externalNetwork, external);
  const all = await cloud.list(Networks, external);
  return all.length > 0 ? theOne(Networks, all, "the externalNetwork") : undefined;
}

async function ownNetwork(
  estate: Estate,
  spec: OpenStackClusterSpec,
  wish: NonNullable<OpenStackClusterSpec["managedSubnets"]>[number],
) {
  const {
    cloud,
    names: { network: name },
  } = estate;
  const found = await estate.owned(Networks);
  const fields = {
    name,
    mtu: spec.managedNetwork?.mtu,
    port_security_enabled: spec.managedNetwork?.enablePortSecurity,
  };
  const network = await estate.theOnly(Networks, found, fields, (one) => one.subnets.length);

  const { cidr, dnsNameservers: dns_nameservers = [], allocationPools: allocation_pools } = wish;
  const request = {
    name,
    network_id: network.id,
    ip_version: cidr.includes(":") ? 6 : 4,
    cidr,
    dns_nameservers,
    allocation_pools,
  };
  const subnet = await estate.theOnly(
    Subnets,
    await estate.owned(Subnets),
    request,
    (one) => one.network_id === network.id,
  );
  if (canonicalRange(subnet.cidr) !== canonicalRange(cidr))
    throw new ProviderError("InvalidSpec", `The range of managedSubnets cannot be changed; it is ${subnet.cidr}`);
  if (String(subnet.dns_nameservers) !== String(dns_nameservers))
    await cloud.update(Subnets, subnet.id, { dns_nameservers });
  return { network, subnets: [subnet] };
}

async function routerFor(
  estate: Estate,
  spec: OpenStackClusterSpec,
  subnet: Shape<typeof Subnets>,
  external?: Resource,
) {
  const { cloud } = estate;
  const attached = (await cloud.list(Ports, { network_id: subnet.network_id }))
    .filter(isRouterInterface)
    .map((port) => port.device_id);
  const own = async (network_id: string) => {
    const addresses = spec.managedRouter?.externalIPs.map(async (one) => ({
      subnet_id: (await inNeutron(cloud, Subnets, one.subnet, { network_id })).id,
      ip_address: one.fixedIP,
    }));
    const external_gateway_info = { network_id, external_fixed_ips: addresses && (await Promise.all(addresses)) };
    const fields = { name: estate.names.network, external_gateway_info };
    const router = await estate.theOnly(Routers, await estate.owned(Routers), fields, ({ id }) =>
      attached.includes(id),
    );
    return router.external_gateway_info ? router : cloud.update(Routers, router.id, { external_gateway_info });
  };
  const router = spec.router ? await inNeutron(cloud, Routers, spec.router) : external && (await own(external.id));
  if (router && !attached.includes(router.id)) {
    const request = {
      method: "PUT",
      url: `/routers/${router.id}/add_router_interface`,
      body: { subnet_id: subnet.id },
    } as const;
    await cloud.call("network", request, `attach the subnet to ${titleOf(Routers, router)}`);
  }
  return router;
}

export async function ensureNetwork(estate: Estate, spec: OpenStackClusterSpec) {
  const { cloud } = estate;
  const external = await externalNetworkOf(cloud, spec);
  const brought = await broughtNetwork(cloud, spec);
  const { network, subnets: named } = brought ?? (await ownNetwork(estate, spec, spec.managedSubnets![0]!));
  const subnets = named.length > 0 ? named : await cloud.list(Subnets, { network_id: network.id });
  if (!subnets[0]) throw new ProviderError("InvalidSpec", `The ${titleOf(Networks, network)} has no subnet`);
  const router = brought
    ? spec.router && (await inNeutron(cloud, Routers, spec.router))
    : await routerFor(estate, spec, subnets[0], external);
  return {
    network: { ...summaryOf(network), subnets: subnets.map((subnet) => ({ ...summaryOf(subnet), cidr: subnet.cidr })) },
    externalNetwork: external && summaryOf(external),
    router: router && {
      ...summaryOf(router),
      ips: router.external_gateway_info?.external_fixed_ips?.map((one) => one.ip_address),
    },
  } satisfies ClusterStatus;
}

/** An address that the project already has is used, and stays the user's. */
export async function ensureFloatingIP(
  estate: Estate,
  of: "api" | "bastion",
  status: ClusterStatus,
  wish: { address?: string; portID?: string },
) {
  const { cloud, view } = estate;
  const { address, portID } = wish;
  const same = (one: { floating_ip_address: string }) => one.floating_ip_address === address;
  const existing = address ? (await cloud.list(FloatingIPs, { floating_ip_address: address })).find(same) : undefined;
  const own = async () => {
    if (!status.externalNetwork)
      throw new ProviderError(
        "InvalidSpec",
        "A floating IP needs an external network, and the cloud has none; set enableExternalNetwork to false",
      );
    const fields = { floating_network_id: status.externalNetwork.id, floating_ip_address: address };
    const inUse = (one: Shape<typeof FloatingIPs>) =>
      one.port_id ?? one.floating_ip_address === view.spec.controlPlaneEndpoint?.host;
    return estate.theOnly(FloatingIPs, await estate.floatingIPs(of), fields, inUse, markOf(estate.identityOf(of)));
  };
  const floating = existing ?? (await own());
  if (portID && floating.port_id !== portID) {
    if (floating.port_id)
      throw new ProviderError(
        "InvalidSpec",
        `The floating IP ${floating.floating_ip_address} is in use by port ${floating.port_id}`,
      );
    await cloud.update(FloatingIPs, floating.id, { port_id: portID });
  }
  return floating.floating_ip_address;
}
