// Finds unhealthy Machines and marks them. The repair itself is their owner's.

import {
  acceptance,
  changedAt,
  conditionOf,
  isFalse,
  no,
  type Verdict,
  type Verdicts,
  yes,
} from "../../api/conditions.ts";
import { nonEmpty } from "../../api/json.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation } from "../../api/names.ts";
import { beside, byName, hasAnnotation, isDeleting, keyOf } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { refusalOf } from "../../api/validate.ts";
import type { Connected, Workloads } from "../../clusters/workloads.ts";
import { pauseOf, readCluster } from "../../provider/context.ts";
import type { Controller, Pass } from "../../runtime/controller.ts";
import { byCluster } from "../../runtime/indexes.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED, StatusPacer } from "../../runtime/status.ts";
import { done, type Outcome, soonest, waitUntil } from "../../runtime/work-queue.ts";
import { joining } from "../pool.ts";
import { afterRepairing, formatStreak, type Patient, streakOf, triage } from "./brakes.ts";
import { diagnose } from "./diagnosis.ts";
import { requestRepair, withdrawRequest } from "./external.ts";

const upSince = (cluster: Cluster, type: string) => {
  const found = conditionOf(cluster, type);
  return found?.status === "True" ? (changedAt(found) ?? 0) : undefined;
};

const milestones = (cluster: Cluster) => ({
  infrastructureAt: upSince(cluster, "InfrastructureReady"),
  controlPlaneAt: upSince(cluster, "ControlPlaneInitialized"),
});

const isExempt = (machine: Machine) =>
  [Annotation.paused, Annotation.skipRemediation].some((name) => hasAnnotation(machine, name));

const signature = (check: MachineHealthCheck) => `MachineHealthCheck ${check.metadata.name}: `;

/** The Machines that the check may write to. Where two checks cover one, the first to fault it keeps the say. */
async function inCare(pass: Pass, check: MachineHealthCheck): Promise<(machine: Machine) => boolean> {
  const checks = await pass.objects.select(MachineHealthCheck, byCluster, beside(check, check.spec.clusterName));
  const others = checks.filter(({ metadata }) => metadata.uid !== check.metadata.uid).map(signature);
  return (machine) => {
    const { message = "" } = conditionOf(machine, "HealthCheckSucceeded") ?? {};
    return (
      !isDeleting(machine) &&
      !hasAnnotation(machine, Annotation.paused) &&
      !others.some((other) => message.startsWith(other))
    );
  };
}

const mark = (pass: Pass, machine: Machine, verdicts: Verdicts) =>
  pass.objects.setStatus(Machine, machine, { ...machine.status, conditions: conditionsOf(pass, machine, verdicts) });

/** A Machine that is queued for repair must not be deleted once the case for that has lapsed. */
const standDown = async (pass: Pass, machine: Machine) =>
  isFalse(machine, "OwnerRemediated") && mark(pass, machine, { OwnerRemediated: undefined });

async function treat(pass: Pass, check: MachineHealthCheck, { machine, diagnosis }: Patient, held: string | undefined) {
  const template = check.spec.remediation?.templateRef;
  if (diagnosis.is === "unproven") return standDown(pass, machine);
  if (diagnosis.is === "healthy") {
    if (template) await withdrawRequest(pass, machine, template);
    return mark(pass, machine, {
      HealthCheckSucceeded: yes("HealthCheckSucceeded"),
      OwnerRemediated: undefined,
      ExternallyRemediated: undefined,
    });
  }
  const HealthCheckSucceeded = no(
    diagnosis.reason,
    `${signature(check)}${diagnosis.message}${held ? `. No repair: ${held}` : ""}`,
  );
  if (held) return mark(pass, machine, { HealthCheckSucceeded, OwnerRemediated: undefined });
  if (template)
    return mark(pass, machine, {
      HealthCheckSucceeded,
      ExternallyRemediated: await requestRepair(pass, machine, template),
    });
  // From here on the condition is the owner's, to say how the repair is going.
  const queued = !isFalse(machine, "OwnerRemediated") && {
    OwnerRemediated: no("WaitingForRemediation", "Waiting to be replaced"),
  };
  return mark(pass, machine, { HealthCheckSucceeded, ...queued });
}

export class HealthCheckController implements Controller<MachineHealthCheck> {
  readonly name = "machinehealthcheck";
  readonly type = MachineHealthCheck;
  readonly restMs = 250;
  readonly #workloads: Workloads;
  readonly #pacer = new StatusPacer();
  /** When each check's Nodes came back into sight; "now" while they are out of it. */
  readonly #blindAt = new Map<string, number | "now">();

  constructor(workloads: Workloads) {
    this.#workloads = workloads;
  }

