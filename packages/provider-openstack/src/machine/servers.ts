// Finds, creates and deletes servers, for machines and the bastion.

import { batch, type ProviderEnvironment, ProviderError } from "@ironherd/core/provider";
import { type Cloud, pathOf } from "../client/cloud.ts";
import { Ports, type Server, Servers } from "../client/resources.ts";
import { clusterTagOf, distinct, identityOn, listOwned, ownershipTagOf } from "../ownership.ts";
import type { Launch } from "./launch.ts";
import { preparePorts, removePort } from "./ports.ts";
import { prepareDisks, removeVolumes } from "./volumes.ts";

/** A hundred tags keep the URL within web servers' limits. */
const BATCH = { idleMs: 50, maxMs: 500, maxItems: 100 };

/** For `host.once`: one batch for each set of credentials and the project that they lead to. */
function searches({ clock }: ProviderEnvironment) {
  const byClient = new WeakMap<object, Map<string, (identity: string, signal: AbortSignal) => Promise<Server[]>>>();
  return (cloud: Cloud) => {
    const byAccount = byClient.get(cloud.client) ?? new Map<string, never>();
    const search =
      byAccount.get(cloud.account) ??
      batch(
        async (identities: string[], signal) => {
          const servers = await cloud
            .until(signal)
            .list(Servers, { "tags-any": identities.map(ownershipTagOf).join(",") });
          return (identity) => servers.filter((server) => identityOn(server) === identity);
        },
        { clock, ...BATCH },
      );
    byClient.set(cloud.client, (byAccount as Map<string, typeof search>).set(cloud.account, search));
    return search;
  };
}

/** Also fetches the known server by ID, because it may be untagged, soft-deleted, or in a cell that listings skip. */
export async function findServers(cloud: Cloud, identity: string, knownID: string | undefined): Promise<Server[]> {
  const listed = await cloud.client.host.once(searches)(cloud)(identity, cloud.signal);
  // A listing may leave out why a server has failed.
  const explained = async (one: Server) =>
    (one.status === "ERROR" && !one.fault && (await cloud.find(Servers, one.id))) || one;
  const found = await Promise.all(listed.map(explained));
  const unlisted = knownID && !found.some(({ id }) => id === knownID) ? await cloud.find(Servers, knownID) : undefined;
  return unlisted ? [...found, unlisted] : found;
}

export type Attachments = { networks: { port: string }[]; block_device_mapping_v2: object[] | undefined };

export async function prepareServer(
  cloud: Cloud,
  identity: string,
  launch: Launch,
): Promise<{ waitingFor?: string; attachments?: Attachments }> {
  const { ports, waitingFor: portTaken } = await preparePorts(cloud, identity, launch.ports);
  if (!ports) return { waitingFor: portTaken };
  const { mapping, waitingFor } = await prepareDisks(cloud, identity, launch);
  if (waitingFor) return { waitingFor };
  return {
    attachments: {
      networks: ports.map(({ id }) => ({ port: id })),
      block_device_mapping_v2: mapping.length > 0 ? mapping : undefined,
    },
  };
}

/** Creates the server with its ownership tags, in one request that is never retried. */
export async function createServer(
  cloud: Cloud,
  owner: { identity: string; cluster: string },
  { server, hints }: Launch,
  more: Attachments & { user_data?: string },
): Promise<Server> {
  const tags = [...server.tags, ownershipTagOf(owner.identity), clusterTagOf(owner.cluster)];
  const { id } = await cloud.create(Servers, { ...server, ...more, tags }, { "os:scheduler_hints": hints });
  return { id, tags, name: server.name, status: "BUILD" };
}

/** By force, as a soft-deleted server keeps its ports and volumes for as long as the operator likes. */
export async function deleteServer(cloud: Cloud, id: string): Promise<void> {
  const request = { method: "POST", url: `${pathOf(Servers, id)}/action`, body: { forceDelete: null } } as const;
  const { status } = await cloud.call("compute", request, `delete server ${id}`, 403, 404, 409);
  if (status !== 403 && status !== 409) return;
  if ((await cloud.find(Servers, id))?.status !== "SOFT_DELETED") return cloud.remove(Servers, id);
  throw new ProviderError(
    "Unauthorized",
    `Nova keeps server ${id} soft-deleted and refuses to force it; wait until it is reclaimed, or ask the cloud's operator`,
  );
}

/** Once no server is left. Resolves with what it still waits for. */
export async function removeAttachments(cloud: Cloud, identity: string, of: { portIDs: string[]; volumes: boolean }) {
  const recorded = await Promise.all(of.portIDs.map((id) => cloud.find(Ports, id)));
  const inherited = recorded.flatMap((port) => (port && !port.device_id && !identityOn(port) ? [port] : []));
  for (const port of distinct([...(await listOwned(cloud, Ports, identity)), ...inherited]))
    await removePort(cloud, port);
  return of.volumes && cloud.has("volume") ? removeVolumes(cloud, identity) : undefined;
}
