import { endpointOf } from "../../api/contract.ts";
import { combinePatches } from "../../api/json.ts";
import { ClusterClass } from "../../api/kinds/cluster-class.ts";
import { classOf, Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { controllerOf, Finalizer, hasAnnotation, isDeleting } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { someOf } from "../../api/words.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { claimIdentity } from "../../reconciler/identity.ts";
import { byCluster } from "../../reconciler/indexes.ts";
import { deleteDependants } from "../../reconciler/ownership.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done } from "../../runtime/work-queue.ts";
import { isActuator } from "../../sdk/control-plane.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { awaitedMachines } from "../shared/machine-counts.ts";
import { claimPart, deletionMessageOf, readPart, removePart } from "../shared/parts.ts";
import { claimedAs } from "../shared/restore.ts";
import type { Workloads } from "../shared/workloads.ts";
import { claimLeftovers } from "./leftovers.ts";
import { type ClusterMembers, clusterStatus, standsAlone } from "./status.ts";

type Context = ControllerContext<Cluster>;

async function membersOf(cluster: Cluster, ctx: Context): Promise<ClusterMembers> {
  const { infrastructureRef, controlPlaneRef } = cluster.spec;
  const members = <T extends KubeObject>(type: ResourceType<T>) =>
    ctx.objects.select(type, byCluster, cluster.metadata);
  return {
    infra: infrastructureRef && (await readPart(ctx, cluster, infrastructureRef)),
    controlPlane: controlPlaneRef && (await readPart(ctx, cluster, controlPlaneRef)),
    deployments: await members(MachineDeployment),
    sets: await members(MachineSet),
    machines: await members(Machine),
    machinePools: await ctx.read.list(MachinePool, cluster.metadata),
  };
}

/** Confirms an empty result with the store, since the infrastructure and the Cluster are deleted next. */
async function remainingMembersOf(cluster: Cluster, ctx: Context): Promise<ClusterMembers> {
  const members = await membersOf(cluster, ctx);
  const { infra, deployments, sets, machines, machinePools } = members;
  if (
    [deployments, sets, machines, machinePools].some(({ length }) => length > 0) ||
    (infra?.object && isDeleting(infra.object))
  )
    return members;
  const types: ResourceType[] = [MachineDeployment, MachineSet, Machine];
  for (const type of [MachinePool, MachineHealthCheck]) if (await ctx.types.resolve(type)) types.push(type);
  for (const type of types) await ctx.listConfirmed(type);
  return membersOf(cluster, ctx);
}

/** Also matches the dependant of a force-deleted owner, which the embedded store never garbage-collects. */
const lacksOwnerAmong =
  (owners: readonly KubeObject[], { kind }: ResourceType) =>
  (object: KubeObject) =>
    standsAlone(object) || (controllerOf(object)?.kind === kind && owners.length === 0);

/** Removes the pre-terminate hooks of a control plane that was deleted without its finalizer, or has lost the Machine. */
function withoutControlPlaneHooks({ objects }: ReconcileContext, registry: KindRegistry, machines: readonly Machine[]) {
  const actuators = registry.providers.map(({ controlPlane }) => controlPlane).filter(isActuator);
  const annotations = Object.fromEntries(actuators.map(({ hook }) => [hook, null]));
  const release = async (machine: Machine) =>
    actuators.some(({ hook }) => hasAnnotation(machine, hook))
      ? objects.patch(Machine, machine, { metadata: { annotations } })
      : machine;
  return Promise.all(machines.map(release));
}

/** Deletes the workers, then the control plane, then the infrastructure. Returns what it is waiting for. */
async function deleteMembers(ctx: Context, registry: KindRegistry, cluster: Cluster) {
  const { infra, controlPlane, deployments, sets, machines, machinePools } = await remainingMembersOf(cluster, ctx);
  await claimLeftovers(ctx, cluster, [...deployments, ...sets, ...(controlPlane?.object ? [controlPlane.object] : [])]);
  // A control-plane Machine may have lost its label, which nothing puts back during a deletion.
  const workers = machines.filter(
    (one) => !isControlPlane(one) && !(controlPlane && controllerOf(one)?.kind === controlPlane.ref.kind),
  );
  await deleteDependants(ctx.objects, cluster, MachineDeployment, deployments);
  await deleteDependants(ctx.objects, cluster, MachinePool, machinePools);
  const ownerlessSets = sets.filter(lacksOwnerAmong(deployments, MachineDeployment));
  await deleteDependants(ctx.objects, cluster, MachineSet, ownerlessSets);
  const ownerless = await withoutControlPlaneHooks(ctx, registry, workers.filter(lacksOwnerAmong(sets, MachineSet)));
  await deleteDependants(ctx.objects, cluster, Machine, ownerless);
  if (workers.length > 0) return awaitedMachines(workers);
  const pools = [...deployments, ...sets, ...machinePools].map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  if (pools.length > 0) return `Waiting for ${someOf(pools.toSorted())} to go`;

  if (controlPlane && !(await removePart(ctx, cluster, controlPlane))) return deletionMessageOf(controlPlane);
  const released = controlPlane ? await withoutControlPlaneHooks(ctx, registry, machines) : machines;
  await deleteDependants(ctx.objects, cluster, Machine, released);
  if (machines.length > 0) return awaitedMachines(machines);
  return infra && !(await removePart(ctx, cluster, infra)) ? deletionMessageOf(infra) : undefined;
}

export const clusterController = (registry: KindRegistry, workloads: Workloads) =>
  defineController<Cluster>({
    name: "cluster",
    for: Cluster,
    pause: "report",
    finalizer: Finalizer.cluster,
    restMs: 100,
    throttleStatus: true,
    claim: (cluster) =>
      combinePatches(
        claimIdentity(cluster),
        cluster.spec.topology && { metadata: { annotations: claimedAs(cluster) } },
      ),

    async reconcile(cluster, ctx) {
      const claimed = async (ref: TypedReference | undefined) =>
        ref && (await claimPart(ctx, cluster, cluster.metadata.name, await readPart(ctx, cluster, ref))).object;
      const parts = [await claimed(cluster.spec.infrastructureRef), await claimed(cluster.spec.controlPlaneRef)];
      const controlPlaneEndpoint = [cluster, ...parts].map(endpointOf).find(Boolean);
      await ctx.objects.patch(Cluster, cluster, { spec: { controlPlaneEndpoint } });
      return done;
    },

    async finalize(cluster, ctx) {
      const left = await deleteMembers(ctx, registry, cluster);
      return left ? waiting("Deleting", left) : done;
    },

    async status(cluster, ctx, deleting) {
      const members = await membersOf(cluster, ctx);
      const workload = workloads.of(ctx, cluster.metadata);
      const refusal = registry.refusalOf(cluster) ?? registry.refusalOf(members.infra?.object);
      const classRef = classOf(cluster);
      const classGates = classRef && (await ctx.read.get(ClusterClass, classRef))?.spec.availabilityGates;
      const findings = { ...members, workload, refusal, classGates, deleting: deleting?.message };
      return clusterStatus(cluster, findings, ctx.clock.now(), registry.hooksOf(Cluster).essentials);
    },
  });
