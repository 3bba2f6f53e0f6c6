// Finds unhealthy Machines and marks them. The repair itself is their owner's.

import { acceptance, changedAt, conditionOf, no, type ConditionUpdate, yes } from "../../api/conditions.ts";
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
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { done, type Outcome, soonest, waitUntil } from "../../runtime/work-queue.ts";
import { pauseOf, readCluster } from "../../sdk/context.ts";
import { joining } from "../shared/pool.ts";
import type { Connected, Workloads } from "../shared/workloads.ts";
import { type HealthInputs, diagnose } from "./diagnosis.ts";
import { afterRepairing, formatStreak, type Target, streakOf, assess } from "./limits.ts";
import { writableBy, cancelRemediation, remediate } from "./remediation.ts";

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
  inputs: HealthInputs,
  readNode: (name: string) => Promise<Node | undefined>,
) =>
  Promise.all(
    machines.map(async (machine): Promise<Target> => {
      const name = machine.status?.nodeRef?.name;
      return {
        machine,
        diagnosis: diagnose(machine, name === undefined ? undefined : await readNode(name), inputs),
      };
    }),
  );

/** What one check has been able to see, and since when. */
type Sight = Pick<HealthInputs, "watchingSince" | "blindAt"> & { blind: boolean };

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

  async reconcile(stored: MachineHealthCheck, ctx: ReconcileContext): Promise<Outcome> {
    const cluster = await readCluster(ctx.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) {
      this.forget(keyOf(stored.metadata));
      return acknowledgePause(ctx, MachineHealthCheck, stored, pause);
    }
    if (!cluster)
      return this.#report(ctx, stored, no("NoCluster", `Cluster ${stored.spec.clusterName} does not exist`));
    if (cluster.deleting || isDeleting(stored)) return done;

    const check = await ctx.objects.patch(MachineHealthCheck, stored, { metadata: joining(stored, cluster) });
    const refusal = refusalOf(MachineHealthCheck, check);
    if (refusal) return this.#report(ctx, check, no("InvalidSpec", refusal));

    const workload = this.#workloads.of(ctx, cluster);
    if (workload.state === "connecting") return done;
    if (workload.state === "connected") return this.#doRounds(ctx, check, workload);

    this.#sightOf(check, ctx.clock.now()).blind = true;
    await inParallel((await this.#targets(ctx, check)).filter(await writableBy(ctx, check)), (machine) =>
      cancelRemediation(ctx, machine),
    );
    return this.#report(
      ctx,
      check,
      no("ConnectionDown", `No repair while the Nodes cannot be seen: ${workload.reason}`),
    );
  }

  forget(key: string): void {
    this.#pacer.forget(key);
    this.#sights.delete(key);
  }

  async #targets({ objects }: ReconcileContext, check: MachineHealthCheck): Promise<Machine[]> {
    const machines = await objects.select(Machine, byCluster, beside(check, check.spec.clusterName));
    return machines.filter(({ metadata }) => matchesSelector(check.spec.selector, metadata.labels)).toSorted(byName);
  }

  #sightOf(check: MachineHealthCheck, now: number): Sight {
    const key = keyOf(check.metadata);
    const sight = this.#sights.get(key) ?? { watchingSince: now, blindAt: 0, blind: false };
    this.#sights.set(key, sight);
    return sight;
  }

  async #inputs({ objects, clock }: ReconcileContext, check: MachineHealthCheck): Promise<HealthInputs> {
    const { infrastructureAt, controlPlaneAt } =
      (await objects.view(Cluster, beside(check, check.spec.clusterName), milestones)) ?? {};
    const now = clock.now();
    const sight = this.#sightOf(check, now);
    if (sight.blind) Object.assign(sight, { blind: false, blindAt: now });
    return { ...sight, checks: check.spec.checks, now, infrastructureAt, controlPlaneAt };
  }

  async #doRounds(ctx: ReconcileContext, stored: MachineHealthCheck, workload: Connected): Promise<Outcome> {
    const { objects } = ctx;
    let check = stored;
    const inputs = await this.#inputs(ctx, check);
    const { now } = inputs;
    // Before the Nodes, or a Machine that has just joined would seem to have lost its own.
    const machines = await this.#targets(ctx, check);
    let targets = await examine(machines, inputs, (name) => workload.objects.get(Node, { name }));
    if (assess(check, targets, now).newRepairs.length > 0) {
      // A watch goes quiet some time before its connection is known to be down, so no repair rests on one.
      const live = new Map((await workload.objects.fetchAll(Node, {})).map((node) => [node.metadata.name, node]));
      targets = await examine(machines, inputs, async (name) => live.get(name));
    }
    const { healthy, allowed, refusal, heldBy, newRepairs, recheckAt } = assess(check, targets, now);
    if (newRepairs.length > 0) {
      const streak = formatStreak(afterRepairing(newRepairs, streakOf(check), now));
      check = await objects.patch(MachineHealthCheck, check, {
        metadata: { annotations: { [Annotation.repairs]: streak } },
      });
    }
    const isWritable = await writableBy(ctx, check);
    await inParallel(
      targets.filter(({ machine }) => isWritable(machine)),
      (target) => remediate(ctx, check, target, heldBy(target.machine)),
    );

    const names = nonEmpty(targets.map(({ machine }) => machine.metadata.name));
    const counts = {
      expectedMachines: targets.length,
      currentHealthy: healthy,
      remediationsAllowed: allowed,
      targets: names,
    };
    return soonest(
      waitUntil(recheckAt, now),
      await this.#report(ctx, check, refusal ? no("TooManyUnhealthy", refusal) : yes("RemediationAllowed"), counts),
    );
  }

  #report(
    ctx: ReconcileContext,
    check: MachineHealthCheck,
    RemediationAllowed: ConditionUpdate,
    counts: MachineHealthCheck["status"] = { remediationsAllowed: 0 },
  ) {
    const updates = {
      RemediationAllowed,
      SpecAccepted: acceptance(refusalOf(MachineHealthCheck, check)),
      Paused: NOT_PAUSED,
    };
    const status = { ...check.status, ...counts, observedGeneration: check.metadata.generation };
    return this.#pacer.write(ctx, MachineHealthCheck, check, {
      ...status,
      conditions: conditionsOf(ctx, check, updates),
    });
  }
}
