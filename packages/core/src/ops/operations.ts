// Single changes that a person asks for by name.

import { InputError } from "../api/errors.ts";
import { type Hold, readHolds } from "../api/hold.ts";
import { jsonSchemaOf } from "../api/json-schema.ts";
import { applyMergePatch, formatPath } from "../api/json.ts";
import { ageColumn, type Kind } from "../api/kind.ts";
import { ConfigMap, Event, Namespace, Secret } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { Machine } from "../api/kinds/machine.ts";
import { MAX_REPLICAS } from "../api/kinds/pool.ts";
import { CONTROL_PLANE_API, Finalizer, Label } from "../api/names.ts";
import {
  beside,
  controllerOf,
  hasFinalizer,
  isDeleting,
  keyOf,
  type KubeObject,
  labelOf,
  type ObjectRef,
  type ResourceType,
  sameKind,
  timestamp,
  titleOf,
} from "../api/object.ts";
import { formatProblem, validateSpec } from "../api/validate.ts";
import { didYouMean } from "../api/words.ts";
import { releaseIfUnused } from "../controllers/credentials/release.ts";
import { assertInstalled } from "../manager/installation.ts";
import { HostedCluster, targetOf } from "../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool, pauseEndOf } from "../modules/hosted/kinds/node-pool.ts";
import { poolMeta } from "../modules/hosted/pool.ts";
import { recovered } from "../reconciler/recovery.ts";
import { clusterFacts, holdOf } from "../sdk/context.ts";
import type { Registry } from "../sdk/registry.ts";
import { ignoring } from "../store/errors.ts";
import type { Store } from "../store/store.ts";

type NamedKind = ResourceType & Pick<Kind, "shortNames" | "columns" | "scalable">;

const BUILT_IN: NamedKind[] = [
  { ...Secret, columns: [{ name: "Type", jsonPath: ".type" }, ageColumn] },
  { ...ConfigMap, shortNames: ["cm"] },
  { ...Namespace, shortNames: ["ns"] },
  {
    ...Event,
    shortNames: ["ev"],
    columns: [
      { name: "Last seen", jsonPath: ".lastTimestamp", type: "date" },
      { name: "Type", jsonPath: ".type" },
      { name: "Reason", jsonPath: ".reason" },
      { name: "Message", jsonPath: ".message" },
    ],
  },
];

/** By any name that kubectl takes: `Machine`, `machines`, `ma`, `machines.cluster.x-k8s.io`. */
export function findKind(registry: Registry, word: string): NamedKind {
  const kinds: NamedKind[] = [...registry.kinds, ...BUILT_IN];
  const namesOf = ({ kind, plural, shortNames = [], group }: NamedKind) =>
    [plural, kind.toLowerCase(), ...shortNames].flatMap((name) => [name, `${name}.${group}`]);
  const found = kinds.find((kind) => namesOf(kind).includes(word.toLowerCase()));
  if (found) return found;
  const hint = didYouMean(word, kinds.flatMap(namesOf)) || '; "ironherd providers" lists those there are';
  throw new InputError(`"${word}" is not a kind that Ironherd or a loaded provider has${hint}`);
}

export interface Target {
  kind: NamedKind;
  object: KubeObject;
  /** The cluster that it is part of, if it says. */
  cluster: ObjectRef | undefined;
  /** Why no controller will act on it now, if there is a reason. */
  pause: string | undefined;
  /** The same, with its holder. */
  hold?: Hold;
}

/** Undefined where there is no such object. Throws where the store does not even serve the kind. */
export async function findObject(store: Store, kind: NamedKind, ref: ObjectRef): Promise<Target | undefined> {
  const object = await store.get(kind, ref);
  if (!object) return void (await assertInstalled(store, [kind]));
  const name = kind.group && kind.namespaced ? clusterNameOf(recovered(object)) : undefined;
  const cluster = name === undefined ? undefined : beside(object, name);
  const hosted = sameKind(kind, HostedCluster) || sameKind(kind, NodePool);
  const found = cluster && (await store.get(Cluster, hosted ? targetOf(cluster) : cluster));
  const holds = cluster && (await readHolds((map) => store.get(ConfigMap, map).catch(ignoring("Forbidden")), cluster));
  const hold = holdOf(object, cluster && { name: cluster.name, spec: {}, ...(found && clusterFacts(found)), ...holds });
  return { kind, object, cluster, pause: hold?.message, hold };
}

