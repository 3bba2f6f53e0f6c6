// Commands that change one named object: scale, rollout and delete.

import { InputError } from "../api/errors.ts";
import type { Hold } from "../api/hold.ts";
import { jsonSchemaOf } from "../api/json-schema.ts";
import { applyMergePatch, combinePatches, formatPath, readJson, valueAt } from "../api/json.ts";
import { ageColumn, type Kind } from "../api/kind.ts";
import { ConfigMap, Event, Namespace, Secret } from "../api/kinds/builtin.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { isSizedElsewhere, MachinePool } from "../api/kinds/machine-pool.ts";
import { MAX_REPLICAS } from "../api/kinds/pool.ts";
import {
  Annotation,
  annotationOf,
  CONTROL_PLANE_API,
  hasFinalizer,
  isDeleting,
  keyOf,
  Label,
  labelOf,
  ownerOf,
  sameKind,
  timestamp,
  titleOf,
} from "../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import { formatProblem, validateSpec } from "../api/validate.ts";
import { someOf } from "../api/words.ts";
import { releaseIfUnused } from "../controllers/credentials/release.ts";
import { assertInstalled } from "../manager/installation.ts";
import { builtInRegistry } from "../manager/registry.ts";
import { recovered } from "../reconciler/recovery.ts";
import type { KindHooks } from "../sdk/hooks.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import type { Store } from "../store/store.ts";
import { clustersUsing } from "./apply/clusters.ts";
import { listAfter } from "./apply/hook-problems.ts";
import { unknownKind } from "./apply/resolve-type.ts";
import { readHold, readStore } from "./read.ts";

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
      { name: "Kind", jsonPath: ".involvedObject.kind" },
      { name: "Object", jsonPath: ".involvedObject.name" },
      { name: "Message", jsonPath: ".message" },
    ],
  },
];

/** Accepts any name that kubectl does: `Machine`, `machines`, `ma`, `machines.cluster.x-k8s.io`. */
export function findKind(registry: KindRegistry, word: string, others: readonly ResourceType[] = []): NamedKind {
  const kinds: NamedKind[] = [...registry.kinds, ...BUILT_IN, ...others];
  const namesOf = ({ kind, plural, shortNames = [], group }: NamedKind) =>
    [plural, kind.toLowerCase(), ...shortNames].flatMap((name) => [name, `${name}.${group}`]);
  const found = kinds.find((kind) => namesOf(kind).includes(word.toLowerCase()));
  if (found) return found;
  throw new InputError(`"${word}" ${unknownKind(word, kinds.flatMap(namesOf))}`);
}

export interface Target {
  kind: NamedKind;
  object: KubeObject;
  /** The cluster that the object names, if any. */
  cluster: ObjectRef | undefined;
  /** Why no controller will act on it now, if there is a reason. */
  pause: string | undefined;
  /** The same, with its holder. */
  hold?: Hold;
  hooks?: KindHooks;
}

/** Undefined where there is no such object. Throws where the store does not even serve the kind. */
export async function findObject(
  store: Store,
  kind: NamedKind,
  ref: ObjectRef,
  registry: KindRegistry = builtInRegistry(),
): Promise<Target | undefined> {
  const object = await store.get(kind, ref);
  if (!object) return void (await assertInstalled(store, [kind]));
  const cluster = kind.group && kind.namespaced ? registry.clusterOf(recovered(object))?.ref : undefined;
  const hold = await readHold(readStore(store, registry), registry, object, cluster);
  return { kind, object, cluster, pause: hold?.message, hold, hooks: registry.hooksOf(kind) };
}

const hooksOf = ({ kind, hooks }: Target) => hooks ?? builtInRegistry().hooksOf(kind);

const isSizedByTopology = (object: KubeObject) =>
  labelOf(object, Label.topologyOwned) !== undefined &&
  valueAt(readJson(annotationOf(object, Annotation.lastApplied)), ["spec", "replicas"]) !== undefined;

