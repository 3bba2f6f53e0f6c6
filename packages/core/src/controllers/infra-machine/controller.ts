// Drives any machine actuator: decides whether the cloud is to be asked at all, and what a failure means.

import { isTrue, no, unknown } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { infrastructureFinalizer } from "../../api/names.ts";
import { beside, hasFinalizer, isDeleting, keyOf } from "../../api/object.ts";
import { standInFor } from "../../modules/hosted/provider-view.ts";
import { identityOf, isCopy, newIdentity } from "../../reconciler/identity.ts";
import { recover } from "../../reconciler/recovery.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { Controller, Pass } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { Host } from "../../sdk/context.ts";
import { asProviderError } from "../../sdk/errors.ts";
import type { MachineActuator } from "../../sdk/machine.ts";
import type { Registry } from "../../sdk/registry.ts";
import { isStoreError } from "../../store/errors.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../shared/infra-status.ts";
import { launchRecordOf, writeRecord } from "../shared/launch-record.ts";
import { nextBeat, retryPeriod } from "../shared/polling.ts";
import { RecordedTimes } from "../shared/recorded-times.ts";
import { notOurs } from "./conditions.ts";
import { Session, type SessionParts } from "./instance-reconciler.ts";
import { obstacleToLaunch, readSurroundings, type Surroundings } from "./owners.ts";
import { LaunchLimits, type Memory } from "./state.ts";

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
  readonly #host: Host;
  readonly #limits: LaunchLimits;
  readonly #memories = new Map<string, Memory>();
  /** Of an object that was created since then, this process knows every launch. */
  #watchingSince: number;

  constructor(actuator: MachineActuator, registry: Registry, host: Host) {
    this.name = actuator.kind.kind.toLowerCase();
    this.type = asInfraKind(actuator.kind);
    this.#actuator = actuator;
    this.#registry = registry;
    this.#host = host;
    this.#limits = new LaunchLimits(host.clock);
    this.#watchingSince = host.clock.now();
  }

  async reconcile(stored: ContractObject, pass: Pass): Promise<Outcome> {
    const deleting = isDeleting(stored);
    const finalizer = infrastructureFinalizer(this.type.kind);
    if (deleting && !hasFinalizer(stored, finalizer)) return done;

    const found = await readSurroundings(pass, stored);
    const surroundings = { ...found, infraCluster: standInFor(this.#registry, found.infraCluster) };
    const { owner, pause } = surroundings;
    if (pause) {
      // Another manager may act before the pause ends, so nothing known now can be relied on then.
      this.forget(keyOf(stored.metadata));
      this.#watchingSince = pass.clock.now();
      return this.#rest(pass, stored, { pause });
    }

    const object = await this.#recover(pass, stored);
    const known = object.spec?.providerID || owner?.providerID;
    const inherited = known === undefined && this.#begunElsewhere(object);
    const providerID = inherited ? await this.#actuator.inheritedID?.(object, pass.objects) : known;
    const borrowed = providerID !== undefined && (await this.#borrows(pass, object, providerID));
    // The finalizer comes in one write with the record, so alone it says that a record was lost.
    const claimed = hasFinalizer(object, finalizer) && !isCopy(object);
    const touchedCloud = claimed || providerID !== undefined || launchRecordOf(object) !== undefined;
    if (deleting && (borrowed || !touchedCloud)) {
      await pass.objects.release(this.type, object, finalizer);
      return done;
    }
    if (borrowed) return this.#rest(pass, object, { ready: notOurs(providerID), alarming: true });

    const obstacle = obstacleToLaunch(this.#registry, object, surroundings);
    if (obstacle && !touchedCloud)
      return this.#rest(pass, object, obstacle === "told elsewhere" ? undefined : { ready: obstacle });
    const launch = obstacle ? { obstacle } : { dataSecretName: owner?.dataSecretName ?? "" };
    const searchFirst = claimed || Date.parse(object.metadata.creationTimestamp) <= this.#watchingSince;
    return this.#askCloud(pass, object, surroundings, { providerID, launch, searchFirst });
  }

  forget(key: string): void {
    this.#memories.delete(key);
    this.#limits.leave(key);
  }

  close(): void {
    this.#limits.close();
  }

  async #recover({ objects }: Pass, stored: ContractObject): Promise<ContractObject> {
    const object = await recover(objects, this.type, stored);
    const memory = this.#memoryOf(object);
    const record = launchRecordOf(object) ?? memory.record;
    const intact = launchRecordOf(object) && hasFinalizer(object, infrastructureFinalizer(this.type.kind));
    return record && !intact ? writeRecord(objects, this.type, object, memory.identity, record) : object;
  }

  /** Our own finalizer comes in one write with the inputs of a launch. */
  #begunElsewhere(object: ContractObject): boolean {
    if (!this.#actuator.inheritedID || isCopy(object)) return false;
    return hasFinalizer(object, infrastructureFinalizer(this.type.kind)) && !launchRecordOf(object)?.inputs;
  }

  /** The provider ID was copied from another object, which stays responsible for the instance. */
  async #borrows(pass: Pass, object: ContractObject, providerID: string): Promise<boolean> {
    if (isCopy(object)) return true;
    if (identityOf(object)) return false;
    const claimants = await pass.objects.select(this.type, byProviderID, beside(object, providerID));
    return claimants.some((other) => other.metadata.uid !== object.metadata.uid && identityOf(other));
  }

  async #askCloud(pass: Pass, object: ContractObject, surroundings: Surroundings, intent: Intent): Promise<Outcome> {
    const { objects, clock, log } = pass;
    const { owner, cluster, infraCluster } = surroundings;
    const memory = this.#memoryOf(object);
    const declared = `${object.metadata.generation}/${infraCluster?.metadata.generation}`;
    if (memory.retry?.declared === declared && clock.now() < memory.retry.at)
      return wait(memory.retry.at - clock.now());

    let session: Session | undefined;
    try {
      const outcome = await withTimeout(clock, PASS_TIMEOUT_MS, pass.signal, async (signal) => {
        const driver = await this.#actuator.connect({
          host: this.#host,
          identity: memory.identity,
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
        memory.account = driver.account;
        session = new Session({
          ...intent,
          pass,
          object,
          driver,
          memory,
          kind: this.#actuator.kind,
          limits: this.#limits,
          surroundings: [owner?.facts, infraCluster?.metadata.generation, infraCluster?.status],
        });
        return session.run();
      });
      // A pass that only queued to launch has not shown that the trouble is over.
      if (outcome.kind === "wait") memory.failures = 0;
      return outcome;
    } catch (error) {
      if (isStoreError(error) || pass.signal.aborted) throw error;
      return this.#backOff(pass, session?.object ?? object, error, declared);
    }
  }

  async #backOff(pass: Pass, object: ContractObject, error: unknown, declared: string): Promise<Outcome> {
    const memory = this.#memoryOf(object);
    const failure = asProviderError(error);
    const period = retryPeriod(failure, ++memory.failures);
    const at = nextBeat(pass.clock.now() + period / 2, period, memory.account ?? "");
    memory.retry = { at, declared };
    pass.log.debug({ reason: failure.reason }, failure.message);

    if (isDeleting(object) || !isTrue(object, "Ready") || memory.failures > FAILURES_TOLERATED) {
      const verdict = object.spec?.providerID || failure.reason === "Transient" ? unknown : no;
      await reportInfra(pass, this.type, object, { ready: verdict(failure.reason, failure.message), alarming: true });
    }
    return wait(at - pass.clock.now());
  }

  async #rest(pass: Pass, object: ContractObject, report: InfraReport | undefined): Promise<Outcome> {
    this.#limits.leave(keyOf(object.metadata));
    if (report || isTrue(object, "Paused")) await reportInfra(pass, this.type, object, report ?? {});
    return done;
  }

  #memoryOf(object: ContractObject): Memory {
    const { uid } = object.metadata;
    const key = keyOf(object.metadata);
    const kept = this.#memories.get(key);
    const memory: Memory =
      kept?.uid === uid
        ? kept
        : {
            uid,
            identity: newIdentity(object),
            times: new RecordedTimes(this.#host.clock),
            deleteSent: "no",
            failures: 0,
          };
    memory.identity = identityOf(object) ?? memory.identity;
    this.#memories.set(key, memory);
    return memory;
  }
}

type Intent = Pick<SessionParts, "providerID" | "launch" | "searchFirst">;
