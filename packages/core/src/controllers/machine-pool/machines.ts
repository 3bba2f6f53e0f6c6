// Gives a Machine to each InfraMachine of a pool whose provider makes those. The provider also deletes them.

import type { ContractObject } from "../../api/contract.ts";
import { mergePatchBetween } from "../../api/json.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { beside, controlledBy, isDeleting, Label, nameAsLabel, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { withOwner } from "../../reconciler/ownership.ts";
import { kindOf, type KindOf, typeOfReferenced } from "../../reconciler/read.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { propagate, propagateNew } from "../shared/propagation.ts";
import { inPlaceFields } from "../shared/template.ts";

export async function ensureMachines(ctx: ControllerContext<MachinePool>, pool: MachinePool, infra: ContractObject) {
  const { clusterName, template } = pool.spec;
  const ref = { apiGroup: typeOf(infra).group, kind: infra.status?.infrastructureMachineKind ?? "", name: "" };
  const own = { [Label.clusterName]: clusterName, [Label.poolName]: nameAsLabel(pool.metadata.name) };
  const isMember = ({ metadata }: KubeObject) => matchesSelector({ matchLabels: own }, metadata.labels);
  const members = async <T extends KubeObject>(kind: KindOf<T>) =>
    (await ctx.read.list(kind, beside(pool, clusterName))).filter((one) => isMember(one));

  const metadata = { labels: { ...template.metadata?.labels, ...own }, annotations: template.metadata?.annotations };
  const machines = await members(Machine);
  await inParallel(machines, (machine) =>
    ctx.objects.patch(Machine, machine, {
      metadata: { ...propagate(machine, metadata), ownerReferences: withOwner(machine, controlledBy(pool)) },
      spec: mergePatchBetween(inPlaceFields(machine.spec), inPlaceFields(template.spec)),
    }),
  );

  const named = new Set(machines.map(({ spec }) => spec.infrastructureRef.name));
  const unnamed = (await members(kindOf(ref))).filter((one) => !isDeleting(one) && !named.has(one.metadata.name));
  await inParallel(unnamed, async ({ metadata: { name } }) => {
    // The cache may still show the InfraMachine of a Machine that has just been deleted.
    const type = await typeOfReferenced(ctx, ref);
    const live = type && (await ctx.objects.fetch(type, beside(pool, name)));
    if (!live || isDeleting(live)) return;
    await ctx.objects.create(Machine, {
      metadata: { ...beside(pool, name), ...propagateNew(metadata), ownerReferences: [controlledBy(pool)] },
      spec: {
        ...inPlaceFields(template.spec),
        clusterName,
        bootstrap: { dataSecretName: "" },
        infrastructureRef: { ...ref, name },
      },
    });
  });
}
