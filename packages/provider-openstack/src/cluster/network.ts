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
import { userNetwork, inNeutron, theOne } from "../lookup.ts";
import { ownershipTagOf } from "../ownership.ts";
import { canonicalRange } from "./ranges.ts";
import type { ClusterScope } from "./scope.ts";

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
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  desired: NonNullable<OpenStackClusterSpec["managedSubnets"]>[number],
) {
  const {
    cloud,
    names: { network: name },
  } = scope;
  const found = await scope.owned(Networks);
  const fields = {
    name,
    mtu: spec.managedNetwork?.mtu,
    port_security_enabled: spec.managedNetwork?.enablePortSecurity,
  };
  const network = await scope.ensureOne(Networks, found, fields, (one) => one.subnets.length);

  const { cidr, dnsNameservers: dns_nameservers = [], allocationPools: allocation_pools } = desired;
  const request = {
    name,
    network_id: network.id,
    ip_version: cidr.includes(":") ? 6 : 4,
    cidr,
    dns_nameservers,
    allocation_pools,
  };
  const subnet = await scope.ensureOne(
    Subnets,
    await scope.owned(Subnets),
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
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  subnet: Shape<typeof Subnets>,
  external?: Resource,
) {
  const { cloud } = scope;
  const attached = (await cloud.list(Ports, { network_id: subnet.network_id }))
    .filter(isRouterInterface)
    .map((port) => port.device_id);
  const own = async (network_id: string) => {
    const addresses = spec.managedRouter?.externalIPs.map(async (one) => ({
      subnet_id: (await inNeutron(cloud, Subnets, one.subnet, { network_id })).id,
      ip_address: one.fixedIP,
    }));
    const external_gateway_info = { network_id, external_fixed_ips: addresses && (await Promise.all(addresses)) };
    const fields = { name: scope.names.network, external_gateway_info };
    const router = await scope.ensureOne(Routers, await scope.owned(Routers), fields, ({ id }) =>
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

export async function ensureNetwork(scope: ClusterScope, spec: OpenStackClusterSpec) {
  const { cloud } = scope;
  const external = await externalNetworkOf(cloud, spec);
  const userProvided = await userNetwork(cloud, spec);
  const { network, subnets: named } = userProvided ?? (await ownNetwork(scope, spec, spec.managedSubnets![0]!));
  const subnets = named.length > 0 ? named : await cloud.list(Subnets, { network_id: network.id });
  if (!subnets[0]) throw new ProviderError("InvalidSpec", `The ${titleOf(Networks, network)} has no subnet`);
  const router = userProvided
    ? spec.router && (await inNeutron(cloud, Routers, spec.router))
    : await routerFor(scope, spec, subnets[0], external);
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
  scope: ClusterScope,
  of: "api" | "bastion",
  status: ClusterStatus,
  desired: { address?: string; portID?: string },
) {
  const { cloud, view } = scope;
  const { address, portID } = desired;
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
    return scope.ensureOne(
      FloatingIPs,
      await scope.floatingIPs(of),
      fields,
      inUse,
      ownershipTagOf(scope.identityOf(of)),
    );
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
