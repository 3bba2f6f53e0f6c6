// Serves objects in earlier versions. Conversion loses detail both ways, such as the order of a list or how a duration
// was spelt. The losses are recorded in an annotation, so that no client changes an object by reading and writing it.

import { convert, revert } from "../../api/conversion.ts";
import { applyMergePatch, equal, isFields, nest, nonEmpty, type Path, readJson, valueAt } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { Annotation, annotationOf, apiVersionOf, typeOf } from "../../api/meta.ts";
import type { GroupKind, Manifest } from "../../api/object.ts";
import { formatProblem } from "../../api/validate.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

/** At `path`, a round trip gives `got` where the original had `was`. Absent values are null. */
type Loss = [path: Path, got: unknown, was: unknown];

function lossesBetween(got: unknown, was: unknown, path: Path): Loss[] {
  // A reference is served with its namespace also if it was written without one, since clients fetch by it.
  if (equal(got, was) || (was === undefined && path.at(-1) === "namespace")) return [];
  if (!isFields(got) || !isFields(was)) return [[path, got ?? null, was ?? null]];
  return Object.keys({ ...got, ...was }).flatMap((key) =>
    lossesBetween(valueAt(got, [key]), valueAt(was, [key]), [...path, key]),
  );
}

function lossesIn(text: string | undefined): Loss[] {
  const losses = readJson(text);
  const isOurs = (loss: Loss) => valueAt(loss, [0, 0]) === "spec";
  return Array.isArray(losses) ? (losses as Loss[]).filter(isOurs) : [];
}

/** Restores what a conversion lost. A field that has been edited since then keeps the edit. */
function restoreLosses(object: Manifest, losses: Loss[]): Manifest {
  let result = object;
  for (const [path, got, was] of losses) {
    if (!equal(valueAt(object, path) ?? null, got)) continue;
    result = applyMergePatch(applyMergePatch(result, nest(path, null)), nest(path, was)) as Manifest;
  }
  return result;
}

function recordLosses(object: Manifest, losses: Loss[]): Manifest {
  const note = losses.length > 0 ? JSON.stringify(losses) : undefined;
  const { [Annotation.conversion]: _earlier, ...others } = object.metadata.annotations ?? {};
  const annotations = nonEmpty({ ...others, ...(note && { [Annotation.conversion]: note }) });
  return { ...object, metadata: { ...object.metadata, annotations } };
}

type Convert = (from: Manifest) => Manifest;

/** Converts an object, restores the losses in its annotation, and records those of the reverse conversion. */
function convertLosslessly(object: Manifest, forward: Convert, back: Convert): Manifest {
  const result = restoreLosses(forward(object), lossesIn(annotationOf(object, Annotation.conversion)));
  return recordLosses(result, lossesBetween(back(result).spec, object.spec, ["spec"]));
}

/** The version of a kind that no loaded provider has. */
type ForeignVersion = (kind: GroupKind) => string | undefined;

function convertersFor(registry: KindRegistry, kind: Kind, version: string, foreignVersion?: ForeignVersion) {
  const conversion = kind.convertsFrom?.[version];
  if (!conversion) throw new Error(`${kind.kind} has no version ${version}`);
  const versionOf = (group: string, name: string) => {
    const named = registry.kind({ group, kind: name });
    if (!named) return foreignVersion?.({ group, kind: name }) ?? version;
    return named.convertsFrom?.[version] ? version : named.version;
  };
  const up = (old: Manifest) => convert(old, conversion, apiVersionOf(kind));
  return {
    up: (old: Manifest) => up(old).manifest,
    down: (current: Manifest) =>
      revert(current, conversion, apiVersionOf({ ...kind, version }), {
        versionOf,
        namespace: current.metadata.namespace,
      }),
    errorsOf: (old: Manifest) => up(old).problems.filter(({ warning }) => !warning),
  };
}

/** Throws for an object of an earlier version that has no meaning in the present one. */
export function convertObject(
  registry: KindRegistry,
  object: Manifest,
  apiVersion: string,
  foreignVersion?: ForeignVersion,
): Manifest {
  const from = typeOf(object);
  const kind = registry.kind(from);
  if (!kind) throw new Error(`this manager has no provider for ${object.kind}`);
  const { version: wanted } = typeOf({ ...object, apiVersion });
  if (from.version === wanted) return object;
  if (from.version === kind.version) {
    const { up, down } = convertersFor(registry, kind, wanted, foreignVersion);
    return convertLosslessly(object, down, up);
  }
  const { up, down, errorsOf } = convertersFor(registry, kind, from.version, foreignVersion);
  const errors = errorsOf(object);
  if (errors.length > 0) throw new Error(errors.map(formatProblem).join("; "));
  return convertObject(registry, convertLosslessly(object, up, down), apiVersion, foreignVersion);
}
