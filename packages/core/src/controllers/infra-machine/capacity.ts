// Publishes what a template's machines would offer, which cluster-autoscaler needs to grow an empty pool.

import type { ContractObject } from "../../api/contract.ts";
import { valueAt } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { readReferenced } from "../../reconciler/read.ts";
import { withTimeout } from "../../runtime/clock.ts";
import { done, wait } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { KindRegistry, Provider } from "../../sdk/provider.ts";
import { isStoreError } from "../../store/errors.ts";
import { RESTING_POLL_MS } from "../shared/polling.ts";

type Template = KubeObject & { status?: object };

const TIMEOUT_MS = 10_000;

/** Undefined for a provider without a template kind or without an answer. */
export function capacityController({ machine, kinds }: Provider, registry: KindRegistry, host: ProviderEnvironment) {
  const kind = kinds.find((candidate) => candidate.kind === `${machine?.kind.kind}Template`);
  const ask = machine?.capacity?.bind(machine);
  if (!kind || !ask) return undefined;
  return defineController<Template, { answeredGeneration?: number }>({
    name: kind.kind.toLowerCase(),
    for: kind as Kind & ResourceType<Template>,
    pause: "skip",
    state: () => ({}),
    async reconcile(template, ctx) {
      const { objects, clock, log, cluster, state } = ctx;
      const { generation = 0 } = template.metadata;
      if (state.answeredGeneration === generation || cluster?.deleting || refusalOf(kind, template)) return done;
      const infra = await readReferenced<ContractObject>(ctx, template, cluster?.spec.infrastructureRef);
      const infraCluster = registry.providerView(infra);
      if (!infraCluster) return done;
      try {
        const spec = valueAt(validateSpec(kind, template).value, ["template", "spec"]);
        const { resources, architecture } = await withTimeout(clock, TIMEOUT_MS, ctx.signal, (signal) =>
          ask(spec, { host, log, signal, objects, cluster, infraCluster }),
        );
        const nodeInfo = architecture && { architecture, operatingSystem: "linux" };
        await ctx.setStatus({ ...template.status, capacity: resources, nodeInfo });
        state.answeredGeneration = generation;
        return done;
      } catch (error) {
        if (isStoreError(error)) throw error;
        log.warn({}, `cannot tell the capacity, which only scaling from zero needs: ${asProviderError(error).message}`);
        return wait(10 * RESTING_POLL_MS);
      }
    },
  });
}
