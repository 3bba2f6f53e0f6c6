// Finds unhealthy Machines and marks them. The repair itself is their owner's.

import { acceptance, changedAt, conditionOf, no, type Verdict, yes } from "../../api/conditions.ts";
import { nonEmpty } from "../../api/json.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation } from "../../api/names.ts";
import { beside, byName, isDeleting, keyOf } from "../../api/object.ts";
import { matchesSelector } from "../../api/selector.ts";
import { refusalOf } from "../../api/validate.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED, StatusPacer } from "../../reconciler/status.ts";
import type { Controller, Pass } from "../../runtime/controller.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { done, type Outcome, soonest, waitUntil } from "../../runtime/work-queue.ts";
import { pauseOf, readCluster } from "../../sdk/context.ts";
import { joining } from "../shared/pool.ts";
import type { Connected, Workloads } from "../shared/workloads.ts";
import { type Circumstances, diagnose } from "./diagnosis.ts";
import { afterRepairing, formatStreak, type Patient, streakOf, triage } from "./limits.ts";
import { inCare, standDown, treat } from "./remediation.ts";

const upSince = (cluster: Cluster, type: string) => {
  const found = conditionOf(cluster, type);
  return found?.status === "True" ? (changedAt(found) ?? 0) : undefined;
};

const milestones = (cluster: Cluster) => ({
  infrastructureAt: upSince(cluster, "InfrastructureReady"),
  controlPlaneAt: upSince(cluster, "ControlPlaneInitialized"),
});

const examine = (
  machines: readonly Machine[],
  circumstances: Circumstances,
  readNode: (name: string) => Promise<Node | undefined>,
) =>
  Promise.all(
    machines.map(async (machine): Promise<Patient> => {
      const name = machine.status?.nodeRef?.name;
      return {
        machine,
        diagnosis: diagnose(machine, name === undefined ? undefined : await readNode(name), circumstances),
      };
    }),
  );

/** What one check has been able to see, and since when. */
type Sight = Pick<Circumstances, "watchingSince" | "blindAt"> & { blind: boolean };

export class HealthCheckController implements Controller<MachineHealthCheck> {
  readonly name = "machinehealthcheck";
  readonly type = MachineHealthCheck;
  readonly restMs = 250;
  readonly #workloads: Workloads;
  readonly #pacer = new StatusPacer();
  readonly #sights = new Map<string, Sight>();

  constructor(workloads: Workloads) {
    this.#workloads = workloads;
  }

  async reconcile(stored: MachineHealthCheck, pass: Pass): Promise<Outcome> {
    const cluster = await readCluster(pass.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) {
      this.forget(keyOf(stored.metadata));
      return acknowledgePause(pass, MachineHealthCheck, stored, pause);
    }
    if (!cluster)
      return this.#report(pass, stored, no("NoCluster", `Cluster ${stored.spec.clusterName} does not exist`));
    if (cluster.deleting || isDeleting(stored)) return done;

    const check = await pass.objects.patch(MachineHealthCheck, stored, { metadata: joining(stored, cluster) });
    const refusal = refusalOf(MachineHealthCheck, check);
    if (refusal) return this.#report(pass, check, no("InvalidSpec", refusal));

    const workload = this.#workloads.of(pass, cluster);
    if (workload.state === "connecting") return done;
    if (workload.state === "connected") return this.#doRounds(pass, check, workload);

    this.#sightOf(check, pass.clock.now()).blind = true;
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
    this.#sights.delete(key);
  }

  async #targets({ objects }: Pass, check: MachineHealthCheck): Promise<Machine[]> {
    const machines = await objects.select(Machine, byCluster, beside(check, check.spec.clusterName));
    return machines.filter(({ metadata }) => matchesSelector(check.spec.selector, metadata.labels)).toSorted(byName);
  }

  #sightOf(check: MachineHealthCheck, now: number): Sight {
    const key = keyOf(check.metadata);
    const sight = this.#sights.get(key) ?? { watchingSince: now, blindAt: 0, blind: false };
    this.#sights.set(key, sight);
    return sight;
  }

  async #circumstances({ objects, clock }: Pass, check: MachineHealthCheck): Promise<Circumstances> {
    const { infrastructureAt, controlPlaneAt } =
      (await objects.view(Cluster, beside(check, check.spec.clusterName), milestones)) ?? {};
    const now = clock.now();
    const sight = this.#sightOf(check, now);
    if (sight.blind) Object.assign(sight, { blind: false, blindAt: now });
    return { ...sight, checks: check.spec.checks, now, infrastructureAt, controlPlaneAt };
  }

  async #doRounds(pass: Pass, stored: MachineHealthCheck, workload: Connected): Promise<Outcome> {
    const { objects } = pass;
    let check = stored;
    const circumstances = await this.#circumstances(pass, check);
    const { now } = circumstances;
    // Before the Nodes, or a Machine that has just joined would seem to have lost its own.
    const machines = await this.#targets(pass, check);
    let patients = await examine(machines, circumstances, (name) => workload.objects.get(Node, { name }));
    if (triage(check, patients, now).newRepairs.length > 0) {
      // A watch goes quiet some time before its connection is known to be down, so no repair rests on one.
      const live = new Map((await workload.objects.fetchAll(Node, {})).map((node) => [node.metadata.name, node]));
      patients = await examine(machines, circumstances, async (name) => live.get(name));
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
