import * as z from "zod";
import { groupBy, memoized } from "./collections.ts";
import { withoutRefusedEmpties } from "./empty-values.ts";
import type { Problem } from "./errors.ts";
import { type JsonSchema, jsonSchemaOf } from "./json-schema.ts";
import { equal, formatPath, isFields, type Path, valueAt } from "./json.ts";
import type { Kind } from "./kind.ts";
import type { DraftMeta } from "./object.ts";
import { annotations, labels, namespaceName, objectName, UNSUPPORTED } from "./schema.ts";
import { didYouMean, someOf } from "./words.ts";

export const NOT_IMPLEMENTED = "is not implemented by Ironherd";
export const UNKNOWN_FIELD = "is not a known field";

const repeats = (value: unknown, upstreamDefault: unknown): boolean =>
  isFields(value) && isFields(upstreamDefault)
    ? Object.entries(value).every(([key, field]) => repeats(field, upstreamDefault[key]))
    : equal(value, upstreamDefault);

const isEmptyOrDefault = (value: unknown, upstreamDefaults: unknown[]) =>
  ["", [], ...upstreamDefaults].some((upstreamDefault) => repeats(value, upstreamDefault));

/** Finds unknown and unsupported fields. It walks the JSON schema, because a zod schema may strip them silently. */
function* strayFields(value: unknown, schema: JsonSchema, path: Path): Generator<Problem> {
  const upstreamDefaults = schema[UNSUPPORTED];
  if (Array.isArray(upstreamDefaults)) {
    if (!isEmptyOrDefault(value, upstreamDefaults)) yield { path, message: NOT_IMPLEMENTED };
  } else if (Array.isArray(value) && schema.items) {
    for (const [index, item] of value.entries()) yield* strayFields(item, schema.items, [...path, index]);
  } else if (isFields(value) && schema.type === "object") {
    const { properties = {}, additionalProperties } = schema;
    for (const [key, field] of Object.entries(value)) {
      const declared = Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
      if (field === undefined || declared === true) continue;
      if (declared) yield* strayFields(field, declared, [...path, key]);
      else yield { path: [...path, key], message: UNKNOWN_FIELD + didYouMean(key, Object.keys(properties)) };
    }
  }
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
};

/** Never repeats the value, which may be a secret. */
function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  switch (issue.code) {
    case "invalid_type": {
      const quotable = issue.expected === "string" && typeof issue.input !== "object";
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}${quotable ? "; put the value in quotes" : ""}`;
    }
    case "invalid_value":
      return `must be one of ${issue.values
        .filter((one) => one !== "")
        .map(String)
        .join(", ")}`;
    case "invalid_key":
      return `is not a valid key: it ${issue.issues[0]?.message}`;
    case "too_small":
      if (issue.origin === "number") return `must be at least ${issue.minimum}`;
      return issue.minimum === 1 ? "must not be empty" : `is too short: the least is ${issue.minimum}`;
    case "too_big":
      return `${issue.origin === "number" ? "must be at most" : "is too long: the most is"} ${issue.maximum}`;
    default:
      return undefined;
  }
}

export interface Validated<T> {
  /** With its defaults. Absent where the types are wrong. */
  value?: T;
  problems: Problem[];
}

export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  path: Path = [],
): Validated<z.output<Schema>> {
  const parsed = schema.safeParse(value, { error: explain });
  const mistyped = (parsed.error?.issues ?? [])
    .filter((issue) => issue.code !== "unrecognized_keys")
    .map((issue) => ({ path: [...path, ...(issue.path as Path)], message: issue.message }));
  return { value: parsed.data, problems: [...strayFields(value, jsonSchemaOf(schema), path), ...mistyped] };
}

interface Checkable {
  metadata: DraftMeta;
  spec?: unknown;
}

/** Controllers ask in every reconcile, so each result is computed once for an object. */
const forEachObject = <Value>(compute: (kind: Kind, object: Checkable) => Value) =>
  memoized((kind: Kind) => memoized((object: Checkable) => compute(kind, object)));

function validateWithoutEmpties(kind: Kind, object: Checkable): Validated<unknown> {
  const written = validate(kind.spec, object.spec, ["spec"]);
  const spec = written.value === undefined ? declaredSpec(kind, object) : object.spec;
  const { value, problems } = spec === object.spec ? written : validate(kind.spec, spec, ["spec"]);
  const broken = value === undefined ? [] : (kind.check?.({ metadata: object.metadata, spec: value }) ?? []);
  if (spec === object.spec) return { value, problems: [...problems, ...broken] };

  // Where a dropped field turns out to be required, what is wrong with it as written says more.
  const placed = written.problems.flatMap((problem) =>
    problem.path.map((_, index) => ({ problem, at: formatPath(problem.path.slice(0, index + 1)) })),
  );
  const under = groupBy(placed, ({ at }) => at);
  const asWritten = (problem: Problem) => {
    const wasDropped = valueAt({ spec }, problem.path) === undefined && valueAt(object, problem.path) !== undefined;
    const inside = wasDropped && !problem.warning ? under(formatPath(problem.path)).map((entry) => entry.problem) : [];
    return inside.length > 0 ? inside : [problem];
  };
  return { value, problems: [...problems, ...broken].flatMap(asWritten) };
}

export const formatProblem = ({ path, message }: Problem) => `${formatPath(path)} ${message}`.trim();

const validated = forEachObject(validateWithoutEmpties);
const cleaned = forEachObject((kind, { spec }) => withoutRefusedEmpties(kind.spec, spec));
// Not from `validated`, which would keep a second copy of every spec.
const refusals = forEachObject((kind, object) => {
  const errors = validateWithoutEmpties(kind, object).problems.filter((problem) => !problem.warning);
  return errors.length > 0 ? `${kind.kind} ${object.metadata.name}: ${someOf(errors.map(formatProblem))}` : undefined;
});

/** Validates an object's spec. The result is cached. */
export function validateSpec<Spec extends z.ZodType>(kind: Kind<Spec>, object: Checkable) {
  return validated(kind)(object) as Validated<z.output<Spec>>;
}

/** A stored spec without defaults, also where it is invalid, and without the empty values that mean "unset". */
export const declaredSpec = (kind: Kind, object: Checkable): unknown => cleaned(kind)(object);

/** Summarizes the spec's errors, if it has any. Nothing may be created from such an object. */
export function refusalOf(kind: Kind, object: Checkable): string | undefined {
  return refusals(kind)(object);
}

export function immutableChanges(kind: Kind, before: unknown, after: unknown): Problem[] {
  return (kind.immutable ?? []).flatMap((field) => {
    const path = ["spec", ...field.split(".")];
    const was = valueAt(before, path);
    if (was === undefined || equal(was, valueAt(after, path))) return [];
    return [{ path, message: `cannot be changed; it is ${JSON.stringify(was)}` }];
  });
}

const metadata = z.looseObject({
  name: objectName,
  namespace: namespaceName.optional(),
  labels: labels.optional(),
  annotations: annotations.optional(),
  finalizers: z.array(z.string()).optional(),
});

/** Roles and their bindings may have names such as `system:node`. */
const rbacMetadata = metadata.extend({ name: z.string().regex(/^(?!\.\.?$)[^/%]+$/, 'must have no "/" or "%"') });

export const metadataProblems = (value: unknown, group?: string) =>
  validate(group === "rbac.authorization.k8s.io" ? rbacMetadata : metadata, value, ["metadata"]).problems;
