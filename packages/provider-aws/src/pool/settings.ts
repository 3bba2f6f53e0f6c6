// From a pool's spec to the settings of its Auto Scaling group.

import type { LifecycleHookSpecification } from "@aws-sdk/client-auto-scaling";
import { isInRegularZone } from "../api/network.ts";
import { type AWSMachinePoolSpec, PROCESSES, secondsOf } from "../api/pool.ts";
import { invalid } from "../aws/errors.ts";
import { filtersOf, inWords } from "../machine/desired.ts";
import { publishedSubnets, subnetsMatching } from "../machine/resolve.ts";
import { isForPods, tagsOf } from "../tags.ts";
import type { PoolScope } from "./scope.ts";

const DEFAULT_SECONDS = 300;

async function declaredSubnets({ aws, spec, cluster }: PoolScope): Promise<string[]> {
  const found = (spec.subnets ?? []).map(async (reference) => {
    if (reference.id) return [reference.id];
    const filters = filtersOf(reference, cluster.spec.network?.vpc?.id);
    const matching = (await subnetsMatching(aws, filters)).filter((subnet) => !isForPods(tagsOf(subnet)));
    if (matching.length === 0) throw invalid(`No subnet with ${inWords(filters)} is in ${aws.account}`);
    return matching.map(({ SubnetId }) => SubnetId!);
  });
  return (await Promise.all(found)).flat();
}

function clusterSubnets({ spec, cluster }: PoolScope, failureDomains: readonly string[]): string[] {
  const { availabilityZones = [], availabilityZoneSubnetType: sort = "private" } = spec;
  const fitting = publishedSubnets(cluster).filter(
    ({ isPublic = false, tags }) => sort === "all" || (isPublic === (sort === "public") && !isForPods(tags)),
  );
  const zones = availabilityZones.length > 0 ? availabilityZones : failureDomains;
  return (zones.length > 0 ? zones : [undefined]).flatMap((zone) => {
    const inZone = fitting.filter((subnet) => (zone ? subnet.availabilityZone === zone : isInRegularZone(subnet)));
    if (inZone.length > 0) return inZone.map(({ id, resourceID = id }) => resourceID);
    const wanted = [sort === "all" ? [] : sort, "subnet", zone ? `in ${zone}` : []].flat().join(" ");
    throw invalid(`The AWSCluster lists no ${wanted}: choose another zone, or set spec.subnets`);
  });
}

/** Those that both CreateAutoScalingGroup and UpdateAutoScalingGroup take, but for the size. */
export async function settingsOf(
  scope: PoolScope,
  LaunchTemplateId: string | undefined,
  failureDomains: readonly string[],
) {
  const { spec } = scope;
  const subnets = spec.subnets?.length ? await declaredSubnets(scope) : clusterSubnets(scope, failureDomains);
  const { instancesDistribution: mix = {}, overrides = [] } = spec.mixedInstancesPolicy ?? {};
  const template = { LaunchTemplateId, Version: "$Latest" };
  const MixedInstancesPolicy = {
    LaunchTemplate: {
      LaunchTemplateSpecification: template,
      Overrides: overrides.map(({ instanceType }) => ({ InstanceType: instanceType })),
    },
    InstancesDistribution: {
      OnDemandAllocationStrategy: mix.onDemandAllocationStrategy ?? "prioritized",
      SpotAllocationStrategy: mix.spotAllocationStrategy ?? "lowest-price",
      OnDemandBaseCapacity: mix.onDemandBaseCapacity ?? 0,
      OnDemandPercentageAboveBaseCapacity: mix.onDemandPercentageAboveBaseCapacity ?? 100,
    },
  };
  return {
    AutoScalingGroupName: scope.name,
    MinSize: spec.minSize,
    MaxSize: spec.maxSize,
    VPCZoneIdentifier: [...new Set(subnets)].toSorted().join(),
    DefaultCooldown: secondsOf(spec.defaultCoolDown) ?? DEFAULT_SECONDS,
    DefaultInstanceWarmup: secondsOf(spec.defaultInstanceWarmup) ?? DEFAULT_SECONDS,
    CapacityRebalance: spec.capacityRebalance ?? false,
    ...(spec.mixedInstancesPolicy ? { MixedInstancesPolicy } : { LaunchTemplate: template }),
  };
}

export type GroupSettings = Awaited<ReturnType<typeof settingsOf>>;

export const lifecycleHooksOf = ({ lifecycleHooks = [] }: AWSMachinePoolSpec): LifecycleHookSpecification[] =>
  lifecycleHooks.map((hook) => ({
    LifecycleHookName: hook.name,
    LifecycleTransition: hook.lifecycleTransition,
    DefaultResult: hook.defaultResult ?? "ABANDON",
    HeartbeatTimeout: secondsOf(hook.heartbeatTimeout) ?? 3_600,
    NotificationMetadata: hook.notificationMetadata || undefined,
    NotificationTargetARN: hook.notificationTargetARN || undefined,
    RoleARN: hook.roleARN || undefined,
  }));

export const suspendedBy = ({ suspendProcesses: { all, processes } = {} }: AWSMachinePoolSpec) =>
  Object.entries(PROCESSES).flatMap(([field, process]) => ((processes?.[field] ?? all) ? [process] : []));
