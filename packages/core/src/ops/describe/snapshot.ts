import type { ContractObject } from "../../api/contract.ts";
import { readHolds } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import {
  apiVersionOf,
  asStored,
  beside,
  byName,
  controllerOf,
  type GroupKind,
  type KubeObject,
  type ObjectRef,
  type ResourceType,
} from "../../api/object.ts";
import { clusterFor, readOwnCluster } from "../../modules/hosted/cluster.ts";
import { HostedCluster } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import type { Reader } from "../../reconciler/references.ts";
import { Cache } from "../../runtime/cache.ts";
import { Client } from "../../runtime/client.ts";
import { type Clock, systemClock } from "../../runtime/clock.ts";
import { type Logger, silentLogger } from "../../runtime/logger.ts";
import { RESTMapper } from "../../runtime/rest-mapper.ts";
import { Subscriber } from "../../runtime/topics.ts";
import { type ClusterFacts, clusterFacts } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ignoring } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";

/** A cluster's objects at one moment. Lists are in order of name. */
export interface ClusterSnapshot {
  cluster: Cluster;
  infra: ContractObject | undefined;
  controlPlane: ContractObject | undefined;
  deployments: MachineDeployment[];
  sets: MachineSet[];
  machines: Machine[];
  /** Where it was asked for by the name of its HostedCluster. */
  hosted?: HostedSnapshot;
  /** What the ConfigMaps beside the cluster say of it. */
  holds?: Pick<ClusterFacts, "departure" | "standby">;
}

export const factsOf = ({ cluster, holds }: ClusterSnapshot): ClusterFacts => ({ ...clusterFacts(cluster), ...holds });

export interface HostedSnapshot {
  cluster: HostedCluster;
  pools: NodePool[];
}

export interface ObserverOptions {
  store: Store;
  registry: Registry;
  clock?: Clock;
  log?: Logger;
}

/** Reads clusters, and knows when what it has read has changed. It writes nothing. */
export class Observer implements Reader {
  readonly cache: Cache;
  readonly types: RESTMapper;
  readonly clock: Clock;
  readonly objects: Client;
  readonly subscriber = new Subscriber(() => (this.#changed = true));
  #changed = false;

  constructor({ store, registry, clock = systemClock, log = silentLogger }: ObserverOptions) {
    this.cache = new Cache({ store, clock, log, byNamespace: true });
    this.types = new RESTMapper(store, clock, registry.kinds);
    this.clock = clock;
    this.objects = new Client(this.cache, undefined, this.subscriber);
  }

  /** Whether anything has changed since this was last asked. */
  takeChange(): boolean {
    const changed = this.#changed;
    this.#changed = false;
    return changed;
  }

  async get<T extends KubeObject>(kind: GroupKind, ref: ObjectRef): Promise<T | undefined> {
    const type = await this.types.resolve<T>(kind);
    return type && this.objects.get(type, ref);
  }

  async hosted(ref: ObjectRef): Promise<HostedSnapshot | undefined> {
    const cluster = await this.get<HostedCluster>(HostedCluster, ref).catch(ignoring("Forbidden"));
    return cluster && { cluster, pools: (await this.objects.select(NodePool, byCluster, ref)).toSorted(byName) };
  }

  holds(cluster: ObjectRef) {
    return readHolds((ref) => this.objects.get(ConfigMap, ref).catch(ignoring("Forbidden")), cluster);
  }

  /** Of the Cluster or the HostedCluster of this name. */
  async snapshot(ref: ObjectRef): Promise<ClusterSnapshot | undefined> {
    const [snapshot, holds] = await Promise.all([this.#find(ref), this.holds(ref)]);
    return snapshot && { ...snapshot, holds };
  }

  async #find(ref: ObjectRef): Promise<ClusterSnapshot | undefined> {
    const cluster = await this.objects.get(Cluster, ref);
    if (cluster) return this.#snapshotOf(cluster);
    const hosted = await this.hosted(ref);
    if (!hosted) return undefined;
    const own = await readOwnCluster((kind, target) => this.get(kind, target), hosted.cluster);
    if (own) return { ...(await this.#snapshotOf(own)), hosted };
    const after = { apiVersion: apiVersionOf(Cluster), kind: Cluster.kind, ...clusterFor(hosted.cluster) };
    const nothing = { infra: undefined, controlPlane: undefined, deployments: [], sets: [], machines: [] };
    return { cluster: asStored<Cluster>(after, this.clock.now()), ...nothing, hosted };
  }

  async #snapshotOf(cluster: Cluster): Promise<ClusterSnapshot> {
    const ref = cluster.metadata;
    const members = async <T extends KubeObject>(type: ResourceType<T>) =>
      (await this.objects.select(type, byCluster, ref)).toSorted(byName);
    const part = (named: Cluster["spec"]["infrastructureRef"]) =>
      named && this.get<ContractObject>({ group: named.apiGroup, kind: named.kind }, beside(cluster, named.name));
    const [infra, controlPlane, deployments, sets, machines] = await Promise.all([
      part(cluster.spec.infrastructureRef),
      part(cluster.spec.controlPlaneRef),
      members(MachineDeployment),
      members(MachineSet),
      members(Machine),
    ]);
    return { cluster, infra, controlPlane, deployments, sets, machines };
  }
}

export async function observing<T>(options: ObserverOptions, work: (observer: Observer) => Promise<T>): Promise<T> {
  const observer = new Observer(options);
  try {
    return await work(observer);
  } finally {
    observer.subscriber.clear();
    observer.cache.stop();
  }
}

/** Undefined where there is no such Cluster. */
export const readSnapshot = (options: ObserverOptions, cluster: ObjectRef) =>
  observing(options, (observer) => observer.snapshot(cluster));

/** Objects by the UID of their controller. Those with none are under the empty string. */
export function byController<T extends KubeObject>(objects: readonly T[]): (uid: string) => T[] {
  const groups = new Map<string, T[]>();
  for (const object of objects) {
    const uid = controllerOf(object)?.uid ?? "";
    groups
      .set(uid, groups.get(uid) ?? [])
      .get(uid)
      ?.push(object);
  }
  return (uid) => groups.get(uid) ?? [];
}

/** Each pool that the user declared, with all its Machines, and the Machines that are in no pool. */
export function poolsOf({ deployments, sets, machines }: ClusterSnapshot) {
  const [setsOf, machinesOf] = [byController(sets), byController(machines)];
  const pools = [
    ...deployments.map((pool) => ({ pool, sets: setsOf(pool.metadata.uid) })),
    ...sets
      .filter((set) => !deployments.some(({ metadata }) => metadata.uid === controllerOf(set)?.uid))
      .map((pool) => ({ pool, sets: [pool] })),
  ].map((entry) => ({ ...entry, machines: entry.sets.flatMap((set) => machinesOf(set.metadata.uid)) }));
  const pooled = new Set(pools.flatMap((entry) => entry.machines));
  return { pools, loose: machines.filter((machine) => !pooled.has(machine)) };
}

export type PoolSnapshot = ReturnType<typeof poolsOf>["pools"][number];
