// Kubernetes' conditions for a structural schema, on which defaults, unknown fields and rules depend.

import type { Problem } from "../../../api/errors.ts";
import { branchesOf, childrenOf, descendants, type Node } from "./node.ts";

const NOT_IN_BRANCHES = [
  "type",
  "description",
  "default",
  "additionalProperties",
  "x-kubernetes-int-or-string",
  "x-kubernetes-preserve-unknown-fields",
  "x-kubernetes-validations",
] as const;

/** `anyOf: [{type: integer}, {type: string}]`, directly or in the first of `allOf`, is the one place for a type in a branch. */
const intOrStringBranches = (node: Node) =>
  [node.anyOf, node.allOf[0]?.anyOf ?? []]
    .filter((branches) => branches.map(({ type }) => type).join() === "integer,string")
    .flat();

function* branchProblems(branch: Node, mayHaveType: Node[]): Generator<Problem> {
  for (const keyword of NOT_IN_BRANCHES) {
    const isSet = keyword === "default" ? branch.default !== undefined : Boolean(branch[keyword]);
    if (!isSet || (keyword === "type" && mayHaveType.includes(branch))) continue;
    yield { path: [...branch.path, keyword], message: "cannot be set inside allOf, anyOf, oneOf or not" };
  }
  for (const inner of [...childrenOf(branch), ...branchesOf(branch)]) yield* branchProblems(inner, mayHaveType);
}

export function* structureProblems(root: Node): Generator<Problem> {
  for (const node of descendants(root)) {
    const at = (keyword: keyof Node, message: string) => ({ path: [...node.path, keyword], message });
    const intOrString = node["x-kubernetes-int-or-string"];
    const preserves = node["x-kubernetes-preserve-unknown-fields"];
    if (!node.type && !intOrString && !preserves) yield at("type", "is required");
    if (intOrString && preserves) {
      yield at("x-kubernetes-preserve-unknown-fields", "cannot be set together with x-kubernetes-int-or-string");
    }
    if (node.type === "array" && !node.items) yield at("items", "is required for a list");
    if (node.additionalProperties && node.properties.size > 0) {
      yield at("additionalProperties", "cannot be set together with properties");
    }
    for (const branch of branchesOf(node)) yield* branchProblems(branch, intOrStringBranches(node));
  }
}
