// Turns a JSON value into the CEL value that its schema describes.

import type { CelInput } from "@bufbuild/cel";
import { create } from "@bufbuild/protobuf";
import { DurationSchema, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { isFields } from "../../../../api/json.ts";
import { nanosecondsOf } from "../duration.ts";
import { fieldOf, type Node } from "../node.ts";

const RESERVED = new Set(
  "as break const continue else false for function if import in let loop namespace null package return true var void while".split(
    " ",
  ),
);

const ESCAPES: Record<string, string> = { __: "underscores", ".": "dot", "-": "dash", "/": "slash" };

/** The names by which a rule reaches a property. The keys of a map are not escaped. */
export const namesInRules = (property: string) =>
  RESERVED.has(property)
    ? [`__${property}__`, property]
    : [property.replaceAll(/__|[-./]/g, (found) => `__${ESCAPES[found]}__`)];

/** An earlier value may not fit its format, and then stays text. */
function textInput(format: string | undefined, text: string): CelInput {
  if (format === "byte") return Buffer.from(text, "base64");
  if (format === "date" || format === "date-time") {
    const time = Date.parse(text);
    return Number.isNaN(time) ? text : timestampFromMs(time);
  }
  const nanos = format === "duration" ? nanosecondsOf(text) : undefined;
  if (nanos === undefined) return text;
  return create(DurationSchema, { seconds: BigInt(nanos) / 1_000_000_000n, nanos: nanos % 1e9 });
}

export function inputOf(node: Node | undefined, value: unknown): CelInput {
  if (typeof value === "string") return textInput(node?.format, value);
  if (typeof value === "number") return node?.type !== "number" && Number.isSafeInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map((item) => inputOf(node?.items, item));
  if (!isFields(value)) return typeof value === "boolean" ? value : null;
  const fields = new Map<string, CelInput>();
  for (const [key, field] of Object.entries(value)) {
    if (field === undefined) continue;
    const input = inputOf(fieldOf(node, key), field);
    for (const name of node?.properties.has(key) ? namesInRules(key) : [key]) fields.set(name, input);
  }
  return fields;
}
