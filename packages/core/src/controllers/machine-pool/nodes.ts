// Finds a MachinePool's Nodes, labels them, and deletes those whose instances have left the pool.

import { isTrue } from "../../api/conditions.ts";
import { combinePatches } from "../../api/json.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { annotationOf, controlledBy, hasAnnotation, isDeleting, NodeAnnotation } from "../../api/meta.ts";
import type { Index } from "../../runtime/indexer.ts";
import { inParallel } from "../../runtime/parallel.ts";
import type { Connected } from "../../sdk/workload.ts";
import { byProviderID } from "../machine/node/link.ts";
import { nodePatch } from "../machine/node/metadata.ts";

const ownerKey = (namespace: string | undefined, name: string | undefined) => `${namespace} ${name}`;

const byPool: Index<Node> = (node) =>
  annotationOf(node, NodeAnnotation.ownerKind) === MachinePool.kind && !hasAnnotation(node, NodeAnnotation.machine)
    ? [ownerKey(annotationOf(node, NodeAnnotation.clusterNamespace), annotationOf(node, NodeAnnotation.ownerName))]
    : [];

export async function nodesOf({ objects }: Connected, pool: MachinePool): Promise<Node[]> {
  const found = (pool.spec.providerIDList ?? []).map((name) => objects.select(Node, byProviderID, { name }));
  return (await Promise.all(found)).flatMap((nodes) => nodes.find((node) => isTrue(node, "Ready")) ?? nodes[0] ?? []);
}

/** Gives each Node what a Machine of the pool's template would. */
export async function labelNodes({ objects }: Connected, pool: MachinePool, nodes: readonly Node[]): Promise<void> {
  const { metadata, spec } = pool.spec.template;
  const machine = {
    ...pool,
    metadata: { ...pool.metadata, labels: {}, annotations: {}, ...metadata, ownerReferences: [controlledBy(pool)] },
    spec,
  };
  const unnamed = { metadata: { annotations: { [NodeAnnotation.machine]: null } } };
  await inParallel(nodes, (node) =>
    objects.patch(Node, node, combinePatches(nodePatch(machine, node, false), unnamed)),
  );
}

/** Until the pool itself is gone, a Node that is Ready stays, since the list of instances may be mistaken. */
export async function deleteRetiredNodes({ objects }: Connected, pool: MachinePool): Promise<void> {
  const members = new Set<string | undefined>(pool.spec.providerIDList);
  const isRetired = (node: Node) => isDeleting(pool) || (!members.has(node.spec?.providerID) && !isTrue(node, "Ready"));
  const known = await objects.select(Node, byPool, { name: ownerKey(pool.metadata.namespace, pool.metadata.name) });
  await inParallel(known.filter(isRetired), (node) => objects.delete(Node, node));
}
