// Computes a NodePool's status. Pure.

import { conditionOf, type ConditionUpdate, flag, no, updateFrom, withConditions, yes } from "../../api/conditions.ts";
import { equal } from "../../api/json.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import { count } from "../../api/words.ts";
import { intentOf } from "../../controllers/shared/template.ts";
import { standardConditions } from "../../reconciler/status.ts";
import { type NodePool, pauseEndOf } from "./kinds/node-pool.ts";

interface PoolFindings {
  deployment: MachineDeployment | undefined;
  sets: MachineSet[];
  refusal: string | undefined;
  obstacle?: string;
  /** What a deletion is waiting for. */
  deleting?: string;
}

function readiness({ deployment, obstacle, deleting }: PoolFindings): ConditionUpdate {
  if (deleting !== undefined) return no("Deleting", deleting);
  if (obstacle) return no("InvalidConfiguration", obstacle);
  const [desired, ready] = [deployment?.spec.replicas ?? 0, deployment?.status?.availableReplicas ?? 0];
  if (deployment && ready >= desired) return yes("AsExpected");
  const why = conditionOf(deployment, "MachinesReady")?.message;
  return no("WaitingForMachines", `${ready} of ${count(desired, "Machine")} available${why ? `: ${why}` : ""}`);
}

export function poolStatus(pool: NodePool, findings: PoolFindings, now: number): NodePool["status"] {
  const { deployment, sets, obstacle, deleting } = findings;
  const { replicas = 0, readyReplicas, availableReplicas, upToDateReplicas, selector } = deployment?.status ?? {};
  const wanted = deployment && intentOf(deployment.spec.template.spec);
  const updating = (part: keyof ReturnType<typeof intentOf>) =>
    sets.some(({ spec }) => !equal(intentOf(spec.template.spec)[part], wanted?.[part]));
  const updates = {
    Ready: readiness(findings),
    ValidConfiguration: obstacle ? no("InvalidConfiguration", obstacle) : yes("AsExpected"),
    AllMachinesReady: updateFrom(conditionOf(deployment, "MachinesReady")),
    UpdatingPlatformMachineTemplate: flag("Updating", updating("infrastructureRef") || updating("failureDomain")),
    UpdatingConfig: flag("Updating", updating("bootstrap")),
    UpdatingVersion: flag("Updating", updating("version")),
    AutoscalingEnabled: flag("Enabled", pool.spec.autoScaling !== undefined),
    AutorepairEnabled: flag("Enabled", pool.spec.management?.autoRepair === true),
    ReconciliationActive:
      pauseEndOf(pool) > now ? no("PausedUntil", `spec.pausedUntil is ${pool.spec.pausedUntil}`) : yes("AsExpected"),
    ...standardConditions(findings.refusal, deleting),
  };
  return {
    observedGeneration: pool.metadata.generation,
    replicas,
    readyReplicas,
    availableReplicas,
    upToDateReplicas,
    selector,
    version: updating("version") ? pool.status?.version : wanted?.version,
    conditions: withConditions(pool.status?.conditions, updates, { now, generation: pool.metadata.generation }),
  };
}
