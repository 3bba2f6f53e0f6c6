import { acceptance, conditionOf, flag } from "../../api/conditions.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas, selectorOf } from "../../api/kinds/pool.ts";
import { Finalizer, Label, nameAsLabel } from "../../api/names.ts";
import { beside, isDeleting, ownerOf } from "../../api/object.ts";
import { resolveCount } from "../../api/schema.ts";
import { formatSelector } from "../../api/selector.ts";
import { refusalOf } from "../../api/validate.ts";
import { count, someOf } from "../../api/words.ts";
import { catchUp } from "../../reconciler/catch-up.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED, StatusPacer } from "../../reconciler/status.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import { type ClusterFacts, pauseOf, readCluster } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { completeAdoptions, isPendingAdoption } from "../shared/adoption.ts";
import { allMachines, awaitedMachines, countsOf, scaling } from "../shared/machine-counts.ts";
import {
  adoptOrphans,
  claimPool,
  claimTemplate,
  clusterObstacle,
  controlled,
  deleteDependants,
  deleteInOrder,
  randomSuffix,
  stillControlled,
} from "../shared/pool.ts";
import { propagate } from "../shared/propagation.ts";
import { awaitsRestoredParts, machineArrivals, RestoreWaits } from "../shared/restore.ts";
import { inPlacePatch } from "../shared/template.ts";
import { machineMetadata, newMachine, placements, repairs, scaleSet, spreads, templatesOf } from "./scale.ts";

/** A pass writes no more than this before it looks at the set again, which may have changed its mind. */
const MOST_PER_PASS = 100;

const domainNames = (cluster: Cluster) => cluster.status?.failureDomains?.map(({ name }) => name) ?? [];

function mostInRepair(deployment: MachineDeployment): number | undefined {
  const most = deployment.spec.remediation?.maxInFlight;
  return most === undefined ? undefined : resolveCount(most, desiredReplicas(deployment), Math.ceil);
}

export class MachineSetController implements Controller<MachineSet> {
  readonly name = "machineset";
  readonly type = MachineSet;
  readonly restMs = 100;
  readonly #registry: Registry;
  readonly #pacer = new StatusPacer();
  readonly #restores = new RestoreWaits();
  /** The generation of its set that each version of a Machine agrees with, which spares a large set most of its work. */
  readonly #checked = new WeakMap<Machine, number | undefined>();

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  async reconcile(stored: MachineSet, ctx: ReconcileContext): Promise<Outcome> {
    const cluster = await readCluster(ctx.objects, stored, stored.spec.clusterName);
    const pause = pauseOf(stored, cluster);
    if (pause) return acknowledgePause(ctx, MachineSet, stored, pause);
    if (isDeleting(stored)) return this.#dissolve(ctx, stored);

    const claimed = await claimPool(ctx, MachineSet, stored, cluster, Finalizer.machineSet);
    if (!cluster || cluster.deleting) return this.#report(ctx, claimed, clusterObstacle(claimed, cluster));
    const refusal = refusalOf(MachineSet, claimed);
    if (!refusal) await adoptOrphans(ctx, Machine, claimed);
    const machines = await controlled(ctx.objects, Machine, claimed);
    const arrivals = machineArrivals(machines, desiredReplicas(claimed));
    const { owner: set, waitingFor } = await this.#restores.check(ctx, MachineSet, claimed, arrivals);
    await completeAdoptions(ctx.objects, machines, desiredReplicas(set));
    const obstacle = refusal ?? (await this.#checkTemplates(ctx, set, cluster)) ?? waitingFor;
    await this.#shrink(ctx, set);
    // A Machine that could not be replaced is better left as it is.
    if (!obstacle) await this.#repair(ctx, set);
    if (!refusal) await this.#updateInPlace(ctx, set);
    return this.#report(ctx, set, obstacle ?? (await this.#grow(ctx, set, cluster)));
  }

  forget(key: string): void {
    this.#pacer.forget(key);
    this.#restores.forget(key);
  }

  async #checkTemplates(ctx: ReconcileContext, set: MachineSet, cluster: ClusterFacts): Promise<string | undefined> {
    const { infrastructureRef, bootstrap } = set.spec.template.spec;
    for (const ref of bootstrap.configRef ? [infrastructureRef, bootstrap.configRef] : [infrastructureRef]) {
      const obstacle = await claimTemplate(ctx, this.#registry, cluster, set, ref);
      if (obstacle) return obstacle;
    }
    return undefined;
  }

  async #shrink(ctx: ReconcileContext, set: MachineSet): Promise<void> {
    const { objects } = ctx;
    // A restored Machine that went before its InfraMachine came would leave its instance behind.
    const mayGo = (machine: Machine) => !isPendingAdoption(machine) || !awaitsRestoredParts(ctx, machine);
    const victims = async () => scaleSet(set, await controlled(objects, Machine, set)).remove.filter(mayGo);
    if ((await victims()).length === 0) return;
    // The autoscaler marks a Machine and then lowers the count, and the watch on Machines may be the slower.
    await catchUp(ctx, Machine, set, { [Label.setName]: nameAsLabel(set.metadata.name) });

    const leaving = (await victims()).slice(0, MOST_PER_PASS);
    await inParallel(leaving, (machine) => deleteInOrder(objects, Machine, machine));
    const message = `Deleting ${someOf(leaving.map(({ metadata }) => metadata.name))}`;
    if (leaving.length > 0) await ctx.event({ type: "Normal", reason: "ScaledDown", message });
  }

