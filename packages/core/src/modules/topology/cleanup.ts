// Deletes what a class has made for a Cluster and no longer gives it.

import { uniqueBy } from "../../api/collections.ts";
import { kindOfClone } from "../../api/contract.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import {
  Annotation,
  annotationOf,
  isDeleting,
  Label,
  labelOf,
  qualifiedKind,
  titleOf,
  typeOf,
} from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { deleteInOrder } from "../../reconciler/ownership.ts";
import type { Expansion } from "./expand.ts";

type Context = ControllerContext<Cluster>;

/** The names of the templates from which a Machine may still be made. */
async function templatesInUse({ read }: Context, { metadata }: Cluster): Promise<Set<string | undefined>> {
  const pools = [...(await read.list(MachineDeployment, metadata)), ...(await read.list(MachineSet, metadata))];
  const ofPools = pools
    .map(({ spec }) => spec.template.spec)
    .flatMap((spec) => [spec.infrastructureRef.name, spec.bootstrap.configRef?.name]);
  const ofMachines = (await read.list(Machine, metadata)).flatMap((machine) =>
    [Annotation.infrastructureTemplate, Annotation.bootstrapTemplate].map((name) => annotationOf(machine, name)),
  );
  return new Set([...ofPools, ...ofMachines]);
}

export async function deleteSurplusPools(ctx: Context, { surplus }: Expansion): Promise<void> {
  for (const pool of surplus.filter((one) => !isDeleting(one))) {
    await ctx.assertCurrent();
    await deleteInOrder<KubeObject>(
      ctx.objects,
      pool.kind === MachinePool.kind ? MachinePool : MachineDeployment,
      pool,
    );
  }
}

/** Call it only when the control plane and the pools have been written as expanded, and their controllers have seen that. */
export async function deleteUnused(ctx: Context, cluster: Cluster, { objects }: Expansion): Promise<void> {
  const wanted = new Set(objects.map(({ object }) => titleOf(object)));
  const templateKinds = objects.map(({ object }) => typeOf(object)).filter(({ kind }) => kindOfClone(kind) !== kind);
  let inUse: Set<string | undefined> | undefined;
  for (const kind of [MachineHealthCheck, ...uniqueBy(templateKinds, qualifiedKind)]) {
    for (const object of await ctx.read.list<KubeObject>(kind, cluster.metadata)) {
      if (wanted.has(titleOf(object)) || labelOf(object, Label.topologyOwned) === undefined) continue;
      inUse ??= await templatesInUse(ctx, cluster);
      if (kind === MachineHealthCheck || !inUse.has(object.metadata.name))
        await ctx.objects.delete((await ctx.types.resolve(kind))!, object);
    }
  }
}
