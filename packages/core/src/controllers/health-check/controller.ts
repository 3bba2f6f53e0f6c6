// Finds unhealthy Machines and sets their conditions. Their owner replaces them.

import { acceptance, changedAt, conditionOf, type ConditionUpdate, no, yes } from "../../api/conditions.ts";
import { nonEmpty } from "../../api/json.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, beside } from "../../api/meta.ts";
import { matchesSelector } from "../../api/selector.ts";
import { refusalOf } from "../../api/validate.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import { EVERYTHING, inNamespace } from "../../runtime/indexer.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { done, type Outcome, waitUntil } from "../../runtime/work-queue.ts";
import type { Connected } from "../../sdk/workload.ts";
import { joining } from "../shared/pool.ts";
import type { Workloads } from "../shared/workloads.ts";
import { diagnose, type HealthInputs } from "./diagnosis.ts";
import { afterRepairing, assess, formatStreak, streakOf, type Target } from "./limits.ts";
import { cancelRemediation, remediate, writableBy } from "./remediation.ts";

const upSince = (cluster: Cluster, type: string) => {
  const found = conditionOf(cluster, type);
  return found?.status === "True" ? (changedAt(found) ?? 0) : undefined;
};

const milestones = (cluster: Cluster) => ({
  infrastructureAt: upSince(cluster, "InfrastructureReady"),
  controlPlaneAt: upSince(cluster, "ControlPlaneInitialized"),
});

/** `disconnected`: the workload cluster has been unreachable since the Machines were last checked. */
type State = Pick<HealthInputs, "watchingSince" | "reconnectedAt"> & { disconnected: boolean };

type Context = ControllerContext<MachineHealthCheck, { watch?: State }>;

const watchOf = ({ state, clock }: Context) =>
  (state.watch ??= { watchingSince: clock.now(), reconnectedAt: 0, disconnected: false });

async function machinesOf(check: MachineHealthCheck, { read }: Context): Promise<Machine[]> {
  const machines = await read.list(Machine, beside(check, check.spec.clusterName));
  return machines.filter(({ metadata }) => matchesSelector(check.spec.selector, metadata.labels));
}

async function inputsOf(check: MachineHealthCheck, ctx: Context): Promise<HealthInputs> {
  const cluster = await ctx.objects.view(Cluster, beside(check, check.spec.clusterName), milestones);
  const [now, watch] = [ctx.clock.now(), watchOf(ctx)];
  if (watch.disconnected) Object.assign(watch, { disconnected: false, reconnectedAt: now });
  return { ...watch, checks: check.spec.checks, now, ...cluster };
}

async function report(
  check: MachineHealthCheck,
  ctx: Context,
  RemediationAllowed: ConditionUpdate,
  counts: MachineHealthCheck["status"] = { remediationsAllowed: 0 },
): Promise<Outcome> {
  const SpecAccepted = acceptance(refusalOf(MachineHealthCheck, check));
  const conditions = conditionsOf(ctx, check, { RemediationAllowed, SpecAccepted, Paused: NOT_PAUSED });
  await ctx.setStatus({ ...check.status, ...counts, observedGeneration: check.metadata.generation, conditions });
  return done;
}

async function checkMachines(check: MachineHealthCheck, ctx: Context, { objects: nodes }: Connected): Promise<Outcome> {
  const inputs = await inputsOf(check, ctx);
  const { now } = inputs;
  // The Machines are read before the Nodes, or one that has just joined would seem to have lost its Node.
  const machines = await machinesOf(check, ctx);
  const examine = async (machine: Machine): Promise<Target> => {
    const node = machine.status?.nodeRef && (await nodes.get(Node, { name: machine.status.nodeRef.name }));
    return { machine, diagnosis: diagnose(machine, node, inputs) };
  };
  let targets: Target[] = [];
  // Confirms the Nodes with the API server before a repair, since a broken watch is not noticed at once.
  await nodes.confirm(Node, { index: inNamespace, bucket: { name: EVERYTHING } }, async () => {
    targets = await Promise.all(machines.map(examine));
    return assess(check, targets, now).newRepairs;
  });
  const { healthy, allowed, refusal, heldBy, newRepairs, recheckAt } = assess(check, targets, now);
  if (newRepairs.length > 0) {
    const annotations = { [Annotation.repairs]: formatStreak(afterRepairing(newRepairs, streakOf(check), now)) };
    await ctx.objects.patch(MachineHealthCheck, check, { metadata: { annotations } });
  }
  const isWritable = await writableBy(ctx, check);
  const writable = targets.filter(({ machine }) => isWritable(machine));
  await inParallel(writable, (target) => remediate(ctx, check, target, heldBy(target.machine)));
  await report(check, ctx, refusal ? no("TooManyUnhealthy", refusal) : yes("RemediationAllowed"), {
    expectedMachines: targets.length,
    currentHealthy: healthy,
    remediationsAllowed: allowed,
    targets: nonEmpty(machines.map(({ metadata }) => metadata.name)),
  });
  return waitUntil(recheckAt, now);
}

export const healthCheckController = (workloads: Workloads) =>
  defineController<MachineHealthCheck, Context["state"]>({
    name: "machinehealthcheck",
    for: MachineHealthCheck,
    pause: "report",
    restMs: 250,
    claim: (check, { cluster }) => (cluster?.deleting ? undefined : { metadata: joining(check, cluster) }),
    state: () => ({}),
    status: "manual",
    throttleStatus: true,

    async reconcile(check, ctx) {
      if (!ctx.cluster) return report(check, ctx, no("NoCluster", `Cluster ${check.spec.clusterName} does not exist`));
      if (ctx.cluster.deleting) return done;
      const refusal = refusalOf(MachineHealthCheck, check);
      if (refusal) return report(check, ctx, no("InvalidSpec", refusal));

      const workload = workloads.of(ctx, ctx.cluster);
      if (workload.state === "connecting") return done;
      if (workload.state === "connected") return checkMachines(check, ctx, workload);
      watchOf(ctx).disconnected = true;
      const machines = (await machinesOf(check, ctx)).filter(await writableBy(ctx, check));
      await inParallel(machines, (machine) => cancelRemediation(ctx, machine));
      return report(check, ctx, no("ConnectionDown", `No repair while the Nodes cannot be seen: ${workload.reason}`));
    },
  });
