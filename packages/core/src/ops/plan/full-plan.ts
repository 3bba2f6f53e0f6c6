// All that applying manifests would do: to objects, to infrastructure and to machines. It writes nothing.

import { InputError } from "../../api/errors.ts";
import { equal } from "../../api/json.ts";
import { typeOf } from "../../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import type { Read } from "../../reconciler/read.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { listAfter } from "../apply/hook-problems.ts";
import { findLeftovers } from "../apply/leftovers.ts";
import type { Prepared } from "../apply/prepare.ts";
import { machinesOf, readStore } from "../read.ts";
import { bootstrapNotes, editsOf, type ObjectEdit } from "./edits.ts";
import { expandChanges } from "./expansion.ts";
import { type InfrastructureOptions, type InfrastructurePlan, planInfrastructure } from "./infrastructure.ts";
import { type Plan, planMachines, type PoolPlan, totalsOf } from "./plan.ts";

export interface FullPlan extends Plan {
  edits: ObjectEdit[];
  infrastructure: InfrastructurePlan[];
  /** What an earlier `up` applied to the input's clusters, and the input no longer holds. */
  leftovers: (GroupKind & ObjectRef)[];
}

export interface FullPlanOptions extends InfrastructureOptions {
  objects?: boolean;
  /** The leftovers are to be deleted. */
  prune?: boolean;
  /** The input is not meant to hold all of its clusters' objects, so none is a leftover. */
  partial?: boolean;
}

async function prunedPool(object: KubeObject, read: Read, registry: KindRegistry): Promise<PoolPlan[]> {
  const machines = await machinesOf(read, registry, object);
  const { namespace, name } = object.metadata;
  const cluster = registry.clusterOf(object)?.ref.name ?? "";
  const changes = [{ action: "delete" as const, machines, causes: [] }];
  const notes = ["it is no longer in the input, and is deleted once the rest is applied"];
  return machines.length > 0
    ? [
        {
          cluster,
          kind: object.kind,
          namespace,
          name,
          current: machines.length,
          create: 0,
          peak: machines.length,
          changes,
          notes,
        },
      ]
    : [];
}

export async function planInFull(prepared: Prepared, options: FullPlanOptions): Promise<FullPlan> {
  const { store, registry, clock, prune } = options;
  if (prune && !prepared.changes.some(({ hooks }) => hooks?.role === "cluster"))
    throw new InputError("--prune needs the Cluster in the input, together with all of its objects that are to stay");
  const stored = readStore(store, registry, clock);
  const list = listAfter(prepared.changes, store);
  const expansion = await expandChanges(stored, registry, prepared);
  const plan = await planMachines(prepared, expansion, options);
  const leftovers = options.partial ? [] : await findLeftovers(prepared, registry, list);

  const going = prune ? leftovers : [];
  const prunedPools = (await Promise.all(going.map((one) => prunedPool(one, stored, registry)))).flat();
  const isPruned = (pool: PoolPlan) =>
    prunedPools.some(({ kind, namespace, name }) =>
      equal([kind, namespace, name], [pool.kind, pool.namespace, pool.name]),
    );
  const pools = [...plan.pools.filter((pool) => !isPruned(pool)), ...prunedPools];
  const named = ({ kind, metadata: { namespace, name } }: KubeObject) => ({ kind, namespace, name });
  const staying = someOf(
    leftovers.map(({ kind, metadata }) => `${kind} ${metadata.name}`),
    10,
  );
  return {
    ...plan,
    totals: totalsOf(pools),
    pools,
    notes: [
      ...plan.notes,
      ...(await bootstrapNotes(prepared.changes, registry, list)),
      ...(staying && !prune
        ? [`an earlier up applied ${staying}, which the input no longer holds. Without --prune, that stays`]
        : []),
    ],
    edits: [
      ...(await editsOf(prepared.changes, expansion.overlay, registry)),
      ...going.map((one) => ({ ...named(one), action: "delete" as const, fields: [] })),
    ],
    infrastructure: await planInfrastructure(expansion.overlay, prepared, options),
    leftovers: leftovers.map((one) => ({ ...named(one), group: typeOf(one).group })),
  };
}
