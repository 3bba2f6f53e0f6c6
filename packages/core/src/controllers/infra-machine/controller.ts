// Drives any machine actuator: decides whether the cloud is to be asked at all, and what a failure means.

import { isTrue, no, unknown } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { infrastructureFinalizer } from "../../api/names.ts";
import { beside, hasFinalizer, isDeleting, keyOf } from "../../api/object.ts";
import { standInFor } from "../../modules/hosted/provider-view.ts";
import { identityOf, isCopy, newIdentity } from "../../reconciler/identity.ts";
import { recover } from "../../reconciler/recovery.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { MachineActuator } from "../../sdk/machine.ts";
import type { Registry } from "../../sdk/registry.ts";
import { isStoreError } from "../../store/errors.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { launchRecordOf, writeRecord } from "../shared/launch-record.ts";
import { nextPollAt, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import { notOurs } from "./conditions.ts";
import { InstanceReconciler, type InstanceInputs } from "./instance-reconciler.ts";
import { obstacleToLaunch, readOwners, type Owners } from "./owners.ts";
import { LaunchLimits, type InstanceState } from "./state.ts";

const PASS_TIMEOUT_MS = 120_000;
/** One failed look at a running instance is no reason to call a whole fleet's state unknown. */
const FAILURES_TOLERATED = 3;

const byProviderID: Index<ContractObject> = (object) => [object.spec?.providerID];

export class InfraMachineController implements Controller<ContractObject> {
  readonly name: string;
  readonly type;
  /** High, so that a whole pool's questions meet in one batch. */
  readonly concurrency = 200;
  readonly #actuator: MachineActuator;
  readonly #registry: Registry;
  readonly #host: ProviderEnvironment;
  readonly #limits: LaunchLimits;
  readonly #memories = new Map<string, InstanceState>();
  /** Of an object that was created since then, this process knows every launch. */
  #watchingSince: number;

  constructor(actuator: MachineActuator, registry: Registry, host: ProviderEnvironment) {
    this.name = actuator.kind.kind.toLowerCase();
    this.type = asInfraKind(actuator.kind);
    this.#actuator = actuator;
    this.#registry = registry;
    this.#host = host;
    this.#limits = new LaunchLimits(host.clock);
    this.#watchingSince = host.clock.now();
  }

  async reconcile(stored: ContractObject, ctx: ReconcileContext): Promise<Outcome> {
    const deleting = isDeleting(stored);
    const finalizer = infrastructureFinalizer(this.type.kind);
    if (deleting && !hasFinalizer(stored, finalizer)) return done;

    const found = await readOwners(ctx, stored);
    const owners = { ...found, infraCluster: standInFor(this.#registry, found.infraCluster) };
    const { owner, pause } = owners;
    if (pause) {
      // Another manager may act before the pause ends, so nothing known now can be relied on then.
      this.forget(keyOf(stored.metadata));
      this.#watchingSince = ctx.clock.now();
      return this.#rest(ctx, stored, { pause });
    }

    const object = await this.#recover(ctx, stored);
    const known = object.spec?.providerID || owner?.providerID;
    const inherited = known === undefined && this.#begunElsewhere(object);
    const providerID = inherited ? await this.#actuator.inheritedID?.(object, ctx.objects) : known;
    const borrowed = providerID !== undefined && (await this.#borrows(ctx, object, providerID));
    // The finalizer comes in one write with the record, so alone it says that a record was lost.
    const claimed = hasFinalizer(object, finalizer) && !isCopy(object);
    const touchedCloud = claimed || providerID !== undefined || launchRecordOf(object) !== undefined;
    if (deleting && (borrowed || !touchedCloud)) {
      await ctx.objects.release(this.type, object, finalizer);
      return done;
    }
    if (borrowed) return this.#rest(ctx, object, { ready: notOurs(providerID), alarming: true });

    const obstacle = obstacleToLaunch(this.#registry, object, owners);
    if (obstacle && !touchedCloud)
      return this.#rest(ctx, object, obstacle === "told elsewhere" ? undefined : { ready: obstacle });
    const launch = obstacle ? { obstacle } : { dataSecretName: owner?.dataSecretName ?? "" };
    const searchFirst = claimed || Date.parse(object.metadata.creationTimestamp) <= this.#watchingSince;
    return this.#askCloud(ctx, object, owners, { providerID, launch, searchFirst });
  }

  forget(key: string): void {
    this.#memories.delete(key);
    this.#limits.leave(key);
  }

  close(): void {
    this.#limits.close();
  }

  async #recover({ objects }: ReconcileContext, stored: ContractObject): Promise<ContractObject> {
    const object = await recover(objects, this.type, stored);
    const state = this.#memoryOf(object);
    const record = launchRecordOf(object) ?? state.record;
    const intact = launchRecordOf(object) && hasFinalizer(object, infrastructureFinalizer(this.type.kind));
    return record && !intact ? writeRecord(objects, this.type, object, state.identity, record) : object;
  }

  /** Our own finalizer comes in one write with the inputs of a launch. */
  #begunElsewhere(object: ContractObject): boolean {
    if (!this.#actuator.inheritedID || isCopy(object)) return false;
    return hasFinalizer(object, infrastructureFinalizer(this.type.kind)) && !launchRecordOf(object)?.inputs;
  }

  /** The provider ID was copied from another object, which stays responsible for the instance. */
  async #borrows(ctx: ReconcileContext, object: ContractObject, providerID: string): Promise<boolean> {
    if (isCopy(object)) return true;
    if (identityOf(object)) return false;
    const claimants = await ctx.objects.select(this.type, byProviderID, beside(object, providerID));
    return claimants.some((other) => other.metadata.uid !== object.metadata.uid && identityOf(other));
  }

  async #askCloud(ctx: ReconcileContext, object: ContractObject, owners: Owners, intent: Intent): Promise<Outcome> {
    const { objects, clock, log } = ctx;
    const { owner, cluster, infraCluster } = owners;
    const state = this.#memoryOf(object);
    const declared = `${object.metadata.generation}/${infraCluster?.metadata.generation}`;
    if (state.retry?.declared === declared && clock.now() < state.retry.at) return wait(state.retry.at - clock.now());

    let reconciler: InstanceReconciler | undefined;
    try {
      const outcome = await withTimeout(clock, PASS_TIMEOUT_MS, ctx.signal, async (signal) => {
        const driver = await this.#actuator.connect({
          host: this.#host,
          identity: state.identity,
          providerID: intent.providerID,
          recorded: launchRecordOf(object)?.inputs,
          machine: owner?.facts,
          object,
          cluster,
          infraCluster,
          objects,
          log,
          signal,
        });
        state.account = driver.account;
        reconciler = new InstanceReconciler({
          ...intent,
          ctx,
          object,
          driver,
          state,
          kind: this.#actuator.kind,
          limits: this.#limits,
          owners: [owner?.facts, infraCluster?.metadata.generation, infraCluster?.status],
        });
        return reconciler.run();
      });
      // A pass that only queued to launch has not shown that the trouble is over.
      if (outcome.kind === "wait") state.failures = 0;
      return outcome;
    } catch (error) {
      if (isStoreError(error) || ctx.signal.aborted) throw error;
      return this.#backOff(ctx, reconciler?.object ?? object, error, declared);
    }
  }

  async #backOff(ctx: ReconcileContext, object: ContractObject, error: unknown, declared: string): Promise<Outcome> {
    const state = this.#memoryOf(object);
    const failure = asProviderError(error);
    const period = retryPeriod(failure, ++state.failures);
    const at = nextPollAt(ctx.clock.now() + period / 2, period, state.account ?? "");
    state.retry = { at, declared };
    ctx.log.debug({ reason: failure.reason }, failure.message);

    if (isDeleting(object) || !isTrue(object, "Ready") || state.failures > FAILURES_TOLERATED) {
      const condition = object.spec?.providerID || failure.reason === "Transient" ? unknown : no;
      await reportInfra(ctx, this.type, object, { ready: condition(failure.reason, failure.message), alarming: true });
    }
    return wait(at - ctx.clock.now());
  }

  async #rest(ctx: ReconcileContext, object: ContractObject, report: InfraReport | undefined): Promise<Outcome> {
    this.#limits.leave(keyOf(object.metadata));
    if (report || isTrue(object, "Paused")) await reportInfra(ctx, this.type, object, report ?? {});
    return done;
  }

  #memoryOf(object: ContractObject): InstanceState {
    const { uid } = object.metadata;
    const key = keyOf(object.metadata);
    const kept = this.#memories.get(key);
    const state: InstanceState =
      kept?.uid === uid
        ? kept
        : {
            uid,
            identity: newIdentity(object),
            times: new RecordedTimes(this.#host.clock),
            deleteSent: "no",
            failures: 0,
          };
    state.identity = identityOf(object) ?? state.identity;
    this.#memories.set(key, state);
    return state;
  }
}

type Intent = Pick<InstanceInputs, "providerID" | "launch" | "searchFirst">;
