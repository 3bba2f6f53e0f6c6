// Finds a Machine's Node.

import { conditionOf, type ConditionUpdate, no, unknown, yes } from "../../../api/conditions.ts";
import { Node } from "../../../api/kinds/builtin.ts";
import { Machine } from "../../../api/kinds/machine.ts";
import { annotationOf, beside, isDeleting, NodeAnnotation } from "../../../api/meta.ts";
import { someOf } from "../../../api/words.ts";
import type { ReconcileContext } from "../../../runtime/controller.ts";
import type { Index } from "../../../runtime/indexer.ts";
import type { Connected } from "../../../sdk/workload.ts";
import { type NodeSearch, type Recognition, recognize } from "./recognition.ts";

export type NodeLink =
  | { state: "linked"; node: Node; workload: Connected }
  /** There is no Node that is provably this Machine's. */
  | { state: "absent"; condition: ConditionUpdate }
  | { state: "unreachable"; condition: ConditionUpdate }
  | { state: "connecting" };

export const byProviderID: Index<Node> = (node) => [node.spec?.providerID];

const lastSegment = (providerID: string | undefined) => providerID?.split("/").at(-1);
const byLastSegment: Index<Node> = (node) => [lastSegment(node.spec?.providerID)];

const providerIDOf = (machine: Machine) => machine.spec.providerID;

const absent = (condition: ConditionUpdate): NodeLink => ({ state: "absent", condition });

async function whyNoNode(workload: Connected, machine: Machine, providerID: string): Promise<ConditionUpdate> {
  const earlier = machine.status?.nodeRef?.name;
  if (earlier) return no("NodeDeleted", `Node ${earlier} has been deleted`);
  const [near] = await workload.objects.select(Node, byLastSegment, { name: lastSegment(providerID) ?? "" });
  const hint = near ? `; Node ${near.metadata.name} has ${near.spec?.providerID}, and they must be equal` : "";
  return no("NodeDoesNotExist", `Waiting for a Node with the provider ID ${providerID}${hint}`);
}

export async function findNode(ctx: ReconcileContext, machine: Machine, from: NodeSearch): Promise<NodeLink> {
  const { workload } = from;
  const { providerID } = machine.spec;
  if (!providerID) return absent(no("NodeDoesNotExist", "Waiting for a provider ID"));
  if (workload.state === "connecting") return workload;
  if (workload.state === "disconnected") {
    const condition = unknown("ConnectionDown", `Cannot see the cluster's Nodes: ${workload.reason}`);
    return { state: "unreachable", condition };
  }

  const exact = await workload.objects.select(Node, byProviderID, { name: providerID });
  const { nodes: claimants, refusal }: Recognition =
    exact.length > 0 ? { nodes: exact } : await recognize(ctx, machine, { ...from, workload });
  // A deleting Machine keeps its current Node, so that a stale Node with the same provider ID cannot skip the drain.
  const serving = claimants.filter(({ metadata }) => metadata.name === machine.status?.nodeRef?.name);
  const nodes = isDeleting(machine) && serving.length > 0 ? serving : claimants;
  const [node] = nodes;
  if (!node) return absent(refusal ?? (await whyNoNode(workload, machine, providerID)));
  if (nodes.length > 1) {
    const names = someOf(nodes.map(({ metadata }) => metadata.name).toSorted());
    const message = `Several Nodes claim to be ${providerID}: ${names}. Delete the stale ones`;
    return absent(unknown("DuplicateNodes", message));
  }

  const holder = annotationOf(node, NodeAnnotation.machine) ?? machine.metadata.name;
  const isOther = holder !== machine.metadata.name;
  if (isOther && (await ctx.objects.view(Machine, beside(machine, holder), providerIDOf)) === providerID) {
    const message = `Node ${node.metadata.name} belongs to Machine ${holder}, which has the same provider ID`;
    return absent(unknown("DuplicateMachines", message));
  }
  return { state: "linked", node, workload };
}

const PRESSURES = ["MemoryPressure", "DiskPressure", "PIDPressure"];

export function nodeConditions(node: Node): { NodeReady: ConditionUpdate; NodeHealthy: ConditionUpdate } {
  const { name } = node.metadata;
  const { status = "Unknown", message } = conditionOf(node, "Ready") ?? {};
  if (status !== "True") {
    const text = `Node ${name} is not Ready${message ? `: ${message}` : ""}`;
    return status === "False"
      ? { NodeReady: no("NodeNotReady", text), NodeHealthy: no("NodeNotHealthy", text) }
      : { NodeReady: unknown("NodeReadyUnknown", text), NodeHealthy: unknown("NodeHealthyUnknown", text) };
  }
  const pressures = PRESSURES.filter((type) => conditionOf(node, type)?.status === "True");
  const NodeHealthy =
    pressures.length > 0 ? no("NodeNotHealthy", `Node ${name} has ${pressures.join(" and ")}`) : yes("NodeHealthy");
  return { NodeReady: yes("NodeReady"), NodeHealthy };
}
