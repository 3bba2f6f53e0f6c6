import { no, yes } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../../controllers/shared/infra-status.ts";
import { awaitedMachines } from "../../controllers/shared/machine-counts.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { claimIdentity } from "../../reconciler/identity.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ExternalInfraCluster } from "./kinds/hosted-cluster.ts";
import { HOSTED_FINALIZER, HostedLabel } from "./names.ts";

/**
 * Calls no cloud. The finalizer keeps the object until its Machines are gone, since their deletion needs its settings.
 */
export function externalInfraController(registry: KindRegistry) {
  const essentials = { labels: [HostedLabel.hostedCluster], finalizers: [HOSTED_FINALIZER] };
  const kind = { ...asInfraKind(registry.kind(ExternalInfraCluster)!), essentials };
  const report = (ctx: ReconcileContext, object: ContractObject, what: InfraReport) =>
    reportInfra(ctx, kind, object, what).then(() => done);

  return defineController<ExternalInfraCluster>({
    name: "externalinfracluster",
    for: ExternalInfraCluster,
    pause: (infra, pause, ctx) => report(ctx, infra, { pause }),
    finalizer: HOSTED_FINALIZER,
    claim: claimIdentity,

    reconcile(infra, ctx) {
      const refusal = registry.refusalOf(infra);
      if (refusal) return report(ctx, infra, { ready: no("InvalidSpec", refusal), alarming: true });
      const failureDomains = nonEmpty(infra.spec.failureDomains) ?? null;
      return report(ctx, infra, { ready: yes("ManagedElsewhere"), fields: { failureDomains } });
    },

    async finalize(infra, ctx) {
      const message = awaitedMachines(await ctx.listConfirmed(Machine));
      if (!message) return done;
      await report(ctx, infra, { ready: no("Deleting", message) });
      return waiting("Deleting", message);
    },
  });
}
