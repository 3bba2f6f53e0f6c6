// Finds a Machine's Node with the provider's `recognizesNode`, on platforms where no cloud controller sets provider
// IDs.

import { type ConditionUpdate, no, unknown } from "../../../api/conditions.ts";
import type { ContractObject } from "../../../api/contract.ts";
import { Node } from "../../../api/kinds/builtin.ts";
import type { Machine } from "../../../api/kinds/machine.ts";
import { beside, typeOf } from "../../../api/meta.ts";
import { someOf } from "../../../api/words.ts";
import { byCluster } from "../../../reconciler/indexes.ts";
import { readCluster } from "../../../reconciler/pause.ts";
import { readReferenced } from "../../../reconciler/read.ts";
import type { ReconcileContext } from "../../../runtime/controller.ts";
import { EVERYTHING, inNamespace } from "../../../runtime/indexer.ts";
import type { KindRegistry } from "../../../sdk/provider.ts";
import type { Connected, Workload } from "../../../sdk/workload.ts";
import { asInfraKind } from "../../shared/infra-status.ts";

export interface Recognition {
  /** The matching Nodes that have no provider ID yet. */
  nodes: Node[];
  /** Why `nodes` is empty although a Node matched. */
  refusal?: ConditionUpdate;
}

export interface NodeSearch<State = Workload> {
  workload: State;
  registry: KindRegistry;
  infra: ContractObject | undefined;
}

const STRENGTHS = [false, "perhaps", true];

export async function recognize(
  ctx: ReconcileContext,
  machine: Machine,
  from: NodeSearch<Connected>,
): Promise<Recognition> {
  const { workload, registry, infra } = from;
  const actuator = infra && registry.providerOf(typeOf(infra))?.machine;
  if (!infra || !actuator?.recognizesNode) return { nodes: [] };
  const { clusterName, providerID } = machine.spec;
  const cluster = await readCluster(ctx.objects, machine, clusterName);
  const declared = await readReferenced<ContractObject>(ctx, machine, cluster?.spec.infrastructureRef);
  const infraCluster = registry.providerView(declared);
  const strength = (object: ContractObject, node: Node) =>
    STRENGTHS.indexOf(actuator.recognizesNode?.(object, node, infraCluster) ?? false);

  const all = await workload.objects.select(Node, inNamespace, { name: EVERYTHING });
  const known = all.filter((node) => strength(infra, node) > 0);
  const unnamed = known.filter(({ spec }) => !spec?.providerID);
  const best = Math.max(...(unnamed.length > 0 ? unnamed : known).map((node) => strength(infra, node)));
  const certain = known.find((node) => strength(infra, node) > best);
  const nodes = certain ? [] : unnamed.filter((node) => strength(infra, node) === best);
  const [node] = nodes;
  if (!node) {
    const taken = certain ?? known.find((candidate) => strength(infra, candidate) === best);
    const message = `Node ${taken?.metadata.name} has the provider ID ${taken?.spec?.providerID}, and needs ${providerID}. That cannot be changed: delete the Node and restart its kubelet`;
    return { nodes, refusal: taken && no("NodeHasOtherProviderID", message) };
  }

  const siblings = await ctx.objects.select(asInfraKind(actuator.kind), byCluster, beside(machine, clusterName));
  const others = siblings.filter((other) => other.metadata.uid !== infra.metadata.uid && strength(other, node) >= best);
  if (others.length === 0 || nodes.length > 1) return { nodes };
  const names = someOf(others.map(({ metadata }) => metadata.name).toSorted());
  const message = `Node ${node.metadata.name} could as well be that of ${infra.kind} ${names}, so it gets no provider ID`;
  return { nodes: [], refusal: unknown("AmbiguousNode", message) };
}
