import {
  type Capacity,
  type Client,
  type ContractObject,
  declaredSpec,
  type FleetContext,
  type Instance,
  isExternallyManaged,
  type MachineContext,
  type MachineDriver,
  ProviderError,
} from "@ironherd/core/provider";
import { viewOf } from "../api/cluster.ts";
import { OpenStackMachine, type OpenStackMachineSpec } from "../api/machine.ts";
import { openCloud, pathOf } from "../client/cloud.ts";
import { type Server, Servers } from "../client/resources.ts";
import { attachFloatingIP, claimFloatingIP, releaseFloatingIP } from "../floating-ips/claims.ts";
import { withImageID } from "../image.ts";
import { flavorOf, imageOf } from "../lookup.ts";
import { clusterTagOf, identityOn, ownerOf } from "../ownership.ts";
import { upstreamRecordOf } from "../upstream-record.ts";
import { adoptServer } from "./adoption.ts";
import { joinIngress, leaveIngress } from "./ingress.ts";
import { instanceOf, serverIDOf } from "./instance.ts";
import { type Launch, resolveLaunch, userDataOf } from "./launch.ts";
import { repairPorts } from "./ports.ts";
import {
  type Attachments,
  createServer,
  deleteServer,
  findServers,
  prepareServer,
  removeAttachments,
} from "./servers.ts";

const CONSOLE_LINES = 1_000;

type Stored = Partial<OpenStackMachineSpec> | undefined;

/** As upstream, a region is spelt out only where the machine's own identityRef has one. */
const providerIDFor = (spec: unknown, id: string) => `openstack://${(spec as Stored)?.identityRef?.region ?? ""}/${id}`;

export async function inheritedID(object: ContractObject, objects: Client): Promise<string | undefined> {
  const { serverID } = await upstreamRecordOf(objects, object);
  return serverID && providerIDFor(object.spec, serverID);
}

