// A move creates an object's dependants after the object, and the watch on them may still be behind when the pause
// ends. So before an object that has moved creates any, or goes for want of them, the store itself is asked.

import { clusterNameOf } from "../api/kinds/core.ts";
import { Machine } from "../api/kinds/machine.ts";
import { Annotation, Label } from "../api/names.ts";
import { beside, hasAnnotation, type KubeObject, type ResourceType } from "../api/object.ts";
import type { Pass } from "./controller.ts";
import { byCluster } from "./indexes.ts";

export async function catchUp({ objects }: Pass, type: ResourceType, owner: KubeObject): Promise<void> {
  if (!hasAnnotation(owner, Annotation.createdAt)) return;
  const selector = { matchLabels: { [Label.clusterName]: clusterNameOf(owner) ?? "" } };
  await objects.fetchAll(type, { namespace: owner.metadata.namespace, selector });
}

/** What a deletion has to wait for. `read` looks in the cache. */
export async function stillThere<T>(pass: Pass, type: ResourceType, owner: KubeObject, read: () => Promise<T[]>) {
  const cached = await read();
  if (cached.length > 0) return cached;
  await catchUp(pass, type, owner);
  return read();
}

/** Those of the cluster whose infrastructure is being deleted. */
export const machinesLeftOn = (pass: Pass, infra: KubeObject) =>
  stillThere(pass, Machine, infra, () =>
    pass.objects.select(Machine, byCluster, beside(infra, clusterNameOf(infra) ?? "")),
  );
