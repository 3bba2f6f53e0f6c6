// Defaults and validates the values of ClusterClass variables.

import type { Problem } from "../../../api/errors.ts";
import { formatProblem } from "../../../api/validate.ts";
import type * as Cel from "./cel/rules.ts";
import { defaulted } from "./defaults.ts";
import { descendants, type Node, readSchema } from "./node.ts";
import { structureProblems } from "./structure.ts";
import { keywordProblems, unknownFields } from "./values.ts";

/** A variable's `openAPIV3Schema`, as the user wrote it. */
export type VariableSchema = Record<string, unknown>;

interface Compiled {
  root: Node;
  /** Those that keep values from being checked. */
  problems: Problem[];
  /** Absent where the schema has no rule. */
  cel?: typeof Cel;
}

function cached<T>(make: (schema: VariableSchema) => T) {
  const made = new WeakMap<VariableSchema, T>();
  return (schema: VariableSchema) => {
    if (!made.has(schema)) made.set(schema, make(schema));
    return made.get(schema)!;
  };
}

const read = cached(readSchema);

const compile = cached(async (schema): Promise<Compiled> => {
  const { root, problems: malformed } = read(schema);
  const problems = malformed.length > 0 ? malformed : [...structureProblems(root)];
  const withRules = descendants(root).filter((node) => node.rules.length > 0);
  if (problems.length > 0 || withRules.length === 0) return { root, problems };
  const cel = await import("./cel/rules.ts");
  return { root, cel, problems: withRules.flatMap(cel.compileProblems) };
});

/** Rules may assume the types and required fields, so they run only where nothing else is wrong. */
function check(node: Node, cel: typeof Cel | undefined, value: unknown, old?: unknown): Problem[] {
  const problems = [...unknownFields(node, value, []), ...keywordProblems(node, value, [])];
  return problems.length > 0 || !cel ? problems : cel.ruleProblems(node, value, old);
}

/** Checks the default, the example and the enum's values. As upstream, only a default is refused for unknown fields. */
function sampleProblems(node: Node, cel: typeof Cel | undefined): Problem[] {
  const under = (problems: Problem[], ...steps: (string | number)[]) =>
    problems.map((problem) => ({ ...problem, path: [...node.path, ...steps, ...problem.path] }));
  const checkSample = (value: unknown) => {
    if (value === undefined || value === null) return [];
    const problems = [...keywordProblems(node, value, [])];
    return problems.length > 0 || !cel || node.rules.length === 0 ? problems : cel.ruleProblems(node, value);
  };
  return [
    ...(node.default === undefined ? [] : under(check(node, cel, node.default, node.default), "default")),
    ...under(checkSample(node.example), "example"),
    ...(node.enum ?? []).flatMap((value, index) => under(checkSample(value), "enum", index)),
  ];
}

const allProblems = cached(async (schema) => {
  const { root, cel, problems } = await compile(schema);
  return problems.length > 0 ? problems : descendants(root).flatMap((node) => sampleProblems(node, cel));
});

/** What is wrong with the schema itself. Paths are from the schema's root. */
export async function schemaProblems(schema: VariableSchema): Promise<Problem[]> {
  return [...(await allProblems(schema))];
}

/** The value with structural defaults, as the API server applies them; the top-level default if `value` is undefined. Never mutates. */
export function withDefaults(schema: VariableSchema, value: unknown): unknown {
  return defaulted(read(schema).root, value);
}

/**
 * Paths are from the value's root. `old` is the earlier value, for rules with `oldSelf`; without it those rules are
 * skipped. Messages never quote the value, which may be a secret (a rule's own messageExpression may).
 */
export async function valueProblems(schema: VariableSchema, value: unknown, old?: unknown): Promise<Problem[]> {
  const { root, cel, problems } = await compile(schema);
  if (!problems[0]) return check(root, cel, value, old);
  return [{ path: [], message: `cannot be checked, because its schema is not valid: ${formatProblem(problems[0])}` }];
}
