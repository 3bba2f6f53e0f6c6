// One reconcile of an object whose cloud resources are found by its identity: an InfraCluster or an InfraMachinePool.

import { type ConditionUpdate, no } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { someOf } from "../../api/words.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { ClusterDriver, Creates } from "../../sdk/cluster.ts";
import { type InfraKind, type InfraReport, saveRecoveryCopy } from "../shared/infra-status.ts";
import { launchRecordOf, recordPatch, wrongAccount } from "../shared/launch-record.ts";
import type { RecordedTimes } from "../shared/recorded-times.ts";
import { CreateRecords } from "./creates.ts";

export type ResourceDriver = Omit<ClusterDriver, "ensure"> & { location?: unknown };

interface ResourceInputs {
  ctx: ReconcileContext;
  type: InfraKind;
  object: ContractObject;
  identity: string;
  driver: ResourceDriver;
  times: RecordedTimes;
}

/** The key of `#sentAt` in `times`. A driver's keys are never empty, so it cannot collide. */
const BUILDING = "";

export class ResourceReconciler {
  readonly #inputs: ResourceInputs;
  /** The latest version that this reconcile has written. */
  #object: ContractObject;
  readonly #creates: CreateRecords;
  /**
   * If the driver records its creates: when the account may first have held a resource of the object. Otherwise: when
   * provisioning finished.
   */
  #sentAt: string | undefined;

  constructor(inputs: ResourceInputs) {
    const record = launchRecordOf(inputs.object);
    this.#inputs = inputs;
    this.#object = inputs.object;
    this.#sentAt = record?.sentAt;
    this.#creates = new CreateRecords(record?.inputs, {
      startedAt: inputs.ctx.clock.now(),
      times: inputs.times,
      settleMs: inputs.driver.settleMs,
      save: () => this.#record({ inUse: true }),
    });
  }

  /** The Ready condition to report if the credentials lead to another account than the recorded one. */
  accountMismatch(): ConditionUpdate | undefined {
    const { driver } = this.#inputs;
    const { account } = launchRecordOf(this.#object) ?? {};
    // The credentials may be corrected until a create has been sent.
    const untouched = driver.recordsCreates && this.#sentAt === undefined;
    return !account || account === driver.account || untouched ? undefined : wrongAccount(account, driver.account);
  }

  build<Progress extends { waitingFor?: string }>(ensure: (creates: Creates) => Promise<Progress>): Promise<Progress> {
    return this.#recording(async () => {
      const made = await ensure(this.#creates);
      if (made.waitingFor !== undefined) return made;
      this.#creates.complete();
      this.#sentAt ??= this.#inputs.times.stamp(BUILDING);
      return made;
    });
  }

  /** Returns undefined once nothing is left. `buildingAt` is when an unfinished `build` may last have run. */
  async tearDown(buildingAt: number): Promise<InfraReport | undefined> {
    const { ctx, driver, times } = this.#inputs;
    const builtAt = Math.max(buildingAt, times.latest(BUILDING, this.#sentAt));
    const settled = driver.recordsCreates ? this.#creates.settled : ctx.clock.now() >= builtAt + driver.settleMs;
    const remaining = await driver.observe(this.#creates);
    if (remaining.length === 0)
      return settled ? undefined : { ready: no("Deleting", "Waiting until a search can prove that nothing is left") };
    const { waitingFor } = (await this.#recording(() => driver.delete(this.#creates))) ?? {};
    return { ready: no("Deleting", waitingFor ? `Waiting for ${waitingFor}` : `Deleting ${someOf(remaining)}`) };
  }

  /** Stores the identity before `work` can tag anything with it, and the create records however `work` ends. */
  async #recording<T>(work: () => Promise<T>): Promise<T> {
    await this.#record({ inUse: false });
    const result = await work().catch(async (error: unknown) => {
      await this.#record({ inUse: false });
      throw error;
    });
    await this.#record({ inUse: true });
    return result;
  }

  async #record({ inUse }: { inUse: boolean }): Promise<void> {
    const { ctx, type, identity, driver } = this.#inputs;
    if (inUse && driver.recordsCreates) this.#sentAt ??= new Date(ctx.clock.now()).toISOString();
    const record = {
      account: driver.account,
      sentAt: this.#sentAt,
      inputs: this.#creates.stored,
      location: driver.location,
    };
    this.#object = await ctx.objects.patch(type, this.#object, recordPatch(this.#object, identity, record));
    this.#object = await saveRecoveryCopy(ctx, type, this.#object);
    ctx.checkLease();
  }
}
