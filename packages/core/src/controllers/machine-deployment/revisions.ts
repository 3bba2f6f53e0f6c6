// A deployment's earlier templates. They are kept in an annotation, because a set is deleted once it is empty.

import * as z from "zod";
import { equal, readJson } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Annotation, annotationOf } from "../../api/meta.ts";
import { intentOf } from "../shared/template.ts";
import { revisionOf } from "./sets.ts";

const MOST_KEPT = 10;

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const record = z.array(z.object({ revision: z.int(), spec: z.record(z.string(), z.unknown()) }));

export type Revision = z.infer<typeof record>[number];

/** Oldest first. A template that was used again has only its latest number. */
export function revisionsOf(deployment: MachineDeployment, sets: readonly MachineSet[]): Revision[] {
  const recorded = readJson(annotationOf(deployment, Annotation.revisions), record) ?? [];
  const present = sets.map((set) => ({ revision: revisionOf(set), spec: intentOf(set.spec.template.spec) }));
  const all = [...recorded, ...present].toSorted((a, b) => a.revision - b.revision);
  const isLatest = ({ revision, spec }: Revision, index: number) =>
    !all.slice(index + 1).some((later) => later.revision === revision || equal(later.spec, spec));
  return all.filter(isLatest).slice(-MOST_KEPT);
}
