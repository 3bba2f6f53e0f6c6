import { digest, IPAddressClaim, isStoreError, Label } from "@ironherd/core/provider";
import type { ClusterStatus, OpenStackClusterSpec } from "../api/cluster.ts";
import { FloatingIPs, Groups, Ports, type Server, Servers, titleOf, Volumes } from "../client/resources.ts";
import { attachFloatingIP, claimFloatingIP, claimNameOf, releaseFloatingIP } from "../floating-ips/claims.ts";
import { withImageID } from "../image.ts";
import { adoptServer } from "../machine/adoption.ts";
import { addressesOf, faultOf, stateOf } from "../machine/instance.ts";
import { resolveLaunch } from "../machine/launch.ts";
import { repairPorts } from "../machine/ports.ts";
import { createServer, deleteServer, findServers, prepareServer, removeAttachments } from "../machine/servers.ts";
import { volumesOf } from "../machine/volumes.ts";
import { identityOn, listOwned, OWNERSHIP_KEY } from "../ownership.ts";
import { upstreamRecordOf } from "../upstream-record.ts";
import { ensureFloatingIP } from "./network.ts";
import type { ClusterScope } from "./scope.ts";

/** In the server's metadata: a digest of what the user declared. An adopted bastion has none, and is never replaced. */
const DECLARED = `${OWNERSHIP_KEY}-spec`;

/** Upstream's CRD fills this one in, and a move onto it must replace nothing. */
const withoutDefaults = (spec: unknown): unknown =>
  JSON.parse(JSON.stringify(spec, (key, value: unknown) => (key === "from" && value === "Name" ? undefined : value)));

const upstreamRecord = ({ context, names }: ClusterScope) =>
  upstreamRecordOf(context.objects, context.object, names.bastion);

