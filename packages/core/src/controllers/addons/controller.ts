// Applies to each cluster the ClusterResourceSets that select it. It reconciles Clusters rather than sets, so that a
// cluster that is paused, unreachable or another manager's delays no other.

import { acceptance, no, yes } from "../../api/conditions.ts";
import { messageOf } from "../../api/errors.ts";
import {
  choosesCluster,
  ClusterResourceSet,
  ClusterResourceSetBinding,
  type ResourceRecord,
} from "../../api/kinds/cluster-resource-set.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import {
  beside,
  byName,
  compareText,
  Finalizer,
  isDeleting,
  keyOf,
  ownedBy,
  ownerOf,
  timestamp,
} from "../../api/meta.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { holdOf } from "../../reconciler/pause.ts";
import { conditionsOf } from "../../reconciler/status.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { EVERYTHING, inNamespace } from "../../runtime/indexer.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { Workload } from "../../sdk/workload.ts";
import type { Workloads } from "../shared/workloads.ts";
import { assertApiService, deliver, readResource } from "./resource.ts";

const RETRY_MS = 3_000;

/** A paused set is skipped. It does not pause the reconcile, which is the Cluster's. */
const isActive = (set: ClusterResourceSet) => !isDeleting(set) && !holdOf(set, undefined);

/** The resources applied to a cluster, by the name of the set. */
type Records = Map<string, ResourceRecord[]>;

/** Ignores a binding left by an earlier Cluster of the same name. */
function recordsIn(binding: ClusterResourceSetBinding | undefined, cluster: Cluster): Records {
  const owner = binding && ownerOf(binding, Cluster);
  const entries = owner && owner.uid !== cluster.metadata.uid ? [] : (binding?.spec.bindings ?? []);
  return new Map(entries.map(({ clusterResourceSetName, resources = [] }) => [clusterResourceSetName, resources]));
}

async function saveRecords({ objects }: ReconcileContext, cluster: Cluster, records: Records): Promise<void> {
  const binding = await objects.get(ClusterResourceSetBinding, cluster.metadata);
  const bindings = [...records].map(([clusterResourceSetName, resources]) => ({ clusterResourceSetName, resources }));
  const metadata = { ...beside(cluster, cluster.metadata.name), ownerReferences: [ownedBy(cluster)] };
  const draft = { metadata, spec: { clusterName: cluster.metadata.name, bindings } };
  if (binding) await objects.patch(ClusterResourceSetBinding, binding, draft);
  else if (bindings.length > 0) await objects.create(ClusterResourceSetBinding, draft);
}

/** Applies a set's resources and records them. Returns the first failure. */
async function applySet(ctx: ReconcileContext, workload: Workload, set: ClusterResourceSet, records: Records) {
  const { resources = [], strategy } = validateSpec(ClusterResourceSet, set).value ?? {};
  const overwrite = strategy === "Reconcile";
  const given = new Map(records.get(set.metadata.name)?.map((record) => [`${record.kind} ${record.name}`, record]));
  const failures: string[] = [];
  for (const { kind, name } of resources) {
    const title = `${kind} ${name}`;
    const earlier = given.get(title);
    if (earlier?.applied && !overwrite) continue;
    try {
      const resource = await readResource(ctx.objects, kind, beside(set, name));
      const { hash } = resource;
      if (earlier?.applied && earlier.hash === hash) continue;
      if (workload.state !== "connected") throw new Error("waiting for the API server to answer");
      await assertApiService(workload.store, ctx.signal);
      // Recorded as unapplied first, so that reverting a half-applied change applies the resource again.
      given.set(title, { kind, name, applied: false });
      await deliver(resource, { store: workload.store, overwrite, signal: ctx.signal });
      given.set(title, { kind, name, applied: true, hash, lastAppliedTime: timestamp(ctx.clock.now()) });
    } catch (error) {
      failures.push(`${title}: ${messageOf(error)}`);
    }
  }
  if (given.size > 0) records.set(set.metadata.name, [...given.values()]);
  return failures[0];
}

export function addonController(workloads: Workloads) {
  /** Failure messages, by cluster key and then by the set's UID. A set's status covers all its clusters. */
  const failures = new Map<string, Map<string, string>>();

  async function report(ctx: ReconcileContext, set: ClusterResourceSet): Promise<void> {
    const [failure] = [...failures.values()]
      .flatMap((bySet) => bySet.get(set.metadata.uid) ?? [])
      .toSorted(compareText);
    const conditions = conditionsOf(ctx, set, {
      ResourcesApplied: failure ? no("NotApplied", failure) : yes("Applied"),
      SpecAccepted: acceptance(refusalOf(ClusterResourceSet, set)),
    });
    const observedGeneration = set.metadata.generation;
    await ctx.objects.setStatus(ClusterResourceSet, set, { ...set.status, observedGeneration, conditions });
  }

  async function reconcile(cluster: Cluster, ctx: ReconcileContext): Promise<Outcome> {
    const { objects } = ctx;
    const { name, labels } = cluster.metadata;
    if (!(await ctx.types.resolve(ClusterResourceSet))) return done;
    const all = await objects.select(ClusterResourceSet, inNamespace, beside(cluster, EVERYTHING));
    // Cluster API leaves this finalizer on the sets that it has seen.
    for (const set of all.filter(isDeleting)) await objects.release(ClusterResourceSet, set, Finalizer.resourceSet);
    const chosen = all.filter((set) => isActive(set) && choosesCluster(set.spec, labels)).toSorted(byName);

    const records = recordsIn(await objects.get(ClusterResourceSetBinding, cluster.metadata), cluster);
    for (const known of records.keys()) if (!all.some(({ metadata }) => metadata.name === known)) records.delete(known);
    const own = new Map<string, string>();
    for (const set of chosen) {
      const workload = workloads.of(ctx, cluster.metadata);
      const failure = refusalOf(ClusterResourceSet, set) ?? (await applySet(ctx, workload, set, records));
      if (failure) own.set(set.metadata.uid, `Cluster ${name}: ${failure}`);
    }
    await saveRecords(ctx, cluster, records);
    failures.set(keyOf(cluster.metadata), own);
    for (const set of chosen) await report(ctx, set);
    return own.size > 0 ? wait(RETRY_MS) : done;
  }

  const onGone = ({ metadata }: Cluster) => void failures.delete(keyOf(metadata));
  return defineController({ name: "addons", for: Cluster, pause: "skip", restMs: 500, reconcile, onGone });
}