  async #repair(ctx: ReconcileContext, set: MachineSet): Promise<void> {
    const { objects } = ctx;
    const deployment = ownerOf(set, MachineDeployment);
    const most = deployment && (await objects.view(MachineDeployment, beside(set, deployment.name), mostInRepair));
    for (const machine of repairs(await controlled(objects, Machine, set), most ?? Number.MAX_SAFE_INTEGER)) {
      await deleteInOrder(objects, Machine, machine);
      const message = `Replacing ${machine.metadata.name}. ${conditionOf(machine, "HealthCheckSucceeded")?.message}`;
      await ctx.event({ type: "Normal", reason: "Repairing", message });
    }
  }

  async #updateInPlace({ objects }: ReconcileContext, set: MachineSet): Promise<void> {
    const marks = machineMetadata(set);
    const { generation } = set.metadata;
    // Machines that are being deleted too: a new drain timeout is how a stuck one is freed.
    const unchecked = (await controlled(objects, Machine, set)).filter(
      (machine) => this.#checked.get(machine) !== generation,
    );
    await inParallel(unchecked, async (machine) => {
      const { labels, annotations } = propagate(machine, marks);
      const templates = machine.spec.providerID ? {} : { ...templatesOf(set), ...machine.metadata.annotations };
      const metadata = { labels, annotations: { ...templates, ...annotations } };
      const patch = { metadata, spec: inPlacePatch(machine.spec, set.spec.template.spec) };
      this.#checked.set(await objects.patch(Machine, machine, patch), generation);
    });
  }

  /** Returns what stands in the way, if anything does. */
  async #grow(ctx: ReconcileContext, set: MachineSet, cluster: ClusterFacts): Promise<string | undefined> {
    const { objects } = ctx;
    if (scaleSet(set, await controlled(objects, Machine, set)).create === 0) return undefined;
    if (spreads(set) && !cluster.infrastructureProvisioned) return "the cluster's failure domains are not known yet";
    await catchUp(ctx, Machine, set);
    await adoptOrphans(ctx, Machine, set);
    const machines = await controlled(objects, Machine, set);
    const wanted = Math.min(scaleSet(set, machines).create, MOST_PER_PASS);
    if (wanted === 0) return undefined;

    const domains = spreads(set) ? await objects.view(Cluster, cluster, domainNames) : undefined;
    await inParallel(placements(domains ?? [], machines, wanted), (domain) =>
      objects.create(Machine, newMachine(set, randomSuffix(), domain)),
    );
    await ctx.event({ type: "Normal", reason: "ScaledUp", message: `Created ${count(wanted, "Machine")}` });
    return undefined;
  }

  async #dissolve(ctx: ReconcileContext, set: MachineSet): Promise<Outcome> {
    const machines = await stillControlled(ctx, Machine, set);
    await deleteDependants(ctx, set, Machine, machines);
    if (machines.length > 0) return this.#report(ctx, set, undefined);
    await ctx.objects.release(MachineSet, set, Finalizer.machineSet);
    return done;
  }

  async #report(ctx: ReconcileContext, set: MachineSet, obstacle: string | undefined): Promise<Outcome> {
    const machines = await controlled(ctx.objects, Machine, set);
    const { RollingOut: _theDeployments, ...motion } = scaling(
      machines,
      isDeleting(set) ? 0 : desiredReplicas(set),
      obstacle,
    );
    return this.#pacer.write(ctx, MachineSet, set, {
      ...set.status,
      ...countsOf(machines),
      observedGeneration: set.metadata.generation,
      selector: formatSelector(selectorOf(set)),
      conditions: conditionsOf(ctx, set, {
        ...motion,
        MachinesReady: allMachines(machines, "Ready"),
        MachinesUpToDate: allMachines(machines, "UpToDate"),
        SpecAccepted: acceptance(refusalOf(MachineSet, set)),
        Paused: NOT_PAUSED,
        Deleting: flag("Deleting", isDeleting(set), awaitedMachines(machines)),
      }),
    });
  }
}