  async reconcile(stored: MachineHealthCheck, pass: Pass): Promise<Outcome> {
    const cluster = await readCluster(pass.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) return acknowledgePause(pass, MachineHealthCheck, stored, pause);
    if (!cluster)
      return this.#report(pass, stored, no("NoCluster", `Cluster ${stored.spec.clusterName} does not exist`));
    if (cluster.deleting || isDeleting(stored)) return done;

    const check = await pass.objects.patch(MachineHealthCheck, stored, { metadata: joining(stored, cluster) });
    const refusal = refusalOf(MachineHealthCheck, check);
    if (refusal) return this.#report(pass, check, no("InvalidSpec", refusal));

    const workload = this.#workloads.of(pass, cluster);
    if (workload.state === "connecting") return done;
    if (workload.state === "connected") return this.#doRounds(pass, check, workload);

    this.#blindAt.set(keyOf(check.metadata), "now");
    await inParallel((await this.#targets(pass, check)).filter(await inCare(pass, check)), (machine) =>
      standDown(pass, machine),
    );
    return this.#report(
      pass,
      check,
      no("ConnectionDown", `No repair while the Nodes cannot be seen: ${workload.reason}`),
    );
  }

  forget(key: string): void {
    this.#pacer.forget(key);
    this.#blindAt.delete(key);
  }

  async #targets({ objects }: Pass, check: MachineHealthCheck): Promise<Machine[]> {
    const machines = await objects.select(Machine, byCluster, beside(check, check.spec.clusterName));
    return machines.filter(({ metadata }) => matchesSelector(check.spec.selector, metadata.labels)).toSorted(byName);
  }

  async #examine(
    pass: Pass,
    check: MachineHealthCheck,
    now: number,
    readNode: (name: string) => Promise<Node | undefined>,
  ): Promise<Patient[]> {
    const key = keyOf(check.metadata);
    if (this.#blindAt.get(key) === "now") this.#blindAt.set(key, now);
    const { infrastructureAt, controlPlaneAt } =
      (await pass.objects.view(Cluster, beside(check, check.spec.clusterName), milestones)) ?? {};
    const circumstances = {
      checks: check.spec.checks,
      now,
      infrastructureAt,
      controlPlaneAt,
      blindAt: Number(this.#blindAt.get(key) ?? 0),
    };
    const patients = (await this.#targets(pass, check)).map(async (machine): Promise<Patient> => {
      const name = machine.status?.nodeRef?.name;
      const diagnosis = diagnose(machine, name === undefined ? undefined : await readNode(name), circumstances);
      return { machine, diagnosis: diagnosis.is === "unhealthy" && isExempt(machine) ? { is: "unproven" } : diagnosis };
    });
    return Promise.all(patients);
  }

  async #doRounds(pass: Pass, stored: MachineHealthCheck, workload: Connected): Promise<Outcome> {
    const { objects, clock } = pass;
    const now = clock.now();
    let check = stored;
    let patients = await this.#examine(pass, check, now, (name) => workload.objects.get(Node, { name }));
    if (triage(check, patients, now).newRepairs.length > 0) {
      // A watch goes quiet some time before its connection is known to be down, so no repair rests on one.
      const live = new Map((await workload.objects.fetchAll(Node, {})).map((node) => [node.metadata.name, node]));
      patients = await this.#examine(pass, check, now, async (name) => live.get(name));
    }
    const { healthy, allowed, refusal, heldBy, newRepairs, recheckAt } = triage(check, patients, now);
    if (newRepairs.length > 0) {
      const streak = formatStreak(afterRepairing(newRepairs, streakOf(check), now));
      check = await objects.patch(MachineHealthCheck, check, {
        metadata: { annotations: { [Annotation.repairs]: streak } },
      });
    }
    const cared = await inCare(pass, check);
    await inParallel(
      patients.filter(({ machine }) => cared(machine)),
      (patient) => treat(pass, check, patient, heldBy(patient.machine)),
    );

    const targets = nonEmpty(patients.map(({ machine }) => machine.metadata.name));
    const counts = {
      expectedMachines: patients.length,
      currentHealthy: healthy,
      remediationsAllowed: allowed,
      targets,
    };
    return soonest(
      waitUntil(recheckAt, now),
      await this.#report(pass, check, refusal ? no("TooManyUnhealthy", refusal) : yes("RemediationAllowed"), counts),
    );
  }

  #report(
    pass: Pass,
    check: MachineHealthCheck,
    RemediationAllowed: Verdict,
    counts: MachineHealthCheck["status"] = { remediationsAllowed: 0 },
  ) {
    const verdicts = {
      RemediationAllowed,
      SpecAccepted: acceptance(refusalOf(MachineHealthCheck, check)),
      Paused: NOT_PAUSED,
    };
    const status = { ...check.status, ...counts, observedGeneration: check.metadata.generation };
    return this.#pacer.write(pass, MachineHealthCheck, check, {
      ...status,
      conditions: conditionsOf(pass, check, verdicts),
    });
  }
}
