// Lists a cluster's instances, and reports an instance type's capacity.

import type { Capacity, FleetContext, Instance } from "@ironherd/core/provider";
import { storedCluster } from "../api/cluster.ts";
import type { AWSMachineSpec } from "../api/machine.ts";
import { filter, findInstances } from "../aws/client.ts";
import { instanceType, isArm } from "../aws/images.ts";
import { connectTo } from "../credentials/accounts.ts";
import { Tag } from "../tags.ts";
import { instanceOf } from "./instance.ts";

export function connectFleet(context: Omit<FleetContext, "cluster">) {
  const { region, identityRef } = storedCluster(context.infraCluster)?.spec ?? {};
  return connectTo(context, { namespace: context.infraCluster.metadata.namespace, region, identityRef });
}

export async function list(context: FleetContext, of?: { anyCluster: boolean }): Promise<Instance[]> {
  const identity = context.cluster?.identity;
  const ofCluster = identity === undefined ? undefined : filter(`tag:${Tag.clusterIdentity}`, identity);
  const wanted = of?.anyCluster ? filter("tag-key", Tag.identity, Tag.batch) : ofCluster;
  if (!wanted) return [];
  const instances = (await findInstances(await connectFleet(context), wanted)).map(instanceOf);
  // A bastion is a part of its cluster, and no Machine's.
  return instances.filter(({ tags }) => tags[Tag.part] === undefined);
}

export async function capacity(spec: AWSMachineSpec, context: FleetContext): Promise<Capacity> {
  const type = await instanceType(await connectFleet(context), spec.instanceType);
  const nvidia = type.GpuInfo?.Gpus?.filter(({ Manufacturer }) => Manufacturer === "NVIDIA") ?? [];
  const gpus = nvidia.reduce((sum, { Count = 0 }) => sum + Count, 0);
  return {
    resources: {
      cpu: String(type.VCpuInfo?.DefaultVCpus),
      memory: `${type.MemoryInfo?.SizeInMiB}Mi`,
      ...(gpus ? { "nvidia.com/gpu": String(gpus) } : {}),
    },
    architecture: isArm(type) ? "arm64" : "amd64",
  };
}
