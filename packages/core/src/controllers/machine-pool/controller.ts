// Reconciles MachinePools through the field contract, so that the pools of Go providers work too.

import { dataSecretOf, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { Finalizer } from "../../api/meta.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { requeueAfter } from "../../reconciler/read.ts";
import { waiting } from "../../reconciler/waiting.ts";
import { done } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Workload } from "../../sdk/workload.ts";
import { awaitedMachines } from "../shared/machine-counts.ts";
import { claimPart, deletionMessageOf, type Part, readPart, removePart } from "../shared/parts.ts";
import { joining, waitingForCluster } from "../shared/pool.ts";
import { Workloads } from "../shared/workloads.ts";
import { ensureMachines } from "./machines.ts";
import { deleteRetiredNodes, labelNodes, nodesOf } from "./nodes.ts";
import { infraRefOf, rolloutOf } from "./revision.ts";
import { availabilityOf, machinePoolStatus } from "./status.ts";

type Context = ControllerContext<MachinePool>;

async function partsOf(pool: MachinePool, ctx: Context) {
  const { configRef } = pool.spec.template.spec.bootstrap;
  return {
    infra: await readPart(ctx, pool, infraRefOf(pool)),
    bootstrap: configRef && (await readPart(ctx, pool, configRef)),
  };
}

/** Undefined while the provider's list cannot be trusted, as after a write that stripped it. */
function instancesOf({ object }: Part): string[] | undefined {
  if (!object || !isProvisioned(object)) return undefined;
  const listed = object.spec?.providerIDList ?? [];
  return listed.length > 0 || !object.status?.replicas ? listed : undefined;
}

export function machinePoolController(registry: KindRegistry, workloads: Workloads) {
  const workloadOf = (ctx: Context): Workload =>
    ctx.cluster ? workloads.of(ctx, ctx.cluster) : { state: "disconnected", reason: "the Cluster is gone" };

  return defineController<MachinePool>({
    name: "machinepool",
    for: MachinePool,
    pause: "report",
    restMs: 100,
    finalizer: Finalizer.machinePool,
    owns: [Machine],
    addFinalizer: (_, { cluster }) => cluster !== undefined,
    claim: (pool, { cluster }) => ({ metadata: joining(pool, cluster), spec: { replicas: desiredReplicas(pool) } }),

    async reconcile(claimed, ctx) {
      if (!ctx.cluster || ctx.cluster.deleting) return waitingForCluster(claimed, ctx.cluster);
      const parts = await partsOf(claimed, ctx);
      const claim = (part: Part) => claimPart(ctx, claimed, claimed.spec.clusterName, part);
      const [config, infra] = [parts.bootstrap && (await claim(parts.bootstrap)).object, await claim(parts.infra)];
      const instances = instancesOf(infra);
      const pool = await ctx.objects.patch(MachinePool, claimed, {
        spec: {
          providerIDList: instances && (nonEmpty(instances) ?? null),
          template: { spec: { bootstrap: { dataSecretName: config && dataSecretOf(config) } } },
        },
      });

      if (infra.object?.status?.infrastructureMachineKind)
        return ensureMachines(ctx, pool, infra.object).then(() => done);
      const workload = workloadOf(ctx);
      if (workload.state !== "connected" || !instances) return done;
      await labelNodes(workload, pool, await nodesOf(workload, pool));
      await deleteRetiredNodes(workload, pool);
      return done;
    },

    async finalize(pool, ctx) {
      const { infra, bootstrap } = await partsOf(pool, ctx);
      for (const part of [infra, bootstrap ?? []].flat())
        if (!(await removePart(ctx, pool, part))) return waiting("Deleting", deletionMessageOf(part));
      const machines = await ctx.deleteOwned(Machine);
      if (machines.length > 0) return waiting("Deleting", awaitedMachines(machines));
      const workload = workloadOf(ctx);
      if (workload.state === "connecting") return waiting("Deleting", "Connecting to the workload cluster");
      if (workload.state === "connected" && !ctx.cluster?.deleting) await deleteRetiredNodes(workload, pool);
      return done;
    },

    async status(pool, ctx, blocked) {
      const workload = workloadOf(ctx);
      if (workload.state === "connecting") return undefined;
      const parts = await partsOf(pool, ctx);
      const nodes = workload.state === "connected" ? await nodesOf(workload, pool) : workload.reason;
      const now = ctx.clock.now();
      const later = availabilityOf(pool, typeof nodes === "string" ? [] : nodes).filter((at) => at > now);
      if (later.length > 0) requeueAfter(ctx, Math.min(...later) - now);
      const rollout = rolloutOf(pool, parts.infra.object, registry);
      return machinePoolStatus(pool, { ...parts, nodes, rollout, blocked }, ctx.clock);
    },
  });
}
