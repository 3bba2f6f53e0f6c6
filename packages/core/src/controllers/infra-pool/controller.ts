// Reconciles InfraMachinePools with a provider's pool actuator.

import { unknown, flag, no, yes } from "../../api/conditions.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { digest, nonEmpty } from "../../api/json.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { infrastructureFinalizer, isDeleting } from "../../api/meta.ts";
import { validateSpec } from "../../api/validate.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { DesiredPool, PoolActuator, PoolContext, PoolProgress } from "../../sdk/pool.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { readInfraCluster } from "../infra-machine/owners.ts";
import { pausedByPool, readOwningPool } from "../machine-pool/owner.ts";
import { APPLIED, limitsOf, sizeRefusal } from "../machine-pool/revision.ts";
import {
  type Built,
  pollResources,
  type ResourceContext,
  resourceState,
  type ResourceState,
} from "../resources/polling.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { launchRecordOf } from "../shared/launch-record.ts";
import { RESTING_POLL_MS } from "../shared/polling.ts";
import { desiredOf } from "./desired.ts";

function reportOf({ group, waitingFor, status }: PoolProgress, { template, replicas }: DesiredPool): Built {
  if (!group) return { ready: no("Provisioning", `Waiting for ${waitingFor}`), fields: status };
  const { instances, rollout, shortage } = group;
  return {
    ready: yes("Provisioned"),
    fields: { ...status, replicas: instances.length },
    conditions: {
      ...(template && { [APPLIED]: yes(APPLIED, template.revision) }),
      RollingOut: flag("RollingOut", rollout !== undefined, rollout),
      LaunchFailing: shortage === undefined ? undefined : yes("LaunchFailing", shortage),
    },
    changing: rollout ?? (instances.length === group.replicas ? undefined : `${instances.length} of ${replicas}`),
  };
}

export function infraPoolController(actuator: PoolActuator, registry: KindRegistry, host: ProviderEnvironment) {
  const { kind } = actuator;
  const type = { ...asInfraKind(kind), recordedFields: ["providerID"] };
  const report = (object: ContractObject, ctx: ReconcileContext, what: InfraReport) =>
    reportInfra(ctx, type, object, what).then(() => done);

  async function connector(object: ContractObject, ctx: ResourceContext) {
    const { objects, log, cluster } = ctx;
    const infraCluster = registry.providerView(cluster && (await readInfraCluster(ctx, cluster)));
    const around: Omit<PoolContext, "identity" | "signal"> = {
      host,
      object,
      objects,
      log,
      cluster,
      infraCluster,
      recorded: launchRecordOf(object)?.location,
    };
    const connect = async (identity: string, signal: AbortSignal) => {
      const driver = await actuator.connect({ ...around, identity, signal });
      return Object.assign(driver, { recordsCreates: true });
    };
    return { infraCluster, resources: { type, restingMs: RESTING_POLL_MS, connect } };
  }

  function obstacleOf(
    object: ContractObject,
    pool: MachinePool,
    { cluster }: ResourceContext,
    infraCluster?: ContractObject,
  ) {
    const size = sizeRefusal(pool, limitsOf(actuator, object));
    const refusal =
      registry.refusalOf(object) ??
      registry.refusalOf(pool) ??
      (size && `MachinePool ${pool.metadata.name}: spec.replicas ${size}`);
    if (refusal) return no("InvalidSpec", refusal);
    const isBuilt =
      cluster?.identity && infraCluster && (cluster.infrastructureProvisioned || isProvisioned(infraCluster));
    return isBuilt ? undefined : no("WaitingForClusterInfrastructure", "Waiting for the cluster's infrastructure");
  }

  return defineController<ContractObject, ResourceState>({
    name: kind.kind.toLowerCase(),
    for: type,
    pause: (object, pause, ctx) => report(object, ctx, { pause }),
    pausedBy: pausedByPool,
    finalizer: infrastructureFinalizer(kind.kind),
    addFinalizer: "manual",
    state: resourceState,

    async reconcile(object, ctx) {
      const { objects, cluster } = ctx;
      const pool = await readOwningPool(ctx, object);
      if (!pool)
        return report(object, ctx, { ready: unknown("WaitingForMachinePool", "No MachinePool owns this yet") });
      if (isDeleting(pool) || cluster?.deleting) return done;
      const { infraCluster, resources } = await connector(object, ctx);
      const obstacle = obstacleOf(object, pool, ctx, infraCluster);
      if (obstacle) return report(object, ctx, { ready: obstacle, alarming: obstacle.reason === "InvalidSpec" });
      const { desired, lacking } = await desiredOf(ctx, pool, actuator, object);
      if (lacking && !object.spec?.providerID) return report(object, ctx, { ready: lacking });

      return pollResources(ctx, object, {
        ...resources,
        inputs: digest([desired, infraCluster?.metadata.generation, infraCluster?.status], 16),
        async build(driver, reconciler) {
          const spec = validateSpec(kind, object).value;
          const progress = await reconciler.build((creates) => driver.ensure(spec, desired, creates));
          const { providerID, instances, replicas } = progress.group ?? {};
          const providerIDList = instances && (nonEmpty(instances.toSorted()) ?? null);
          await objects.patch(type, objects.lastWritten(object), { spec: { providerID, providerIDList } });
          if (desired.autoscaled) await objects.patch(MachinePool, pool, { spec: { replicas } });
          return reportOf(progress, desired);
        },
      });
    },

    async finalize(object, ctx) {
      const { resources } = await connector(object, ctx);
      return pollResources(ctx, object, resources);
    },
  });
}
