// Reads a schema's keywords into a typed tree.

import { RE2JS } from "re2js";
import * as z from "zod";
import { messageOf, type Problem } from "../../../api/errors.ts";
import { type Fields, isFields, type Path } from "../../../api/json.ts";
import { natural, templateMetadata } from "../../../api/schema.ts";
import { validate } from "../../../api/validate.ts";

const rule = z.object({
  rule: z.string().trim().min(1).max(4_096),
  message: z.string().trim().max(2_048).optional(),
  messageExpression: z.string().trim().max(4_096).optional(),
  reason: z.enum(["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"]).optional(),
  fieldPath: z.string().max(512).optional(),
});
export type Rule = z.infer<typeof rule>;

/** Nested schemas are left unknown here, and read one at a time. */
const keywords = z
  .object({
    type: z.enum(["object", "array", "string", "integer", "number", "boolean"]),
    description: z.string(),
    default: z.unknown(),
    example: z.unknown(),
    enum: z.array(z.unknown()),
    properties: z.record(z.string(), z.unknown()),
    additionalProperties: z.unknown(),
    required: z.array(z.string()),
    minProperties: natural,
    maxProperties: natural,
    items: z.unknown(),
    minItems: natural,
    maxItems: natural,
    uniqueItems: z.boolean(),
    format: z.string(),
    pattern: z.string().max(512),
    minLength: natural,
    maxLength: natural,
    minimum: z.number(),
    maximum: z.number(),
    exclusiveMinimum: z.boolean(),
    exclusiveMaximum: z.boolean(),
    allOf: z.array(z.unknown()),
    anyOf: z.array(z.unknown()),
    oneOf: z.array(z.unknown()),
    not: z.unknown(),
    "x-kubernetes-int-or-string": z.boolean(),
    "x-kubernetes-preserve-unknown-fields": z.boolean(),
    "x-kubernetes-validations": z.array(rule),
    "x-metadata": templateMetadata,
  })
  .partial();

interface Parts {
  /** From the schema's root. */
  path: Path;
  /** The node describes a list's items or something in them, which have no earlier value. */
  inList: boolean;
  properties: Map<string, Node>;
  additionalProperties?: Node;
  items?: Node;
  allOf: Node[];
  anyOf: Node[];
  oneOf: Node[];
  not?: Node;
  pattern?: RE2JS;
  rules: Rule[];
}

export type Node = Omit<z.infer<typeof keywords>, keyof Parts> & Parts;

/** A keyword left empty in YAML is null, and counts as absent. Nulls inside a default are kept. */
const withoutEmptyKeywords = (schema: Fields) =>
  Object.fromEntries(Object.entries(schema).filter(([, value]) => value !== null));

export function readSchema(schema: unknown): { root: Node; problems: Problem[] } {
  const problems: Problem[] = [];

  function readPattern(pattern: string, path: Path) {
    try {
      return RE2JS.compile(pattern);
    } catch (error) {
      problems.push({ path, message: `is not an RE2 pattern: ${messageOf(error)}` });
      return undefined;
    }
  }

  function read(written: unknown, path: Path, inList: boolean): Node {
    const given = isFields(written) ? withoutEmptyKeywords(written) : written;
    const { value = {}, problems: found } = validate(keywords, given, path);
    problems.push(...found);
    const child = (key: "additionalProperties" | "items" | "not") =>
      value[key] === undefined ? undefined : read(value[key], [...path, key], inList || key === "items");
    const branches = (key: "allOf" | "anyOf" | "oneOf") =>
      (value[key] ?? []).map((branch, index) => read(branch, [...path, key, index], inList));
    // These come from the input, because zod drops a key named __proto__.
    const properties = Object.entries(isFields(given) && isFields(given.properties) ? given.properties : {});
    return {
      ...value,
      path,
      inList,
      properties: new Map(properties.map(([key, field]) => [key, read(field, [...path, "properties", key], inList)])),
      additionalProperties: child("additionalProperties"),
      items: child("items"),
      allOf: branches("allOf"),
      anyOf: branches("anyOf"),
      oneOf: branches("oneOf"),
      not: child("not"),
      pattern: value.pattern ? readPattern(value.pattern, [...path, "pattern"]) : undefined,
      rules: value["x-kubernetes-validations"] ?? [],
    };
  }

  return { root: read(schema, [], false), problems };
}

export const fieldOf = (node: Node | undefined, key: string) => node?.properties.get(key) ?? node?.additionalProperties;

/** The schemas of a node's fields and items. */
export const childrenOf = (node: Node) =>
  [...node.properties.values(), node.additionalProperties, node.items].filter((child) => child !== undefined);

/** The schemas that add conditions to the node's own value. */
export const branchesOf = (node: Node) => [
  ...node.allOf,
  ...node.anyOf,
  ...node.oneOf,
  ...(node.not ? [node.not] : []),
];

/** The node and all below it, without branches. */
export const descendants = (node: Node): Node[] => [node, ...childrenOf(node).flatMap(descendants)];
