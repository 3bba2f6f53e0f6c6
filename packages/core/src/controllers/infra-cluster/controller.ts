// Drives any cluster actuator.

import { conditionOf, no, unknown } from "../../api/conditions.ts";
import { type ContractObject, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { infrastructureFinalizer } from "../../api/names.ts";
import { hasFinalizer, isDeleting, keyOf } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { machinesLeftOn } from "../../reconciler/catch-up.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { recover, recovered } from "../../reconciler/recovery.ts";
import { type Clock, withTimeout } from "../../runtime/clock.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { ClusterActuator, ClusterDriver } from "../../sdk/cluster.ts";
import { type ClusterFacts, holdOf, type ProviderEnvironment, readCluster } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import { isStoreError } from "../../store/errors.ts";
import { asInfraKind, type InfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { wrongAccount } from "../shared/launch-record.ts";
import { RESTING_POLL_MS, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import { hasLostManagedBy, MANAGED_BY_REMOVED } from "./managed-by.ts";
import { InfraClusterReconciler } from "./reconciler.ts";

const PASS_TIMEOUT_MS = 300_000;
const DRIFT_CHECK_MS = 600_000;

interface Memory {
  /** No call before this time, unless the object's UID or generation has changed, or its status is gone. */
  quiet?: { until: number; declared: string };
  /** The last time that it was built before it was provisioned. A restart has to assume that it was just now. */
  buildingAt: number;
  times: RecordedTimes;
  failures: number;
  waiting?: { message: string | undefined; since: number };
}

const declaredOf = ({ metadata, status }: ContractObject) =>
  `${metadata.uid}/${metadata.generation}/${status?.conditions?.length}`;

/** What a turn came to, and when the next is due. There is no report once a deletion is complete. */
async function take(
  reconciler: InfraClusterReconciler,
  driver: ClusterDriver,
  memory: Memory,
  clock: Clock,
): Promise<[InfraReport | undefined, number]> {
  const { object, rightfulAccount } = reconciler;
  if (rightfulAccount)
    return [{ ready: wrongAccount(rightfulAccount, driver.account), alarming: true }, RESTING_POLL_MS];

  const report = isDeleting(object)
    ? await reconciler.tearDown(memory.buildingAt)
    : await reconciler.build().finally(() => {
        if (!isProvisioned(object)) memory.buildingAt = clock.now();
      });
  const { status, message } = report?.ready ?? {};
  if (memory.waiting?.message !== message) memory.waiting = { message, since: clock.now() };
  if (status === "True") return [report, DRIFT_CHECK_MS * (0.9 + Math.random() / 10)];
  // A turn takes many calls, so the longer that one wait lasts, the more seldom they are made.
  const waitedMs = clock.now() - (memory.waiting?.since ?? clock.now());
  return [report, Math.max(driver.pollMs, Math.min(waitedMs / 5, RESTING_POLL_MS))];
}

export class InfraClusterController implements Controller<ContractObject> {
  readonly name: string;
  readonly type: InfraKind;
  readonly #actuator: ClusterActuator;
  readonly #host: ProviderEnvironment;
  readonly #memories = new Map<string, Memory>();

  constructor(actuator: ClusterActuator, host: ProviderEnvironment) {
    this.name = actuator.kind.kind.toLowerCase();
    const recordedFields = ["controlPlaneEndpoint", ...(actuator.recordedFields ?? [])];
    this.type = { ...asInfraKind(actuator.kind), recordedFields };
    this.#actuator = actuator;
    this.#host = host;
  }

  async reconcile(stored: ContractObject, ctx: ReconcileContext): Promise<Outcome> {
    const deleting = isDeleting(stored);
    if (deleting && !hasFinalizer(stored, this.#finalizer)) return done;
    if (isExternallyManaged(stored)) return deleting ? this.#release(ctx, stored) : this.#leaveAlone(ctx, stored);

    const cluster = await readCluster(ctx.objects, stored, clusterNameOf(recovered(stored)));
    const pause = holdOf(stored, cluster);
    if (pause) return this.#rest(ctx, stored, { pause });

    const object = await recover(ctx.objects, this.type, stored);
    if (deleting) {
      const machines = await machinesLeftOn(ctx, object);
      if (machines.length > 0) {
        return this.#rest(ctx, object, {
          ready: no("Deleting", `Waiting for ${count(machines.length, "Machine")} to go`),
        });
      }
    } else {
      if (!cluster?.identity || cluster.spec.infrastructureRef?.name !== object.metadata.name) return done;
      if (await hasLostManagedBy(ctx.objects, cluster, object))
        return this.#rest(ctx, object, { ready: MANAGED_BY_REMOVED, alarming: true });
      const refusal = refusalOf(this.#actuator.kind, object);
      if (refusal) return this.#rest(ctx, object, { ready: no("InvalidSpec", refusal), alarming: true });
    }
    return this.#askCloud(ctx, object, cluster);
  }

  forget(key: string): void {
    this.#memories.delete(key);
  }

  async #askCloud(ctx: ReconcileContext, object: ContractObject, cluster: ClusterFacts | undefined): Promise<Outcome> {
    const { clock } = ctx;
    const key = keyOf(object.metadata);
    const memory = this.#memories.get(key) ?? {
      buildingAt: isProvisioned(object) ? -Infinity : clock.now(),
      times: new RecordedTimes(clock),
      failures: 0,
    };
    this.#memories.set(key, memory);
    const { quiet } = memory;
    if (quiet?.declared === declaredOf(object) && clock.now() < quiet.until) return wait(quiet.until - clock.now());

    let reconciler: InfraClusterReconciler | undefined;
    let report: InfraReport | undefined;
    let nextMs: number;
    try {
      [report, nextMs] = await withTimeout(clock, PASS_TIMEOUT_MS, ctx.signal, async (signal) => {
        const { objects, log } = ctx;
        const identity = identityOf(object) ?? newIdentity(object);
        const context = { host: this.#host, identity, object, cluster, objects, log, signal };
        const driver = await this.#actuator.connect(context);
        reconciler = new InfraClusterReconciler({
          ctx,
          kind: this.#actuator.kind,
          type: this.type,
          object,
          identity,
          driver,
          times: memory.times,
        });
        return take(reconciler, driver, memory, clock);
      });
      memory.failures = 0;
    } catch (error) {
      if (isStoreError(error) || ctx.signal.aborted) throw error;
      const failure = asProviderError(error);
      report = { ready: unknown(failure.reason, failure.message), alarming: true };
      // Clusters that were throttled together must not come back together.
      nextMs = retryPeriod(failure, ++memory.failures) * (0.75 + Math.random() / 2);
    }
    const latest = reconciler?.object ?? object;
    if (!report) return this.#release(ctx, latest);
    const written = await reportInfra(ctx, this.type, latest, report);
    memory.quiet = { until: clock.now() + nextMs, declared: declaredOf(written) };
    return wait(nextMs);
  }

  async #rest(ctx: ReconcileContext, object: ContractObject, report: InfraReport): Promise<Outcome> {
    const memory = this.#memories.get(keyOf(object.metadata));
    if (memory) memory.quiet = undefined;
    await reportInfra(ctx, this.type, object, report);
    return done;
  }

  /** The status is its author's, so all that is written is the end of our own hold. */
  async #leaveAlone(ctx: ReconcileContext, object: ContractObject): Promise<Outcome> {
    if (conditionOf(object, "Ready")?.reason !== MANAGED_BY_REMOVED.reason) return done;
    const conditions = object.status?.conditions?.filter(({ type }) => type !== "Ready" && type !== "Paused");
    await ctx.objects.setStatus(this.type, object, { ...object.status, conditions: nonEmpty(conditions) });
    return done;
  }

  async #release(ctx: ReconcileContext, object: ContractObject): Promise<Outcome> {
    await ctx.objects.release(this.type, object, this.#finalizer);
    return done;
  }

  get #finalizer(): string {
    return infrastructureFinalizer(this.type.kind);
  }
}
