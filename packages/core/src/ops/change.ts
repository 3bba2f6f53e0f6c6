// Changes one stored object, as `label`, `annotate`, `patch`, `edit`, `pause` and `rollout undo` do.

import { applyPatch, type Operation } from "rfc6902";
import * as z from "zod";
import { InputError, type Problem } from "../api/errors.ts";
import { applyMergePatch, equal, type Fields, mergePatchBetween, type Path, valueAt } from "../api/json.ts";
import { normalizeSecret, Secret } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { ManifestError } from "../api/manifest/documents.ts";
import { Annotation, sameKind, titleOf, typeOf } from "../api/meta.ts";
import type { KubeObject, Manifest } from "../api/object.ts";
import { formatProblem, metadataProblems, validate, validateSpec } from "../api/validate.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { pinnedTo, type Store } from "../store/store.ts";
import { clustersOf } from "./apply/clusters.ts";
import { PLAIN_KINDS, type Reading } from "./apply/declaration.ts";
import { editProblems } from "./apply/edits.ts";
import { checkWithHooks } from "./apply/hook-problems.ts";
import type { Prepared } from "./apply/prepare.ts";
import type { Target } from "./operations.ts";
import { readStore } from "./read.ts";
import { referencedTitles, targetOf } from "./references.ts";

const FIXED = [["apiVersion"], ["kind"], ["metadata", "name"], ["metadata", "namespace"], ["metadata", "uid"]];

function problemsOf(registry: KindRegistry, object: KubeObject): Problem[] {
  const type = typeOf(object);
  const kind = registry.kind(type);
  const plain = [...PLAIN_KINDS].find(([other]) => sameKind(other, type))?.[1];
  return [
    ...metadataProblems(object.metadata, type.group),
    ...(kind ? validateSpec(kind, object).problems : []),
    ...(plain ? validate(plain, object).problems : []),
  ].filter(({ warning }) => !warning);
}

/** Checks the patched object as `up` would check it. Problems that it had before do not count. */
export async function prepareChange(
  { store, registry }: { store: Store; registry: KindRegistry },
  target: Target,
  patch: Fields,
): Promise<Prepared> {
  const { kind: type, object: before } = target;
  const patched = applyMergePatch(before, patch) as KubeObject & Manifest;
  const after = sameKind(type, Secret) ? normalizeSecret(patched) : patched;
  const at = (message: string) => (path: Path) => ({ path, message });
  const isEdited = (path: Path) => !equal(valueAt(before, path), valueAt(after, path));
  const refuse = (problems: readonly Problem[]) => {
    if (problems.length > 0)
      throw new InputError(problems.map((problem) => `${titleOf(before)}: ${formatProblem(problem)}`).join("\n"));
  };
  refuse([
    ...FIXED.filter(isEdited).map(at("cannot be changed")),
    ...[["status"]].filter(isEdited).map(at("is the engine's to write")),
  ]);
  const known = new Set(problemsOf(registry, before).map(formatProblem));
  refuse([
    ...problemsOf(registry, after).filter((problem) => !known.has(formatProblem(problem))),
    ...editProblems(registry, before, after),
  ]);

  const read = readStore(store, registry);
  const earlier = referencedTitles(registry, before);
  for (const reference of registry.referencesOf(after)) {
    const title = titleOf({ kind: reference.kind, metadata: targetOf(registry, after, reference) });
    if (
      !reference.mayComeLater &&
      !earlier.includes(title) &&
      !(await read.get(reference, targetOf(registry, after, reference)))
    )
      refuse([{ path: reference.path, message: `names ${title}, which does not exist` }]);
  }
  const remark = (problem: Problem) => ({ file: titleOf(before), message: formatProblem(problem) });
  const changes = [{ type, hooks: registry.hooksOf(type), manifest: after, before, after, remark }];
  const reading: Reading = { store, registry, errors: [], warnings: [] };
  if (isEdited(["spec"])) await checkWithHooks(changes, reading, process.env);
  if (reading.errors.length > 0) throw new ManifestError(reading.errors);
  return { changes, clusters: await clustersOf(changes, store, registry), warnings: reading.warnings };
}

/** The merge patch with the effect of a JSON patch (RFC 6902). It holds only for this version of the object. */
export function fromJsonPatch(object: KubeObject, operations: unknown): Fields {
  const parsed = z.array(z.looseObject({ op: z.string(), path: z.string() })).safeParse(operations);
  if (!parsed.success) throw new InputError("a JSON patch must be a list of operations, each with op and path");
  const patched = structuredClone(object);
  const failure = applyPatch(patched, parsed.data as Operation[]).find(Boolean);
  if (failure) throw new InputError(`the patch does not apply to ${titleOf(object)}: ${failure.message}`);
  return pinnedTo(object, (mergePatchBetween(object, patched) ?? {}) as Fields);
}

/** Pauses a Cluster by its spec, and any other object by its annotation. Without `by`, it ends the pause. */
export function pausePatch({ kind, object }: Target, by: string | undefined): Fields {
  if (kind.group === "") throw new InputError(`no controller acts on a ${kind.kind}, so it cannot be paused`);
  const isCluster = sameKind(kind, Cluster);
  const annotations = {
    [Annotation.pausedBy]: by ?? null,
    [Annotation.paused]: by === undefined ? null : isCluster ? undefined : "",
  };
  const spec =
    isCluster && (by !== undefined || valueAt(object, ["spec", "paused"]))
      ? { paused: by !== undefined || null }
      : undefined;
  return { metadata: { annotations }, spec };
}
