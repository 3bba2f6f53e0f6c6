// Whether one Machine is healthy. Pure.

import { changedAt, conditionOf, type HasConditions } from "../../api/conditions.ts";
import { formatDuration } from "../../api/duration.ts";
import type { Node } from "../../api/kinds/builtin.ts";
import type { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { isControlPlane, type Machine } from "../../api/kinds/machine.ts";
import { Annotation, createdAt, hasAnnotation, isDeleting } from "../../api/meta.ts";
import type { ProviderFailure } from "../../sdk/errors.ts";
import { hasLostInstance, InstanceReason } from "../infra-machine/conditions.ts";

export type Diagnosis =
  | { is: "healthy" }
  /** Not healthy, and not to be repaired: it is booting, leaving or exempt, or a timeout is still running. */
  | { is: "unproven"; until?: number }
  | { is: "unhealthy"; reason: string; message: string };

export interface HealthInputs {
  checks: MachineHealthCheck["spec"]["checks"];
  now: number;
  /** When the cluster's infrastructure and control plane came up. Absent while they have not. */
  infrastructureAt?: number;
  controlPlaneAt?: number;
  /** When the workload cluster last became reachable again. Timeouts do not count the time before that. */
  reconnectedAt: number;
  /** When this manager began to watch. A Node may have joined earlier and not be linked to its Machine yet. */
  watchingSince: number;
}

interface Deadline {
  at: number;
  reason: string;
  message: string;
}

const STARTUP_SECONDS = 600;
/** Time for a newly started manager to launch pending instances and link the Nodes that have joined. */
const CATCH_UP_MS = 60_000;
const CLOUD_REFUSALS: string[] = ["Throttled", "Unauthorized"] satisfies ProviderFailure[];

const isExempt = (machine: Machine) =>
  [Annotation.paused, Annotation.skipRemediation].some((name) => hasAnnotation(machine, name));

/** No repair then: a replacement could not be launched either, and the machine itself may be healthy. */
function isCloudUnreachable(machine: Machine): boolean {
  const { status, reason = "" } = conditionOf(machine, "InfrastructureReady") ?? {};
  return status === "Unknown" || CLOUD_REFUSALS.includes(reason);
}

function conditionDeadlines(what: "Node" | "Machine", object: HasConditions, inputs: HealthInputs): Deadline[] {
  const { checks, reconnectedAt } = inputs;
  const unhealthy = what === "Node" ? checks?.unhealthyNodeConditions : checks?.unhealthyMachineConditions;
  return (unhealthy ?? []).flatMap(({ type, status, timeoutSeconds }) => {
    const found = conditionOf(object, type);
    if (found?.status !== status) return [];
    const message = `the ${what}'s condition ${type} has been ${status} for over ${formatDuration(timeoutSeconds * 1_000)}`;
    const since = Math.max(changedAt(found) ?? 0, reconnectedAt);
    return [{ at: since + timeoutSeconds * 1_000, reason: `Unhealthy${what}`, message }];
  });
}

function startupDeadline(machine: Machine, inputs: HealthInputs): Deadline {
  const { checks, infrastructureAt, controlPlaneAt, reconnectedAt, watchingSince } = inputs;
  const seconds = checks?.nodeStartupTimeoutSeconds ?? STARTUP_SECONDS;
  const launched = conditionOf(machine, "InfrastructureReady");
  const start = Math.max(
    createdAt(machine),
    reconnectedAt,
    infrastructureAt ?? Infinity,
    controlPlaneAt ?? (isControlPlane(machine) ? 0 : Infinity),
    launched?.status === "True" ? (changedAt(launched) ?? 0) : 0,
  );
  const message = `no Node has appeared within ${formatDuration(seconds * 1_000)}`;
  const allowedMs = (seconds || Infinity) * 1_000;
  const at = Math.max(start + allowedMs, watchingSince + Math.min(allowedMs, CATCH_UP_MS));
  return { at, reason: "NodeStartupTimeout", message };
}

function deadlines(machine: Machine, node: Node | undefined, inputs: HealthInputs): Deadline[] {
  const now = (reason: string, message: string) => [{ at: -Infinity, reason, message }];
  const infrastructure = conditionOf(machine, "InfrastructureReady");
  const nodeName = machine.status?.nodeRef?.name;
  if (hasAnnotation(machine, Annotation.remediateMachine))
    return now("HasRemediateAnnotation", `it has the annotation ${Annotation.remediateMachine}`);
  if (hasLostInstance(machine)) return now(InstanceReason.lost, infrastructure?.message ?? "");
  if (nodeName && !node) return now("NodeDeleted", `Node ${nodeName} has been deleted`);
  return [
    ...conditionDeadlines("Machine", machine, inputs),
    ...(node ? conditionDeadlines("Node", node, inputs) : [startupDeadline(machine, inputs)]),
  ];
}

/** `node` is the one that the Machine's `nodeRef` names, if it exists. */
export function diagnose(machine: Machine, node: Node | undefined, inputs: HealthInputs): Diagnosis {
  // A restored Machine has no status yet, and would otherwise seem to have hit the startup timeout.
  if (isDeleting(machine) || !machine.status) return { is: "unproven" };
  const [first] = deadlines(machine, node, inputs).toSorted((a, b) => (a.at < b.at ? -1 : Number(a.at > b.at)));
  if (!first) return { is: "healthy" };
  if (isExempt(machine) || isCloudUnreachable(machine) || first.at === Infinity) return { is: "unproven" };
  return first.at <= inputs.now
    ? { is: "unhealthy", reason: first.reason, message: first.message }
    : { is: "unproven", until: first.at };
}
