// Computes a Cluster's status. Pure.

import {
  allOf,
  conditionOf,
  type ConditionUpdate,
  gateConditions,
  no,
  updateFrom,
  withConditions,
  yes,
} from "../../api/conditions.ts";
import {
  endpointOf,
  failureDomainsOf,
  isControlPlaneInitialized,
  isExternallyManaged,
  isProvisioned,
} from "../../api/contract.ts";
import { mapValues, nonEmpty, valueAt } from "../../api/json.ts";
import { awaitsTopology, type Cluster } from "../../api/kinds/cluster.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import { isControlPlane, type Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Annotation, byName, controllerOf, Finalizer, isDeleting } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { byController } from "../../reconciler/ownership.ts";
import { type Essentials, withRecoveryCopy } from "../../reconciler/recovery.ts";
import { standardConditions } from "../../reconciler/status.ts";
import type { Workload } from "../../sdk/workload.ts";
import { MANAGED_ELSEWHERE } from "../infra-cluster/managed-by.ts";
import { allMachines, countsOf, isAvailable, scaling } from "../shared/machine-counts.ts";
import { type Part, readinessOf, titleOfPart } from "../shared/parts.ts";

export interface ClusterMembers {
  infra: Part | undefined;
  controlPlane: Part | undefined;
  deployments: MachineDeployment[];
  sets: MachineSet[];
  machines: Machine[];
  machinePools: MachinePool[];
}

interface ClusterFindings extends ClusterMembers {
  workload: Workload;
  refusal: string | undefined;
  classGates?: Cluster["spec"]["availabilityGates"];
  /** What a deletion is waiting for. */
  deleting?: string;
}

type Status = NonNullable<Cluster["status"]>;

export const standsAlone = (object: KubeObject) => controllerOf(object) === undefined;

function infrastructureCondition(infra: Part | undefined): ConditionUpdate {
  if (!infra) return yes("Ready");
  if (!infra.object || !isExternallyManaged(infra.object)) return readinessOf(infra, isProvisioned);
  if (isProvisioned(infra.object)) return yes("Ready");
  const remedy = `set status.ready, or the annotation ${Annotation.ready}: "true"`;
  return no("NotReady", `${titleOfPart(infra)} is managed by someone else, who has to ${remedy}`);
}

function probeCondition(cluster: Cluster, workload: Workload): ConditionUpdate {
  if (workload.state === "connected") return yes("ProbeSucceeded");
  if (workload.state === "disconnected") return no("ProbeFailed", `Cannot reach the cluster: ${workload.reason}`);
  return updateFrom(conditionOf(cluster, "RemoteConnectionProbe")) ?? no("Connecting", "Connecting to the cluster");
}

/** A control plane with neither an object nor Machines is external, and is available if the probe succeeds. */
function controlPlaneConditions(part: Part | undefined, machines: readonly Machine[], probe: ConditionUpdate) {
  if (part) {
    const initialized = part.object !== undefined && isControlPlaneInitialized(part.object);
    return { initialized, available: readinessOf(part, isControlPlaneInitialized, "Available") };
  }
  if (machines.length === 0) return { initialized: probe.status === "True", available: allOf("Available", [probe]) };
  const available = machines.some(isAvailable)
    ? yes("Available")
    : no("NotAvailable", "No control-plane Machine is available");
  return { initialized: machines.some((machine) => machine.status?.nodeRef), available };
}

function workersCondition(pools: readonly (MachineDeployment | MachinePool)[]): ConditionUpdate {
  const updates = pools.map((pool) => {
    const own = updateFrom(conditionOf(pool, "Available")) ?? no("NotAvailable", "not reconciled yet");
    return { ...own, message: `${pool.kind} ${pool.metadata.name}: ${own.message}` };
  });
  return pools.length === 0 ? yes("NoWorkers") : allOf("Available", updates);
}

/** Adds the instances of the MachinePools that have no Machines. */
function workerCounts(workers: readonly Machine[], desired: number, machinePools: readonly MachinePool[]) {
  const machinesOf = byController(workers);
  const pools = machinePools.filter(({ metadata }) => machinesOf(metadata.uid).length === 0);
  const counts = mapValues(countsOf(workers), (own, field) =>
    pools.reduce((total, { status }) => total + Number(valueAt(status, [field]) ?? 0), own),
  );
  const staying = machinePools.filter((pool) => !isDeleting(pool));
  return { ...counts, desiredReplicas: staying.reduce((total, pool) => total + desiredReplicas(pool), desired) };
}

