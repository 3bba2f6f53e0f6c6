import type { Cloud } from "../client/cloud.ts";
import { type Port, Ports, Servers, titleOf, Trunks } from "../client/resources.ts";
import { addTags, listOwned, ownershipTagOf, oldestFirst } from "../ownership.ts";
import type { PortPlan } from "./launch.ts";

/** Whether a port matches the plan. One left by an attempt with another spec does not. */
const fits = (port: Port, { request }: PortPlan) =>
  port.name === request.name &&
  port.network_id === request.network_id &&
  String(request.security_groups?.toSorted() ?? port.security_groups.toSorted()) ===
    String(port.security_groups.toSorted()) &&
  (request.fixed_ips ?? []).every(({ subnet_id, ip_address }) =>
    port.fixed_ips.some(
      (has) =>
        (subnet_id ?? has.subnet_id) === has.subnet_id &&
        (ip_address?.includes(".") ? ip_address : has.ip_address) === has.ip_address,
    ),
  );

export async function removePort(cloud: Cloud, { id, trunk_details: trunk }: Port): Promise<void> {
  if (trunk) await cloud.remove(Trunks, trunk.trunk_id);
  await cloud.remove(Ports, id);
}

/**
 * Returns one port for each plan, or waits if a server already holds one. Deletes other ports with our ownership tag.
 */
export async function preparePorts(cloud: Cloud, identity: string, plans: PortPlan[]) {
  const found = (await listOwned(cloud, Ports, identity)).toSorted(oldestFirst);
  for (const port of found) {
    if (port.device_id && (await cloud.find(Servers, port.device_id)))
      return { waitingFor: `server ${port.device_id} to be listed, or to release ${titleOf(Ports, port)}` };
  }
  const kept = plans.map((plan) => found.find((port) => !port.device_id && fits(port, plan)));
  for (const port of found) if (!kept.includes(port)) await removePort(cloud, port);

  const ports: Port[] = [];
  const description = ownershipTagOf(identity);
  for (const [index, plan] of plans.entries()) {
    const port = kept[index] ?? (await cloud.create(Ports, { ...plan.request, description }));
    await addTags(cloud, Ports, port, plan.description ? [...plan.tags, description] : plan.tags);
    if (plan.description && port.description !== plan.description)
      await cloud.update(Ports, port.id, { description: plan.description });
    if (plan.trunk && !port.trunk_details)
      await cloud.create(Trunks, { name: port.name, port_id: port.id, description });
    ports.push(port);
  }
  return { ports };
}

/** Reattaches a port that a failed duplicate server unbound, and deletes a spare port left by a late create. */
export async function repairPorts(cloud: Cloud, identity: string, serverID: string): Promise<void> {
  const found = (await listOwned(cloud, Ports, identity)).toSorted(oldestFirst);
  const served = new Set(found.filter((port) => port.device_id).map(({ name }) => name));
  for (const port of found.filter(({ device_id }) => !device_id)) {
    const body = { interfaceAttachment: { port_id: port.id } };
    if (served.has(port.name)) await removePort(cloud, port);
    else
      await cloud.call(
        "compute",
        { method: "POST", url: `/servers/${serverID}/os-interface`, body },
        `attach port ${port.id}`,
      );
    served.add(port.name);
  }
}
