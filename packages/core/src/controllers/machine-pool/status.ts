// Computes a MachinePool's status. Pure.

import { unknown, allOf, conditionOf, flag, isTrue, no, yes } from "../../api/conditions.ts";
import { dataSecretOf, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import type { Node } from "../../api/kinds/builtin.ts";
import { isSizedElsewhere, MachinePool } from "../../api/kinds/machine-pool.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { isDeleting } from "../../api/meta.ts";
import { refusalOf } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { conditionsOf, standardConditions } from "../../reconciler/status.ts";
import type { WaitingResult } from "../../reconciler/waiting.ts";
import type { Clock } from "../../runtime/clock.ts";
import { availableAt } from "../machine/status.ts";
import { type Part, readinessOf } from "../shared/parts.ts";

export interface PoolFindings {
  infra: Part;
  bootstrap: Part | undefined;
  /** Its Nodes, or why they cannot be seen. */
  nodes: Node[] | string;
  rollout: string | undefined;
  blocked: WaitingResult | undefined;
}

/** When each Ready Node counts as available. */
export const availabilityOf = ({ spec }: MachinePool, nodes: readonly Node[]) =>
  nodes
    .filter((node) => isTrue(node, "Ready"))
    .map((node) => availableAt({ spec: spec.template.spec, status: { conditions: node.status?.conditions } }));

function phaseOf(pool: MachinePool, provisioned: boolean, ready: number): string {
  const desired = desiredReplicas(pool);
  if (isDeleting(pool)) return "Deleting";
  if (!provisioned) return pool.spec.template.spec.bootstrap.dataSecretName === undefined ? "Pending" : "Provisioning";
  if (ready === desired) return "Running";
  return isSizedElsewhere(pool) ? "Scaling" : ready < desired ? "ScalingUp" : "ScalingDown";
}

export function machinePoolStatus(pool: MachinePool, findings: PoolFindings, clock: Clock): MachinePool["status"] {
  const { infra, bootstrap, nodes, rollout, blocked } = findings;
  const [desired, replicas] = [desiredReplicas(pool), pool.spec.providerIDList?.length ?? 0];
  const seen = typeof nodes === "string" ? [] : nodes;
  const availability = availabilityOf(pool, seen);
  const available = availability.filter((at) => at <= clock.now()).length;
  const provisioned = infra.object !== undefined && isProvisioned(infra.object);

  const BootstrapConfigReady = bootstrap
    ? readinessOf(bootstrap, (config) => dataSecretOf(config) !== undefined)
    : yes("DataSecretProvided");
  const InfrastructureReady = readinessOf(infra, isProvisioned);
  const NodesReady =
    typeof nodes === "string" && desired > 0
      ? unknown("ConnectionDown", `Cannot see the cluster's Nodes: ${nodes}`)
      : available >= desired
        ? yes("NodesReady")
        : no("NodesNotReady", `${available} of ${count(desired, "Node")} available`);
  const change = `Scaling from ${replicas} to ${count(desired, "replica")}`;
  const shortage = isTrue(infra.object, "LaunchFailing")
    ? conditionOf(infra.object, "LaunchFailing")?.message
    : undefined;
  const obstacle = blocked && no(blocked.reason, blocked.message);

  return {
    ...pool.status,
    observedGeneration: pool.metadata.generation,
    phase: phaseOf(pool, provisioned, availability.length),
    initialization: {
      bootstrapDataSecretCreated: pool.spec.template.spec.bootstrap.dataSecretName !== undefined,
      infrastructureProvisioned: provisioned,
    },
    replicas,
    readyReplicas: availability.length,
    availableReplicas: available,
    upToDateReplicas: rollout ? 0 : replicas,
    nodeRefs: nonEmpty(seen.map(({ metadata: { name, uid } }) => ({ apiVersion: "v1", kind: "Node", name, uid }))),
    conditions: conditionsOf({ clock }, pool, {
      Available: allOf("Available", [
        obstacle,
        provisioned ? undefined : BootstrapConfigReady,
        InfrastructureReady,
        NodesReady,
      ]),
      BootstrapConfigReady,
      InfrastructureReady,
      ScalingUp: shortage
        ? yes("Blocked", `${change} is blocked: ${shortage}`)
        : flag("ScalingUp", replicas < desired, change),
      ScalingDown: flag("ScalingDown", replicas > desired, change),
      RollingOut: flag("RollingOut", rollout !== undefined, rollout),
      ...standardConditions(refusalOf(MachinePool, pool), isDeleting(pool) ? (blocked?.message ?? "") : undefined),
    }),
  };
}