export async function scalePool(store: Store, { kind, object }: Target, replicas: number): Promise<KubeObject> {
  if (!kind.scalable) throw new InputError(`a ${kind.kind} cannot be scaled`);
  if (!Number.isInteger(replicas) || replicas < 0 || replicas > MAX_REPLICAS) {
    throw new InputError(`replicas must be a whole number from 0 to ${MAX_REPLICAS}`);
  }
  const owner = controllerOf(object);
  const nodePool = sameKind(kind, MachineDeployment) && labelOf(object, Label.nodePool);
  if (nodePool) throw new InputError(`${titleOf(object)} would be set back by its owner: scale nodepool/${nodePool}`);
  if (owner?.kind === "MachineDeployment") {
    throw new InputError(`${titleOf(object)} would be set back by its owner: scale machinedeployment/${owner.name}`);
  }
  const scaled = applyMergePatch(object, { spec: { replicas } }) as KubeObject;
  const problemsOf = (one: KubeObject) => ("spec" in kind ? validateSpec(kind as Kind, one).problems : []);
  // What was wrong before must not keep a pool from being scaled.
  const known = new Set(problemsOf(object).map(formatProblem));
  const problem = problemsOf(scaled).find(
    (found) => formatPath(found.path) === "spec.replicas" || (!found.warning && !known.has(formatProblem(found))),
  );
  if (problem) throw new InputError(`${titleOf(object)}: ${formatProblem(problem)}`);
  return store.patch(kind, object.metadata, { spec: { replicas } });
}

const ROLLOUT_PATCHES = {
  pause: () => ({ paused: true }),
  resume: () => ({ paused: null }),
  restart: (now: number) => ({ rollout: { after: timestamp(now) } }),
};

const hasRolloutField = (kind: NamedKind) => jsonSchemaOf((kind as Kind).spec).properties?.rollout !== undefined;

async function steerNodePool(store: Store, pool: NodePool, action: keyof typeof ROLLOUT_PATCHES, now: number) {
  if (action !== "restart")
    return store.patch(NodePool, pool.metadata, { spec: { pausedUntil: action === "pause" ? "true" : null } });
  if (pauseEndOf(pool) > now) throw new Error(`the rollout of ${titleOf(pool)} is paused: resume it first`);
  const deployment = await store.get(MachineDeployment, poolMeta(pool));
  if (deployment && labelOf(deployment, Label.nodePool) === pool.metadata.name)
    await store.patch(MachineDeployment, deployment.metadata, { spec: ROLLOUT_PATCHES.restart(now) });
  return pool;
}

export async function steerRollout(
  store: Store,
  { kind, object }: Target,
  action: keyof typeof ROLLOUT_PATCHES,
  now = Date.now(),
): Promise<KubeObject> {
  if (sameKind(kind, NodePool)) return steerNodePool(store, object as NodePool, action, now);
  const restartsControlPlane = action === "restart" && kind.group === CONTROL_PLANE_API && hasRolloutField(kind);
  if (!sameKind(kind, MachineDeployment) && !restartsControlPlane)
    throw new InputError(`a ${kind.kind} has no rollout to ${action}`);
  if (action === "restart" && (object as MachineDeployment).spec.paused)
    throw new Error(`the rollout of ${titleOf(object)} is paused: resume it first`);
  return store.patch(kind, object.metadata, { spec: ROLLOUT_PATCHES[action](now) });
}

const OWN_FINALIZERS: [ResourceType, string][] = [
  [Cluster, Finalizer.cluster],
  [Machine, Finalizer.machine],
  [HostedCluster, Finalizer.hosted],
  [NodePool, Finalizer.hosted],
];

/**
 * Begins the deletion, and tells whether a controller has work to do before the object is gone.
 * A paused object is refused: it would be deleted whenever someone ends the pause.
 * With a registry, a credentials Secret whose users have all gone is released.
 */
export async function deleteObject(
  store: Store,
  { kind, object, pause }: Target,
  registry?: Registry,
): Promise<boolean> {
  if (pause) throw new Error(`${titleOf(object)} was not deleted. ${pause}`);
  if (sameKind(kind, Namespace))
    throw new InputError("delete the clusters in a namespace one by one, so that no machine is left behind");
  if (registry && sameKind(kind, Secret)) await releaseIfUnused(store, registry, keyOf(object.metadata));
  // One that no manager has seen since it was created or replaced would go at once, and leave its parts behind.
  const own = OWN_FINALIZERS.filter(([type]) => sameKind(kind, type)).map(([, name]) => name);
  const finalizers = [...new Set([...(recovered(object).metadata.finalizers ?? []), ...own])];
  if (!isDeleting(object) && !finalizers.every((name) => hasFinalizer(object, name))) {
    await store.patch(kind, object.metadata, {
      metadata: { finalizers, resourceVersion: object.metadata.resourceVersion },
    });
  }
  return (await store.delete(kind, object.metadata, { uid: object.metadata.uid })) !== undefined;
}
