// A cluster as a tree, in which everything that is not ready says why. Pure.

import { conditionOf, type HasConditions, isFalse, isTrue } from "../../api/conditions.ts";
import { endpointOf, isExternallyManaged } from "../../api/contract.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { isControlPlane, type Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { isDeleting } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { count } from "../../api/words.ts";
import { rolloutHeldUntil } from "../../controllers/machine-deployment/rollout.ts";
import { byController } from "../../reconciler/ownership.ts";
import { type ClusterFacts, pauseOf } from "../../reconciler/pause.ts";
import { controlPlaneActivity, machinePoolLacks } from "./progress.ts";
import {
  type ClusterSnapshot,
  factsOf,
  type MachinePoolSnapshot,
  type PoolSnapshot,
  poolsOf,
  type Source,
} from "./snapshot.ts";

export interface TreeNode {
  kind: string;
  name: string;
  state: "ready" | "waiting" | "deleting" | "paused";
  /** A phase or a count. */
  summary: string;
  /** What it is waiting for, or what is wrong. */
  reason?: string;
  /** Further information, such as an endpoint or a provider ID. */
  detail?: string;
  children: TreeNode[];
}

const problemOf = (object: HasConditions, type: string) =>
  isTrue(object, type) ? undefined : conditionOf(object, type)?.message || undefined;

function nodeOf(
  object: KubeObject & HasConditions,
  cluster: ClusterFacts,
  ready: boolean,
  rest: Partial<TreeNode>,
): TreeNode {
  const node = { kind: object.kind, name: object.metadata.name, summary: "", children: [], ...rest };
  const pause = pauseOf(object, cluster);
  if (pause) return { ...node, state: "paused", reason: pause };
  if (isDeleting(object))
    return { ...node, state: "deleting", reason: conditionOf(object, "Deleting")?.message || undefined };
  const refusal = problemOf(object, "SpecAccepted");
  return { ...node, state: ready && !refusal ? "ready" : "waiting", reason: refusal ?? node.reason };
}

const machineNode = (machine: Machine, cluster: ClusterFacts) =>
  nodeOf(machine, cluster, isTrue(machine, "Ready"), {
    summary: machine.status?.phase ?? "Pending",
    reason: problemOf(machine, "Ready"),
    detail: machine.spec.providerID,
  });

function rolloutOf(pool: PoolSnapshot["pool"], machines: readonly Machine[]): string | undefined {
  const outdated = machines.filter((machine) => isFalse(machine, "UpToDate")).length;
  if (outdated === 0) return undefined;
  const until = rolloutHeldUntil(pool);
  return until
    ? `${count(outdated, "outdated Machine")} will stay until ${until}`
    : `Replacing ${count(outdated, "Machine")}`;
}

function poolNode({ pool, machines }: PoolSnapshot, cluster: ClusterFacts): TreeNode {
  const desired = desiredReplicas(pool);
  const ready = machines.filter((machine) => isTrue(machine, "Ready") && !isDeleting(machine)).length;
  const scalingUp = conditionOf(pool, "ScalingUp");
  const reason = scalingUp?.reason === "Blocked" ? scalingUp.message : rolloutOf(pool, machines);
  return nodeOf(pool, cluster, ready === desired && machines.length === desired && !reason, {
    summary: isDeleting(pool) ? "Deleting" : `${ready}/${desired} ready`,
    reason,
    children: machines.map((machine) => machineNode(machine, cluster)),
  });
}

function machinePoolNode(entry: MachinePoolSnapshot, machines: readonly Machine[], cluster: ClusterFacts): TreeNode {
  const { pool } = entry;
  const reason = machinePoolLacks(entry, { stage: "ready" });
  return nodeOf(pool, cluster, !reason, {
    summary: isDeleting(pool) ? "Deleting" : `${pool.status?.readyReplicas ?? 0}/${desiredReplicas(pool)} ready`,
    reason,
    children: machines.map((machine) => machineNode(machine, cluster)),
  });
}

/** Reads a part's readiness from the Cluster, whose conditions have the same form for every provider. */
function partNode(cluster: Cluster, { kind, name }: TypedReference, condition: string): TreeNode {
  const [state, summary] = isTrue(cluster, condition)
    ? (["ready", "Ready"] as const)
    : (["waiting", "Not ready"] as const);
  return { kind, name, state, summary, reason: problemOf(cluster, condition), children: [] };
}

