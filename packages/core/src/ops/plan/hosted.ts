// What HostedClusters and NodePools will make of a change, as changes of their own.

import { differences } from "../../api/differences.ts";
import { applyMergePatch, readJson } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { Annotation } from "../../api/names.ts";
import {
  annotationOf,
  apiVersionOf,
  beside,
  isDeleting,
  keyOf,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  type ResourceType,
  titleOf,
} from "../../api/object.ts";
import { clusterFor, infraFor, readOwnCluster } from "../../modules/hosted/cluster.ts";
import { type Read, wordsOf } from "../../modules/hosted/derived.ts";
import { ExternalInfraCluster, type HostedCluster } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool, pauseEndOf } from "../../modules/hosted/kinds/node-pool.ts";
import { deploymentPatch, designPool, poolMeta } from "../../modules/hosted/pool.ts";
import type { Registry } from "../../sdk/registry.ts";
import type { Overlay, PlannedChange } from "./overlay.ts";
import type { PoolPlan } from "./plan.ts";

export interface HostedOutlook {
  changes: PlannedChange[];
  notes: string[];
  /** Tells a MachineDeployment's plan in the terms of the NodePool that made it. */
  retell(plan: PoolPlan): PoolPlan;
}

const outlook = (type: ResourceType, before: KubeObject | undefined, patch: object): PlannedChange => ({
  type,
  before,
  after: applyMergePatch(before ?? { apiVersion: apiVersionOf(type), kind: type.kind }, patch) as Manifest,
});

function retold(plan: PoolPlan, pool: NodePool, { before, after }: PlannedChange): PoolPlan {
  const [was, will] = [before, after].map((one) => readJson(one && annotationOf(one, Annotation.poolIntent)) ?? {});
  const causes = differences(was, will, "spec");
  const changes = plan.changes.map((change) =>
    change.action === "replace" && causes.length > 0 ? { ...change, causes } : change,
  );
  return { ...plan, kind: NodePool.kind, namespace: pool.metadata.namespace, changes };
}

export async function foreseeHosted(
  overlay: Overlay,
  registry: Registry,
  refs: readonly ObjectRef[],
): Promise<HostedOutlook> {
  const read: Read = (kind, ref) => overlay.get(kind, ref);
  const changes: PlannedChange[] = [];
  const notes: string[] = [];
  const origins = new Map<string, [NodePool, PlannedChange]>();

  async function foreseePool(pool: NodePool, hosted: HostedCluster): Promise<void> {
    if (pauseEndOf(pool) > overlay.now) notes.push(`${titleOf(pool)}: nothing happens until spec.pausedUntil ends`);
    const design = await designPool(read, registry, pool, hosted);
    const present = await read<MachineDeployment>(MachineDeployment, poolMeta(pool));
    const change = outlook(MachineDeployment, present, deploymentPatch(pool, design, present));
    const { ref, spec } = design.machine;
    const template = registry.kind({ group: ref.apiGroup, kind: ref.kind });
    if (template)
      changes.push(outlook(template, undefined, { metadata: poolMeta(pool, ref.name), spec: { template: { spec } } }));
    changes.push(change);
    origins.set(keyOf(change.after.metadata), [pool, change]);
  }

  for (const ref of refs) {
    const hosted = await overlay.hosted(ref);
    if (!hosted || isDeleting(hosted.cluster)) continue;
    changes.push(
      outlook(Cluster, await readOwnCluster(read, hosted.cluster), clusterFor(hosted.cluster)),
      outlook(ExternalInfraCluster, undefined, infraFor(hosted.cluster)),
    );
    for (const pool of hosted.pools.filter((one) => !isDeleting(one)))
      await foreseePool(pool, hosted.cluster).catch((error: unknown) =>
        notes.push(`${titleOf(pool)} will not change. ${wordsOf(error)}`),
      );
  }
  return {
    changes,
    notes,
    retell(plan) {
      const origin = plan.kind === MachineDeployment.kind ? origins.get(keyOf(plan)) : undefined;
      return origin ? retold(plan, ...origin) : plan;
    },
  };
}

/** The titles of the templates that NodePools name: unlike others, these replace machines when they are edited. */
export async function rollingTemplates(overlay: Overlay, refs: readonly ObjectRef[]): Promise<string[]> {
  const pools = (await Promise.all(refs.map((ref) => overlay.hosted(ref)))).flatMap((hosted) => hosted?.pools ?? []);
  return pools.flatMap((pool) => {
    const { kind, name = "" } = pool.spec.bootstrap?.configRef ?? {};
    return kind ? [titleOf({ kind, metadata: beside(pool, name) })] : [];
  });
}
