import { type Address, type Instance, ProviderError, redact } from "@ironherd/core/provider";
import { MAX_ERROR_LENGTH } from "../client/http.ts";
import type { Server } from "../client/resources.ts";
import { identityOn } from "../ownership.ts";

/** Any other status, such as MIGRATING or REBOOT, is that of a server that runs. */
const STATES: Record<string, Instance["state"]> = {
  BUILD: "pending",
  ERROR: "failed",
  DELETED: "terminated",
  SOFT_DELETED: "failed",
  SHUTOFF: "stopped",
  PAUSED: "stopped",
  SUSPENDED: "stopped",
  SHELVED: "stopped",
  SHELVED_OFFLOADED: "stopped",
  RESCUE: "stopped",
};

/** Understands `openstack:///ID`, `openstack://REGION/ID` and the early `openstack:////ID`. */
export function serverIDOf(providerID: string): string {
  const id = /^openstack:\/\/.*\/([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/.exec(providerID)?.[1];
  if (id) return id;
  throw new ProviderError("InvalidSpec", `${providerID} is not of the form openstack:///<server ID>`);
}

export function faultOf({ status, fault }: Server): string | undefined {
  if (status === "SOFT_DELETED")
    return "it was deleted, and Nova keeps it soft-deleted. Restore it, or delete the Machine";
  if (status !== "ERROR" || !fault) return undefined;
  return fault.message.startsWith("No valid host")
    ? "the cloud has no host with room for it (No valid host). Choose another flavor or zone"
    : redact(fault.message, [], MAX_ERROR_LENGTH);
}

export const stateOf = (server: Server) =>
  server["OS-EXT-STS:task_state"] === "deleting" ? "terminating" : (STATES[server.status] ?? "running");

export function addressesOf({ addresses = {}, name }: Server): Address[] {
  const all = Object.keys(addresses)
    .toSorted()
    .flatMap((network) => addresses[network] ?? []);
  const ips = all.map((one): Address => ({
    type: one["OS-EXT-IPS:type"] === "floating" ? "ExternalIP" : "InternalIP",
    address: one.addr,
  }));
  return ips.length > 0 && name ? [...ips, { type: "InternalDNS", address: name }] : ips;
}

export const instanceOf = (server: Server, providerID = `openstack:///${server.id}`): Instance => ({
  providerID,
  identity: identityOn(server),
  state: stateOf(server),
  message: faultOf(server),
  addresses: addressesOf(server),
  failureDomain: server["OS-EXT-AZ:availability_zone"] || undefined,
  status: { instanceID: server.id, instanceState: server.status },
});
