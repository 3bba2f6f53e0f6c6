// x-kubernetes-validations. This folder is loaded only for a schema that has a rule.

import { type CelInput, type CelResult, isCelError } from "@bufbuild/cel";
import { messageOf, type Problem } from "../../../../api/errors.ts";
import { isFields, type Path, valueAt } from "../../../../api/json.ts";
import { fieldOf, type Node, type Rule } from "../node.ts";
import { type Budget, VALUE_LIMIT, within } from "./cost.ts";
import { compileExpression, type Expression } from "./expression.ts";
import { inputOf } from "./input.ts";

interface CompiledRule {
  /** On one line. */
  source: string;
  test: Expression;
  message?: string;
  messageExpression?: Expression;
  fieldPath: Path;
}

const compiled = new WeakMap<Node, CompiledRule[]>();

/** Reads a path such as `.a['b.c']`. */
function readFieldPath(text: string, node: Node): Path {
  const steps = [...text.matchAll(/\.([^.[\]]+)|\['((?:[^'\\]|\\.)*)'\]/gy)];
  if (steps.map(([step]) => step).join("") !== text) throw new Error("it must look like .a.b or .a['b.c']");
  const path = steps.map(([, plain, quoted = ""]) => plain ?? quoted.replaceAll(/\\(.)/g, "$1"));
  if (!path.reduce<Node | undefined>(fieldOf, node)) throw new Error("the schema has no such field");
  return path;
}

/** Compiles the node's own rules for `ruleProblems`. */
export function compileProblems(node: Node): Problem[] {
  const problems: Problem[] = [];
  const rules = node.rules.flatMap((rule, index): CompiledRule[] => {
    const report = (key: keyof Rule, message: string) =>
      problems.push({ path: [...node.path, "x-kubernetes-validations", index, key], message });
    function read<T>(key: keyof Rule, compile: (text: string, node: Node) => T) {
      try {
        return rule[key] ? compile(rule[key], node) : undefined;
      } catch (error) {
        report(key, `is not valid: ${messageOf(error).replace("<input>:", "at ")}`);
        return undefined;
      }
    }
    const test = read("rule", compileExpression);
    const messageExpression = read("messageExpression", compileExpression);
    const fieldPath = read("fieldPath", readFieldPath) ?? [];
    if (test?.usesOldSelf && node.inList) report("rule", "cannot use oldSelf inside the items of a list");
    if (/[\r\n]/.test(rule.message ?? "")) report("message", "must be one line");
    const source = rule.rule.replaceAll(/\s+/g, " ");
    return test ? [{ source, test, message: rule.message, messageExpression, fieldPath }] : [];
  });
  compiled.set(node, rules);
  return problems;
}

/** Most of the library's errors quote the value, so only those that name types or the rule's own words are passed on. */
function causeOf(result: CelResult, source: string): string {
  if (!isCelError(result)) return "it gives neither true nor false";
  if (result.message.startsWith("found no matching overload")) return result.message;
  const field = /^field not found: (\w+)$/.exec(result.message)?.[1];
  if (field && source.split(/\W/).includes(field)) return `the field ${field} is not set`;
  return "an operation failed on this value";
}

function failureOf(rule: CompiledRule, variables: Record<string, CelInput>, budget: Budget): string | undefined {
  const result = within(budget, () => rule.test.evaluate(variables));
  if (budget.left < 0) return `cannot be checked, because the rule ${rule.source} exceeds the cost limit`;
  if (result === true) return undefined;
  if (result !== false) return `cannot be checked by the rule ${rule.source}: ${causeOf(result, rule.source)}`;
  const built = within(budget, () => rule.messageExpression?.evaluate(variables));
  const usable = typeof built === "string" && built.length <= 5_120 && !built.trim().includes("\n");
  const message = (usable && built.trim()) || rule.message;
  return message ? `is not valid: ${message}` : `must satisfy the rule ${rule.source}`;
}

/** Runs the rules of the node and of all below it, until a cost limit is exceeded. */
export function ruleProblems(root: Node, rootValue: unknown, rootOld?: unknown): Problem[] {
  const problems: Problem[] = [];
  const budget = { left: VALUE_LIMIT };

  function runOwn(node: Node, value: unknown, old: unknown, path: Path) {
    const variables: Record<string, CelInput> = { self: inputOf(node, value) };
    if (old !== undefined && old !== null) variables.oldSelf = inputOf(node, old);
    for (const rule of compiled.get(node)!) {
      if (budget.left < 0 || (rule.test.usesOldSelf && !("oldSelf" in variables))) continue;
      const message = failureOf(rule, variables, budget);
      if (message) problems.push({ path: [...path, ...rule.fieldPath], message });
    }
  }

  function visit(node: Node | undefined, value: unknown, old: unknown, path: Path) {
    if (!node || value === undefined || value === null || budget.left < 0) return;
    if (node.rules.length > 0) runOwn(node, value, old, path);
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) visit(node.items, item, undefined, [...path, index]);
    } else if (isFields(value)) {
      for (const key of Object.keys(value)) visit(fieldOf(node, key), value[key], valueAt(old, [key]), [...path, key]);
    }
  }

  visit(root, rootValue, rootOld, []);
  return problems;
}
