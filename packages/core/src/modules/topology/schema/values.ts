// Checks a value against every keyword but the CEL rules.

import type { Problem } from "../../../api/errors.ts";
import { digest, equal, type Fields, isFields, type Path, valueAt } from "../../../api/json.ts";
import { count, didYouMean, someOf } from "../../../api/words.ts";
import { formatNamed } from "./formats.ts";
import { fieldOf, type Node } from "./node.ts";

const TYPES = {
  object: { name: "a mapping", test: isFields },
  array: { name: "a list", test: Array.isArray },
  string: { name: "text", test: (value: unknown) => typeof value === "string" },
  integer: { name: "a whole number", test: Number.isSafeInteger },
  number: { name: "a number", test: Number.isFinite },
  boolean: { name: "true or false", test: (value: unknown) => typeof value === "boolean" },
};

const INT_OR_STRING = {
  name: "a whole number or text",
  test: (value: unknown) => TYPES.integer.test(value) || TYPES.string.test(value),
};

const entriesOf = (fields: Fields) => Object.entries(fields).filter(([, field]) => field !== undefined);

function* sizeMessages(size: number, noun: string, least = 0, most = Infinity) {
  if (size < least) yield least === 1 ? "must not be empty" : `must have at least ${count(least, noun)}`;
  if (size > most) yield `must have at most ${count(most, noun)}`;
}

function* textMessages(node: Node, text: string) {
  // Kubernetes counts code points.
  yield* sizeMessages(Array.from(text).length, "character", node.minLength, node.maxLength);
  if (node.pattern && !node.pattern.test(text)) yield `must match the pattern ${node.pattern.pattern()}`;
  const format = formatNamed(node.format);
  if (format && !format.test(text)) yield `must be ${format.name}`;
}

function* numberMessages({ minimum, maximum, exclusiveMinimum, exclusiveMaximum }: Node, value: number) {
  if (minimum !== undefined && (exclusiveMinimum ? value <= minimum : value < minimum)) {
    yield `must be ${exclusiveMinimum ? "more than" : "at least"} ${minimum}`;
  }
  if (maximum !== undefined && (exclusiveMaximum ? value >= maximum : value > maximum)) {
    yield `must be ${exclusiveMaximum ? "less than" : "at most"} ${maximum}`;
  }
}

function* branchMessages({ anyOf, oneOf, not }: Node, value: unknown) {
  const fits = (branch: Node) => keywordProblems(branch, value, []).next().done;
  if (anyOf.length > 0 && !anyOf.some(fits)) yield "must match at least one of the schemas in anyOf";
  const matches = oneOf.filter(fits).length;
  if (oneOf.length > 0 && matches !== 1) yield `must match exactly one of the schemas in oneOf, but matches ${matches}`;
  if (not && fits(not)) yield "must not match the schema in not";
}

/** About the value as a whole. */
function* ownMessages(node: Node, value: unknown): Generator<string> {
  if (node.enum?.length && !node.enum.some((allowed) => equal(allowed, value))) {
    const names = node.enum.map((allowed) =>
      allowed && typeof allowed === "string" ? allowed : JSON.stringify(allowed),
    );
    yield `must be one of ${someOf(names, 20)}`;
  }
  if (typeof value === "string") yield* textMessages(node, value);
  if (typeof value === "number") yield* numberMessages(node, value);
  if (Array.isArray(value)) yield* sizeMessages(value.length, "item", node.minItems, node.maxItems);
  if (isFields(value)) yield* sizeMessages(entriesOf(value).length, "field", node.minProperties, node.maxProperties);
  if (value !== null) yield* branchMessages(node, value);
}

function* repeatedItems(items: unknown[], path: Path): Generator<Problem> {
  const seen = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    const key = digest(item, 64);
    if (seen.has(key)) yield { path: [...path, index], message: `must not repeat item ${seen.get(key)}` };
    else seen.set(key, index);
  }
}

export function* keywordProblems(node: Node | undefined, value: unknown, path: Path): Generator<Problem> {
  if (!node) return;
  const type = node["x-kubernetes-int-or-string"] ? INT_OR_STRING : node.type && TYPES[node.type];
  if (type && !type.test(value)) {
    const quotable = node.type === "string" && (typeof value === "number" || typeof value === "boolean");
    yield { path, message: `must be ${type.name}${quotable ? "; put the value in quotes" : ""}` };
    return;
  }
  for (const message of ownMessages(node, value)) yield { path, message };
  if (value !== null) for (const branch of node.allOf) yield* keywordProblems(branch, value, path);
  if (Array.isArray(value)) {
    if (node.uniqueItems) yield* repeatedItems(value, path);
    for (const [index, item] of value.entries()) yield* keywordProblems(node.items, item, [...path, index]);
  } else if (isFields(value)) {
    for (const key of node.required ?? []) {
      if (valueAt(value, [key]) === undefined) yield { path: [...path, key], message: "is required" };
    }
    for (const [key, field] of entriesOf(value)) yield* keywordProblems(fieldOf(node, key), field, [...path, key]);
  }
}

/** A list passes `preserved` on to its items; a mapping does not pass it on to the fields that it lists. */
export function* unknownFields(node: Node, value: unknown, path: Path, preserved = false): Generator<Problem> {
  const preserves = preserved || node["x-kubernetes-preserve-unknown-fields"];
  if (Array.isArray(value) && node.items) {
    for (const [index, item] of value.entries()) yield* unknownFields(node.items, item, [...path, index], preserves);
  } else if (isFields(value) && (node.type === "object" || preserves)) {
    for (const [key, field] of entriesOf(value)) {
      const listed = fieldOf(node, key);
      if (listed) yield* unknownFields(listed, field, [...path, key]);
      else if (!preserves) {
        yield { path: [...path, key], message: `is not a known field${didYouMean(key, [...node.properties.keys()])}` };
      }
    }
  }
}
