import type { Cloud } from "../client/cloud.ts";
import { Ports, type Server, Servers } from "../client/resources.ts";
import { addTags, clusterTagOf, identityOn, ownershipTagOf } from "../ownership.ts";
import { upstreamDescribes } from "../upstream-record.ts";

/**
 * Tags the ports and then the server, so that a tagged server is fully adopted. Ports that the user attached are left
 * alone.
 */
export async function adoptServer(
  cloud: Cloud,
  server: Server,
  owner: { identity: string; cluster?: string },
  portIDs: string[],
) {
  const ownershipTag = ownershipTagOf(owner.identity);
  for (const port of await cloud.list(Ports, { device_id: server.id })) {
    const ours = port.device_id === server.id && (portIDs.includes(port.id) || upstreamDescribes(port.description));
    if (ours && !identityOn(port)) await addTags(cloud, Ports, port, [ownershipTag]);
  }
  // Nova takes no tags on a server that is building or has failed.
  if (["ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"].includes(server.status))
    await addTags(cloud, Servers, server, owner.cluster ? [ownershipTag, clusterTagOf(owner.cluster)] : [ownershipTag]);
}
