// Objects that are deleted with a Cluster only by garbage collection.

import { isTrue } from "../../api/conditions.ts";
import { valueAt } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { beside, Finalizer, hasFinalizer, ownedBy } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { reference } from "../../api/schema.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { withOwner } from "../../reconciler/ownership.ts";
import { typeOfReferenced } from "../../reconciler/read.ts";

const TEMPLATE_PATHS = [
  ["spec", "template", "spec", "infrastructureRef"],
  ["spec", "template", "spec", "bootstrap", "configRef"],
  ["spec", "machineTemplate", "spec", "infrastructureRef"],
];

/**
 * Makes a deleting Cluster own its health checks and the templates of its pools and control plane, since their own
 * controllers may not have added the owner reference yet.
 */
export async function claimLeftovers(ctx: ControllerContext<Cluster>, cluster: Cluster, users: readonly KubeObject[]) {
  if (hasFinalizer(cluster, Finalizer.orphan)) return;
  const { objects } = ctx;
  const claim = (type: ResourceType, object: KubeObject) =>
    objects.patch(type, object, { metadata: { ownerReferences: withOwner(object, ownedBy(cluster)) } });

  const refs = users.flatMap((user) =>
    TEMPLATE_PATHS.flatMap((path) => reference.safeParse(valueAt(user, path)).data ?? []),
  );
  const templates = new Map(
    refs.filter(({ kind }) => kind.endsWith("Template")).map((ref) => [`${ref.kind} ${ref.name}`, ref]),
  );
  // The first pass reads from the store, since a lagging watch may show an owner that has been removed.
  const read = isTrue(cluster, "Deleting") ? "getConfirmed" : "fetch";
  for (const ref of templates.values()) {
    const type = await typeOfReferenced(ctx, ref);
    const template = type && (await objects[read](type, beside(cluster, ref.name)));
    if (template) await claim(type, template);
  }
  for (const { metadata } of await ctx.read.list(MachineHealthCheck, cluster.metadata)) {
    const check = await objects[read](MachineHealthCheck, metadata);
    if (check) await claim(MachineHealthCheck, check);
  }
}