export async function scalePool(store: Store, target: Target, replicas: number): Promise<KubeObject> {
  const { kind, object } = target;
  if (!kind.scalable) throw new InputError(`a ${kind.kind} cannot be scaled`);
  if (!Number.isInteger(replicas) || replicas < 0 || replicas > MAX_REPLICAS) {
    throw new InputError(`replicas must be a whole number from 0 to ${MAX_REPLICAS}`);
  }
  const owner = hooksOf(target).sourceOf?.(object) ?? ownerOf(object, MachineDeployment);
  const remedy = owner && `scale ${owner.kind.toLowerCase()}/${owner.name}`;
  if (remedy) throw new InputError(`${titleOf(object)} would be set back by its owner: ${remedy}`);
  if (isSizedByTopology(object))
    throw new InputError(
      `${titleOf(object)} would be set back by its class: change its replicas in spec.topology of its Cluster`,
    );
  if (sameKind(kind, MachinePool) && isSizedElsewhere(object))
    throw new InputError(
      `${titleOf(object)} is sized in its cloud, since it has the annotation ${Annotation.replicasManagedBy}`,
    );
  const scaled = applyMergePatch(object, { spec: { replicas } }) as KubeObject;
  const problemsOf = (one: KubeObject) => ("spec" in kind ? validateSpec(kind as Kind, one).problems : []);
  // Problems that the pool already had do not keep it from being scaled.
  const known = new Set(problemsOf(object).map(formatProblem));
  const around = { env: {}, read: readStore(store, builtInRegistry()), list: listAfter([], store) };
  const beyondLimits = sameKind(kind, MachinePool)
    ? await hooksOf(target).apply?.problems?.(scaled, around, object)
    : [];
  const problem = [...problemsOf(scaled), ...(beyondLimits ?? [])].find(
    (found) => formatPath(found.path) === "spec.replicas" || (!found.warning && !known.has(formatProblem(found))),
  );
  if (problem) throw new InputError(`${titleOf(object)}: ${formatProblem(problem)}`);
  return store.patch(kind, object.metadata, { spec: { replicas } });
}

const hasRolloutField = (kind: NamedKind) => jsonSchemaOf((kind as Kind).spec).properties?.rollout !== undefined;

export async function steerRollout(
  store: Store,
  target: Target,
  action: "pause" | "resume" | "restart",
  now = Date.now(),
  /** Who pauses it. */
  by?: string,
): Promise<KubeObject> {
  const [{ kind, object }, hooks] = [target, hooksOf(target)];
  const { rollout } = hooks;
  if (rollout && action !== "restart") {
    const signed = { metadata: { annotations: { [Annotation.pausedBy]: action === "pause" ? by : null } } };
    const patch = combinePatches(
      { [rollout.at ?? "spec"]: rollout.patch(action === "pause") },
      by === undefined ? undefined : signed,
    );
    return store.patch(kind, object.metadata, patch);
  }
  if (hooks.role === "class") throw new InputError(`a ${kind.kind} cannot be restarted: restart its clusters' pools`);
  if (!rollout && !(action === "restart" && kind.group === CONTROL_PLANE_API && hasRolloutField(kind)))
    throw new InputError(`a ${kind.kind} has no rollout to ${action}`);
  if (rollout?.isPaused(object, now)) throw new Error(`the rollout of ${titleOf(object)} is paused: resume it first`);
  const restart = { spec: { rollout: { after: timestamp(now) } } };
  if (!hooks.target) return store.patch(kind, object.metadata, restart);
  const deployment = await store.get(MachineDeployment, hooks.target(object));
  const source = deployment && builtInRegistry().hooksOf(MachineDeployment).sourceOf?.(deployment);
  if (source?.name === object.metadata.name) await store.patch(MachineDeployment, hooks.target(object), restart);
  return object;
}

/**
 * Begins the deletion, and tells whether a controller has work to do before the object is gone.
 * A paused object is refused: it would be deleted whenever someone ends the pause.
 * With a registry, a credentials Secret whose users have all gone is released.
 */
export async function deleteObject(store: Store, target: Target, registry?: KindRegistry): Promise<boolean> {
  const { kind, object, pause } = target;
  if (pause) throw new Error(`${titleOf(object)} was not deleted. ${pause}`);
  if (sameKind(kind, Namespace))
    throw new InputError("delete the clusters in a namespace one by one, so that no machine is left behind");
  const users = registry && hooksOf(target).role === "class" ? await clustersUsing(store, registry, object) : [];
  if (users.length > 0)
    throw new Error(`${titleOf(object)} was not deleted, since it is in use by ${someOf(users.map(keyOf))}`);
  if (registry && sameKind(kind, Secret)) await releaseIfUnused(store, registry, keyOf(object.metadata));
  // Adds missing finalizers first. Without them, an object that no manager has seen yet would leave its parts behind.
  const own = [hooksOf(target).finalizer ?? []].flat();
  const finalizers = [...new Set([...(recovered(object).metadata.finalizers ?? []), ...own])];
  const { uid, resourceVersion } = object.metadata;
  if (!isDeleting(object) && !finalizers.every((name) => hasFinalizer(object, name)))
    await store.patch(kind, object.metadata, { metadata: { finalizers, resourceVersion } });
  return (await store.delete(kind, object.metadata, { uid })) !== undefined;
}
