// Deletes a cluster's resources in dependency order, without the inputs that created them.

import { ProviderError } from "@ironherd/core/provider";
import {
  Balancers,
  type Collection,
  FloatingIPs,
  Groups,
  Networks,
  type Port,
  Ports,
  type Resource,
  Routers,
  Subnets,
  titleOf,
} from "../client/resources.ts";
import { upstreamRecordOf } from "../upstream-record.ts";
import { removeBalancer } from "./balancer.ts";
import { remainingBastionResources, removeBastion } from "./bastion.ts";
import { isRouterInterface } from "./network.ts";
import type { ClusterScope } from "./scope.ts";

export async function remainingResources(scope: ClusterScope): Promise<string[]> {
  const titles = (of: Collection) => (found: Resource[]) => found.map((one) => titleOf(of, one));
  const kinds: Collection[] = [Balancers, Routers, Subnets, Networks, Groups];
  const found = await Promise.all([
    remainingBastionResources(scope),
    scope.floatingIPs("api").then(titles(FloatingIPs)),
    ...kinds.map((of) => scope.owned(of).then(titles(of))),
  ]);
  const { objects, object } = scope.context;
  const { recorded } = await upstreamRecordOf(objects, object, scope.names.bastion);
  return [...found.flat(), ...(recorded ? [`OpenStackServer ${scope.names.bastion}`] : [])];
}

/** Neutron deletes its own ports, such as DHCP's, with the network. */
const isForeignPort = ({ device_owner }: Port) => !device_owner.startsWith("network:");

async function removeNetwork({ cloud }: ClusterScope, network: Resource): Promise<void> {
  const ports = (await cloud.list(Ports, { network_id: network.id })).filter((port) => port.network_id === network.id);
  const foreignPorts = ports
    .filter(isForeignPort)
    .map((port) => `${titleOf(Ports, port)}${port.device_id && ` of ${port.device_owner} ${port.device_id}`}`);
  if (foreignPorts.length > 0) {
    const advice = "Delete what uses it, such as the balancer of a Service";
    throw new ProviderError(
      "Transient",
      `The ${titleOf(Networks, network)} is still in use by ${foreignPorts.slice(0, 5).join(", ")}. ${advice}`,
    );
  }
  for (const { id, device_id: router } of ports.filter(isRouterInterface)) {
    const request = {
      method: "PUT",
      url: `/routers/${router}/remove_router_interface`,
      body: { port_id: id },
    } as const;
    await cloud.call("network", request, `detach the network from router ${router}`, 404);
  }
  await cloud.remove(Networks, network.id);
}

export async function tearDown(scope: ClusterScope): Promise<void> {
  const { cloud } = scope;
  const bastion = await removeBastion(scope);
  for (const { id } of await scope.floatingIPs("api")) await cloud.remove(FloatingIPs, id);
  const balancers = await scope.owned(Balancers);
  for (const balancer of balancers) await removeBalancer(cloud, balancer);
  if (bastion || balancers.length > 0) return;

  for (const network of await scope.owned(Networks)) await removeNetwork(scope, network);
  const rest: Collection[] = [Subnets, Routers, Groups];
  for (const of of rest) for (const { id } of await scope.owned(of)) await cloud.remove(of, id);
}
