import { conditionOf, yes } from "../../api/conditions.ts";
import { combinePatches } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import {
  Annotation,
  annotationOf,
  beside,
  Finalizer,
  isDeleting,
  Label,
  nameAsLabel,
  ownerOf,
} from "../../api/meta.ts";
import { resolveCount, type TypedReference } from "../../api/schema.ts";
import { refusalOf } from "../../api/validate.ts";
import { count, someOf } from "../../api/words.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { deleteInOrder } from "../../reconciler/ownership.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { readFrom } from "../../reconciler/read.ts";
import { conditionsOf } from "../../reconciler/status.ts";
import { type Result, waiting, type WaitingResult } from "../../reconciler/waiting.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { done } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { completeAdoptions, isPendingAdoption } from "../shared/adoption.ts";
import { awaitedMachines, ownerConditions, scaling } from "../shared/machine-counts.ts";
import {
  adoptOrphans,
  claimTemplate,
  orphansOf,
  poolDefinition,
  poolSummary,
  randomSuffix,
  waitingForCluster,
} from "../shared/pool.ts";
import { awaitChildren, awaitsRestoredParts, machineArrivals, type RestoreWait } from "../shared/restore.ts";
import { inPlacePatch } from "../shared/template.ts";
import { bootstrapTemplateOf, preflightFailure, readControlPlane } from "./preflight.ts";
import { inPlaceOf, newMachine, placements, repairs, scaleSet, spreads, templatesOf } from "./scale.ts";

/** After this many writes the set is read again, since its spec may have changed. */
const MOST_PER_RECONCILE = 100;

/** A list of a large pool is as old as this by the time that it has been read. */
const FRESH_MS = 1_000;

const domainNames = (cluster: Cluster) => cluster.status?.failureDomains?.map(({ name }) => name) ?? [];

function mostInRepair(deployment: MachineDeployment): number | undefined {
  const most = deployment.spec.remediation?.maxInFlight;
  return most === undefined ? undefined : resolveCount(most, desiredReplicas(deployment), Math.ceil);
}

interface State extends RestoreWait {
  /**
   * The set's generation that each Machine version was last checked against, so that unchanged Machines are skipped.
   */
  checked: WeakMap<Machine, number | undefined>;
  /** The replicas of the set's deployment, and when this process first saw that number. */
  declared?: { replicas: number; since: number };
}

type Context = ControllerContext<MachineSet, State>;

async function templateProblem(set: MachineSet, ctx: Context, registry: KindRegistry, cluster: ClusterFacts) {
  const { infrastructureRef, bootstrap } = set.spec.template.spec;
  const problemWith = (ref: TypedReference | undefined) => ref && claimTemplate(ctx, registry, cluster, set, ref);
  return (await problemWith(infrastructureRef)) ?? problemWith(bootstrap.configRef);
}

async function preflight(set: MachineSet, ctx: Context, registry: KindRegistry, cluster: ClusterFacts) {
  const read = readFrom(ctx);
  const controlPlane = await readControlPlane(read, cluster, cluster.spec.controlPlaneRef, registry);
  return preflightFailure(controlPlane, set, await bootstrapTemplateOf(read, set));
}

/**
 * How fresh the cache must be for a step of a rollout to need no list of all Machines. Undefined for any other change of
 * size, which may follow a user's write to a Machine at once.
 */
function freshnessFor(set: MachineSet, { state, clock }: Context): number | undefined {
  const replicas = Number(annotationOf(set, Annotation.desiredReplicas));
  if (state.declared?.replicas !== replicas) state.declared = { replicas, since: clock.now() };
  const isRolling = ownerOf(set, MachineDeployment) && replicas > desiredReplicas(set);
  return isRolling ? Math.max(state.declared.since + 1, clock.now() - FRESH_MS) : undefined;
}

async function scaleDown(set: MachineSet, ctx: Context): Promise<void> {
  // Deleting a restored Machine before its InfraMachine is restored would leak its instance.
  const mayGo = (machine: Machine) => !isPendingAdoption(machine) || !awaitsRestoredParts(ctx, machine);
  const surplus = (machines: Machine[]) => scaleSet(set, machines).remove.filter(mayGo).slice(0, MOST_PER_RECONCILE);
  // The autoscaler annotates a Machine and then lowers the count, and the watch on Machines may be the slower.
  const ownLabel = { [Label.setName]: nameAsLabel(set.metadata.name) };
  const leaving = await ctx.confirm(Machine, surplus, ownLabel, freshnessFor(set, ctx));
  await inParallel(leaving, (machine) => deleteInOrder(ctx.objects, Machine, machine));
  const message = `Deleting ${someOf(leaving.map(({ metadata }) => metadata.name))}`;
  if (leaving.length > 0) await ctx.event({ type: "Normal", reason: "ScaledDown", message });
}

