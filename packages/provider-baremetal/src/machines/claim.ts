// Claims a host with one write that carries the resourceVersion seen as free, so only one machine can get it.

import {
  type Address,
  Annotation,
  isStoreError,
  Label,
  Machine,
  type MachineContext,
  ProviderError,
  refusalOf,
} from "@ironherd/core/provider";
import { Metal3DataTemplate } from "../api/data-template.ts";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine, type Metal3MachineSpec, Metal3MachineTemplate } from "../api/machine.ts";
import { HostAnnotation, HostLabel } from "../api/names.ts";
import { renderMetaData } from "../data/meta-data.ts";
import { renderNetworkData } from "../data/network-data.ts";
import { addressPoolsIn } from "../data/pool-names.ts";
import { keepSecret } from "../data/secrets.ts";
import { MissingValueError, type Sources } from "../data/sources.ts";
import { ALL, type Claim, claimOn, everyHost, isDriven, shortened } from "../hosts/facts.ts";
import { finalizersFor } from "../hosts/ownership.ts";
import { claimAddresses, ipPoolsOf } from "./addresses.ts";
import { choose, type DesiredMachine, noHostIsFree } from "./choice.ts";
import { diskImageWarning } from "./disk-image.ts";

export type Context = MachineContext<DesiredMachine>;

export const providerIDFor = ({ metadata }: BareMetalHost, machine: string) =>
  `metal3://${metadata.namespace}/${metadata.name}/${machine}`;

export const dataSecretNames = ({ object }: Context) => {
  const stem = shortened(object.metadata.name, 230);
  return { metaData: `${stem}-metadata`, networkData: `${stem}-networkdata` };
};

/** Undefined where the template is gone, or the machine was made from none. */
export async function templateReuses({ object, objects }: Context): Promise<boolean | undefined> {
  const name = object.metadata.annotations?.[Annotation.clonedFromName];
  const template = name ? await objects.get(Metal3MachineTemplate, { ...object.metadata, name }) : undefined;
  return template && (template.spec.nodeReuse ?? false);
}

/** In Metal3's spelling. */
export function poolNameOf({ object }: Context): string | undefined {
  const labels = object.metadata.labels ?? {};
  const [deployment, controlPlane] = [labels[Label.deploymentName], labels[Label.controlPlaneName]];
  const name = (controlPlane && `cp-${controlPlane}`) || (deployment && `md-${deployment}`);
  return name ? shortened(name, 63) : undefined;
}

export async function desiredMachineOf(context: Context, spec: Metal3MachineSpec): Promise<DesiredMachine> {
  const failureDomain = spec.failureDomain ?? context.machine?.failureDomain;
  return { ...spec, failureDomain, pool: poolNameOf(context), nodeReuse: await templateReuses(context) };
}

/** The pools of earlier tries stay recorded, so that their claims are deleted. */
export async function withIPPools(context: Context, desired: DesiredMachine): Promise<DesiredMachine> {
  const template = await readTemplate(context, desired);
  const { ipPools: earlier = [], addressPools: earlierTyped = [] } = context.recorded ?? {};
  const ipPools = [...new Set([...earlier, ...(await ipPoolsOf(context, template))])];
  const typed = [...addressPoolsIn(template?.spec ?? {}), ...earlierTyped];
  const addressPools = [...new Map(typed.map((ref) => [ref.name, ref])).values()];
  return { ...desired, ...(ipPools.length > 0 && { ipPools }), ...(addressPools.length > 0 && { addressPools }) };
}

async function readTemplate({ objects, object }: Context, { dataTemplate }: DesiredMachine) {
  if (!dataTemplate) return undefined;
  const template = await objects.get(Metal3DataTemplate, { ...object.metadata, name: dataTemplate.name });
  const refusal = template
    ? refusalOf(Metal3DataTemplate, template)
    : `Metal3DataTemplate ${dataTemplate.name} does not exist`;
  if (refusal) throw new ProviderError("InvalidSpec", refusal);
  return template;
}

/** The lowest that is free. The template's status lists those that Metal3's own provider has given out. */
function indexFor(template: Metal3DataTemplate | undefined, hosts: readonly BareMetalHost[]): number {
  const claims = hosts.map(claimOn).filter((claim) => claim?.dataTemplate === template?.metadata.name);
  const taken = new Set([...claims, ...(template?.status?.indexes ?? [])].map((entry) => entry?.index));
  let index = 0;
  while (taken.has(index)) index++;
  return index;
}

interface Found {
  host: BareMetalHost;
  machine: Machine;
  numbering?: Pick<Claim, "dataTemplate" | "index" | "poolAddresses">;
  /** Absent where the machine names a Secret instead. */
  metaData?: ReturnType<typeof renderMetaData>;
  networkData?: ReturnType<typeof renderNetworkData>;
}

async function freeHosts({ objects, object, cluster }: Context, desired: DesiredMachine) {
  const hosts = await objects.select(BareMetalHost, everyHost, { namespace: object.metadata.namespace, name: ALL });
  return { hosts, ...choose(hosts, desired, cluster?.labels?.[Label.watchFilter]) };
}

