import type { Instance as Ec2Instance, InstanceStateName } from "@aws-sdk/client-ec2";
import {
  type Address,
  type Capacity,
  type ContractObject,
  type FleetContext,
  type Instance,
  type MachineContext,
  type MachineDriver,
  ProviderError,
} from "@ironherd/core";
import { accounts } from "./accounts.ts";
import { AWSCluster, type AWSClusterSpec, type AWSMachineSpec } from "./kinds.ts";
import { type Launch, requestFor, resolveLaunch } from "./launch.ts";
import { settingsFrom } from "./settings.ts";
import { identityOf, Tag } from "./tags.ts";

const STATES: Record<InstanceStateName, Instance["state"]> = {
  pending: "pending",
  running: "running",
  stopping: "stopped",
  stopped: "stopped",
  "shutting-down": "terminating",
  terminated: "terminated",
};

function parseProviderID(providerID: string) {
  const [, region, instanceID] =
    /^aws:\/\/.*?(?:\/([a-z]+(?:-[a-z]+)+-\d+)[^/]*)?\/(i-[0-9a-f]+)$/.exec(providerID) ?? [];
  if (instanceID) return { region, instanceID };
  throw new ProviderError("InvalidSpec", `${providerID} is not of the form aws:///<zone>/<instance ID>`);
}

function addressesOf(instance: Ec2Instance): Address[] {
  const all: [Address["type"], string | undefined][] = [
    ["InternalDNS", instance.PrivateDnsName],
    ["InternalIP", instance.PrivateIpAddress],
    ["InternalIP", instance.Ipv6Address],
    ["ExternalDNS", instance.PublicDnsName],
    ["ExternalIP", instance.PublicIpAddress],
  ];
  return all.flatMap(([type, address]) => (address ? [{ type, address }] : []));
}

function instanceOf(instance: Ec2Instance): Instance {
  const { InstanceId: instanceID, State: { Name: instanceState = "pending" } = {} } = instance;
  const zone = instance.Placement?.AvailabilityZone;
  return {
    providerID: `aws:///${zone}/${instanceID}`,
    identity: identityOf(instance),
    state: STATES[instanceState],
    message: instanceState === "pending" ? undefined : instance.StateReason?.Message,
    failureDomain: zone,
    addresses: addressesOf(instance),
    spec: { instanceID },
    status: { instanceState },
  };
}

const specOf = (infraCluster: ContractObject | undefined) =>
  infraCluster?.kind === AWSCluster.kind ? (infraCluster.spec as AWSClusterSpec | undefined) : undefined;

function needed<T>(ofCluster: T | undefined): T {
  if (ofCluster !== undefined) return ofCluster;
  throw new ProviderError(
    "InvalidSpec",
    "An AWSMachine needs an AWSCluster with a region as its cluster's infrastructure",
  );
}

export async function connect(context: MachineContext<Launch>): Promise<MachineDriver<AWSMachineSpec, Launch>> {
  const { host, identity, providerID, recorded, signal } = context;
  const cluster = specOf(context.infraCluster);
  const known = providerID === undefined ? undefined : parseProviderID(providerID);
  const ec2 = await host.once(accounts).connect(needed(recorded?.region ?? known?.region ?? cluster?.region), signal);
  return {
    ...settingsFrom(host.env),
    account: ec2.account,
    idempotent: true,
    async observe() {
      const marked = await ec2.withIdentity(identity, signal);
      // An adopted instance has no mark, and anyone may have removed a tag.
      const unmarked =
        known && !marked.some(({ InstanceId }) => InstanceId === known.instanceID)
          ? await ec2.withID(known.instanceID, signal)
          : [];
      // A provider ID is never recomputed: an older manager may have spelt it otherwise.
      const asKnown = (found: Ec2Instance) => ({
        ...instanceOf(found),
        ...(found.InstanceId === known?.instanceID && { providerID }),
      });
      return [...marked, ...unmarked].map(asKnown);
    },
    resolve: (spec, bootstrap) => resolveLaunch({ ec2, context, spec, cluster: needed(cluster) }, bootstrap),
    create: async (launch, bootstrap) => instanceOf(await ec2.run(requestFor(launch, identity, bootstrap), signal)),
    delete: (id) => ec2.terminate(parseProviderID(id).instanceID, signal),
  };
}

const connectFleet = ({ host, infraCluster, signal }: FleetContext) =>
  host.once(accounts).connect(needed(specOf(infraCluster)?.region), signal);

export async function list(context: FleetContext, of?: { anyCluster: boolean }): Promise<Instance[]> {
  const identity = context.cluster?.identity;
  const ofCluster = identity === undefined ? undefined : { Name: `tag:${Tag.clusterIdentity}`, Values: [identity] };
  const filter = of?.anyCluster ? { Name: "tag-key", Values: [Tag.identity] } : ofCluster;
  return filter ? (await (await connectFleet(context)).instances([filter], context.signal)).map(instanceOf) : [];
}

export async function capacity({ instanceType }: AWSMachineSpec, context: FleetContext): Promise<Capacity> {
  const ec2 = await connectFleet(context);
  const type = await ec2.instanceType(instanceType, context.signal);
  if (!type) throw new ProviderError("InvalidSpec", `The instance type ${instanceType} is not in ${ec2.account}`);
  const gpus = type.GpuInfo?.Gpus?.filter(({ Manufacturer }) => Manufacturer === "NVIDIA").reduce(
    (sum, { Count = 0 }) => sum + Count,
    0,
  );
  return {
    resources: {
      cpu: String(type.VCpuInfo?.DefaultVCpus),
      memory: `${type.MemoryInfo?.SizeInMiB}Mi`,
      ...(gpus ? { "nvidia.com/gpu": String(gpus) } : {}),
    },
    architecture: type.ProcessorInfo?.SupportedArchitectures?.includes("arm64") ? "arm64" : "amd64",
  };
}
