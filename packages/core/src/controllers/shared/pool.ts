// Code shared by the MachineSet and MachineDeployment controllers.

import { randomInt } from "node:crypto";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas, selectorOf } from "../../api/kinds/pool.ts";
import { beside, controllerOf, isDeleting, Label, nameAsLabel } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { formatSelector, matchesSelector } from "../../api/selector.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { withOwner } from "../../reconciler/ownership.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { typeOfReferenced } from "../../reconciler/read.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { Client } from "../../runtime/client.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { Index } from "../../runtime/indexer.ts";
import { inParallel } from "../../runtime/parallel.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { adoptedBy, isOrphanOf } from "./adoption.ts";
import { countsOf } from "./machine-counts.ts";
import { claimedAs } from "./restore.ts";

type PoolObject = MachineSet | MachineDeployment;
type Child = Machine | MachineSet;
type Context = Pick<ControllerContext, "cluster" | "objects" | "assertCurrent">;

/** The metadata patch that adds the cluster label and, if the object has no controller, the Cluster as an owner. */
export const joining = (object: KubeObject, cluster: ClusterFacts | undefined) =>
  cluster && {
    labels: { [Label.clusterName]: cluster.name },
    ownerReferences: controllerOf(object) ? undefined : withOwner(object, cluster.asOwner),
  };

/** What the definitions of both controllers have in common. */
export const poolDefinition = {
  pause: "report",
  restMs: 100,
  // Each step of a rollout waits for these rests.
  ordinaryBreadth: 1_000,
  throttleStatus: true,
  addFinalizer: (_: PoolObject, { cluster }: Context) => cluster !== undefined,
  claim: (pool: PoolObject, { cluster }: Context) => ({
    metadata: { ...joining(pool, cluster), annotations: claimedAs(pool) },
    // `/scale` cannot be read without `spec.replicas`, so that one default is written.
    spec: { replicas: desiredReplicas(pool) },
  }),
} as const;

/** The status fields that both kinds have. */
export const poolSummary = (pool: PoolObject, machines: readonly Machine[]) => ({
  ...countsOf(machines),
  observedGeneration: pool.metadata.generation,
  selector: formatSelector(selectorOf(pool)),
});

export const waitingForCluster = (pool: PoolObject | MachinePool, cluster: ClusterFacts | undefined) =>
  waiting("Blocked", `Cluster ${pool.spec.clusterName} ${cluster ? "is being deleted" : "does not exist"}`);

/** A MachineSet's template has its labels too, and keeps them when a write strips the metadata. */
const labelsOf = ({ metadata, spec }: Child) =>
  "template" in spec ? { ...spec.template.metadata?.labels, ...metadata.labels } : metadata.labels;

const byPoolLabel: Index<Child> = (object) => [
  labelsOf(object)?.[object.kind === Machine.kind ? Label.setName : Label.deploymentName],
];

/**
 * Whether the pool may adopt an object that lost its owner, as in a restore. The object must be labelled with the
 * pool's name, so that a loose selector never gives a hand-written Machine to a pool that may delete it.
 */
export const isAdoptable = (pool: PoolObject, orphan: Child) =>
  isOrphanOf(pool, orphan) &&
  !isDeleting(orphan) &&
  byPoolLabel(orphan).includes(nameAsLabel(pool.metadata.name)) &&
  orphan.spec.clusterName === pool.spec.clusterName &&
  matchesSelector(selectorOf(pool), labelsOf(orphan));

export async function orphansOf<T extends Child>(objects: Client, type: ResourceType<T>, pool: PoolObject) {
  const labelled = await objects.select(type, byPoolLabel, beside(pool, nameAsLabel(pool.metadata.name)));
  return labelled.filter((one) => isAdoptable(pool, one));
}

export async function adoptOrphans<T extends Child>(ctx: Context, type: ResourceType<T>, pool: PoolObject) {
  const orphans = await orphansOf(ctx.objects, type, pool);
  // Checks the store first: they may be orphans because the pool has just been deleted.
  if (orphans.length > 0) await ctx.assertCurrent();
  await inParallel(orphans, (orphan) => ctx.objects.patch(type, orphan, { metadata: adoptedBy(pool, orphan) }));
}

/** Makes the Cluster own a template, so that both move and are deleted together. Returns why it is unusable. */
export async function claimTemplate(
  ctx: ReconcileContext,
  registry: KindRegistry,
  cluster: ClusterFacts,
  user: KubeObject,
  ref: TypedReference,
): Promise<string | undefined> {
  const type = await typeOfReferenced(ctx, ref);
  const template = type && (await ctx.objects.get(type, beside(user, ref.name)));
  if (!type || !template) return `${ref.kind} ${ref.name} does not exist`;
  await ctx.objects.patch(type, template, { metadata: { ownerReferences: withOwner(template, cluster.asOwner) } });
  return registry.refusalOf(template);
}

/** No vowels, so that no word is spelt by chance. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
export const randomSuffix = () =>
  Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
