// Compiles one CEL expression. The library checks no names before it evaluates, so they are checked here.

import { celEnv, type CelInput, type CelResult, parse, plan } from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import { didYouMean } from "../../../../api/words.ts";
import type { Node } from "../node.ts";
import { metered, SPEND, spending } from "./cost.ts";
import { namesInRules } from "./input.ts";
import { listFunctions } from "./lists.ts";
import { networkFunctions } from "./network.ts";
import { quantityFunctions } from "./quantity.ts";
import { patternOf, textFunctions } from "./text.ts";

type Expr = ReturnType<typeof parse>["expr"];
type Kind<Case> = Extract<Expr["exprKind"], { case: Case }>["value"];

/** The variables, each with its schema where that is known. */
type Scope = ReadonlyMap<string, Node | undefined>;

export interface Expression {
  evaluate: (variables: Record<string, CelInput>) => CelResult;
  usesOldSelf: boolean;
}

const { funcs } = celEnv({
  funcs: [...strings, ...textFunctions, ...listFunctions, ...networkFunctions, ...quantityFunctions],
});
const env = celEnv({ funcs: [...[...funcs].map(metered), spending] });

const TYPE_NAMES = new Set("bool bytes double google int list map null_type string type uint".split(" "));
const PATTERN_FUNCTIONS = new Set(["matches", "find", "findAll"]);

function withCost(expr: Expr, cost: number): Expr {
  const value: Kind<"callExpr"> = {
    $typeName: "cel.expr.Expr.Call",
    function: SPEND,
    args: [expr, parse(`${cost}`).expr],
  };
  return { ...expr, exprKind: { case: "callExpr", value } };
}

function selected(node: Node | undefined, field: string): Node | undefined {
  if (node?.type !== "object" || node.additionalProperties) return node?.additionalProperties;
  const properties = [...node.properties];
  const found = properties.find(([name]) => namesInRules(name).includes(field));
  if (found) return found[1];
  const names = properties.flatMap(([name]) => namesInRules(name));
  throw new Error(`the schema has no field ${field}${didYouMean(field, names)}`);
}

/** Throws where the expression does not parse, or names a variable, a field or a function that does not exist. */
export function compileExpression(source: string, self: Node): Expression {
  let usesOldSelf = false;
  let visited = 0;

  function visitCall(call: Kind<"callExpr">, scope: Scope) {
    const { target, args } = call;
    const prefix = target?.exprKind.case === "identExpr" ? target.exprKind.value.name : undefined;
    const qualified = prefix !== undefined && !scope.has(prefix);
    const name = qualified ? `${prefix}.${call.function}` : call.function;
    const overloads = [...(funcs.find(name) ?? [])];
    const isMethod = !!target && !qualified;
    const isOperator = !/^[a-z]/i.test(name);
    if (!isOperator && !overloads.some((func) => !!func.target === isMethod && func.arguments.length === args.length)) {
      const form = `${isMethod ? "." : ""}${name}(${args.map(() => "_").join(", ")})`;
      throw new Error(`Ironherd has no function ${form}`);
    }
    if (isMethod) visit(target, scope);
    const [first] = args.map((arg) => visit(arg, scope));
    const literal = args[0]?.exprKind.case === "constExpr" ? args[0].exprKind.value.constantKind : undefined;
    if (PATTERN_FUNCTIONS.has(name) && literal?.case === "stringValue") patternOf(literal.value);
    return name === "_[_]" ? (first?.items ?? first?.additionalProperties) : undefined;
  }

  /** Also makes the loop pay for its body at every turn. */
  function visitLoop(loop: Kind<"comprehensionExpr">, scope: Scope) {
    const range = visit(loop.iterRange, scope);
    const inner = new Map(scope).set(loop.iterVar, range?.items).set(loop.accuVar, undefined);
    const before = visited;
    visit(loop.loopStep, inner);
    loop.iterRange = withCost(loop.iterRange!, 1);
    loop.loopCondition = withCost(loop.loopCondition!, visited - before);
  }

  /** Returns the schema of the expression's value, where that is known. */
  function visit(expr: Expr | undefined, scope: Scope): Node | undefined {
    visited++;
    const kind = expr?.exprKind;
    if (kind?.case === "identExpr") {
      const { name } = kind.value;
      if (!scope.has(name) && !TYPE_NAMES.has(name)) {
        throw new Error(`there is no variable ${name}${didYouMean(name, [...scope.keys()])}`);
      }
      usesOldSelf ||= name === "oldSelf";
      return scope.get(name);
    }
    if (kind?.case === "selectExpr") return selected(visit(kind.value.operand, scope), kind.value.field);
    if (kind?.case === "callExpr") return visitCall(kind.value, scope);
    if (kind?.case === "comprehensionExpr") visitLoop(kind.value, scope);
    if (kind?.case === "listExpr") for (const element of kind.value.elements) visit(element, scope);
    if (kind?.case === "structExpr") {
      for (const { keyKind, value } of kind.value.entries) {
        if (keyKind.case === "mapKey") visit(keyKind.value, scope);
        visit(value, scope);
      }
    }
    return undefined;
  }

  // The parser refuses a comment that no line break ends.
  const { expr } = parse(`${source}\n`);
  visit(expr, new Map(Object.entries({ self, oldSelf: self })));
  return { evaluate: plan(env, expr), usesOldSelf };
}
