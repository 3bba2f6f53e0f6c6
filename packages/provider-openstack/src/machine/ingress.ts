// Adds control-plane machines to the API server's load balancer or floating IP, and removes them.

import { isIP } from "node:net";
import { isDeleting, Label, Machine, type MachineContext, ProviderError } from "@ironherd/core/provider";
import { apiPorts, type ClusterView, wantsBalancer, wantsFloatingIP } from "../api/cluster.ts";
import type { Cloud } from "../client/cloud.ts";
import { FloatingIPs, membersOf, type Port, Ports } from "../client/resources.ts";
import { listenersOf, settledBalancer } from "../cluster/balancer.ts";
import { identityOn, listOwned, ownershipTagOf, oldestFirst } from "../ownership.ts";
import { serverIDOf } from "./instance.ts";

async function apiPortOf(cloud: Cloud, serverID: string, { status }: ClusterView): Promise<Port | undefined> {
  const ports = (await cloud.list(Ports, { device_id: serverID }))
    .filter((port) => port.device_id === serverID)
    .toSorted(oldestFirst);
  return ports.find((port) => port.network_id === status.network?.id) ?? ports[0];
}

async function apiFloatingIP(cloud: Cloud, { spec }: ClusterView) {
  const address = spec.apiServer?.floatingIP ?? spec.controlPlaneEndpoint?.host ?? "";
  if (wantsBalancer(spec) || !wantsFloatingIP(spec) || !isIP(address)) return undefined;
  return (await cloud.list(FloatingIPs, { floating_ip_address: address })).find(
    (one) => one.floating_ip_address === address,
  );
}

/** Resolves with what it still waits for. */
export async function joinIngress(
  cloud: Cloud,
  { identity, object }: MachineContext,
  cluster: ClusterView,
  serverID: string,
) {
  const id = cluster.status.apiServerManagedLoadBalancer?.id;
  const floating = id ? undefined : await apiFloatingIP(cloud, cluster);
  if (!id && (!floating || floating.port_id)) return undefined;
  const port = await apiPortOf(cloud, serverID, cluster);
  const balancer = id === undefined ? undefined : await settledBalancer(cloud, id);
  const sameFamily = (one: { ip_address: string }) => isIP(one.ip_address) === isIP(balancer?.vip_address ?? "0.0.0.0");
  const own = port?.fixed_ips.find(sameFamily);
  if (!port || !own) return "an address that the API server can be reached at";
  if (floating)
    return void (await cloud.update(FloatingIPs, floating.id, { port_id: port.id, fixed_ip_address: own.ip_address }));
  if (!balancer) return `load balancer ${id}, which does not exist`;

  const listeners = await listenersOf(cloud, balancer.id);
  for (const number of apiPorts(cluster.spec)) {
    const pool = listeners.find((listener) => listener.protocol_port === number)?.default_pool_id;
    if (!pool) return `the load balancer's pool for port ${number}`;
    if ((await cloud.list(membersOf(pool))).some(({ address }) => address === own.ip_address)) continue;
    const { provisioning_status: state } = (await settledBalancer(cloud, balancer.id)) ?? {};
    if (state !== "ACTIVE") return `load balancer ${balancer.name}, which is ${state}`;
    await cloud.create(membersOf(pool), {
      name: `${balancer.name}-${number}-${object.metadata.name}`.slice(-255),
      address: own.ip_address,
      subnet_id: own.subnet_id,
      protocol_port: number,
      tags: [ownershipTagOf(identity)],
    });
  }
  return undefined;
}

async function leaveBalancer(cloud: Cloud, identity: string, id: string, ports: Port[]): Promise<void> {
  const addresses = ports.flatMap((port) => port.fixed_ips.map((one) => one.ip_address));
  for (const { default_pool_id: pool } of await listenersOf(cloud, id)) {
    if (!pool) continue;
    for (const member of await cloud.list(membersOf(pool))) {
      if (identityOn(member) !== identity && !addresses.includes(member.address)) continue;
      const state = (await settledBalancer(cloud, id))?.provisioning_status;
      // A broken balancer takes no change, and must not keep a machine from being replaced.
      if (state === "ACTIVE") await cloud.remove(membersOf(pool), member.id);
      else if (state?.startsWith("PENDING")) throw new ProviderError("Transient", `Load balancer ${id} is ${state}`);
    }
  }
}

/** The floating IP goes straight to a peer, one that has joined if there is any. */
export async function leaveIngress(cloud: Cloud, context: MachineContext, cluster: ClusterView): Promise<void> {
  const { identity, objects, object, cluster: facts } = context;
  const id = cluster.status.apiServerManagedLoadBalancer?.id;
  const holder = id ? undefined : await apiFloatingIP(cloud, cluster);
  if (!facts || (!id && !holder?.port_id)) return;
  const ports = await listOwned(cloud, Ports, identity);
  if (id) return leaveBalancer(cloud, identity, id, ports);
  if (!holder || !ports.some((port) => port.id === holder.port_id)) return;

  const selector = {
    matchLabels: { [Label.clusterName]: facts.name },
    matchExpressions: [{ key: Label.controlPlane, operator: "Exists" as const }],
  };
  const peers = (await objects.fetchAll(Machine, { namespace: facts.namespace, selector }))
    .filter((peer) => !isDeleting(peer) && peer.spec.infrastructureRef.name !== object.metadata.name)
    .toSorted((a, b) => Number(!a.status?.nodeRef) - Number(!b.status?.nodeRef));
  for (const { spec } of peers) {
    const port = spec.providerID && (await apiPortOf(cloud, serverIDOf(spec.providerID), cluster));
    if (port) return void (await cloud.update(FloatingIPs, holder.id, { port_id: port.id }));
  }
}
