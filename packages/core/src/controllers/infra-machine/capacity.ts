// Publishes what a template's machines would offer, which cluster-autoscaler needs to grow an empty pool.

import type { ContractObject } from "../../api/contract.ts";
import { valueAt } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { keyOf, type KubeObject, type ResourceType } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { standInFor } from "../../modules/hosted/provider-view.ts";
import { readReferenced } from "../../reconciler/references.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { Controller } from "../../runtime/controller.ts";
import { done, wait } from "../../runtime/work-queue.ts";
import { type ProviderEnvironment, pauseOf, readCluster } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { Provider } from "../../sdk/provider.ts";
import type { Registry } from "../../sdk/registry.ts";
import { isStoreError } from "../../store/errors.ts";
import { RESTING_POLL_MS } from "../shared/polling.ts";

type Template = KubeObject & { status?: object };

const TIMEOUT_MS = 10_000;

/** None, for a provider without a template kind or without an answer. */
export function capacityControllers(
  { machine: actuator, kinds }: Provider,
  registry: Registry,
  host: ProviderEnvironment,
): Controller<Template>[] {
  const kind = kinds.find((candidate) => candidate.kind === `${actuator?.kind.kind}Template`);
  const ask = actuator?.capacity?.bind(actuator);
  if (!kind || !ask) return [];
  const type = kind as Kind & ResourceType<Template>;
  /** The UID and generation that each template's status was made for. */
  const answered = new Map<string, string>();

  const reconcile: Controller<Template>["reconcile"] = async (template, ctx) => {
    const { objects, clock, log } = ctx;
    const [key, version] = [keyOf(template.metadata), `${template.metadata.uid}/${template.metadata.generation}`];
    if (answered.get(key) === version || refusalOf(kind, template)) return done;
    const cluster = await readCluster(objects, template, clusterNameOf(template));
    const infraCluster = standInFor(
      registry,
      await readReferenced<ContractObject>(ctx, template, cluster?.spec.infrastructureRef),
    );
    if (!infraCluster || cluster?.deleting || pauseOf(template, cluster)) return done;

    try {
      const spec = valueAt(validateSpec(kind, template).value, ["template", "spec"]);
      const { resources, architecture } = await withTimeout(clock, TIMEOUT_MS, ctx.signal, (signal) =>
        ask(spec, { host, log, signal, objects, cluster, infraCluster }),
      );
      const nodeInfo = architecture && { architecture, operatingSystem: "linux" };
      await objects.setStatus<Template>(type, template, { ...template.status, capacity: resources, nodeInfo });
      answered.set(key, version);
      return done;
    } catch (error) {
      if (isStoreError(error)) throw error;
      log.warn({}, `cannot tell the capacity, which only scaling from zero needs: ${asProviderError(error).message}`);
      return wait(10 * RESTING_POLL_MS);
    }
  };
  return [{ name: kind.kind.toLowerCase(), type, reconcile, forget: (key) => void answered.delete(key) }];
}
