import { no, yes } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { Annotation, Finalizer } from "../../api/names.ts";
import { isDeleting } from "../../api/object.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../../controllers/shared/infra-status.ts";
import { awaitedMachines } from "../../controllers/shared/machine-counts.ts";
import { machinesLeftOn } from "../../reconciler/catch-up.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done } from "../../runtime/work-queue.ts";
import { holdOf, readCluster } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ExternalInfraCluster } from "./kinds/hosted-cluster.ts";

/** It calls no cloud. It stays until its machines are gone, as it says how to reach them. */
export function externalInfraController(registry: Registry): Controller<ExternalInfraCluster> {
  const kind = asInfraKind(registry.kind(ExternalInfraCluster)!);
  const report = (ctx: ReconcileContext, object: ContractObject, what: InfraReport) =>
    reportInfra(ctx, kind, object, what).then(() => done);

  async function reconcile(infra: ExternalInfraCluster, ctx: ReconcileContext) {
    const { objects } = ctx;
    const clusterName = clusterNameOf(recovered(infra));
    const pause = holdOf(infra, await readCluster(objects, infra, clusterName));
    if (pause) return report(ctx, infra, { pause });
    if (isDeleting(infra)) {
      const machines = await machinesLeftOn(ctx, recovered(infra));
      if (machines.length > 0) return report(ctx, infra, { ready: no("Deleting", awaitedMachines(machines)) });
      await objects.release(ExternalInfraCluster, infra, Finalizer.hosted);
      return done;
    }
    const claimed = await objects.patch(ExternalInfraCluster, infra, {
      metadata: {
        finalizers: withFinalizer(infra, Finalizer.hosted),
        annotations: { [Annotation.identity]: identityOf(infra) ?? newIdentity(infra) },
      },
    });
    const refusal = registry.refusalOf(claimed);
    if (refusal) return report(ctx, claimed, { ready: no("InvalidSpec", refusal), alarming: true });
    const failureDomains = nonEmpty(claimed.spec.failureDomains) ?? null;
    return report(ctx, claimed, { ready: yes("ManagedElsewhere"), fields: { failureDomains } });
  }
  return { name: "externalinfracluster", type: ExternalInfraCluster, reconcile };
}
