// Applies a class's patches to one of its templates. Pure.

import { applyPatch, Pointer } from "rfc6902";
import { convert, revert } from "../../api/conversion.ts";
import { type Fields, isFields, valueAt, withoutNulls } from "../../api/json.ts";
import type { ClassPatch, JsonPatch } from "../../api/kinds/cluster-class.ts";
import type { WorkerList } from "../../api/kinds/topology.ts";
import { typeOf } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import { formatProblem } from "../../api/validate.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { ClassTemplate } from "./class.ts";
import { cannotExpand } from "./errors.ts";
import { renderValue } from "./rendering.ts";

/** The part of the cluster that a template is for. */
export type Use = "infrastructureCluster" | "controlPlane" | { poolClass: string; list: WorkerList };

type Selector = NonNullable<ClassPatch["definitions"]>[number]["selector"];

const matchesName = (pattern: string, name: string) =>
  pattern === name ||
  (pattern.startsWith("*") && name.endsWith(pattern.slice(1))) ||
  (pattern.endsWith("*") && name.startsWith(pattern.slice(0, -1)));

export function selects({ apiVersion, kind, matchResources }: Selector, ref: ClassTemplate["ref"], use: Use): boolean {
  if (apiVersion !== ref.apiVersion || kind !== ref.kind) return false;
  if (typeof use === "string") return matchResources[use] === true;
  const classes = matchResources[use.list === "machinePools" ? "machinePoolClass" : "machineDeploymentClass"];
  return classes?.names?.some((pattern) => matchesName(pattern, use.poolClass)) ?? false;
}

/** From `servers[0].name` to its steps. */
export const variablePath = (text: string) =>
  text.split(/\.|(?=\[)/).map((step) => (/^\[\d+]$/.test(step) ? Number(step.slice(1, -1)) : step));

function valueOf(what: string, { value, valueFrom }: JsonPatch, variables: Fields): unknown {
  if (valueFrom?.template !== undefined) return renderValue(what, valueFrom.template, variables);
  if (valueFrom?.variable === undefined) return value;
  const found = valueAt(variables, variablePath(valueFrom.variable));
  if (found === undefined) throw cannotExpand(`${what} needs the variable ${valueFrom.variable}, which is not set`);
  return found;
}

/** Go's types give a stored template many empty mappings that its author never wrote, and patches rely on them. */
function addParents(document: unknown, path: string): void {
  const steps = Pointer.fromJSON(path).tokens.slice(1);
  steps.slice(0, -1).reduce((holder, step, index) => {
    if (isFields(holder) && !(step in holder)) holder[step] = /^(-|0)$/.test(steps[index + 1]!) ? [] : {};
    return valueAt(holder, [Array.isArray(holder) ? Number(step) : step]);
  }, document);
}

function applyOne(document: Manifest, what: string, operation: JsonPatch, variables: Fields): void {
  const { op, path } = operation;
  const value = op === "remove" ? undefined : structuredClone(valueOf(what, operation, variables));
  // They also give it fields such as `enabled: false`, so a field that is to be replaced need not have been written.
  const sets = op === "add" || (op === "replace" && !/\/(\d+|-)$/.test(path));
  if (sets) addParents(document, path);
  const [error] = applyPatch(document, [{ op: sets ? "add" : op, path, value }]);
  if (error) throw cannotExpand(`${what} cannot ${op} ${path}, which ${document.kind} ${document.metadata.name} lacks`);
}

/** The template's `spec.template.spec` after the patches, in the version in which it is stored. */
export function patchedSpec(
  { ref, object }: ClassTemplate,
  use: Use,
  { patches, variables, registry }: { patches: readonly ClassPatch[]; variables: Fields; registry: KindRegistry },
): Fields | undefined {
  const operations = patches.flatMap(({ name, enabledIf, definitions = [] }) => {
    const what = `the patch ${name}`;
    const chosen = definitions.filter(({ selector }) => selects(selector, ref, use));
    const isEnabled =
      chosen.length > 0 && (!enabledIf || renderValue(`enabledIf of ${what}`, enabledIf, variables) === true);
    return isEnabled ? chosen.flatMap(({ jsonPatches }) => jsonPatches.map((operation) => ({ what, operation }))) : [];
  });
  if (operations.length === 0) return object.spec?.template?.spec as Fields | undefined;

  const { version } = typeOf(ref);
  const conversion = ref.apiVersion === object.apiVersion ? [] : registry.kind(typeOf(ref))?.convertsFrom?.[version];
  if (!conversion)
    throw cannotExpand(`the class patches ${ref.kind} as ${ref.apiVersion}, and it is read as ${object.apiVersion}`);
  const { kind, metadata, spec } = object;
  const stored = { apiVersion: object.apiVersion, kind, metadata, spec };
  const document = structuredClone(revert(stored, conversion, ref.apiVersion, { versionOf: () => version }));
  for (const { what, operation } of operations) applyOne(document, what, operation, variables);

  const { manifest, problems } = convert(withoutNulls(document) as Manifest, conversion, object.apiVersion);
  const error = problems.find(({ warning }) => !warning);
  if (error) throw cannotExpand(`after the patches, ${kind} ${metadata.name}'s ${formatProblem(error)}`);
  return valueAt(manifest, ["spec", "template", "spec"]) as Fields | undefined;
}
