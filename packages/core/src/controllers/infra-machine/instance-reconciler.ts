// Carries out `nextStep` for one machine with its driver.

import { conditionOf, isTrue, no } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { digest, nonEmpty } from "../../api/json.ts";
import { isDeleting } from "../../api/meta.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { belongsTo } from "../../reconciler/identity.ts";
import { dropRecoveryCopy } from "../../reconciler/recovery.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { Instance } from "../../sdk/machine.ts";
import { type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { launchRecordOf, recordPatch, wrongAccount } from "../shared/launch-record.ts";
import { nextPollAt, RESTING_POLL_MS } from "../shared/polling.ts";
import { type InstanceInputs, latestOf, stampOf, writeRecord } from "./attempt.ts";
import { InstanceReason, lost, notOurs, readinessOfInstance, WAITS } from "./conditions.ts";
import { attemptLaunch, type Search } from "./launch.ts";
import { nextStep, type Step } from "./next-step.ts";
import { isInSlot, slotsOf, withoutBatch } from "./slots.ts";
import type { Observation } from "./state.ts";

const THROTTLED = no(InstanceReason.waitingToLaunch, "Waiting for the account's launch rate limit");

export class InstanceReconciler {
  readonly #inputs: InstanceInputs;

  constructor(inputs: InstanceInputs) {
    this.#inputs = inputs;
  }

  async run(): Promise<Outcome> {
    const { driver, state, providerID, searchFirst } = this.#inputs;
    const record = launchRecordOf(this.#object);
    if (record?.batch && record.batch.token === state.emptyBatch)
      return writeRecord(this.#inputs, withoutBatch(record)).then(() => wait(0));
    state.preparedInDoubtAt ??= record && driver.prepare && providerID === undefined ? this.#now : -Infinity;
    const leftTraces = record?.sentAt !== undefined || driver.prepare !== undefined;
    if (leftTraces && record?.account !== undefined && record.account !== driver.account) {
      return this.#wait({ ready: wrongAccount(record.account, driver.account), alarming: true }, RESTING_POLL_MS);
    }
    const sentBy = state.times.latest("create", record?.sentAt);
    // Without an idempotency key, a create may have been refused because an earlier one took effect very late.
    const maybeSent = record ? !driver.idempotent || record.sentAt !== undefined : searchFirst;
    const mayExist = providerID !== undefined || maybeSent || record?.abandoned !== undefined;
    const observation = mayExist ? await this.#observe() : { instances: [], at: this.#now, until: 0 };
    const own = observation.instances.find((instance) => instance.providerID === providerID);
    if (providerID !== undefined && (!record || (own && record.account === undefined))) return this.#adopt(own);

    state.missingSince = providerID !== undefined && !own ? (state.missingSince ?? observation.at) : undefined;
    const inDoubt = observation.at < sentBy + driver.settleMs;
    const step = nextStep({
      deleting: isDeleting(this.#object),
      identity: state.identity,
      providerID,
      instances: observation.instances,
      inDoubt,
      idempotent: driver.idempotent,
      launchedHere: record?.inputs !== undefined,
      deleteSent: state.deleteSent,
      longMissing: observation.at >= (state.missingSince ?? Infinity) + driver.settleMs,
    });
    return step.do === "create" ? this.#launch({ at: observation.at, inDoubt }) : this.#carryOut(step, observation);
  }

  async #carryOut(step: Exclude<Step, { do: "create" }>, observation: Observation): Promise<Outcome> {
    const { ctx, driver, providerID = "" } = this.#inputs;
    ctx.checkLease();
    switch (step.do) {
      case "publish":
        return this.#publish(step.instance);
      case "report":
        return this.#report(step.instance, observation);
      case "disown":
        return this.#wait({ ready: notOurs(providerID), alarming: true }, RESTING_POLL_MS);
      case "reportLost":
        return this.#wait({ ready: lost(providerID), alarming: true }, RESTING_POLL_MS);
      case "wait":
        return this.#wait({ ready: WAITS[step.for] }, driver.pollMs);
      case "delete":
        return this.#delete(step.providerIDs, observation);
      case "release":
        return this.#release();
    }
  }

  /** The only step of a deletion that returns `done`, which removes the finalizer. */
  async #release(): Promise<Outcome> {
    const { driver, state, providerID } = this.#inputs;
    const settled = providerID !== undefined || this.#now >= (state.preparedInDoubtAt ?? 0) + driver.settleMs;
    const { waitingFor } = (await driver.cleanUp?.()) ?? {};
    if (waitingFor) return this.#wait({ ready: no("CleaningUp", `Waiting for ${waitingFor}`) }, driver.pollMs);
    if (!settled) return this.#wait({ ready: WAITS.searchToSettle }, driver.pollMs);
    return done;
  }

  async #observe(): Promise<Observation> {
    const { driver, state } = this.#inputs;
    const at = this.#now;
    // A deletion does not wait for the long poll period of a stable instance.
    const tooOld = isDeleting(this.#object) && at > (state.observation?.at ?? 0) + driver.pollMs;
    if (!state.observation || at >= state.observation.until || tooOld) {
      const slots = slotsOf(launchRecordOf(this.#object));
      const instances = (await driver.observe()).map((instance) =>
        slots.some((slot) => isInSlot(instance, slot))
          ? { ...instance, identity: instance.identity ?? state.identity }
          : instance,
      );
      state.observation = { instances, at, until: this.#pollAt(driver.pollMs) };
    }
    return state.observation;
  }

  /** The object came with a provider ID and no record: another manager made it, or its annotations were lost. */
  async #adopt(instance: Instance | undefined): Promise<Outcome> {
    const { ctx, type, driver, state } = this.#inputs;
    if (instance?.identity !== undefined && belongsTo(instance.identity, this.#object)) {
      await dropRecoveryCopy(ctx.objects, type, this.#object);
      state.identity = instance.identity;
    }
    await writeRecord(this.#inputs, { account: instance && driver.account, sentAt: stampOf(this.#inputs) });
    return wait(0);
  }

  async #launch(search: Search): Promise<Outcome> {
    const { ctx, type, driver, state, retrying } = this.#inputs;
    const attempt = await attemptLaunch(this.#inputs, search);
    switch (attempt.ended) {
      case "retry":
        return wait(0);
      case "waiting":
        return this.#wait(attempt.ready && { ready: attempt.ready }, attempt.periodMs);
      case "queued": {
        const showsOldWait = !retrying && conditionOf(this.#object, "Ready");
        if (showsOldWait) await reportInfra(ctx, type, this.#object, { ready: THROTTLED });
        return done;
      }
      case "launched": {
        const instance = { ...attempt.instance, identity: state.identity };
        const until = this.#pollAt(driver.pollMs);
        state.observation = { instances: [instance], at: this.#now, until, fromCreate: true };
        return this.#publish(instance);
      }
    }
  }

  async #publish(instance: Instance): Promise<Outcome> {
    const { ctx, type, driver, state } = this.#inputs;
    const { providerID, spec } = instance;
    const { batch, ...earlier } = launchRecordOf(this.#object) ?? {};
    const record = {
      ...earlier,
      account: driver.account,
      // Restarts the settling time, so that a slow create does not shorten it.
      sentAt: stampOf(this.#inputs),
      batch: batch && isInSlot(instance, batch) ? { ...batch, filled: true } : batch,
    };
    const patch = { ...recordPatch(this.#object, state.identity, record), spec: { ...spec, providerID } };
    await ctx.objects.patch(type, this.#object, patch);
    state.record = record;
    return wait(0);
  }

  async #report(instance: Instance, observation: Observation): Promise<Outcome> {
    const { ctx, type, driver } = this.#inputs;
    const { providerID, state, addresses, failureDomain } = instance;
    await ctx.objects.patch(type, this.#object, { spec: { providerID } });
    // Saves a write: a new instance is reported as pending only if the next poll still finds it so.
    if (state === "pending" && observation.fromCreate) return wait(observation.until - this.#now);

    const waitingFor = await this.#ensure(instance);
    const placed = type.contract === "v1beta1" ? {} : { failureDomain };
    const fields = { ...instance.status, ...placed, addresses: nonEmpty(addresses) ?? null };
    const changing = state === "pending" || state === "terminating" || waitingFor !== undefined;
    const alarming = state !== "pending" && state !== "running";
    const unfinished = waitingFor !== undefined && state === "running" && !isTrue(this.#object, "Ready");
    const ready = unfinished ? no(InstanceReason.pending, `Waiting for ${waitingFor}`) : readinessOfInstance(instance);
    return this.#wait({ ready, fields, alarming }, changing ? driver.pollMs : RESTING_POLL_MS);
  }

  async #ensure(instance: Instance): Promise<string | undefined> {
    const { ctx, kind, type, driver, state, context } = this.#inputs;
    if (!driver.ensure || (instance.state !== "running" && instance.state !== "stopped")) return undefined;
    const inputs = digest([instance, this.#object.metadata.generation, context], 16);
    if (state.ensured === inputs) return undefined;
    const spec = refusalOf(kind, this.#object) ? undefined : validateSpec(kind, this.#object).value;
    const { waitingFor, annotations } = (await driver.ensure(instance, spec)) ?? {};
    await ctx.objects.patch(type, this.#object, { metadata: { annotations } });
    if (waitingFor === undefined) state.ensured = inputs;
    return waitingFor;
  }

  async #delete(providerIDs: string[], observation: Observation): Promise<Outcome> {
    const { driver, state, providerID } = this.#inputs;
    await Promise.all(providerIDs.map((id) => driver.delete(id)));
    const isDeleted = (instance: Instance) => providerIDs.includes(instance.providerID);
    if (providerID !== undefined && providerIDs.includes(providerID)) {
      state.deleteSent = driver.steady && observation.instances.some(isDeleted) ? "seen" : "unseen";
    }
    const instances = observation.instances.map((one): Instance =>
      isDeleted(one) ? { ...one, state: "terminating" } : one,
    );
    // Keeps the time of the search. Otherwise a slow delete would make an early, empty search count as proof.
    state.observation = { instances, at: observation.at, until: this.#pollAt(driver.pollMs) };
    return wait(state.observation.until - this.#now);
  }

  /** Writes the report, and reuses the current observation until the next poll of the given period. */
  async #wait(report: InfraReport | undefined, periodMs: number): Promise<Outcome> {
    const { ctx, type, state } = this.#inputs;
    const { observation } = state;
    if (observation) observation.until = this.#pollAt(periodMs, observation.at);
    if (report) await reportInfra(ctx, type, this.#object, report);
    return wait(Math.max(observation?.until ?? this.#pollAt(periodMs), this.#now + 1) - this.#now);
  }

  /** The latest version that this reconcile has written. */
  get #object(): ContractObject {
    return latestOf(this.#inputs);
  }

  #pollAt(periodMs: number, after = this.#now): number {
    return nextPollAt(after, periodMs, this.#inputs.driver.account);
  }

  get #now(): number {
    return this.#inputs.ctx.clock.now();
  }
}
