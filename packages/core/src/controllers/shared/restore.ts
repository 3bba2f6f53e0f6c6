// A backup tool such as Velero creates objects one by one, in any order, with new UIDs and without owners or status. A
// restored owner waits for its children, because it would otherwise create duplicates of them.

import { formatDuration } from "../../api/duration.ts";
import { digest } from "../../api/json.ts";
import { awaitsTopology, Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Annotation, annotationOf, controllerOf, hasAnnotation, keyOf } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { type Reader, requeueAfter } from "../../reconciler/read.ts";

const RESTORED = "restored";

/** How long an owner waits for the next child. */
const RESTORE_TIMEOUT_MS = 120_000;
const CLOCK_ALLOWANCE_MS = 180_000;

type Owner = KubeObject & { status?: { observedGeneration?: number } };

const claimFor = (owner: Owner, value: string) => `${digest(keyOf(owner.metadata), 12)}/${value}`;

/** Whether an earlier release, or Cluster API's own manager, has reconciled this owner. */
function wasReconciledBefore(owner: Owner): boolean {
  if (owner.kind === Cluster.kind) return !awaitsTopology(owner as Cluster);
  if (owner.kind === MachineDeployment.kind) return hasAnnotation(owner, Annotation.revision);
  // A deployment creates its sets with their finalizer.
  if (owner.kind === MachineSet.kind && controllerOf(owner) && !hasAnnotation(owner, Annotation.adopted)) return false;
  return owner.metadata.finalizers?.some((name) => /cluster\.x-k8s\.io|ironherd\.io/.test(name)) ?? false;
}

/** Whether the owner had another UID before, and so may still lack some of its children. */
export function isRestored(owner: Owner): boolean {
  const claim = annotationOf(owner, Annotation.claimedAs);
  const hasStatus = owner.status?.observedGeneration !== undefined;
  if (claim === undefined) return !hasStatus && wasReconciledBefore(owner);
  if (claim === claimFor(owner, RESTORED)) return true;
  // `ironherd move` copies the status, and unpauses only when every child has been copied.
  if (hasStatus && hasAnnotation(owner, Annotation.createdAt)) return false;
  return claim.startsWith(claimFor(owner, "")) && claim !== claimFor(owner, owner.metadata.uid);
}

/** The annotation for the owner's `claim`. It must be written before the first child and the first status. */
export const claimedAs = (owner: Owner) => ({
  [Annotation.claimedAs]: claimFor(owner, isRestored(owner) ? RESTORED : owner.metadata.uid),
});

export interface Arrivals {
  /** Any count that changes when a child arrives. */
  count: number;
  /** What has not arrived yet, if anything. */
  missing?: string;
}

/** For `ctx.state`. The deadline is kept in memory, so a restart begins the wait again. */
export interface RestoreWait {
  restore?: { count: number; until: number };
}

/** Returns why a restored owner may not create children yet, or else records that its wait is over. */
export async function awaitChildren<T extends Owner>(
  ctx: Reader & { state: RestoreWait },
  type: ResourceType<T>,
  owner: T,
  { count, missing }: Arrivals,
): Promise<{ owner: T; waitingFor?: string }> {
  if (!isRestored(owner)) return { owner };
  const { objects, clock, state } = ctx;
  if (state.restore?.count !== count) state.restore = { count, until: clock.now() + RESTORE_TIMEOUT_MS };
  const leftMs = state.restore.until - clock.now();
  if (missing !== undefined && leftMs > 0) {
    requeueAfter(ctx, leftMs);
    const limit = `It stops waiting when nothing has been restored for ${formatDuration(RESTORE_TIMEOUT_MS)}`;
    return { owner, waitingFor: `${owner.kind} ${owner.metadata.name} was restored, and ${missing}. ${limit}` };
  }
  const annotations = { [Annotation.claimedAs]: claimFor(owner, owner.metadata.uid) };
  return { owner: await objects.patch(type, owner, { metadata: { annotations } }) };
}

/**
 * Whether an object without its original owner is so new that a restore may still create its dependants, such as the
 * InfraMachine that holds a Machine's instance ID. Allows for our clock being ahead of the store's.
 */
export function awaitsRestoredParts(ctx: Reader, object: KubeObject): boolean {
  if (controllerOf(object) && !hasAnnotation(object, Annotation.adopted)) return false;
  const ageMs = ctx.clock.now() - Date.parse(object.metadata.creationTimestamp);
  const leftMs = RESTORE_TIMEOUT_MS + CLOCK_ALLOWANCE_MS - ageMs;
  if (leftMs > 0) requeueAfter(ctx, leftMs);
  return leftMs > 0;
}

export const machineArrivals = ({ length }: readonly KubeObject[], desired: number): Arrivals => ({
  count: length,
  missing: length < desired ? `waits for ${desired - length} of its ${desired} Machines` : undefined,
});