/** Throws unless a host is free. Data with addresses from pools can be checked only once they are claimed. */
export async function assertHostIsFree(context: Context, desired: DesiredMachine): Promise<void> {
  if (!desired.ipPools && !desired.addressPools) return void (await findHost(context, desired));
  const { free, rejections } = await freeHosts(context, desired);
  if (free.length === 0) throw noHostIsFree(context.object.metadata.namespace, rejections);
}

/** The best host for which the data can be made, and that data. */
async function findHost(context: Context, desired: DesiredMachine): Promise<Found> {
  const { objects, object } = context;
  const { namespace } = object.metadata;
  const machine = await objects.get(Machine, { namespace, name: context.machine?.name ?? "" });
  if (!machine) throw new ProviderError("InvalidSpec", "No Machine owns this");
  const template = await readTemplate(context, desired);
  const { addresses, waitingFor } = await claimAddresses(context, desired);
  if (!addresses) throw new ProviderError("NoCapacity", `Waiting for ${waitingFor}`);
  const poolAddresses = [...addresses]
    .filter(([pool]) => desired.ipPools?.includes(pool))
    .map(([pool, { claim, address }]) => ({ pool, claim: claim.name, address }));
  const { hosts, free, rejections } = await freeHosts(context, desired);
  const index = indexFor(template, hosts);
  const { metaData, networkData } = template?.spec ?? {};
  for (const host of free) {
    const sources: Sources = { machine, metal3machine: object, baremetalhost: host, addresses };
    try {
      return {
        host,
        machine,
        numbering: template && {
          dataTemplate: template.metadata.name,
          index,
          ...(desired.ipPools && { poolAddresses }),
        },
        metaData: desired.metaData ? undefined : renderMetaData(metaData, sources, index),
        networkData: desired.networkData || !networkData ? undefined : renderNetworkData(networkData, sources),
      };
    } catch (error) {
      if (!(error instanceof MissingValueError)) throw error;
      rejections.push(`with ${error.message}`);
    }
  }
  throw noHostIsFree(namespace, rejections);
}

function addressesIn({ metaData, networkData }: Found): Address[] {
  const fixed = networkData?.networks.flatMap(({ ip_address: address }) => address ?? []) ?? [];
  return [
    ...fixed.map((address): Address => ({ type: "InternalIP", address })),
    ...(metaData ? [{ type: "Hostname", address: metaData["local-hostname"] } as const] : []),
  ];
}

/** The label and annotation that tie a host to this machine and its cluster. */
export function claimMetadata(context: Context, host: BareMetalHost, more: Partial<Claim> = {}) {
  const { object, identity, cluster } = context;
  const machine = object.metadata.name;
  const fresh = { machine, identity, providerID: providerIDFor(host, machine), uuid: host.metadata.uid };
  return {
    labels: { [Label.clusterName]: cluster?.name },
    annotations: { [HostAnnotation.claim]: JSON.stringify({ ...fresh, ...claimOn(host), ...more }) },
  };
}

/** The Secrets come first, so that no host ever names one that is missing. */
async function write(context: Context, desired: DesiredMachine, found: Found): Promise<BareMetalHost> {
  const { objects, object } = context;
  const { namespace, name } = object.metadata;
  const { host } = found;
  const references: Record<string, unknown> = {};
  for (const field of ["metaData", "networkData"] as const) {
    const [own, data] = [dataSecretNames(context)[field], found[field]];
    if (data) await keepSecret(objects, object, own, { [field]: JSON.stringify(data) });
    const secret = data ? own : desired[field]?.name;
    references[field] = secret ? { namespace, name: secret } : null;
  }

  const { labels, annotations } = claimMetadata(context, host, { ...found.numbering, addresses: addressesIn(found) });
  const driven = isDriven(host);
  const warning = diskImageWarning(desired, driven ? [host] : []);
  if (warning) context.log.warn({}, `spec.image ${warning}`);
  const { diskFormat: format, ...image } = desired.image ?? {};
  return objects.patch(BareMetalHost, host, {
    metadata: {
      labels: { ...labels, [HostLabel.nodeReuse]: null },
      annotations: { ...annotations, [HostAnnotation.boot]: driven ? "stopping" : undefined },
      finalizers: driven ? finalizersFor(host, true) : undefined,
    },
    spec: {
      ...references,
      consumerRef: { apiVersion: object.apiVersion, kind: Metal3Machine.kind, namespace, name },
      online: true,
      image: desired.image && { ...image, format },
      customDeploy: desired.customDeploy,
      automatedCleaningMode: desired.automatedCleaningMode,
      userData: { namespace, name: desired.userData?.name ?? found.machine.spec.bootstrap.dataSecretName },
    },
  });
}

/** Claims are serialized within a manager, so that they neither conflict nor share an index. */
const queues = () => new Map<string | undefined, Promise<unknown>>();

export function claimHost(context: Context, desired: DesiredMachine): Promise<BareMetalHost> {
  const { namespace } = context.object.metadata;
  const attempt = async (): Promise<BareMetalHost> => {
    context.signal.throwIfAborted();
    try {
      return await write(context, desired, await findHost(context, desired));
    } catch (error) {
      // The cache now has the conflicting write, so choose again.
      if (isStoreError(error, "Conflict")) return attempt();
      throw error;
    }
  };
  const queue = context.host.once(queues);
  const result = (queue.get(namespace) ?? Promise.resolve()).then(attempt, attempt);
  queue.set(namespace, result);
  return result;
}
