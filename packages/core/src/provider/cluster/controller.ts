// Drives any cluster actuator.

import { no, unknown, yes } from "../../api/conditions.ts";
import { type ContractObject, endpointOf, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { nonEmpty } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { infrastructureFinalizer } from "../../api/names.ts";
import { beside, hasFinalizer, isDeleting, keyOf } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { count, someOf } from "../../api/words.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { Controller, Pass } from "../../runtime/controller.ts";
import { byCluster } from "../../runtime/indexes.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import { isStoreError } from "../../store/errors.ts";
import { type ClusterFacts, type Host, pauseOf, readCluster } from "../context.ts";
import { asProviderError } from "../errors.ts";
import { identityOf, newIdentity } from "../identity.ts";
import { asInfraKind, type InfraReport, reportInfra } from "../infra-status.ts";
import { launchRecordOf, writeRecord, wrongAccount } from "../launch-record.ts";
import { RESTING_POLL_MS, retryPeriod } from "../polling.ts";
import type { ClusterActuator, ClusterDriver, ClusterProgress } from "./actuator.ts";

const PASS_TIMEOUT_MS = 300_000;
const DRIFT_CHECK_MS = 600_000;

interface Memory {
  /** No call before this time, unless the object's UID or generation has changed. */
  quiet?: { until: number; declared: string };
  /** The last time at which something may have been created. A restart has to assume that it was just now. */
  buildingAt: number;
  failures: number;
}

/** What a turn with the cloud came to, and when the next is due. */
interface Turn {
  object: ContractObject;
  report: InfraReport;
  nextMs: number;
}

const declaredOf = ({ metadata }: ContractObject) => `${metadata.uid}/${metadata.generation}`;

export class InfraClusterController implements Controller<ContractObject> {
  readonly name: string;
  readonly type;
  readonly #actuator: ClusterActuator;
  readonly #host: Host;
  readonly #memories = new Map<string, Memory>();

  constructor(actuator: ClusterActuator, host: Host) {
    this.name = actuator.kind.kind.toLowerCase();
    this.type = asInfraKind(actuator.kind);
    this.#actuator = actuator;
    this.#host = host;
  }

  async reconcile(object: ContractObject, pass: Pass): Promise<Outcome> {
    const deleting = isDeleting(object);
    if (deleting && !hasFinalizer(object, this.#finalizer)) return done;
    if (isExternallyManaged(object)) return deleting ? this.#release(pass, object) : done;

    const clusterName = clusterNameOf(object);
    const cluster = await readCluster(pass.objects, object, clusterName);
    const pause = pauseOf(object, cluster);
    if (pause) return this.#rest(pass, object, { pause });

    if (deleting) {
      const machines = await pass.objects.select(Machine, byCluster, beside(object, clusterName ?? ""));
      if (machines.length > 0) {
        return this.#rest(pass, object, {
          ready: no("Deleting", `Waiting for ${count(machines.length, "Machine")} to go`),
        });
      }
    } else {
      if (!cluster?.identity || cluster.spec.infrastructureRef?.name !== object.metadata.name) return done;
      const refusal = refusalOf(this.#actuator.kind, object);
      if (refusal) return this.#rest(pass, object, { ready: no("InvalidSpec", refusal), alarming: true });
    }
    return this.#askCloud(pass, object, cluster);
  }

  forget(key: string): void {
    this.#memories.delete(key);
  }

  async #askCloud(pass: Pass, object: ContractObject, cluster: ClusterFacts | undefined): Promise<Outcome> {
    const { clock } = pass;
    const key = keyOf(object.metadata);
    const memory = this.#memories.get(key) ?? {
      buildingAt: isProvisioned(object) ? -Infinity : clock.now(),
      failures: 0,
    };
    this.#memories.set(key, memory);
    const { quiet } = memory;
    if (quiet?.declared === declaredOf(object) && clock.now() < quiet.until) return wait(quiet.until - clock.now());

    let turn: Turn | undefined;
    try {
      turn = await withTimeout(clock, PASS_TIMEOUT_MS, pass.signal, (signal) =>
        this.#turn(pass, object, cluster, memory, signal),
      );
      memory.failures = 0;
    } catch (error) {
      if (isStoreError(error) || pass.signal.aborted) throw error;
      const failure = asProviderError(error);
      turn = {
        object: (await pass.objects.get(this.type, object.metadata)) ?? object,
        report: { ready: unknown(failure.reason, failure.message), alarming: true },
        nextMs: retryPeriod(failure, ++memory.failures),
      };
    }
    if (!turn) return this.#release(pass, object);
    const written = await reportInfra(pass, this.type, turn.object, turn.report);
    memory.quiet = { until: clock.now() + turn.nextMs, declared: declaredOf(written) };
    return wait(turn.nextMs);
  }

  /** Undefined once a deletion is complete. */
  async #turn(
    pass: Pass,
    object: ContractObject,
    cluster: ClusterFacts | undefined,
    memory: Memory,
    signal: AbortSignal,
  ) {
    const { objects, log } = pass;
    const identity = identityOf(object) ?? newIdentity(object);
    const driver = await this.#actuator.connect({ host: this.#host, identity, object, cluster, objects, log, signal });
    const { account = driver.account } = launchRecordOf(object) ?? {};
    if (account !== driver.account) {
      return {
        object,
        report: { ready: wrongAccount(account, driver.account), alarming: true },
        nextMs: RESTING_POLL_MS,
      };
    }
    if (isDeleting(object)) return this.#tearDown(pass, object, driver, memory);

    const recorded = await writeRecord(objects, this.type, object, identity, { account });
    const spec = validateSpec(this.#actuator.kind, recorded).value;
    const progress = await driver.ensure(spec).finally(() => {
      if (!isProvisioned(object)) memory.buildingAt = pass.clock.now();
    });
    return this.#publish(pass, recorded, progress, driver);
  }

  async #publish(
    pass: Pass,
    object: ContractObject,
    progress: ClusterProgress,
    { pollMs }: ClusterDriver,
  ): Promise<Turn> {
    const { waitingFor, endpoint, failureDomains = [] } = progress;
    const spec = { ...progress.spec, controlPlaneEndpoint: endpointOf(object) ?? endpoint };
    const byName = Object.fromEntries(failureDomains.map(({ name, ...domain }) => [name, domain]));
    const fields = {
      ...progress.status,
      failureDomains: nonEmpty(this.type.contract === "v1beta1" ? byName : failureDomains),
    };
    return {
      object: await pass.objects.patch(this.type, object, { spec }),
      report: { ready: waitingFor ? no("Provisioning", `Waiting for ${waitingFor}`) : yes("Provisioned"), fields },
      nextMs: waitingFor ? pollMs : DRIFT_CHECK_MS,
    };
  }

  async #tearDown(
    pass: Pass,
    object: ContractObject,
    driver: ClusterDriver,
    memory: Memory,
  ): Promise<Turn | undefined> {
    const settled = pass.clock.now() >= memory.buildingAt + driver.settleMs;
    const remaining = await driver.observe();
    if (remaining.length === 0 && settled) return undefined;
    if (remaining.length > 0) await driver.delete();
    const message =
      remaining.length > 0 ? `Deleting ${someOf(remaining)}` : "Waiting until a search can prove that nothing is left";
    return { object, report: { ready: no("Deleting", message) }, nextMs: driver.pollMs };
  }

  async #rest(pass: Pass, object: ContractObject, report: InfraReport): Promise<Outcome> {
    const memory = this.#memories.get(keyOf(object.metadata));
    if (memory) memory.quiet = undefined;
    await reportInfra(pass, this.type, object, report);
    return done;
  }

  async #release(pass: Pass, object: ContractObject): Promise<Outcome> {
    await pass.objects.release(this.type, object, this.#finalizer);
    return done;
  }

  get #finalizer(): string {
    return infrastructureFinalizer(this.type.kind);
  }
}
