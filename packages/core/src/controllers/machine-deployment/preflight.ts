// What the preflight checks mean for a plan: which sets stay held, and which only wait for the control plane.

import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { beside, Label, labelOf } from "../../api/meta.ts";
import type { Read } from "../../reconciler/read.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import {
  bootstrapTemplateOf,
  type ControlPlaneFacts,
  isTooOld,
  preflightFailure,
  readControlPlane,
} from "../machine-set/preflight.ts";
import { rolloutHeldUntil } from "./rollout.ts";

type Pool = MachineSet | MachineDeployment;

/** The control plane once it has done all that it can. */
async function finished(present: ControlPlaneFacts, read: Read): Promise<ControlPlaneFacts> {
  const { title, version, deferred } = present;
  if (!deferred) return version ? { title, version } : present;
  const catchesUp = async (worker: Machine) => {
    const name = labelOf(worker, Label.deploymentName);
    const owner = name && (await read.get(MachineDeployment, beside(worker, name)));
    if (!owner || rolloutHeldUntil(owner) || isTooOld(owner.spec.template.spec.version, deferred.version)) return false;
    return !preflightFailure(present, owner, await bootstrapTemplateOf(read, owner));
  };
  const begins = (await Promise.all(deferred.workers.map(catchesUp))).every(Boolean);
  return begins ? { title, version: deferred.version } : present;
}

/** Returns the failures now and in the end, for any of `pools` or a set that is made from one. */
export async function forecastPreflight(pools: readonly Pool[], read: Read, cluster: Cluster, registry: KindRegistry) {
  const present = await readControlPlane(read, cluster.metadata, cluster.spec.controlPlaneRef, registry);
  const final = present && (await finished(present, read));
  const templates = await Promise.all(pools.map((pool) => bootstrapTemplateOf(read, pool)));
  return (pool: Pool) => {
    const { kind, name } = pool.spec.template.spec.bootstrap.configRef ?? {};
    const template = templates.find((one) => one?.kind === kind && one?.metadata.name === name);
    return { now: preflightFailure(present, pool, template), later: preflightFailure(final, pool, template) };
  };
}