export async function connect(context: MachineContext<Launch>): Promise<MachineDriver<OpenStackMachineSpec, Launch>> {
  const { identity, object, objects, providerID, recorded, machine, infraCluster } = context;
  const cluster = viewOf(infraCluster);
  const identityRef = (object.spec as Stored)?.identityRef ?? cluster.spec.identityRef ?? recorded?.identityRef;
  const cloud = await openCloud(context, object.metadata.namespace, identityRef);
  const knownID = providerID && serverIDOf(providerID);
  const owner = { identity, cluster: context.cluster?.identity ?? "" };
  // A provider ID is never recomputed: an older manager may have spelt it otherwise.
  const asInstance = (server: Server) =>
    instanceOf(server, server.id === knownID ? providerID : providerIDFor(object.spec, server.id));
  const managedElsewhere = infraCluster && isExternallyManaged(infraCluster);
  const ingressEndsAnyway = context.cluster?.deleting && managedElsewhere === false;
  const leave = async () =>
    machine?.controlPlane === false || ingressEndsAnyway ? undefined : leaveIngress(cloud, context, cluster);

  async function adopt(id: string): Promise<void> {
    const server = await cloud.find(Servers, id);
    if (server && !identityOn(server))
      await adoptServer(cloud, server, owner, (await upstreamRecordOf(objects, object)).portIDs);
  }

  const pool = (declaredSpec(OpenStackMachine, object) as Stored)?.floatingIPPoolRef;
  const claim = async () => pool && claimFloatingIP(context, object.metadata.name, pool);

  let attachments: Attachments | undefined;
  return {
    ...cloud.timing,
    account: cloud.account,
    idempotent: false,
    // A known server is asked for by its ID, which Nova answers from its database.
    steady: true,
    launchRate: { perSecond: 5, burst: 10 },
    observe: async () => (await findServers(cloud, identity, knownID)).map(asInstance),

    async resolve(spec, bootstrap) {
      userDataOf(bootstrap);
      const group = machine?.controlPlane
        ? cluster.status.controlPlaneSecurityGroup
        : cluster.status.workerSecurityGroup;
      const placement = {
        name: object.metadata.name,
        zone: machine?.failureDomain || undefined,
        cluster,
        managedGroup: group?.id,
      };
      const launch = await resolveLaunch(cloud, await withImageID(spec, objects, object.metadata.namespace), placement);
      return {
        ...launch,
        identityRef,
        holdsCredentials: managedElsewhere,
        claimsAddress: pool ? true : recorded?.claimsAddress,
        usesVolumes: launch.usesVolumes || (recorded?.usesVolumes ?? false),
      };
    },

    async prepare(launch) {
      const { waitingFor } = (await claim()) ?? {};
      if (waitingFor) return { waitingFor };
      const prepared = await prepareServer(cloud, identity, launch);
      attachments = prepared.attachments;
      return { waitingFor: prepared.waitingFor };
    },

    async create(launch, bootstrap) {
      attachments ??= (await prepareServer(cloud, identity, launch)).attachments;
      if (!attachments) throw new ProviderError("Transient", "The server's ports or volumes are not ready");
      return asInstance(await createServer(cloud, owner, launch, { ...attachments, user_data: userDataOf(bootstrap) }));
    },

    async ensure(instance) {
      const id = serverIDOf(instance.providerID);
      if (!instance.identity) await adopt(id);
      const isNew = !object.status?.initialization?.provisioned;
      if (recorded && (isNew || !instance.addresses?.length)) await repairPorts(cloud, identity, id);
      const { address, waitingFor } = (await claim()) ?? {};
      if (waitingFor) return { waitingFor };
      if (address) await attachFloatingIP(cloud, id, address.address);
      return { waitingFor: machine?.controlPlane ? await joinIngress(cloud, context, cluster, id) : undefined };
    },

    async delete(targetID) {
      const id = serverIDOf(targetID);
      // Once the server is gone, nothing tells which ports were its.
      if (id === knownID && !recorded) await adopt(id);
      if (id === knownID) await leave();
      await deleteServer(cloud, id);
    },

    async consoleLog(id) {
      const request = {
        method: "POST",
        url: `${pathOf(Servers, serverIDOf(id))}/action`,
        body: { "os-getConsoleOutput": { length: CONSOLE_LINES } },
      } as const;
      return (await cloud.call("compute", request, "read the console log")).body?.output as string | undefined;
    },

    async cleanUp() {
      await leave();
      const upstreamRecord = await upstreamRecordOf(objects, object);
      const waitingFor = await removeAttachments(cloud, identity, {
        portIDs: upstreamRecord.portIDs,
        volumes: recorded?.usesVolumes ?? false,
      });
      if (waitingFor) return { waitingFor };
      const released = pool || recorded?.claimsAddress ? await releaseFloatingIP(context, object.metadata.name) : {};
      if (!released.waitingFor) await upstreamRecord.discard();
      return released;
    },
  };
}

export const fleetCloud = (context: FleetContext, own?: OpenStackMachineSpec["identityRef"]) =>
  openCloud(context, context.infraCluster.metadata.namespace, own ?? viewOf(context.infraCluster).spec.identityRef);

/** A bastion is no machine's instance: the cluster's list has it. */
export async function list(context: FleetContext, of?: { anyCluster: boolean }): Promise<Instance[]> {
  const ownershipTag = of?.anyCluster ? undefined : clusterTagOf(context.cluster?.identity ?? "none");
  const servers = await (await fleetCloud(context)).list(Servers, { tags: ownershipTag });
  return servers
    .filter((server) => !ownershipTag || server.tags?.includes(ownershipTag))
    .map((server) => instanceOf(server))
    .filter(({ identity }) => identity !== undefined && ownerOf(identity) === identity);
}

const ARCHITECTURES: Record<string, Capacity["architecture"]> = { x86_64: "amd64", aarch64: "arm64" };

export async function capacity(declared: OpenStackMachineSpec, context: FleetContext): Promise<Capacity> {
  const spec = await withImageID(declared, context.objects, context.infraCluster.metadata.namespace);
  const cloud = await fleetCloud(context, spec.identityRef);
  const [{ vcpus, ram, disk }, image] = await Promise.all([flavorOf(cloud, spec.flavor), imageOf(cloud, spec.image)]);
  const root = spec.rootVolume?.sizeGiB ?? disk;
  return {
    resources: { cpu: String(vcpus), memory: `${ram}Mi`, ...(root > 0 && { "ephemeral-storage": `${root}Gi` }) },
    architecture: ARCHITECTURES[image.hw_architecture ?? image.architecture ?? ""],
  };
}