function plainTree(snapshot: ClusterSnapshot): TreeNode {
  const { cluster, infra, providerInfra = infra } = snapshot;
  const { infrastructureRef, controlPlaneRef } = cluster.spec;
  const facts = factsOf(snapshot);
  const { pools, loose } = poolsOf(snapshot);
  const nodesOf = (machines: Machine[]) => machines.map((machine) => machineNode(machine, facts));
  const controlPlaneMachines = nodesOf(loose.filter(isControlPlane));
  const managedElsewhere = providerInfra && isExternallyManaged(providerInfra) ? "managed by someone else" : undefined;
  const endpoint = endpointOf(cluster);
  const activity = isTrue(cluster, "ControlPlaneAvailable") && controlPlaneActivity(snapshot.controlPlane);

  const children: TreeNode[] = [];
  if (infrastructureRef)
    children.push({ ...partNode(cluster, infrastructureRef, "InfrastructureReady"), detail: managedElsewhere });
  if (controlPlaneRef) {
    const node = { ...partNode(cluster, controlPlaneRef, "ControlPlaneAvailable"), children: controlPlaneMachines };
    children.push(activity ? { ...node, state: "waiting", reason: activity } : node);
  } else children.push(...controlPlaneMachines);
  children.push(...pools.map((pool) => poolNode(pool, facts)));
  const { machinePools = [] } = snapshot;
  const machinesOf = byController(loose);
  children.push(...machinePools.map((entry) => machinePoolNode(entry, machinesOf(entry.pool.metadata.uid), facts)));
  const pooled = new Set(machinePools.flatMap(({ pool }) => machinesOf(pool.metadata.uid)));
  children.push(...nodesOf(loose.filter((machine) => !isControlPlane(machine) && !pooled.has(machine))));

  const unreachable = isTrue(cluster, "InfrastructureReady") ? problemOf(cluster, "RemoteConnectionProbe") : undefined;
  const undelivered = problemOf(cluster, "CloudConfigDelivered");
  const underived = snapshot.derived?.held ?? snapshot.derived?.pending;
  const explainedBelow = children.some(({ state }) => state !== "ready");
  return nodeOf(cluster, facts, isTrue(cluster, "Available") && !explainedBelow && !underived, {
    summary: cluster.status?.phase ?? "Pending",
    reason: underived ?? unreachable ?? undelivered ?? (explainedBelow ? undefined : problemOf(cluster, "Available")),
    detail: endpoint && `${endpoint.host}:${endpoint.port}`,
    children,
  });
}

/** Shows the node under the name of the object that the user wrote, and prefers that object's problem. */
function renamed(node: TreeNode, { object, pending, held }: Source, cluster: ClusterFacts): TreeNode {
  const trouble = held ?? pending;
  const own = nodeOf(object, cluster, !trouble, { ...node, kind: object.kind, reason: trouble ?? node.reason });
  return own.state === "ready" ? { ...own, state: node.state } : own;
}

function wholeTree(snapshot: ClusterSnapshot): TreeNode {
  const tree = plainTree(snapshot);
  if (!snapshot.sources) return tree;
  const { cluster, pools } = snapshot.sources;
  const facts = factsOf(snapshot);
  const isTargetOf = (pool: Source) => (node: TreeNode) =>
    node.kind === "MachineDeployment" && node.name === pool.target;
  const poolNodes = pools.map((pool) => {
    const unmade: TreeNode = { kind: "", name: pool.target, state: "waiting", summary: "Pending", children: [] };
    return renamed(tree.children.find(isTargetOf(pool)) ?? unmade, pool, facts);
  });
  const others = tree.children.filter((node) => !pools.some((pool) => isTargetOf(pool)(node)));
  return renamed({ ...tree, children: [...others, ...poolNodes] }, cluster, facts);
}

const without = (reason: string | undefined, node: TreeNode): TreeNode => ({
  ...node,
  reason: node.reason === reason ? undefined : node.reason,
  children: node.children.map((child) => without(reason, child)),
});

/** A hold on the whole cluster is explained once, at the root. */
export function clusterTree(snapshot: ClusterSnapshot): TreeNode {
  const tree = wholeTree(snapshot);
  return tree.state === "paused" ? { ...without(tree.reason, tree), reason: tree.reason } : tree;
}
