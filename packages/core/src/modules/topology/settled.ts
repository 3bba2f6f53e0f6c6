// Tells when the controllers have carried out what a class has written.

import { isTrue } from "../../api/conditions.ts";
import { equal, valueAt } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { readInfraPool, rolloutOf } from "../../controllers/machine-pool/revision.ts";
import { isAvailable } from "../../controllers/shared/machine-counts.ts";
import { outdatedBy, setFacts } from "../../controllers/shared/template.ts";
import { byController } from "../../reconciler/ownership.ts";
import type { Read } from "../../reconciler/read.ts";
import { isUnseen, type Reporting } from "../../reconciler/status.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

/** A foreign control plane need not report `observedGeneration`. */
export const isBehind = (object: Reporting) => object.status?.observedGeneration !== undefined && isUnseen(object);

function isControlPlaneSettled(controlPlane: Reporting): boolean {
  const counts = ["replicas", "upToDateReplicas", "updatedReplicas", "readyReplicas"].map((field) =>
    valueAt(controlPlane, ["status", field]),
  );
  const desired = valueAt(controlPlane, ["spec", "replicas"]) ?? counts[0];
  return (
    !isBehind(controlPlane) &&
    !isTrue(controlPlane, "RollingOut") &&
    counts.every((count) => equal(count ?? desired, desired))
  );
}

export const isRolling = async (read: Read, pool: MachinePool, registry: KindRegistry) =>
  rolloutOf(pool, await readInfraPool(read, pool), registry) !== undefined;

/** Whether every Machine is up to date and available. A pool's own counts lag behind an edit, so its sets are read. */
export async function isRolledOut(
  read: Read,
  cluster: Cluster,
  written: readonly Reporting[],
  registry: KindRegistry,
): Promise<boolean> {
  const setsOf = byController(await read.list(MachineSet, cluster.metadata));
  const machinesOf = byController(await read.list(Machine, cluster.metadata));
  const isPoolSettled = (pool: MachineDeployment) => {
    const members = setsOf(pool.metadata.uid).flatMap((set) =>
      machinesOf(set.metadata.uid).map((machine) => ({ set, machine })),
    );
    const isCurrent = (set: MachineSet) => outdatedBy(setFacts(set), pool.spec, read.now()).length === 0;
    return (
      members.length === desiredReplicas(pool) &&
      members.every(({ set, machine }) => isCurrent(set) && isAvailable(machine))
    );
  };
  for (const pool of written.filter(({ kind }) => kind === MachinePool.kind) as MachinePool[])
    if (isUnseen(pool) || !isTrue(pool, "Available") || (await isRolling(read, pool, registry))) return false;
  return written.every((object) => {
    if (object.kind === MachineDeployment.kind) return isPoolSettled(object as MachineDeployment);
    return object.kind !== cluster.spec.controlPlaneRef?.kind || isControlPlaneSettled(object);
  });
}
