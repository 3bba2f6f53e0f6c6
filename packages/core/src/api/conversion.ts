import { parseDuration } from "./duration.ts";
import { applyMergePatch, type Fields, isFields, nest, nonEmpty, type Path, valueAt } from "./json.ts";
import type { Problem } from "./kind.ts";
import { type Manifest, typeOf } from "./object.ts";

export interface ConversionContext {
  manifest: Manifest;
  refuse: (message: string) => void;
  warn: (message: string) => void;
}

/** Returns the field's new value, or undefined to drop it. */
export type Converter = (value: unknown, context: ConversionContext) => unknown;

/** One field that moved or changed form between versions. Paths are dotted, from the object's root. */
export interface FieldChange {
  from: string;
  to?: string;
  convert?: Converter;
}

/** Applied in order. Being a table, it also tells where a converted field stood in the author's file. */
export type Conversion = readonly FieldChange[];

export function convert(source: Manifest, conversion: Conversion, apiVersion: string) {
  let manifest: Manifest = { ...source, apiVersion };
  const problems: Problem[] = [];
  for (const [index, { from, to = from, convert: converter }] of conversion.entries()) {
    const [fromPath, toPath] = [from.split("."), to.split(".")];
    const value = valueAt(manifest, fromPath);
    if (value === undefined) continue;

    const path = pathBefore(fromPath, conversion.slice(0, index));
    const refuse = (message: string) => void problems.push({ path, message });
    const warn = (message: string) => void problems.push({ path, message, warning: true });
    const converted = converter ? converter(value, { manifest: source, refuse, warn }) : value;
    manifest = applyMergePatch(manifest, nest(fromPath, null)) as Manifest;
    if (converted === undefined) continue;
    if (valueAt(manifest, toPath) === undefined) {
      manifest = applyMergePatch(manifest, nest(toPath, converted)) as Manifest;
    } else refuse(`and ${to} say the same thing in two versions; keep one`);
  }
  return { manifest, problems };
}

/** Where a field of the converted object was before the conversion. */
export const pathBefore = (path: Path, conversion: Conversion): Path =>
  conversion.reduceRight((current: Path, { from, to = from }) => {
    const prefix = to.split(".");
    const moved = prefix.every((step, index) => current[index] === step);
    return moved ? [...from.split("."), ...current.slice(prefix.length)] : current;
  }, path);

export const durationToSeconds: Converter = (value, { refuse }) => {
  const ms = typeof value === "string" || value === 0 ? parseDuration(String(value)) : undefined;
  return ms === undefined ? refuse("must be a duration such as 90s or 5m") : Math.ceil(ms / 1_000);
};

/** Takes the namespace off a reference, which may only ever name its own. */
export const withoutNamespace: Converter = (value, { manifest, refuse }) => {
  if (!isFields(value)) return value;
  const { namespace, ...rest } = value;
  if (namespace && namespace !== manifest.metadata.namespace) {
    refuse(`must stay in the namespace ${manifest.metadata.namespace}`);
  }
  return rest;
};

/** From `apiVersion, kind, name, namespace` to `apiGroup, kind, name`. */
export const toTypedReference: Converter = (value, context) => {
  const local = withoutNamespace(value, context);
  if (!isFields(local)) return local;
  const { apiVersion, uid: _uid, resourceVersion: _version, ...rest } = local;
  if (typeof apiVersion === "string") return { apiGroup: typeOf({ apiVersion, kind: "" }).group, ...rest };
  context.refuse("needs an apiVersion");
  return rest;
};

/** v1beta1 wrote empty values where v1beta2 wants no field at all. */
export const dropEmpty: Converter = (value) => {
  if (Array.isArray(value)) return nonEmpty(value);
  if (!isFields(value)) return value === "" ? undefined : value;
  const filled = Object.entries(value).filter(([, field]) => field !== "" && field !== 0);
  return nonEmpty<Fields>(Object.fromEntries(filled));
};

/** A field that upstream itself removed. */
export const removed =
  (upstreamDefault: unknown): Converter =>
  (value, { warn }) =>
    value === upstreamDefault ? undefined : warn("was removed from Cluster API and has no effect");
