import { Cluster } from "../api/kinds/cluster.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../api/kinds/machine-health-check.ts";
import { MachinePool } from "../api/kinds/machine-pool.ts";
import { MachineSet } from "../api/kinds/machine-set.ts";
import { Machine } from "../api/kinds/machine.ts";
import { CLUSTER_API, sameKind } from "../api/meta.ts";
import type { ResourceType } from "../api/object.ts";
import { Cache } from "../runtime/cache.ts";
import { type ClusterLeaseOptions, ClusterLeases } from "../runtime/cluster-leases.ts";
import { LabelShard } from "../runtime/label-shard.ts";
import type { Logger } from "../runtime/logger.ts";
import type { KindRegistry } from "../sdk/provider.ts";

const CORE_PARTS = [Machine, MachineSet, MachineDeployment, MachinePool, MachineHealthCheck];

/** Whether each object of the kind is part of one cluster, so that no other cluster's reconcile reads it. */
function isPartOfOneCluster(registry: KindRegistry, type: ResourceType): boolean {
  const { cluster, machine, pool, bootstrap, controlPlane } = registry.providerOf(type) ?? {};
  const contracts = [cluster, machine, pool, bootstrap, controlPlane].flatMap((contract) => contract?.kind ?? []);
  if (registry.kind(type)) return [...CORE_PARTS, ...contracts].some((kind) => sameKind(kind, type));
  // A Go provider's objects are reached only through the references of a cluster's own.
  return type.namespaced && type.group.endsWith(`.${CLUSTER_API}`) && !type.kind.endsWith("Template");
}

/** The cache of a manager with a watch filter, which leaves out the parts of other shards' clusters. */
export function shardedCache(
  registry: KindRegistry,
  options: ClusterLeaseOptions & { log: Logger; shard: { watchFilter: string } },
): { cache: Cache; labelShard: LabelShard } {
  const { store, clock, log } = options;
  const { namespace, watchFilter } = options.shard;
  const exclusionsOf = (type: ResourceType) =>
    isPartOfOneCluster(registry, type) ? () => labelShard.exclusions() : undefined;
  const cache = new Cache({ store, clock, log, byNamespace: namespace !== undefined, exclusionsOf });
  const kinds = registry.kindsWith(({ role }) => role === "cluster");
  const leases = new ClusterLeases(options);
  const labelShard: LabelShard = new LabelShard({
    cache,
    clock,
    log,
    leases,
    namespace,
    watchFilter,
    kinds,
    clusterKind: Cluster,
  });
  return { cache, labelShard };
}
