// Whether a stored object may become what a manifest makes of it. Pure.

import { isExternallyManaged } from "../../api/contract.ts";
import type { Problem } from "../../api/kind.ts";
import { namesItsCluster } from "../../api/kinds/core.ts";
import { Annotation } from "../../api/names.ts";
import { hasAnnotation, type KubeObject, type Manifest, typeOf } from "../../api/object.ts";
import { refusedEdits } from "../../api/transitions.ts";
import { immutableChanges } from "../../api/validate.ts";
import type { Registry } from "../../sdk/registry.ts";

/** The kinds of a provider that is not loaded are known only by their names. */
function isInfraCluster(registry: Registry, object: KubeObject): boolean {
  const type = typeOf(object);
  const built = registry.providerOf(type)?.cluster?.kind.kind;
  return type.kind === built || (type.kind.endsWith("Cluster") && !namesItsCluster(type));
}

/** Infrastructure that has a launch record was built here, and can be taken back. */
const dropsManagedBy = (before: KubeObject, after: Manifest) =>
  isExternallyManaged(before) && !isExternallyManaged(after) && !hasAnnotation(before, Annotation.launch);

const MANAGED_BY_DROPPED: Problem = {
  path: ["metadata", "annotations"],
  message: `must keep ${Annotation.managedBy}: without it, new infrastructure would be built that the cluster does not use`,
};

export function editProblems(registry: Registry, before: KubeObject, after: Manifest): Problem[] {
  const kind = registry.kind(typeOf(before));
  return [
    ...(kind ? immutableChanges(kind, before, after) : []),
    ...refusedEdits(kind?.transitions ?? [], before, after),
    ...(isInfraCluster(registry, before) && dropsManagedBy(before, after) ? [MANAGED_BY_DROPPED] : []),
  ];
}