/** The best first. */
async function serversOf(scope: ClusterScope): Promise<Server[]> {
  const identity = scope.identityOf("bastion");
  const recorded = scope.view.status.bastion?.id;
  const rank = (server: Server) => `${Number(server.status !== "ACTIVE")}${Number(server.id !== recorded)}${server.id}`;
  return (await findServers(scope.cloud, identity, recorded))
    .filter((server) => (identityOn(server) ?? (server.name === scope.names.bastion && identity)) === identity)
    .toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

function usesVolumes({ view, cloud }: ClusterScope): boolean {
  const { rootVolume, additionalBlockDevices } = view.spec.bastion?.spec ?? {};
  return Boolean(rootVolume ?? additionalBlockDevices) && cloud.has("volume");
}

/** An installation of an earlier release may lack the kind, or the right to read it. */
async function hasClaim({ context: { objects, object, identity }, names }: ClusterScope): Promise<boolean> {
  const claim = await objects
    .fetch(IPAddressClaim, { ...object.metadata, name: claimNameOf(names.bastion) })
    .catch((error: unknown) => {
      if (!isStoreError(error, "Forbidden")) throw error;
    });
  return claim !== undefined && (claim.metadata.labels?.[Label.claimant] ?? identity) === identity;
}

export async function remainingBastionResources(scope: ClusterScope): Promise<string[]> {
  const { cloud } = scope;
  const identity = scope.identityOf("bastion");
  return [
    ...(await serversOf(scope)).map((server) => titleOf(Servers, server)),
    ...(await listOwned(cloud, Ports, identity)).map((port) => titleOf(Ports, port)),
    ...(await scope.floatingIPs("bastion")).map((one) => titleOf(FloatingIPs, one)),
    ...((await hasClaim(scope)) ? [`IPAddressClaim ${claimNameOf(scope.names.bastion)}`] : []),
    ...(usesVolumes(scope) ? await volumesOf(cloud, identity) : []).map((volume) => titleOf(Volumes, volume)),
  ];
}

/** Resolves with what it still waits for. */
export async function removeBastion(scope: ClusterScope): Promise<string | undefined> {
  const { cloud } = scope;
  const identity = scope.identityOf("bastion");
  const [servers, inherited] = [await serversOf(scope), await upstreamRecord(scope)];
  for (const { id } of await scope.floatingIPs("bastion")) await cloud.remove(FloatingIPs, id);
  for (const server of servers) if (stateOf(server) !== "terminating") await deleteServer(cloud, server.id);
  if (servers.length > 0) return "the bastion to be deleted";
  const waitingFor = await removeAttachments(cloud, identity, {
    portIDs: inherited.portIDs,
    volumes: usesVolumes(scope),
  });
  if (waitingFor) return waitingFor;
  if (await hasClaim(scope)) return (await releaseFloatingIP(scope.context, scope.names.bastion)).waitingFor;
  await inherited.discard();
  return undefined;
}

async function disableBastion(scope: ClusterScope) {
  const waitingFor = await removeBastion(scope);
  if (waitingFor) return { waitingFor };
  for (const { id, name } of await scope.owned(Groups))
    if (name === scope.names.group("bastion")) await scope.cloud.remove(Groups, id);
  return { bastion: null };
}

/**
 * Looks the bastion up by its ownership tag before creating it, on ports that only one server can hold. Deletes
 * duplicates.
 */
export async function ensureBastion(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  status: ClusterStatus,
): Promise<{ waitingFor?: string; bastion?: ClusterStatus["bastion"] | null }> {
  const { cloud, view, names } = scope;
  const { enabled, spec: machine, availabilityZone: zone, floatingIP: address } = spec.bastion ?? {};
  if (!enabled || !machine) return disableBastion(scope);

  const owner = { identity: scope.identityOf("bastion"), cluster: scope.context.cluster?.identity ?? "" };
  const declared = digest([withoutDefaults(view.spec.bastion?.spec), zone], 16);
  const all = await serversOf(scope);
  const server = all.find(
    (one) => (one.metadata?.[DECLARED] ?? declared) === declared && stateOf(one) !== "terminating",
  );
  const surplus = all.filter((one) => one !== server);
  for (const one of surplus) if (stateOf(one) !== "terminating") await deleteServer(cloud, one.id);
  if (surplus.length > 0) return { waitingFor: "an earlier bastion to be deleted" };

  if (!server) {
    const placement = {
      name: names.bastion,
      zone,
      cluster: { spec, status },
      managedGroup: status.bastionSecurityGroup?.id,
    };
    const { objects, object } = scope.context;
    const launch = await resolveLaunch(
      cloud,
      await withImageID(machine, objects, object.metadata.namespace),
      placement,
    );
    launch.server.metadata[DECLARED] = declared;
    const { attachments, waitingFor } = await prepareServer(cloud, owner.identity, launch);
    if (attachments) await createServer(cloud, owner, launch, attachments);
    return { waitingFor: waitingFor ?? "the bastion to start" };
  }
  const bastion = { id: server.id, name: names.bastion, state: server.status, ip: addressesOf(server)[0]?.address };
  if (stateOf(server) === "failed") return { bastion, waitingFor: `the bastion, which has failed: ${faultOf(server)}` };
  if (stateOf(server) === "pending") return { bastion, waitingFor: "the bastion to start" };

  if (identityOn(server)) await repairPorts(cloud, owner.identity, server.id);
  else await adoptServer(cloud, server, owner, (await upstreamRecord(scope)).portIDs);
  const pooled =
    machine.floatingIPPoolRef && (await claimFloatingIP(scope.context, names.bastion, machine.floatingIPPoolRef));
  if (pooled?.address) await attachFloatingIP(cloud, server.id, pooled.address.address);
  if (pooled) return { bastion: { ...bastion, floatingIP: pooled.address?.address }, waitingFor: pooled.waitingFor };
  if (!status.externalNetwork) return { bastion };
  const ports = await cloud.list(Ports, { device_id: server.id });
  const portID = (ports.find((port) => port.network_id === status.network?.id) ?? ports[0])?.id;
  return {
    bastion: { ...bastion, floatingIP: await ensureFloatingIP(scope, "bastion", status, { address, portID }) },
  };
}
