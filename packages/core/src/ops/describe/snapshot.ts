import type { HasConditions } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { readHolds } from "../../api/hold.ts";
import { applyMergePatch } from "../../api/json.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { asStored, controllerOf, keyOf, typeOf } from "../../api/meta.ts";
import type { KubeObject, Manifest, ObjectRef } from "../../api/object.ts";
import { moduleSnapshots, type ModuleSnapshots } from "../../manager/public.ts";
import { byController } from "../../reconciler/ownership.ts";
import { clusterFacts, type ClusterFacts } from "../../reconciler/pause.ts";
import { type Read, type Reader, readFrom, readReferenced } from "../../reconciler/read.ts";
import { Cache, isWatchedByNamespace } from "../../runtime/cache.ts";
import { Client } from "../../runtime/client.ts";
import { type Clock, systemClock } from "../../runtime/clock.ts";
import { type Logger, silentLogger } from "../../runtime/logger.ts";
import { RESTMapper } from "../../runtime/rest-mapper.ts";
import { Subscriber } from "../../runtime/topics.ts";
import { typeMeta } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Store } from "../../store/store.ts";
import { lenient, readNamedCluster } from "../read.ts";

/** A cluster's objects at one moment. Lists are in order of name. */
export interface ClusterSnapshot extends ModuleSnapshots {
  cluster: Cluster;
  infra: ContractObject | undefined;
  controlPlane: ContractObject | undefined;
  deployments: MachineDeployment[];
  sets: MachineSet[];
  machines: Machine[];
  machinePools?: MachinePoolSnapshot[];
  /** `infra` as providers are shown it. */
  providerInfra?: ContractObject;
  /** Set where the Cluster and its MachineDeployments are derived from other objects that the user wrote. */
  sources?: { cluster: Source; pools: Source[] };
  /** Why what is derived from the Cluster, as by its class, is not as declared. */
  derived?: Pick<Source, "pending" | "held">;
  /** The holds from the cluster's tombstone and standby record. */
  holds?: Pick<ClusterFacts, "departure" | "standby">;
}

export interface MachinePoolSnapshot {
  pool: MachinePool;
  /** What its parts or its rollout still lack. */
  pending?: string;
}

export const factsOf = ({ cluster, holds }: ClusterSnapshot): ClusterFacts => ({ ...clusterFacts(cluster), ...holds });

export interface Source {
  object: KubeObject & HasConditions;
  /** The name of the object that is derived from it. */
  target: string;
  /** Why the derived object is not as declared yet, and why it is held back. */
  pending?: string;
  held?: string;
}

export interface ObserverOptions {
  store: Store;
  registry: KindRegistry;
  clock?: Clock;
  log?: Logger;
}

/** Reads clusters through a cache, and tracks whether what it has read has changed. It writes nothing. */
export class Observer implements Reader {
  readonly cache: Cache;
  readonly types: RESTMapper;
  readonly clock: Clock;
  readonly objects: Client;
  readonly subscriber = new Subscriber(() => (this.#changed = true));
  readonly read: Read;
  readonly #registry: KindRegistry;
  #changed = false;

  constructor(
    { store, registry, clock = systemClock, log = silentLogger }: ObserverOptions,
    clusters: readonly ObjectRef[] = [],
  ) {
    this.cache = new Cache({ store, clock, log, byNamespace: isWatchedByNamespace(store, clusters) });
    this.types = new RESTMapper(store, clock, registry.kinds);
    this.clock = clock;
    this.objects = new Client(this.cache, undefined, this.subscriber);
    this.read = lenient(readFrom(this), registry);
    this.#registry = registry;
  }

  /** Whether anything has changed since this was last asked. */
  takeChange(): boolean {
    const changed = this.#changed;
    this.#changed = false;
    return changed;
  }

  holds(cluster: ObjectRef) {
    return readHolds((ref) => this.read.get(ConfigMap, ref), cluster);
  }

  /** Reads the Cluster of this name, or the one derived from another kind of cluster of this name. */
  async snapshot(ref: ObjectRef): Promise<ClusterSnapshot | undefined> {
    const { read } = this;
    const [cluster, holds] = await Promise.all([this.objects.get(Cluster, ref), this.holds(ref)]);
    if (cluster) return { ...(await this.#snapshotOf(cluster)), holds };
    const named = await readNamedCluster(read, this.#registry, ref);
    if (!named) return undefined;

    const kinds = this.#registry.kindsWith(({ role, partOf }) => role === "pool" && partOf?.kind === named.kind);
    const pools = (await Promise.all(kinds.map((kind) => read.list<KubeObject>(kind, ref)))).flat();
    const sources = {
      cluster: await this.#source(named),
      pools: await Promise.all(pools.map((pool) => this.#source(pool))),
    };
    return { ...(await this.#targetOf(named)), ...moduleSnapshots(named, pools), sources, holds };
  }

  async #source(object: KubeObject): Promise<Source> {
    const hooks = this.#registry.hooksOf(typeOf(object));
    const target = (hooks.target?.(object) ?? object.metadata).name;
    return { object, target, ...(await hooks.describe?.(object, this.read)) };
  }

  /** Uses the desired Cluster until the real one exists. */
  async #targetOf(named: KubeObject): Promise<ClusterSnapshot> {
    const hooks = this.#registry.hooksOf(typeOf(named));
    const metadata = hooks.target?.(named) ?? named.metadata;
    const cluster = await this.objects.get(Cluster, metadata);
    const source = cluster && this.#registry.hooksOf(Cluster).sourceOf?.(cluster);
    if (source && keyOf(source) === keyOf(named.metadata)) return this.#snapshotOf(cluster);
    const desired = await hooks.expand?.(named, this.read).catch(() => undefined);
    const { object } = (Array.isArray(desired) && desired.find((one) => one.object.kind === Cluster.kind)) || {};
    const manifest = applyMergePatch({ ...typeMeta(Cluster), metadata, spec: {} }, object ?? {}) as Manifest;
    const nothing = { infra: undefined, controlPlane: undefined, deployments: [], sets: [], machines: [] };
    return { cluster: asStored<Cluster>(manifest, this.clock.now()), ...nothing };
  }

  async #snapshotOf(cluster: Cluster): Promise<ClusterSnapshot> {
    const [infra, controlPlane, deployments, sets, machines] = await Promise.all([
      readReferenced<ContractObject>(this, cluster, cluster.spec.infrastructureRef),
      readReferenced<ContractObject>(this, cluster, cluster.spec.controlPlaneRef),
      this.read.list(MachineDeployment, cluster.metadata),
      this.read.list(MachineSet, cluster.metadata),
      this.read.list(Machine, cluster.metadata),
    ]);
    const providerInfra = this.#registry.providerView(infra);
    const derived = await this.#registry.hooksOf(Cluster).describe?.(cluster, this.read);
    const described = (await this.read.list(MachinePool, cluster.metadata)).map(async (pool) => ({
      pool,
      ...(await this.#registry.hooksOf(MachinePool).describe?.(pool, this.read)),
    }));
    const machinePools = await Promise.all(described);
    return { cluster, derived, infra, providerInfra, controlPlane, deployments, sets, machines, machinePools };
  }
}

export async function observing<T>(
  options: ObserverOptions & { clusters?: readonly ObjectRef[] },
  work: (observer: Observer) => Promise<T>,
): Promise<T> {
  const observer = new Observer(options, options.clusters);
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
