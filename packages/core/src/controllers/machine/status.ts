// Computes a Machine's status. Pure.

import * as z from "zod";
import {
  allOf,
  changedAt,
  conditionOf,
  type ConditionUpdate,
  flag,
  gateConditions,
  no,
  updateFrom,
  withConditions,
  yes,
} from "../../api/conditions.ts";
import { dataSecretOf, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { annotationOf, isDeleting, timestamp } from "../../api/meta.ts";
import { refusalOf } from "../../api/validate.ts";
import { standardConditions } from "../../reconciler/status.ts";
import { InstanceReason } from "../infra-machine/conditions.ts";
import { type Part, readinessOf, titleOfPart } from "../shared/parts.ts";
import type { DeletionTimes } from "./deletion.ts";
import { nodeConditions, type NodeLink } from "./node/link.ts";
import type { MachineParts } from "./parts.ts";

export interface Findings extends MachineParts {
  link: Exclude<NodeLink, { state: "connecting" }>;
  /** Absent if no MachineDeployment owns the Machine. */
  upToDate?: ConditionUpdate;
  deleting?: ConditionUpdate;
  times?: DeletionTimes;
}

type Status = NonNullable<Machine["status"]>;

function bootstrapCondition(machine: Machine, part: Part | undefined): ConditionUpdate {
  if (machine.spec.bootstrap.dataSecretName !== undefined) return yes(part ? "Ready" : "DataSecretProvided");
  if (!part) return no("NotReady", "It has no bootstrap data");
  return readinessOf(part, (config) => dataSecretOf(config) !== undefined);
}

const LAUNCHING: string[] = [InstanceReason.pending, InstanceReason.waitingToLaunch, "WaitingForMachine"];

/** The normal stages of a launch share one condition, which saves a status write for each. */
function infrastructureCondition(machine: Machine, part: Part): ConditionUpdate {
  const condition = readinessOf(part, isProvisioned);
  const ordinary = !machine.spec.providerID && LAUNCHING.includes(condition.reason);
  return ordinary ? no("NotReady", `Waiting for ${titleOfPart(part)}`) : condition;
}

function phaseOf(machine: Machine, { initialization, nodeRef }: Status): string {
  if (isDeleting(machine)) return "Deleting";
  if (nodeRef && initialization?.infrastructureProvisioned) return "Running";
  if (machine.spec.providerID) return "Provisioned";
  return initialization?.bootstrapDataSecretCreated ? "Provisioning" : "Pending";
}

/** Times are kept to the second, so a positive `minReadySeconds` counts from the end of that second. */
export function availableAt(machine: Pick<Machine, "spec" | "status">): number {
  const { minReadySeconds } = machine.spec;
  return minReadySeconds ? (changedAt(conditionOf(machine, "Ready")) ?? 0) + (minReadySeconds + 1) * 1_000 : -Infinity;
}

function conditionsFrom(machine: Machine, findings: Findings, now: number) {
  const { link, upToDate, deleting } = findings;
  const stamp = { now, generation: machine.metadata.generation };
  const BootstrapConfigReady = bootstrapCondition(machine, findings.bootstrap);
  const InfrastructureReady = infrastructureCondition(machine, findings.infra);
  const ofNode =
    link.state === "linked" ? nodeConditions(link.node) : { NodeReady: link.condition, NodeHealthy: link.condition };
  const Ready = allOf("Ready", [
    deleting && no("Deleting", deleting.message),
    BootstrapConfigReady,
    InfrastructureReady,
    ofNode.NodeHealthy,
    updateFrom(conditionOf(machine, "HealthCheckSucceeded")),
    ...gateConditions(machine, machine.spec.readinessGates),
  ]);
  const readiness = { Ready, BootstrapConfigReady, InfrastructureReady, ...ofNode };
  const conditions = withConditions(machine.status?.conditions, readiness, stamp);
  const readyLongEnough = now >= availableAt({ spec: machine.spec, status: { conditions } });
  const whenReady = readyLongEnough
    ? yes("Available")
    : no("WaitingForMinReadySeconds", `Ready for less than ${machine.spec.minReadySeconds} s`);
  const rest = {
    Available: Ready.status === "True" ? whenReady : no("NotReady"),
    ...(upToDate && { UpToDate: upToDate }),
    Updating: flag("Updating", false),
    ...standardConditions(refusalOf(Machine, machine)),
    ...(deleting && { Deleting: deleting }),
  };
  return withConditions(conditions, rest, stamp);
}

const CERTIFICATES_EXPIRY = "machine.cluster.x-k8s.io/certificates-expiry";
const time = z.iso.datetime({ offset: true }).transform((text) => timestamp(Date.parse(text)));

/** The control plane's provider writes the date on the bootstrap config, and one on the Machine overrides it. */
const certificatesExpiry = (machine: Machine, { bootstrap }: MachineParts) =>
  [machine, bootstrap?.object]
    .map((object) => time.safeParse(object && annotationOf(object, CERTIFICATES_EXPIRY)).data)
    .find(Boolean);

export function machineStatus(machine: Machine, findings: Findings, now: number): Status {
  const { status: before = {}, spec } = machine;
  const infra = findings.infra.object;
  const node = findings.link.state === "linked" ? findings.link.node : undefined;
  const status: Status = {
    ...before,
    observedGeneration: machine.metadata.generation,
    initialization: {
      bootstrapDataSecretCreated: spec.bootstrap.dataSecretName !== undefined,
      infrastructureProvisioned:
        before.initialization?.infrastructureProvisioned ||
        (infra !== undefined && isProvisioned(infra) && Boolean(spec.providerID)),
    },
    addresses: nonEmpty(infra?.status?.addresses) ?? before.addresses,
    failureDomain: infra?.status?.failureDomain || infra?.spec?.failureDomain || spec.failureDomain,
    nodeRef: node ? { name: node.metadata.name } : before.nodeRef,
    nodeInfo: node?.status?.nodeInfo ?? before.nodeInfo,
    certificatesExpiryDate: isControlPlane(machine) ? certificatesExpiry(machine, findings) : undefined,
    deletion: nonEmpty(findings.times),
    conditions: conditionsFrom(machine, findings, now),
  };
  const phase = phaseOf(machine, status);
  return { ...status, phase, lastUpdated: phase === before.phase ? before.lastUpdated : timestamp(now) };
}
