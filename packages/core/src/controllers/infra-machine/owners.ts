// Reads an InfraMachine's Machine, InfraCluster and bootstrap data, and decides whether they allow a launch.

import { type ConditionUpdate, no } from "../../api/conditions.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import type { Hold } from "../../api/hold.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { Annotation, beside, hasAnnotation, isDeleting, ownerOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { readReferenced } from "../../reconciler/read.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { BootstrapData, MachineFacts } from "../../sdk/machine.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { hasLostManagedBy } from "../infra-cluster/managed-by.ts";

const ownerView = (machine: Machine) => ({
  uid: machine.metadata.uid,
  clusterName: machine.spec.clusterName,
  providerID: machine.spec.providerID,
  dataSecretName: machine.spec.bootstrap.dataSecretName,
  deleting: isDeleting(machine),
  paused: hasAnnotation(machine, Annotation.paused),
  refusal: refusalOf(Machine, machine),
  facts: {
    name: machine.metadata.name,
    controlPlane: isControlPlane(machine),
    version: machine.spec.version,
    failureDomain: machine.spec.failureDomain,
    joined: machine.status?.nodeRef !== undefined,
  } satisfies MachineFacts,
});

export async function readOwner({ objects }: ReconcileContext, object: KubeObject) {
  const reference = ownerOf(object, Machine);
  const named = reference && (await objects.view(Machine, beside(object, reference.name), ownerView));
  return named?.uid === reference?.uid ? named : undefined;
}

/** For the definition of a controller whose objects belong to a Machine, and so share its cluster and its pause. */
export const ownedByMachine = {
  clusterName: async (object: KubeObject, ctx: ReconcileContext) =>
    (await readOwner(ctx, object))?.clusterName ?? clusterNameOf(recovered(object)),
  async pausedBy(object: KubeObject, ctx: ReconcileContext): Promise<Hold | undefined> {
    const owner = await readOwner(ctx, object);
    return owner?.paused ? { reason: "Paused", message: `Machine ${owner.facts.name} is paused` } : undefined;
  },
};

/** Returns the InfraCluster with any stripped fields restored, since providers launch and keep machines by them. */
export async function readInfraCluster(
  ctx: ReconcileContext,
  cluster: ClusterFacts,
): Promise<ContractObject | undefined> {
  const stored = await readReferenced<ContractObject>(ctx, { metadata: cluster }, cluster.spec.infrastructureRef);
  if (!stored || !(await hasLostManagedBy(ctx.objects, cluster, stored))) return stored && recovered(stored);
  const annotations = { ...stored.metadata.annotations, [Annotation.managedBy]: "" };
  return { ...stored, metadata: { ...stored.metadata, annotations } };
}

export async function readOwners(ctx: ControllerContext<ContractObject>, registry: KindRegistry, object: KubeObject) {
  const { cluster } = ctx;
  const infraCluster = registry.providerView(cluster && (await readInfraCluster(ctx, cluster)));
  return { owner: await readOwner(ctx, object), cluster, infraCluster };
}

export type Owners = Awaited<ReturnType<typeof readOwners>>;

/** Returns why no launch is allowed. "reportedByOwner" means that the Machine or Cluster already shows the cause. */
export function obstacleToLaunch(
  registry: KindRegistry,
  object: KubeObject,
  { owner, cluster, infraCluster }: Owners,
): ConditionUpdate | "reportedByOwner" | undefined {
  if (!owner) return no("WaitingForMachine", "No Machine owns this yet");
  const refusal = registry.refusalOf(object) ?? owner.refusal ?? registry.refusalOf(infraCluster);
  if (refusal) return no("InvalidSpec", refusal);
  if (!cluster?.identity || cluster.deleting || owner.deleting || !owner.dataSecretName) return "reportedByOwner";

  const { infrastructureRef } = cluster.spec;
  if (infrastructureRef && !(infraCluster && (cluster.infrastructureProvisioned || isProvisioned(infraCluster)))) {
    return no("WaitingForClusterInfrastructure", `Waiting for ${infrastructureRef.kind} ${infrastructureRef.name}`);
  }
  return undefined;
}

/** Read from the store at the moment of launch, so that no Machine's bootstrap Secret is ever cached. */
export const readBootstrapData = async (ctx: ReconcileContext, object: KubeObject, name: string) =>
  bootstrapDataIn(await ctx.objects.fetch(Secret, beside(object, name)), name);

export function bootstrapDataIn(secret: Secret | undefined, name: string): BootstrapData | ConditionUpdate {
  if (!secret) return no("WaitingForBootstrapData", `The Secret ${name} does not exist`);
  const value = secretBytes(secret, "value");
  if (!value) return no("WaitingForBootstrapData", `The Secret ${name} has no key "value"`);
  const format = secretBytes(secret, "format")?.toString().trim() || "cloud-config";
  if (format === "cloud-config" || format === "ignition") return { value, format };
  return no("InvalidSpec", `The key "format" of the Secret ${name} must be cloud-config or ignition`);
}
