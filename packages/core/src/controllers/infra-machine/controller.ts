// Reconciles InfraMachines with a provider's actuator: decides whether to call the cloud, and handles failures.

import { isTrue, no, unknown } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { beside, hasFinalizer, infrastructureFinalizer, isDeleting, keyOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { identityOf, isCopy, newIdentity } from "../../reconciler/identity.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { MachineActuator } from "../../sdk/machine.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { launchRecordOf, recordPatch } from "../shared/launch-record.ts";
import { nextPollAt, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import type { BatchMember, InstanceInputs } from "./attempt.ts";
import { Batcher } from "./batcher.ts";
import { notOurs } from "./conditions.ts";
import { InstanceReconciler } from "./instance-reconciler.ts";
import { LaunchLimits } from "./launch-limits.ts";
import { obstacleToLaunch, ownedByMachine, type Owners, readOwners } from "./owners.ts";
import { recordFromBatch, slotsOf } from "./slots.ts";
import type { InstanceState } from "./state.ts";

const TIMEOUT_MS = 120_000;
/** This many failed polls go unreported, so that a brief outage does not make every running Machine Unknown. */
const FAILURES_TOLERATED = 3;

const byProviderID: Index<ContractObject> = (object) => [object.spec?.providerID];

type Context = ControllerContext<ContractObject, InstanceState>;

type Intent = Pick<InstanceInputs, "providerID" | "launch" | "searchFirst" | "unrecordedUntil">;

export function infraMachineController(actuator: MachineActuator, registry: KindRegistry, host: ProviderEnvironment) {
  const { kind } = actuator;
  const type = asInfraKind(kind);
  const finalizer = infrastructureFinalizer(kind.kind);
  const limits = new LaunchLimits(host.clock);
  const batcher = new Batcher<BatchMember>(host.clock);
  /** This process has seen every launch of the objects that were created after this time. */
  let watchingSince = host.clock.now();

  const predatesWatch = ({ metadata }: KubeObject, byMs = 0) =>
    Date.parse(metadata.creationTimestamp) + byMs <= watchingSince;

  /** Restores a stripped launch record from memory or from its batch, since it has no recovery copy during the launch. */
  async function withRecord(object: ContractObject, { objects, state }: Context): Promise<ContractObject> {
    state.identity = identityOf(object) ?? state.identity;
    const inBatch = () => (predatesWatch(object) ? recordFromBatch(objects, type, object, state.identity) : undefined);
    const record = launchRecordOf(object) ?? state.record ?? (await inBatch());
    const intact = launchRecordOf(object) && hasFinalizer(object, finalizer);
    return record && !intact ? objects.patch(type, object, recordPatch(object, state.identity, record)) : object;
  }

  /** Whether the provider ID was copied from another object, which still owns the instance. */
  async function isForeignID(object: ContractObject, ctx: Context, providerID: string): Promise<boolean> {
    if (isCopy(object) || identityOf(object)) return isCopy(object);
    const claimants = await ctx.objects.select(type, byProviderID, beside(object, providerID));
    return claimants.some((other) => other.metadata.uid !== object.metadata.uid && identityOf(other));
  }

  /** Reports without calling the cloud. */
  async function idle(object: ContractObject, ctx: ReconcileContext, report: InfraReport | undefined) {
    limits.leave(keyOf(object.metadata));
    if (report || isTrue(object, "Paused")) await reportInfra(ctx, type, object, report ?? {});
    return done;
  }

  async function backOff(object: ContractObject, ctx: Context, error: unknown, failures: number): Promise<number> {
    const failure = asProviderError(error);
    ctx.log.debug({ reason: failure.reason }, failure.message);
    if (isDeleting(object) || !isTrue(object, "Ready") || failures > FAILURES_TOLERATED) {
      const condition = object.spec?.providerID || failure.reason === "Transient" ? unknown : no;
      await reportInfra(ctx, type, object, { ready: condition(failure.reason, failure.message), alarming: true });
    }
    const [now, period] = [ctx.clock.now(), retryPeriod(failure, failures)];
    return nextPollAt(now + period / 2, period, ctx.state.account ?? "") - now;
  }

  function pollCloud(object: ContractObject, ctx: Context, { owner, cluster, infraCluster }: Owners, intent: Intent) {
    const { objects, log, state } = ctx;
    const work = async (signal: AbortSignal, failures: number) => {
      const record = launchRecordOf(object);
      const { providerID } = intent;
      // The provider ID finds the instance in a filled slot.
      const slots = providerID !== undefined && record?.batch?.filled ? record.abandoned : slotsOf(record);
      const [{ identity }, recorded, machine] = [state, record?.inputs, owner?.facts];
      const driver = await actuator.connect({
        identity,
        providerID,
        recorded,
        slots,
        machine,
        cluster,
        infraCluster,
        host,
        object,
        objects,
        log,
        signal,
      });
      state.account = driver.account;
      const context = [owner?.facts, infraCluster?.metadata.generation, infraCluster?.status];
      const inputs = { ctx, kind, type, object, driver, state, limits, batcher, context, retrying: failures > 0 };
      return new InstanceReconciler(Object.assign(inputs, intent)).run();
    };
    return ctx.poll(({ metadata }) => [metadata.generation, infraCluster?.metadata.generation], work, {
      timeoutMs: TIMEOUT_MS,
      // The reconciler reuses its last observation until the account's next poll.
      backoffOnly: true,
      onFailure: (error, failures) => backOff(objects.lastWritten(object), ctx, error, failures),
    });
  }

  async function reconcile(stored: ContractObject, ctx: Context): Promise<Outcome> {
    const object = await withRecord(stored, ctx);
    const owners = await readOwners(ctx, registry, object);
    // The finalizer is written with the record. On its own, it means a lost record or another manager's launch.
    const claimed = hasFinalizer(object, finalizer) && !isCopy(object);
    const known = object.spec?.providerID || owners.owner?.providerID;
    const inherited = known === undefined && claimed && !launchRecordOf(object)?.inputs;
    const providerID = inherited ? await actuator.inheritedID?.(object, ctx.objects) : known;
    const foreign = providerID !== undefined && (await isForeignID(object, ctx, providerID));
    const touchedCloud = claimed || providerID !== undefined || launchRecordOf(object) !== undefined;
    if (isDeleting(object) && (foreign || !touchedCloud)) return done;
    if (foreign) return idle(object, ctx, { ready: notOurs(providerID), alarming: true });

    const obstacle = obstacleToLaunch(registry, object, owners);
    if (obstacle && !touchedCloud)
      return idle(object, ctx, obstacle === "reportedByOwner" ? undefined : { ready: obstacle });
    const launch = obstacle ? { obstacle } : { dataSecretName: owners.owner?.dataSecretName ?? "" };
    const searchFirst = claimed || predatesWatch(object);
    // Creation times are rounded down to the second.
    const unrecordedUntil = claimed ? Infinity : predatesWatch(object, 1_000) ? watchingSince : -Infinity;
    return pollCloud(object, ctx, owners, { providerID, launch, searchFirst, unrecordedUntil });
  }

  return defineController<ContractObject, InstanceState>({
    ...ownedByMachine,
    name: kind.kind.toLowerCase(),
    for: type,
    // High, so that a whole pool's API calls meet in one batch.
    concurrency: 200,
    pause(object, pause, ctx) {
      // Another manager may launch before the pause ends.
      watchingSince = ctx.clock.now();
      return idle(object, ctx, { pause });
    },
    finalizer,
    addFinalizer: "manual",
    state: (object) => ({ identity: newIdentity(object), times: new RecordedTimes(host.clock), deleteSent: "no" }),
    onGone: ({ metadata }) => limits.leave(keyOf(metadata)),
    close: () => limits.close(),
    reconcile,
    finalize: reconcile,
  });
}
