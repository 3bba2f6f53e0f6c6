// Reconciles InfraClusters with a provider's cluster actuator.

import { conditionOf, no, yes } from "../../api/conditions.ts";
import { type ContractObject, endpointOf, failureDomainsOf, isExternallyManaged } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { infrastructureFinalizer } from "../../api/meta.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import type { ClusterActuator, ClusterProgress } from "../../sdk/cluster.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { pollResources, type ResourceContext, type ResourceState, resourceState } from "../resources/polling.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { hasLostManagedBy, MANAGED_BY_REMOVED } from "./managed-by.ts";

const DRIFT_CHECK_MS = 600_000;

function reportOf(kind: Kind, object: ContractObject, progress: ClusterProgress): InfraReport {
  const { waitingFor, failureDomains = [] } = progress;
  // A merge patch drops only the keys that it names.
  const byName = {
    ...Object.fromEntries(failureDomainsOf(object).map(({ name }) => [name, null])),
    ...Object.fromEntries(failureDomains.map(({ name, ...domain }) => [name, domain])),
  };
  const domains = nonEmpty(failureDomains) && (kind.contract === "v1beta1" ? byName : failureDomains);
  return {
    ready: waitingFor ? no("Provisioning", `Waiting for ${waitingFor}`) : yes("Provisioned"),
    fields: { ...progress.status, failureDomains: domains },
  };
}

export function infraClusterController(actuator: ClusterActuator, host: ProviderEnvironment) {
  const { kind } = actuator;
  const type = { ...asInfraKind(kind), recordedFields: ["controlPlaneEndpoint", ...(actuator.recordedFields ?? [])] };
  const report = (object: ContractObject, ctx: ReconcileContext, what: InfraReport) =>
    reportInfra(ctx, type, ctx.objects.lastWritten(object), what).then(() => done);

  function pollCloud(object: ContractObject, ctx: ResourceContext): Promise<Outcome> {
    const { objects, log, cluster } = ctx;
    return pollResources(ctx, object, {
      type,
      restingMs: DRIFT_CHECK_MS,
      connect: (identity, signal) => actuator.connect({ host, identity, object, cluster, objects, log, signal }),
      async build(driver, reconciler) {
        const progress = await reconciler.build((creates) => driver.ensure(validateSpec(kind, object).value, creates));
        const spec = { ...progress.spec, controlPlaneEndpoint: endpointOf(object) ?? progress.endpoint };
        return reportOf(kind, await objects.patch(type, objects.lastWritten(object), { spec }), progress);
      },
    });
  }

  /** An external controller owns the status, so this removes only our own report of a lost annotation. */
  async function clearOwnReport(object: ContractObject, ctx: ResourceContext): Promise<Outcome> {
    if (conditionOf(object, "Ready")?.reason !== MANAGED_BY_REMOVED.reason) return done;
    const conditions = object.status?.conditions?.filter((one) => one.type !== "Ready" && one.type !== "Paused");
    await ctx.setStatus({ ...object.status, conditions: nonEmpty(conditions) });
    return done;
  }

  return defineController<ContractObject, ResourceState>({
    name: kind.kind.toLowerCase(),
    for: type,
    pause: async (object, pause, ctx) => (isExternallyManaged(object) ? done : report(object, ctx, { pause })),
    finalizer: infrastructureFinalizer(kind.kind),
    addFinalizer: "manual",
    state: resourceState,

    async reconcile(object, ctx) {
      const { cluster } = ctx;
      if (isExternallyManaged(object)) return clearOwnReport(object, ctx);
      if (!cluster?.identity || cluster.spec.infrastructureRef?.name !== object.metadata.name) return done;
      if (await hasLostManagedBy(ctx.objects, cluster, object))
        return report(object, ctx, { ready: MANAGED_BY_REMOVED, alarming: true });
      const refusal = refusalOf(kind, object);
      if (refusal) return report(object, ctx, { ready: no("InvalidSpec", refusal), alarming: true });
      return pollCloud(object, ctx);
    },

    async finalize(object, ctx) {
      if (isExternallyManaged(object)) return done;
      const { length } = await ctx.listConfirmed(Machine);
      const pools = length === 0 && (await ctx.types.resolve(MachinePool)) ? await ctx.listConfirmed(MachinePool) : [];
      if (length + pools.length === 0) return pollCloud(object, ctx);
      const left = length > 0 ? count(length, "Machine") : count(pools.length, "MachinePool");
      const blocked = waiting("Deleting", `Waiting for ${left} to go`);
      return report(object, ctx, { ready: no(blocked.reason, blocked.message) }).then(() => blocked);
    },
  });
}
