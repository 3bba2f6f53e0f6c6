import { isFields } from "../../../api/json.ts";
import { fieldOf, type Node } from "./node.ts";

/** A default replaces an absent or null value, and then gets the defaults of its own fields. */
export function defaulted(node: Node | undefined, given: unknown): unknown {
  if (!node) return given;
  // The default is copied, because many clusters share the schema.
  const value = given ?? (node.default === undefined ? given : structuredClone(node.default));
  if (Array.isArray(value)) return value.map((item) => defaulted(node.items, item));
  if (!isFields(value)) return value;
  const fields = new Map(Object.entries(value));
  const keys = new Set([...fields.keys(), ...node.properties.keys()]);
  return Object.fromEntries(
    [...keys]
      .map((key) => [key, defaulted(fieldOf(node, key), fields.get(key))] as const)
      .filter(([, field]) => field !== undefined),
  );
}