function groupsOf({ controlPlane, deployments, sets, machines }: ClusterMembers) {
  const staying = <T extends KubeObject>(objects: T[]) =>
    objects.filter((object) => standsAlone(object) && !isDeleting(object));
  const controlPlaneMachines = machines.filter(isControlPlane);
  const workers = machines.filter((machine) => !isControlPlane(machine));
  const pools = [...deployments.filter((deployment) => !isDeleting(deployment)), ...staying(sets)];
  return {
    controlPlaneMachines,
    workers,
    desiredControlPlane: controlPlane?.object?.spec?.replicas ?? staying(controlPlaneMachines).length,
    desiredWorkers: pools.reduce((total, pool) => total + desiredReplicas(pool), staying(workers).length),
  };
}

function phaseOf(cluster: Cluster, provisioned: boolean): string {
  if (isDeleting(cluster)) return "Deleting";
  if (provisioned && endpointOf(cluster)) return "Provisioned";
  return cluster.spec.infrastructureRef || cluster.spec.controlPlaneRef ? "Provisioning" : "Pending";
}

export function clusterStatus(cluster: Cluster, findings: ClusterFindings, now: number, more: Essentials = {}): Status {
  const { infra, machines, deleting } = findings;
  const { controlPlaneMachines, workers, desiredControlPlane, desiredWorkers } = groupsOf(findings);
  const probe = probeCondition(cluster, findings.workload);
  const unmade = awaitsTopology(cluster) ? no("DoesNotExist", "Waiting for the objects of its class") : undefined;
  const controlPlane = unmade
    ? { initialized: false, available: unmade }
    : controlPlaneConditions(findings.controlPlane, controlPlaneMachines, probe);
  const before = cluster.status?.initialization;
  const infrastructureProvisioned =
    before?.infrastructureProvisioned || (infra ? infra.object !== undefined && isProvisioned(infra.object) : !unmade);
  const controlPlaneInitialized = before?.controlPlaneInitialized || controlPlane.initialized;

  const required = {
    InfrastructureReady: unmade ?? infrastructureCondition(infra),
    RemoteConnectionProbe: probe,
    ControlPlaneAvailable: controlPlane.available,
    WorkersAvailable: workersCondition([...findings.deployments.toSorted(byName), ...findings.machinePools]),
  };
  const gates = gateConditions(cluster, cluster.spec.availabilityGates ?? findings.classGates);
  const deletion = deleting === undefined ? undefined : no("Deleting", deleting);
  const updates = {
    Available: allOf("Available", [deletion, ...Object.values(required), ...gates]),
    ...required,
    ControlPlaneInitialized: controlPlaneInitialized
      ? yes("Initialized")
      : no("NotInitialized", controlPlane.available.message),
    ControlPlaneMachinesReady: allMachines(controlPlaneMachines, "Ready"),
    ControlPlaneMachinesUpToDate: allMachines(controlPlaneMachines, "UpToDate"),
    WorkerMachinesReady: allMachines(workers, "Ready"),
    WorkerMachinesUpToDate: allMachines(workers, "UpToDate"),
    ...scaling(
      machines.filter((one) => controllerOf(one)?.kind !== MachinePool.kind),
      desiredControlPlane + desiredWorkers,
    ),
    ...(infra?.object && isExternallyManaged(infra.object) && { [MANAGED_ELSEWHERE]: yes("ManagedBy") }),
    ...standardConditions(findings.refusal, deleting),
  };
  const annotations = [Annotation.identity, ...(more.annotations ?? [])];
  const essentials = { ...more, annotations, finalizers: [Finalizer.cluster] };
  const stamp = { now, generation: cluster.metadata.generation };
  const conditions = withConditions(cluster.status?.conditions, updates, stamp);
  return {
    ...cluster.status,
    observedGeneration: cluster.metadata.generation,
    phase: phaseOf(cluster, infrastructureProvisioned),
    initialization: { infrastructureProvisioned, controlPlaneInitialized },
    failureDomains: infra?.object ? nonEmpty(failureDomainsOf(infra.object)) : cluster.status?.failureDomains,
    controlPlane: { ...countsOf(controlPlaneMachines), desiredReplicas: desiredControlPlane },
    workers: workerCounts(workers, desiredWorkers, findings.machinePools),
    conditions: withRecoveryCopy(conditions, cluster, essentials, stamp),
  };
}
