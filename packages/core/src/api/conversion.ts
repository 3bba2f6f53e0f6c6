import { parseDuration } from "./duration.ts";
import type { Problem } from "./errors.ts";
import { applyMergePatch, type Fields, formatPath, isFields, nest, nonEmpty, type Path, valueAt } from "./json.ts";
import { apiVersionOf, typeOf } from "./meta.ts";
import type { Manifest } from "./object.ts";

export interface ConversionContext {
  manifest: Manifest;
  refuse: (message: string) => void;
  warn: (message: string) => void;
}

/** Converts a value back to the earlier version's form. It must accept any value and never throw. */
export type Reverter = (
  value: unknown,
  context: { versionOf: (group: string, kind: string) => string; namespace?: string },
) => unknown;

/** Returns the field's new value, or undefined to drop it. One that changes a value's form needs `reversible`. */
export type Converter = ((value: unknown, context: ConversionContext) => unknown) & { revert?: Reverter };

export const reversible = (forward: Converter, back: Reverter): Converter =>
  Object.assign((value: unknown, context: ConversionContext) => forward(value, context), { revert: back });

/** One field that moved or changed form between versions. Paths are dotted, from the object's root. */
export interface FieldChange {
  from: string;
  to?: string;
  convert?: Converter;
}

/** Changes, applied in order. The same table maps a converted field back to its place in the author's file. */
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

/** Removes a field, and any nested mapping that this leaves empty. */
function without(holder: unknown, [key = "", ...rest]: Path, keepEmpty = 1): unknown {
  if (!isFields(holder)) return holder;
  const inner = rest.length > 0 ? without(holder[key], rest, keepEmpty - 1) : undefined;
  const { [key]: _old, ...others } = holder;
  const result = inner === undefined ? others : { ...holder, [key]: inner };
  return keepEmpty >= 0 ? result : nonEmpty(result);
}

/** Applies a conversion backwards. Fields that the earlier version lacks stay where they are. */
export function revert(
  source: Manifest,
  conversion: Conversion,
  apiVersion: string,
  context: Parameters<Reverter>[1],
): Manifest {
  let manifest: Manifest = { ...source, apiVersion };
  for (const { from, to = from, convert: converter } of conversion.toReversed()) {
    const value = valueAt(manifest, to.split("."));
    if (value === undefined || (from === to && !converter?.revert)) continue;
    const old = converter?.revert ? converter.revert(value, context) : value;
    manifest = applyMergePatch(without(manifest, to.split(".")), nest(from.split("."), old)) as Manifest;
  }
  return manifest;
}

/** Where a field of the converted object was before the conversion. */
export const pathBefore = (path: Path, conversion: Conversion): Path =>
  conversion.reduceRight((current: Path, { from, to = from }) => {
    const prefix = to.split(".");
    const moved = prefix.every((step, index) => current[index] === step);
    return moved ? [...from.split("."), ...current.slice(prefix.length)] : current;
  }, path);

export const durationToSeconds = reversible(
  (value, { refuse }) => {
    const ms = typeof value === "string" || value === 0 ? parseDuration(String(value)) : undefined;
    return ms === undefined ? refuse("must be a duration such as 90s or 5m") : Math.ceil(ms / 1_000);
  },
  (seconds) => (typeof seconds === "number" ? `${seconds}s` : seconds),
);

/** For a list of mappings, in each of which one duration became a number of seconds. */
export const durationsInList = (field: string, unlessSet?: number) =>
  reversible(
    (list, context) =>
      eachMapping(list, ({ [field]: old, ...rest }) => ({
        [`${field}Seconds`]: old === undefined ? unlessSet : durationToSeconds(old, context),
        ...rest,
      })),
    (list, context) =>
      eachMapping(list, ({ [`${field}Seconds`]: seconds, ...rest }) => ({
        ...rest,
        [field]: durationToSeconds.revert?.(seconds, context),
      })),
  );

const eachMapping = (list: unknown, change: (item: Fields) => Fields) =>
  Array.isArray(list) ? nonEmpty(list.map((item: unknown) => (isFields(item) ? change(item) : item))) : list;

/** The same changes for a spec that is found at another dotted path. */
export const rebased = (conversion: Conversion, spec: string): Conversion =>
  conversion.map(({ from, to = from, convert: converter }) => ({
    from: from.replace(/^spec\b/, spec),
    to: to.replace(/^spec\b/, spec),
    convert: converter,
  }));

/** For a list of mappings, each of which is converted as a spec. */
export const eachAsSpec = (conversion: Conversion) =>
  reversible(
    (list, { manifest, refuse, warn }) =>
      eachMapping(list, (spec) => {
        const converted = convert({ ...manifest, spec }, conversion, manifest.apiVersion);
        for (const { path, message, warning } of converted.problems)
          (warning ? warn : refuse)(`has an entry whose ${formatPath(path.slice(1))} ${message}`);
        return converted.manifest.spec as Fields;
      }),
    (list, context) =>
      eachMapping(list, (spec) => revert({ spec } as unknown as Manifest, conversion, "", context).spec as Fields),
  );

/** Converts a mapping to a list sorted by name. `entry` builds each item's other fields, and `content` reverses it. */
export const mappingToList = (entry: (content: unknown) => object, content: (item: Fields) => unknown) =>
  reversible(
    (value, { refuse }) => {
      if (!isFields(value)) return refuse("must be a mapping in v1beta1");
      const names = Object.keys(value).toSorted();
      return names.map((name) => ({ name, ...entry(value[name]) }));
    },
    (list) =>
      Array.isArray(list)
        ? Object.fromEntries(list.filter(isFields).map(({ name, ...rest }) => [name, content(rest)]))
        : {},
  );

/** The status of an InfraCluster or Cluster, which listed its failure domains by name. */
export const FAILURE_DOMAINS_FROM_V1BETA1: FieldChange = {
  from: "status.failureDomains",
  convert: mappingToList(
    (domain) => domain as object,
    (domain) => domain,
  ),
};

/** Removes the namespace from a reference, and refuses any namespace but the object's own. */
export const withoutNamespace = reversible(
  (value, { manifest, refuse }) => {
    if (!isFields(value)) return value;
    const { namespace, ...rest } = value;
    if (namespace && namespace !== manifest.metadata.namespace) {
      refuse(`must stay in the namespace ${manifest.metadata.namespace}`);
    }
    return rest;
  },
  (value, { namespace }) => (isFields(value) ? { ...value, namespace } : value),
);

/** From `apiVersion, kind, name, namespace` to `apiGroup, kind, name`. */
const typedReference: Converter = (value, context) => {
  const local = withoutNamespace(value, context);
  if (!isFields(local)) return local;
  const { apiVersion, uid: _uid, resourceVersion: _version, ...rest } = local;
  if (typeof apiVersion === "string") return { apiGroup: typeOf({ apiVersion, kind: "" }).group, ...rest };
  context.refuse("needs an apiVersion");
  return rest;
};

export const toTypedReference = reversible(typedReference, (value, { versionOf, namespace }) => {
  if (!isFields(value)) return value;
  const { apiGroup: group = "", ...rest } = value as { apiGroup?: string; kind?: string };
  return { apiVersion: apiVersionOf({ group, version: versionOf(group, rest.kind ?? "") }), ...rest, namespace };
});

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
