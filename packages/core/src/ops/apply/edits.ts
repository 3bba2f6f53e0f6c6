// Whether a stored object may become what a manifest makes of it. Pure.

import { isExternallyManaged } from "../../api/contract.ts";
import type { Problem } from "../../api/errors.ts";
import { Annotation } from "../../api/names.ts";
import { hasAnnotation, type KubeObject, type Manifest, typeOf } from "../../api/object.ts";
import { refusedEdits } from "../../api/transitions.ts";
import { immutableChanges } from "../../api/validate.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

/** The kinds of a provider that is not loaded are known only by their names. */
function isInfraCluster(registry: KindRegistry, object: KubeObject): boolean {
  const { role } = registry.hooksOf(typeOf(object));
  return role === "infraCluster" || (object.kind.endsWith("Cluster") && role !== "cluster");
}

/** Infrastructure that has a launch record was built here, and can be taken back. */
const dropsManagedBy = (before: KubeObject, after: Manifest) =>
  isExternallyManaged(before) && !isExternallyManaged(after) && !hasAnnotation(before, Annotation.launch);

const MANAGED_BY_DROPPED: Problem = {
  path: ["metadata", "annotations"],
  message: `must keep ${Annotation.managedBy}: without it, new infrastructure would be built that the cluster does not use`,
};

export function editProblems(registry: KindRegistry, before: KubeObject, after: Manifest): Problem[] {
  const kind = registry.kind(typeOf(before));
  return [
    ...(kind ? immutableChanges(kind, before, after) : []),
    ...refusedEdits(kind?.transitions ?? [], before, after),
    ...(isInfraCluster(registry, before) && dropsManagedBy(before, after) ? [MANAGED_BY_DROPPED] : []),
  ];
}
