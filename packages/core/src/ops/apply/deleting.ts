// What an input may do to objects that are being deleted: change what their deletion waits for, and no more. Pure.

import { differences } from "../../api/differences.ts";
import type { Finding } from "../../api/manifest/documents.ts";
import { Annotation } from "../../api/names.ts";
import { isDeleting, titleOf } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import type { Change } from "./declaration.ts";

/** Hooks and finalizers, timeouts, a pause, and credentials. */
const EDITABLE = /^(metadata|data|spec\.(identityRef|credentials))\.|^spec\.(paused|.*Timeout(Seconds)?)$/;

export const isGoing = ({ before }: Partial<Pick<Change, "before">>) => before !== undefined && isDeleting(before);

const editedFields = ({ before, after }: Change) =>
  differences(before, after, "")
    .map(({ field }) => field.slice(1))
    .filter((field) => field !== `metadata.annotations.${Annotation.lastApplied}`);

export function deletionFindings(changes: readonly Change[]): Finding[] {
  const going = changes.filter(isGoing);
  // An input that edits none of them asks for them to exist, which they soon will not.
  const editsAny = going.some((change) => editedFields(change).length > 0);
  const refused = going.flatMap((change) => {
    const fixed = editedFields(change).filter((field) => !EDITABLE.test(field));
    if (editsAny && fixed.length === 0) return [];
    const advice = fixed.length > 0 ? `, or leave ${someOf(fixed)} unchanged` : "";
    return change.remark({ path: [], message: `is being deleted; wait until it is gone${advice}` });
  });
  const cluster = going.find(({ hooks }) => hooks?.role === "cluster");
  if (refused.length > 0 || !cluster) return refused;
  const message = `would be created while ${titleOf(cluster.after)} is being deleted: leave it out of the input`;
  return changes.filter(({ before }) => !before).map(({ remark }) => remark({ path: [], message }));
}
