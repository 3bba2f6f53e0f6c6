// Decides when the cloud is asked about an InfraCluster or an InfraMachinePool, and reports the result.

import { unknown } from "../../api/conditions.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { isDeleting } from "../../api/meta.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import { asProviderError } from "../../sdk/errors.ts";
import { type InfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { RESTING_POLL_MS, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import { type ResourceDriver, ResourceReconciler } from "./reconciler.ts";

const TIMEOUT_MS = 300_000;

export interface ResourceState {
  /** When `build` last ran on the unprovisioned object. After a restart, it is assumed to have just run. */
  buildingAt: number;
  times: RecordedTimes;
  waiting?: { message: string | undefined; since: number };
}

export type ResourceContext = ControllerContext<ContractObject, ResourceState>;

export const resourceState = (object: ContractObject, { clock }: ReconcileContext): ResourceState => ({
  buildingAt: isProvisioned(object) ? -Infinity : clock.now(),
  times: new RecordedTimes(clock),
});

export interface Built extends InfraReport {
  /** What is still changing although the object is ready. */
  changing?: string;
}

interface Resources<Driver> {
  type: InfraKind;
  /** A change to these, or to the object's spec, makes a poll due at once. */
  inputs?: unknown;
  /** How often to poll while nothing is changing. */
  restingMs: number;
  connect(identity: string, signal: AbortSignal): Promise<Driver>;
  /** Not needed for an object that is being deleted. */
  build?(driver: Driver, reconciler: ResourceReconciler): Promise<Built>;
}

/** Polls less often the longer one wait lasts, since each poll makes many cloud calls. */
function nextPollMs({ state, clock }: ResourceContext, { ready, changing }: Built, pollMs: number, restingMs: number) {
  const message = changing ?? ready?.message;
  if (state.waiting?.message !== message) state.waiting = { message, since: clock.now() };
  if (ready?.status === "True" && !changing) return restingMs * (0.9 + Math.random() / 10);
  const waitedMs = clock.now() - (state.waiting?.since ?? clock.now());
  return Math.max(pollMs, Math.min(waitedMs / 5, RESTING_POLL_MS));
}

/** Builds or deletes the object's resources. Returns `done` only when a deletion is complete. */
export function pollResources<Driver extends ResourceDriver>(
  ctx: ResourceContext,
  object: ContractObject,
  resources: Resources<Driver>,
): Promise<Outcome> {
  const { objects, clock, state } = ctx;
  const { type, inputs, restingMs } = resources;
  const report = (what: InfraReport) => reportInfra(ctx, type, objects.lastWritten(object), what);

  async function work(signal: AbortSignal): Promise<Outcome> {
    const identity = identityOf(object) ?? newIdentity(object);
    const driver = await resources.connect(identity, signal);
    const reconciler = new ResourceReconciler({ ctx, type, object, identity, driver, times: state.times });
    const ready = reconciler.accountMismatch();
    if (ready) return report({ ready, alarming: true }).then(() => wait(RESTING_POLL_MS));
    const found = isDeleting(object)
      ? await reconciler.tearDown(state.buildingAt)
      : await resources
          .build?.(driver, reconciler)
          .finally(() => isProvisioned(object) || (state.buildingAt = clock.now()));
    if (!found) return done;
    const next = wait(nextPollMs(ctx, found, driver.pollMs, restingMs));
    return report(found).then(() => next);
  }

  async function onFailure(error: unknown, failures: number): Promise<number> {
    const failure = asProviderError(error);
    await report({ ready: unknown(failure.reason, failure.message), alarming: true });
    // Jitter keeps objects that were throttled together from retrying together.
    return retryPeriod(failure, failures) * (0.75 + Math.random() / 2);
  }

  // The status counts, so that one that was stripped is rewritten at once.
  const inputsOf = ({ metadata, status }: ContractObject) => [metadata.generation, status?.conditions?.length, inputs];
  return ctx.poll(inputsOf, work, { timeoutMs: TIMEOUT_MS, onFailure });
}
