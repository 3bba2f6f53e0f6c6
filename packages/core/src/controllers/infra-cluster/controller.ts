// Reconciles InfraClusters with a provider's cluster actuator.

import { conditionOf, no, unknown } from "../../api/conditions.ts";
import { type ContractObject, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { infrastructureFinalizer, isDeleting } from "../../api/meta.ts";
import { refusalOf } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { ClusterActuator, ClusterDriver } from "../../sdk/cluster.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { RESTING_POLL_MS, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import { hasLostManagedBy, MANAGED_BY_REMOVED } from "./managed-by.ts";
import { InfraClusterReconciler } from "./reconciler.ts";

const TIMEOUT_MS = 300_000;
const DRIFT_CHECK_MS = 600_000;

interface State {
  /** When `build` last ran on the unprovisioned cluster. After a restart, it is assumed to have just run. */
  buildingAt: number;
  times: RecordedTimes;
  waiting?: { message: string | undefined; since: number };
}

type Context = ControllerContext<ContractObject, State>;

/** Includes the status, so that a stripped status is rewritten at once. */
const inputsOf = ({ metadata, status }: ContractObject) => [metadata.generation, status?.conditions?.length];

/** Polls less often the longer one wait lasts, since each poll makes many cloud calls. */
function nextPollMs({ state, clock }: Context, { ready }: InfraReport, driver: ClusterDriver): number {
  if (state.waiting?.message !== ready?.message) state.waiting = { message: ready?.message, since: clock.now() };
  if (ready?.status === "True") return DRIFT_CHECK_MS * (0.9 + Math.random() / 10);
  const waitedMs = clock.now() - (state.waiting?.since ?? clock.now());
  return Math.max(driver.pollMs, Math.min(waitedMs / 5, RESTING_POLL_MS));
}

export function infraClusterController(actuator: ClusterActuator, host: ProviderEnvironment) {
  const { kind } = actuator;
  const type = { ...asInfraKind(kind), recordedFields: ["controlPlaneEndpoint", ...(actuator.recordedFields ?? [])] };
  const report = (object: ContractObject, ctx: ReconcileContext, what: InfraReport, outcome = done) =>
    reportInfra(ctx, type, ctx.objects.lastWritten(object), what).then(() => outcome);

  /** Returns `done` only when a deletion is complete. */
  function pollCloud(object: ContractObject, ctx: Context): Promise<Outcome> {
    const { objects, log, clock, cluster, state } = ctx;
    const work = async (signal: AbortSignal) => {
      const identity = identityOf(object) ?? newIdentity(object);
      const driver = await actuator.connect({ host, identity, object, cluster, objects, log, signal });
      const reconciler = new InfraClusterReconciler({ ctx, kind, type, object, identity, driver, times: state.times });
      const ready = reconciler.accountMismatch();
      if (ready) return report(object, ctx, { ready, alarming: true }, wait(RESTING_POLL_MS));
      const found = isDeleting(object)
        ? await reconciler.tearDown(state.buildingAt)
        : await reconciler.build().finally(() => isProvisioned(object) || (state.buildingAt = clock.now()));
      return found ? report(object, ctx, found, wait(nextPollMs(ctx, found, driver))) : done;
    };
    async function onFailure(error: unknown, failures: number): Promise<number> {
      const failure = asProviderError(error);
      await report(object, ctx, { ready: unknown(failure.reason, failure.message), alarming: true });
      // Jitter keeps clusters that were throttled together from retrying together.
      return retryPeriod(failure, failures) * (0.75 + Math.random() / 2);
    }
    return ctx.poll(inputsOf, work, { timeoutMs: TIMEOUT_MS, onFailure });
  }

  /** An external controller owns the status, so this removes only our own report of a lost annotation. */
  async function clearOwnReport(object: ContractObject, ctx: Context): Promise<Outcome> {
    if (conditionOf(object, "Ready")?.reason !== MANAGED_BY_REMOVED.reason) return done;
    const conditions = object.status?.conditions?.filter((one) => one.type !== "Ready" && one.type !== "Paused");
    await ctx.setStatus({ ...object.status, conditions: nonEmpty(conditions) });
    return done;
  }

  return defineController<ContractObject, State>({
    name: kind.kind.toLowerCase(),
    for: type,
    pause: async (object, pause, ctx) => (isExternallyManaged(object) ? done : report(object, ctx, { pause })),
    finalizer: infrastructureFinalizer(kind.kind),
    addFinalizer: "manual",
    state: (object, { clock }) => ({
      buildingAt: isProvisioned(object) ? -Infinity : clock.now(),
      times: new RecordedTimes(clock),
    }),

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
      if (length === 0) return pollCloud(object, ctx);
      const blocked = waiting("Deleting", `Waiting for ${count(length, "Machine")} to go`);
      return report(object, ctx, { ready: no(blocked.reason, blocked.message) }).then(() => blocked);
    },
  });
}
