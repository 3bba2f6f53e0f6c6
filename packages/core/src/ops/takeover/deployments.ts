// Starts and stops the managers of either side.

import { valueAt } from "../../api/json.ts";
import { Deployment } from "../../api/kinds/builtin.ts";
import { Pod } from "../../api/kinds/workload.ts";
import { keyOf, titleOf } from "../../api/meta.ts";
import type { KubeObject, ObjectRef } from "../../api/object.ts";
import type { LabelSelector } from "../../api/selector.ts";
import { listAll } from "../../store/store.ts";
import { type Job, until } from "./job.ts";

export const replicasOf = (deployment: KubeObject) => Number(valueAt(deployment, ["spec", "replicas"]) ?? 1);

export async function scale(job: Job, ref: ObjectRef, replicas: number): Promise<void> {
  const { store, signal } = job;
  const deployment = await store.get(Deployment, ref, { signal });
  if (!deployment && replicas > 0) throw new Error(`the Deployment ${keyOf(ref)} no longer exists: install it again`);
  if (!deployment || replicasOf(deployment) === replicas) return;
  job.onProgress?.(`Scaling ${titleOf(deployment)} to ${replicas}`);
  await store.patch(Deployment, ref, { spec: { replicas } }, { signal });
}

/** A Pod that is being deleted counts, since its containers may still run. */
async function stillRunning({ store, signal }: Job, ref: ObjectRef): Promise<string[]> {
  const deployment = await store.get(Deployment, ref, { signal });
  if (!deployment) return [];
  if (replicasOf(deployment) > 0)
    throw new Error(`something has scaled ${titleOf(deployment)} up again: suspend its GitOps tool or operator`);
  const selector = valueAt(deployment, ["spec", "selector"]) as LabelSelector;
  const { items } = await listAll(store, Pod, { namespace: ref.namespace, selector, signal });
  const alive = items.filter(({ status }) => status?.phase !== "Succeeded" && status?.phase !== "Failed");
  return alive.map((pod) => `${titleOf(pod)} is still running`);
}

/** Returns once none of their Pods is left. */
export async function stopDeployments(job: Job, refs: readonly ObjectRef[]): Promise<void> {
  for (const ref of refs) await scale(job, ref, 0);
  await until(job, async () => (await Promise.all(refs.map((ref) => stillRunning(job, ref)))).flat());
}

export async function unavailable({ store, signal }: Job, ref: ObjectRef): Promise<string[]> {
  const available = valueAt(await store.get(Deployment, ref, { signal }), ["status", "availableReplicas"]);
  return available ? [] : [`Deployment ${keyOf(ref)} has no available Pod`];
}
