// Checks whether a manifest's edit to a stored object is allowed. Pure.

import { isExternallyManaged } from "../../api/contract.ts";
import { differences } from "../../api/differences.ts";
import type { Problem } from "../../api/errors.ts";
import type { Finding } from "../../api/manifest/documents.ts";
import { Annotation, hasAnnotation, isDeleting, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject, Manifest } from "../../api/object.ts";
import { refusedEdits } from "../../api/transitions.ts";
import { immutableChanges } from "../../api/validate.ts";
import { someOf } from "../../api/words.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Change } from "./declaration.ts";

/** The kinds of a provider that is not loaded are known only by their names. */
function isInfraCluster(registry: KindRegistry, object: KubeObject): boolean {
  const { role } = registry.hooksOf(typeOf(object));
  return role === "infraCluster" || (object.kind.endsWith("Cluster") && role !== "cluster");
}

/** Infrastructure that has a launch record was built by Ironherd, which may therefore manage it again. */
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

/** Hooks and finalizers, timeouts, a pause, and credentials. */
const EDITABLE = /^(metadata|data|spec\.(identityRef|credentials))\.|^spec\.(paused|.*Timeout(Seconds)?)$/;

export const isTerminating = ({ before }: Partial<Pick<Change, "before">>) =>
  before !== undefined && isDeleting(before);

const editedFields = ({ before, after }: Change) =>
  differences(before, after, "")
    .map(({ field }) => field.slice(1))
    .filter((field) => field !== `metadata.annotations.${Annotation.lastApplied}`);

/** An input may change an object that is being deleted only in the fields that its deletion can wait for. */
export function deletionFindings(changes: readonly Change[]): Finding[] {
  const deleting = changes.filter(isTerminating);
  // An input that edits none of them only declares that they exist, and is refused because they soon will not.
  const editsAny = deleting.some((change) => editedFields(change).length > 0);
  const refused = deleting.flatMap((change) => {
    const fixed = editedFields(change).filter((field) => !EDITABLE.test(field));
    if (editsAny && fixed.length === 0) return [];
    const advice = fixed.length > 0 ? `, or leave ${someOf(fixed)} unchanged` : "";
    return change.remark({ path: [], message: `is being deleted; wait until it is gone${advice}` });
  });
  const cluster = deleting.find(({ hooks }) => hooks?.role === "cluster");
  if (refused.length > 0 || !cluster) return refused;
  const message = `would be created while ${titleOf(cluster.after)} is being deleted: leave it out of the input`;
  return changes.filter(({ before }) => !before).map(({ remark }) => remark({ path: [], message }));
}
