import { groupBy } from "../api/collections.ts";
import { readHolds } from "../api/hold.ts";
import { ConfigMap, Secret } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../api/kinds/machine-health-check.ts";
import { MachinePool } from "../api/kinds/machine-pool.ts";
import { MachineSet } from "../api/kinds/machine-set.ts";
import { Machine } from "../api/kinds/machine.ts";
import { byName, controllerOf, keyOf, qualifiedKind, sameKind, typeOf } from "../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { clusterFacts, pausedBy } from "../reconciler/pause.ts";
import type { Read } from "../reconciler/read.ts";
import { systemClock } from "../runtime/clock.ts";
import { RESTMapper } from "../runtime/rest-mapper.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { ignoring } from "../store/errors.ts";
import { listAll, type Store, within } from "../store/store.ts";

/** Treats Forbidden as absent for module kinds, ConfigMaps, health checks and MachinePools, which plain clusters can do without. */
export function lenient(read: Read, registry: KindRegistry): Read {
  const isOptional = (kind: GroupKind) =>
    [ConfigMap, MachineHealthCheck, MachinePool].some((type) => sameKind(kind, type)) ||
    registry.hooksOf(kind).target !== undefined;
  const orElse = <T>(kind: GroupKind, found: Promise<T>) =>
    isOptional(kind) ? found.catch(ignoring("Forbidden")) : found;
  return {
    get: (kind, ref) => orElse(kind, read.get(kind, ref)),
    list: async (kind, cluster) => (await orElse(kind, read.list(kind, cluster))) ?? [],
    now: () => read.now(),
    contractOf: read.contractOf,
  };
}

const MOST_GETS = 20;

/** For a command that reads once. It sends each request at most once, and starts no watch. */
export function readStore(store: Store, registry: KindRegistry, clock = systemClock): Read {
  const [types, now] = [new RESTMapper(store, clock, registry.kinds), clock.now()];
  const answers = new Map<string, Promise<unknown>>();
  function ask<T>(kind: GroupKind, what: string, request: (type: ResourceType) => Promise<T>) {
    const key = `${qualifiedKind(kind)} ${what}`;
    const answer = answers.get(key) ?? types.resolve(kind).then((type) => type && request(type));
    answers.set(key, answer);
    return answer as Promise<T | undefined>;
  }
  async function indexed(type: ResourceType, namespace: string | undefined) {
    const { items } = await listAll(store, type, { namespace });
    return {
      inCluster: groupBy(items.toSorted(byName), (object) => clusterNameOf(object) ?? ""),
      named: new Map(items.map((object) => [object.metadata.name, object])),
    };
  }
  const all = (kind: GroupKind, namespace?: string) => ask(kind, `in ${namespace}`, (type) => indexed(type, namespace));

  const gets = new Map<string, number>();
  /** After many reads of one kind it lists the rest, unless they are Secrets or it may not. */
  async function get(type: ResourceType, ref: ObjectRef) {
    const { namespace } = within(type, ref);
    const place = `${qualifiedKind(type)} ${namespace}`;
    gets.set(place, (gets.get(place) ?? 0) + 1);
    const lists = gets.get(place)! > MOST_GETS && !sameKind(type, Secret);
    const listed = lists ? await all(type, namespace).catch(ignoring("Forbidden")) : undefined;
    return listed ? listed.named.get(ref.name) : store.get(type, ref);
  }
  const read: Read = {
    get: (kind, ref) => ask(kind, keyOf(ref), (type) => get(type, ref)) as never,
    list: async (kind, { namespace, name }) => ((await all(kind, namespace))?.inCluster(name) ?? []) as never,
    now: () => now,
    contractOf: (kind) => types.contractOf(kind),
  };
  return lenient(read, registry);
}

/** The object of role "cluster" that has this name. */
export async function readNamedCluster(read: Read, registry: KindRegistry, ref: ObjectRef) {
  for (const kind of registry.kindsWith(({ role }) => role === "cluster")) {
    const object = await read.get<KubeObject>(kind, ref);
    if (object) return object;
  }
  return undefined;
}

/** Why no controller will act on the object now, by the rule of its own controller. */
export async function readHold(read: Read, registry: KindRegistry, object: KubeObject, ref: ObjectRef | undefined) {
  const cluster = ref && (await read.get(Cluster, ref));
  const holds = ref && (await readHolds((map) => read.get(ConfigMap, map), ref));
  const facts = ref && { name: ref.name, spec: {}, ...(cluster && clusterFacts(cluster)), ...holds };
  return pausedBy(object, facts, await registry.hooksOf(typeOf(object)).pausedBy?.(object, read));
}

/** The Cluster of this name, or the one that is derived from another kind of cluster of this name. */
export async function readTargetCluster(read: Read, registry: KindRegistry, ref: ObjectRef) {
  const named = await readNamedCluster(read, registry, ref);
  return named && read.get(Cluster, registry.hooksOf(typeOf(named)).target?.(named) ?? ref);
}

/** The names of the Machines, or of a MachinePool's instances, that go when the object is deleted. */
export async function machinesOf(read: Read, registry: KindRegistry, written: KubeObject): Promise<string[]> {
  const { role, target } = registry.hooksOf(typeOf(written));
  const object = target
    ? await read.get<KubeObject>(role === "cluster" ? Cluster : MachineDeployment, target(written))
    : written;
  const cluster = object && registry.clusterOf(object)?.ref;
  if (!cluster) return [];
  const isGoing = (one: KubeObject) =>
    role === "cluster" || [one.metadata.uid, controllerOf(one)?.uid].includes(object.metadata.uid);
  const sets = new Set((await read.list(MachineSet, cluster)).filter(isGoing).map(({ metadata }) => metadata.uid));
  const machines = (await read.list(Machine, cluster)).filter(
    (one) => isGoing(one) || sets.has(controllerOf(one)?.uid ?? "") || one.metadata.uid === controllerOf(object)?.uid,
  );
  const instances = (await read.list(MachinePool, cluster))
    .filter(isGoing)
    .flatMap(({ spec }) => spec.providerIDList ?? []);
  return [...machines.map(({ metadata }) => metadata.name), ...instances];
}
