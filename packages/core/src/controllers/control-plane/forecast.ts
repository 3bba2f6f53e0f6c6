// The `forecast` hook of a control plane. It passes the provider the same inputs as the controller does.

import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { beside, controllerOf, isDeleting, isStored, Label, labelOf } from "../../api/meta.ts";
import type { KubeObject, Manifest } from "../../api/object.ts";
import type { Read } from "../../reconciler/read.ts";
import { isActuator } from "../../sdk/control-plane.ts";
import type { ControlPlaneContract } from "../../sdk/forecast.ts";
import type { Around, PoolForecast } from "../../sdk/hooks.ts";
import type { ControlPlane } from "../../sdk/kinds/control-plane.ts";
import { forecastRepairs } from "../health-check/forecast.ts";
import { updatesOf } from "../shared/template.ts";
import { controlPlaneDomains, inPlaceOf } from "./machines.ts";

/** The cluster's workers, with the version that their deployment will give them. */
async function upgradedWorkers(machines: readonly Machine[], read: Read): Promise<Machine[]> {
  const upgraded = async (machine: Machine) => {
    const name = labelOf(machine, Label.deploymentName);
    const deployment = name === undefined ? undefined : await read.get(MachineDeployment, beside(machine, name));
    return { ...machine, spec: { ...machine.spec, version: (deployment?.spec.template ?? machine).spec.version } };
  };
  return Promise.all(machines.map(upgraded));
}

export async function forecastControlPlane(
  contract: ControlPlaneContract,
  object: ControlPlane,
  read: Read,
  { before, cluster }: Around<ControlPlane>,
): Promise<PoolForecast> {
  const all = await read.list(Machine, cluster.metadata);
  // A Machine that has lost its labels is still its owner's.
  const isMember = (machine: Machine) => isControlPlane(machine) || controllerOf(machine)?.kind === object.kind;
  const machines = all.filter((machine) => isMember(machine) && isStored(machine));
  const workers = all.filter((machine) => !isMember(machine));
  const { changes, ...forecast } = await contract.forecast({
    controlPlane: object as ControlPlane & Manifest,
    machines,
    workers: await upgradedWorkers(workers, read),
    failureDomains: controlPlaneDomains(cluster),
    repairs: await forecastRepairs(read, cluster.metadata),
    replicasBefore: before?.spec.replicas,
    read: (kind, name) => read.get<KubeObject & Manifest>(kind, beside(cluster, name)),
    now: read.now(),
  });
  const living = machines.filter((machine) => !isDeleting(machine));
  if (!isActuator(contract)) return { ...forecast, changes, current: living.length };
  const leaving = changes.filter(({ action }) => action !== "update");
  const staying = living.filter(({ metadata }) => !leaving.some((change) => change.machines.includes(metadata.name)));
  const updates = updatesOf(staying, inPlaceOf(object, cluster.metadata.name), "spec.machineTemplate");
  return { ...forecast, changes: [...leaving, ...updates], current: living.length };
}