async function repair(set: MachineSet, ctx: Context): Promise<void> {
  const deployment = ownerOf(set, MachineDeployment);
  const most = deployment && (await ctx.objects.view(MachineDeployment, beside(set, deployment.name), mostInRepair));
  for (const machine of repairs(await ctx.owned(Machine), most ?? Number.MAX_SAFE_INTEGER)) {
    await deleteInOrder(ctx.objects, Machine, machine);
    const message = `Replacing ${machine.metadata.name}. ${conditionOf(machine, "HealthCheckSucceeded")?.message}`;
    await ctx.event({ type: "Normal", reason: "Repairing", message });
  }
}

/** Includes Machines that are being deleted, since changing the drain timeout is how a stuck one is freed. */
async function updateInPlace(set: MachineSet, ctx: Context): Promise<void> {
  const [{ checked }, { generation }, wanted] = [ctx.state, set.metadata, inPlaceOf(set)];
  const unchecked = (await ctx.owned(Machine)).filter((machine) => checked.get(machine) !== generation);
  await inParallel(unchecked, async (machine) => {
    const annotations = machine.spec.providerID ? {} : { ...templatesOf(set), ...machine.metadata.annotations };
    const patch = combinePatches({ metadata: { annotations } }, inPlacePatch(machine, wanted));
    checked.set(await ctx.objects.patch(Machine, machine, patch), generation);
  });
}

async function scaleUp(set: MachineSet, ctx: Context, cluster: ClusterFacts): Promise<Result> {
  const { objects } = ctx;
  if (spreads(set) && !cluster.infrastructureProvisioned)
    return waiting("Blocked", "the cluster's failure domains are not known yet");
  const domains = (spreads(set) && (await objects.view(Cluster, cluster, domainNames))) || [];
  const vacancies = async (machines: Machine[]) => {
    const missing = Math.min(scaleSet(set, machines).create, MOST_PER_RECONCILE);
    // The next reconcile adopts an orphan that the store has shown.
    if (missing === 0 || (await orphansOf(objects, Machine, set)).length > 0) return [];
    return placements(domains, machines, missing);
  };
  const places = await ctx.confirm(Machine, vacancies, undefined, freshnessFor(set, ctx));
  await inParallel(places, (domain) => objects.create(Machine, newMachine(set, randomSuffix(), domain)));
  const message = `Created ${count(places.length, "Machine")}`;
  if (places.length > 0) await ctx.event({ type: "Normal", reason: "ScaledUp", message });
  return done;
}

async function status(set: MachineSet, ctx: Context, blocked?: WaitingResult) {
  const machines = await ctx.owned(Machine);
  const desired = isDeleting(set) ? 0 : desiredReplicas(set);
  const { RollingOut: _theDeployments, ...progress } = scaling(machines, desired, blocked?.message);
  const unrepaired =
    blocked && !isDeleting(set) ? repairs(machines, Infinity).map(({ metadata }) => metadata.name) : [];
  const conditions = conditionsOf(ctx, set, {
    ...progress,
    ...(unrepaired.length > 0 && {
      Remediating: yes("Blocked", `Replacing ${someOf(unrepaired)} is blocked: ${blocked?.message}`),
    }),
    ...ownerConditions(set, machines, refusalOf(MachineSet, set)),
  });
  return { ...set.status, ...poolSummary(set, machines), conditions };
}

export const machineSetController = (registry: KindRegistry) =>
  defineController<MachineSet, State>({
    ...poolDefinition,
    name: "machineset",
    for: MachineSet,
    finalizer: Finalizer.machineSet,
    owns: [Machine],
    state: () => ({ checked: new WeakMap() }),
    status,

    async reconcile(claimed, ctx) {
      const { cluster } = ctx;
      if (!cluster || cluster.deleting) return waitingForCluster(claimed, cluster);
      const refusal = refusalOf(MachineSet, claimed);
      if (!refusal) await adoptOrphans(ctx, Machine, claimed);
      const machines = await ctx.owned(Machine);
      const desired = desiredReplicas(claimed);
      const arrivals = machineArrivals(machines, desired);
      const { owner: set, waitingFor } = await awaitChildren(ctx, MachineSet, claimed, arrivals);
      await completeAdoptions(ctx.objects, machines, desired);
      const problem = refusal ?? (await templateProblem(set, ctx, registry, cluster)) ?? waitingFor;
      await scaleDown(set, ctx);
      const obstacle = problem ?? (await preflight(set, ctx, registry, cluster));
      // An unhealthy Machine is kept if no replacement could be created.
      if (!obstacle) await repair(set, ctx);
      if (!refusal) await updateInPlace(set, ctx);
      return obstacle ? waiting("Blocked", obstacle) : scaleUp(set, ctx, cluster);
    },

    async finalize(_, ctx) {
      const left = await ctx.deleteOwned(Machine);
      return left.length > 0 ? waiting("Deleting", awaitedMachines(left)) : done;
    },
  });
