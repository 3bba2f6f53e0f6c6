import { endpointOf } from "../../api/contract.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { Annotation, Finalizer } from "../../api/names.ts";
import { controllerOf, hasFinalizer, isDeleting, type KubeObject, type ResourceType } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { recover } from "../../reconciler/recovery.ts";
import { acknowledgePause, StatusPacer } from "../../reconciler/status.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import { holdOf, readCluster } from "../../sdk/context.ts";
import { isActuator } from "../../sdk/control-plane.ts";
import type { Registry } from "../../sdk/registry.ts";
import { awaitedMachines } from "../shared/machine-counts.ts";
import { claimPart, deletionMessageOf, readPart, removePart } from "../shared/parts.ts";
import { deleteDependants } from "../shared/pool.ts";
import type { Workloads } from "../shared/workloads.ts";
import { claimLeftovers } from "./leftovers.ts";
import { type ClusterMembers, clusterStatus, standsAlone } from "./status.ts";

async function membersOf(ctx: ReconcileContext, cluster: Cluster): Promise<ClusterMembers> {
  const { objects } = ctx;
  const { infrastructureRef, controlPlaneRef } = cluster.spec;
  const [infra, controlPlane] = await Promise.all(
    [infrastructureRef, controlPlaneRef].map(async (ref) => {
      const part = ref && (await readPart(ctx, cluster, ref));
      return part && !isDeleting(cluster) ? claimPart(ctx, cluster, cluster.metadata.name, part) : part;
    }),
  );
  return {
    infra,
    controlPlane,
    deployments: await objects.select(MachineDeployment, byCluster, cluster.metadata),
    sets: await objects.select(MachineSet, byCluster, cluster.metadata),
    machines: await objects.select(Machine, byCluster, cluster.metadata),
  };
}

/** That no Machine is left lets the infrastructure go, and then the Cluster: too much to take from a watch. */
async function remainingMembersOf(ctx: ReconcileContext, cluster: Cluster): Promise<ClusterMembers> {
  const members = await membersOf(ctx, cluster);
  const { infra, deployments, sets, machines } = members;
  const waiting = deployments.length + sets.length + machines.length > 0 || (infra?.object && isDeleting(infra.object));
  if (waiting) return members;
  const types: ResourceType[] = [MachineDeployment, MachineSet, Machine];
  if (await ctx.types.resolve(MachineHealthCheck)) types.push(MachineHealthCheck);
  for (const type of types) await ctx.objects.fetchAll(type, { namespace: cluster.metadata.namespace });
  return membersOf(ctx, cluster);
}

/** An owner that was removed by force can leave a dependant that the embedded store never collects. */
const lacksOwnerAmong =
  (owners: readonly KubeObject[], { kind }: ResourceType) =>
  (object: KubeObject) =>
    standsAlone(object) || (controllerOf(object)?.kind === kind && owners.length === 0);

/** A control plane that went without its finalizer has left its hook on its Machines, and nobody else takes it off. */
function withoutControlPlaneHooks({ objects }: ReconcileContext, registry: Registry, machines: readonly Machine[]) {
  const actuators = registry.providers.map(({ controlPlane }) => controlPlane).filter(isActuator);
  const annotations = Object.fromEntries(actuators.map(({ hook }) => [hook, null]));
  return Promise.all(machines.map((machine) => objects.patch(Machine, machine, { metadata: { annotations } })));
}

/** Workers, then the control plane, then the infrastructure. Returns what is left to wait for. */
async function dismantle(
  ctx: ReconcileContext,
  registry: Registry,
  cluster: Cluster,
  members: ClusterMembers,
): Promise<string | undefined> {
  const { infra, controlPlane, deployments, sets, machines } = members;
  await claimLeftovers(ctx, cluster, [...deployments, ...sets, ...(controlPlane?.object ? [controlPlane.object] : [])]);
  const workers = machines.filter((machine) => !isControlPlane(machine));
  await deleteDependants(ctx, cluster, MachineDeployment, deployments);
  const pools = [...deployments, ...sets].map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  await deleteDependants(ctx, cluster, MachineSet, sets.filter(lacksOwnerAmong(deployments, MachineDeployment)));
  await deleteDependants(ctx, cluster, Machine, workers.filter(lacksOwnerAmong(sets, MachineSet)));
  if (workers.length > 0) return awaitedMachines(workers);
  if (pools.length > 0) return `Waiting for ${someOf(pools.toSorted())} to go`;

  if (controlPlane && !(await removePart(ctx, cluster, controlPlane))) return deletionMessageOf(controlPlane);
  const released = controlPlane ? await withoutControlPlaneHooks(ctx, registry, machines) : machines;
  await deleteDependants(ctx, cluster, Machine, released);
  if (machines.length > 0) return awaitedMachines(machines);
  return infra && !(await removePart(ctx, cluster, infra)) ? deletionMessageOf(infra) : undefined;
}

export class ClusterController implements Controller<Cluster> {
  readonly name = "cluster";
  readonly type = Cluster;
  readonly restMs = 100;
  readonly #registry: Registry;
  readonly #workloads: Workloads;
  readonly #pacer = new StatusPacer();

  constructor(registry: Registry, workloads: Workloads) {
    this.#registry = registry;
    this.#workloads = workloads;
  }

  async reconcile(stored: Cluster, ctx: ReconcileContext): Promise<Outcome> {
    const pause = holdOf(stored, await readCluster(ctx.objects, stored, stored.metadata.name));
    if (pause) return acknowledgePause(ctx, Cluster, stored, pause);
    const cluster = await recover(ctx.objects, Cluster, stored);
    if (isDeleting(cluster)) return this.#delete(ctx, cluster);

    const claimed = await ctx.objects.patch(Cluster, cluster, {
      metadata: {
        finalizers: withFinalizer(cluster, Finalizer.cluster),
        annotations: { [Annotation.identity]: identityOf(cluster) ?? newIdentity(cluster) },
      },
    });
    const members = await membersOf(ctx, claimed);
    const controlPlaneEndpoint = [claimed, members.infra?.object, members.controlPlane?.object]
      .map(endpointOf)
      .find(Boolean);
    return this.#report(ctx, await ctx.objects.patch(Cluster, claimed, { spec: { controlPlaneEndpoint } }), members);
  }

  forget(key: string): void {
    this.#pacer.forget(key);
  }

  async #delete(ctx: ReconcileContext, cluster: Cluster): Promise<Outcome> {
    if (!hasFinalizer(cluster, Finalizer.cluster)) return done;
    const members = await remainingMembersOf(ctx, cluster);
    const waitingFor = await dismantle(ctx, this.#registry, cluster, members);
    if (waitingFor) return this.#report(ctx, cluster, members, waitingFor);
    await ctx.objects.release(Cluster, cluster, Finalizer.cluster);
    return done;
  }

  #report(ctx: ReconcileContext, cluster: Cluster, members: ClusterMembers, deleting?: string): Promise<Outcome> {
    const workload = this.#workloads.of(ctx, cluster.metadata);
    const refusal = this.#registry.refusalOf(cluster) ?? this.#registry.refusalOf(members.infra?.object);
    const status = clusterStatus(cluster, { ...members, workload, refusal, deleting }, ctx.clock.now());
    return this.#pacer.write(ctx, Cluster, cluster, status);
  }
}
