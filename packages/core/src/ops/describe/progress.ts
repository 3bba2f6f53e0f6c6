// Finds what still differs between a cluster and its declaration. Pure.

import { conditionOf, isFalse, isTrue } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import type { Hold } from "../../api/hold.ts";
import { isControlPlane, type Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { isDeleting } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { count } from "../../api/words.ts";
import { InstanceReason } from "../../controllers/infra-machine/conditions.ts";
import { rolloutHeldUntil } from "../../controllers/machine-deployment/rollout.ts";
import { holdOf } from "../../reconciler/pause.ts";
import { isUnseen, UNSEEN } from "../../reconciler/status.ts";
import { type ClusterSnapshot, factsOf, type MachinePoolSnapshot, type PoolSnapshot, poolsOf } from "./snapshot.ts";

export interface Goal {
  /** "provisioned": every Machine has an instance that is not known to be gone. "ready": every Node is Ready. */
  stage: "provisioned" | "ready";
  /** One pool, and not the whole cluster. */
  pool?: { kind: string; name: string };
  /** Pools and Machines that are not waited for. */
  except?: readonly { kind: string; name: string }[];
}

const about = (object: KubeObject, reason: string | undefined) =>
  reason === undefined ? [] : [`${object.kind} ${object.metadata.name}: ${reason}`];

/** Why a Machine that has had an instance has none: the cloud has lost it, or its InfraMachine was deleted. */
const GONE = new Set<string | undefined>([InstanceReason.lost, "DoesNotExist"]);

function machineLacks(machine: Machine, { stage }: Goal): string | undefined {
  const reason = conditionOf(machine, isDeleting(machine) ? "Deleting" : "Ready")?.message || UNSEEN;
  if (isDeleting(machine)) return reason;
  if (stage === "ready") return isTrue(machine, "Ready") ? undefined : reason;
  if (!machine.spec.providerID) return reason;
  const infrastructure = conditionOf(machine, "InfrastructureReady");
  return GONE.has(infrastructure?.reason) ? infrastructure?.message || reason : undefined;
}

function poolLacks({ pool, sets, machines }: PoolSnapshot, goal: Goal): string | undefined {
  const desired = desiredReplicas(pool);
  const scalingUp = conditionOf(pool, "ScalingUp");
  if (isDeleting(pool)) return "it is being deleted";
  if (isUnseen(pool)) return UNSEEN;
  if (scalingUp?.reason === "Blocked") return scalingUp.message;
  const held = rolloutHeldUntil(pool);
  const expected = held && sets.length > 1 ? sets.reduce((total, set) => total + desiredReplicas(set), 0) : desired;
  if (machines.length !== expected || pool.status?.replicas !== expected)
    return `${machines.length} of ${count(expected, "Machine")}`;
  if (!held && (sets.length > 1 || machines.some((machine) => isFalse(machine, "UpToDate"))))
    return "Machines are being replaced";
  const caughtUp = goal.stage === "provisioned" || pool.status.readyReplicas === expected;
  return caughtUp ? undefined : `${pool.status.readyReplicas ?? 0} of ${count(expected, "Machine")} ready`;
}

export function machinePoolLacks({ pool, pending }: MachinePoolSnapshot, { stage }: Goal): string | undefined {
  const [desired, scalingUp] = [desiredReplicas(pool), conditionOf(pool, "ScalingUp")];
  const { replicas = 0, readyReplicas = 0 } = pool.status ?? {};
  if (isDeleting(pool)) return "it is being deleted";
  if (pending ?? scalingUp?.reason === "Blocked") return pending ?? scalingUp?.message;
  if (replicas !== desired) return `${replicas} of ${count(desired, "instance")}`;
  return stage === "provisioned" || readyReplicas === desired
    ? undefined
    : conditionOf(pool, "Available")?.message || UNSEEN;
}

function clusterLacks({ cluster }: ClusterSnapshot): string | undefined {
  if (isDeleting(cluster)) return "it is being deleted";
  if (isUnseen(cluster)) return UNSEEN;
  if (cluster.status?.initialization?.infrastructureProvisioned) return undefined;
  return conditionOf(cluster, "InfrastructureReady")?.message ?? UNSEEN;
}

const ACTIVITIES = ["Remediating", "RollingOut", "ScalingUp", "ScalingDown"];

/** The operation that a control plane reports as in progress, or why it refuses its spec. */
export function controlPlaneActivity(controlPlane: ContractObject | undefined): string | undefined {
  if (isFalse(controlPlane, "SpecAccepted")) return conditionOf(controlPlane, "SpecAccepted")?.message;
  const activity = ACTIVITIES.find((type) => isTrue(controlPlane, type));
  return activity && (conditionOf(controlPlane, activity)?.message || activity);
}

/** Reads only the fields of Cluster API's contract, in which `observedGeneration` and the conditions are optional. */
function controlPlaneLacks({ cluster, controlPlane, machines }: ClusterSnapshot, goal: Goal): string | undefined {
  if (controlPlane?.status?.observedGeneration !== undefined && isUnseen(controlPlane)) return UNSEEN;
  const activity = controlPlaneActivity(controlPlane);
  if (activity) return activity;
  const [present, desired] = [machines.filter(isControlPlane).length, controlPlane?.spec?.replicas];
  if (desired !== undefined && present !== desired) return `${present} of ${count(desired, "control-plane Machine")}`;
  const awaitsControlPlane =
    goal.stage === "ready" && cluster.spec.controlPlaneRef && !isTrue(cluster, "ControlPlaneAvailable");
  return awaitsControlPlane ? conditionOf(cluster, "ControlPlaneAvailable")?.message : undefined;
}

/** A hold on the whole cluster that the user has not asked for. */
export function imposedHoldOf(snapshot: ClusterSnapshot): Hold | undefined {
  const hold = holdOf(snapshot.sources?.cluster.object ?? snapshot.cluster, factsOf(snapshot));
  return hold?.reason === "Paused" ? undefined : hold;
}

/** Lists what is still awaited. Objects that the user has paused are left out, since they will not change. */
export function pendingWork(snapshot: ClusterSnapshot, goal: Goal): string[] {
  const { cluster } = snapshot;
  const controlPlane = snapshot.controlPlane ?? cluster;
  const imposed = imposedHoldOf(snapshot);
  if (imposed) return [imposed.message];
  const facts = factsOf(snapshot);
  const active = (object: KubeObject) => holdOf(object, facts)?.reason !== "Paused";
  const { pools, loose } = poolsOf(snapshot);
  const { cluster: source, pools: poolSources = [] } = snapshot.sources ?? {};
  const isExcepted = ({ kind, metadata }: KubeObject) =>
    goal.except?.some((one) => one.kind === kind && one.name === metadata.name);
  const isGoal = (object: KubeObject) =>
    !isExcepted(object) && (!goal.pool || (goal.pool.kind === object.kind && goal.pool.name === object.metadata.name));
  const wanted = (object: KubeObject) =>
    isGoal(object) ||
    (object.kind === "MachineDeployment" &&
      poolSources.some((one) => isGoal(one.object) && one.target === object.metadata.name));
  if (source && !active(source.object)) return [];
  const chosen = pools.filter(({ pool }) => wanted(pool));
  const unpooled = loose
    .filter((machine) => !isExcepted(machine))
    .filter((machine) => !goal.pool || (wanted(controlPlane) && isControlPlane(machine)));
  const machines = [...unpooled, ...chosen.flatMap((entry) => entry.machines)];
  const activeSources = poolSources.filter(({ object }) => isGoal(object) && active(object));
  return [
    ...(source && !goal.pool ? about(source.object, source.pending) : []),
    ...activeSources.flatMap(({ object, pending }) => about(object, pending)),
    ...(active(cluster) ? about(cluster, snapshot.derived?.pending) : []),
    ...(active(cluster) && !goal.pool ? about(cluster, clusterLacks(snapshot)) : []),
    ...(active(controlPlane) && wanted(controlPlane) ? about(controlPlane, controlPlaneLacks(snapshot, goal)) : []),
    ...machines.filter(active).flatMap((machine) => about(machine, machineLacks(machine, goal))),
    ...chosen.filter(({ pool }) => active(pool)).flatMap((entry) => about(entry.pool, poolLacks(entry, goal))),
    ...(snapshot.machinePools ?? [])
      .filter(({ pool }) => isGoal(pool) && active(pool))
      .flatMap((entry) => about(entry.pool, machinePoolLacks(entry, goal))),
  ];
}
