// The columns of `get`, from the same definitions that give `kubectl get` its own.

import { formatDuration } from "../../api/duration.ts";
import { valueAt } from "../../api/json.ts";
import type { Column } from "../../api/kind.ts";
import type { KubeObject } from "../../api/object.ts";

/** The JSONPath that printer columns use: `.field`, with `\.` for a dot in its name, and `[?(@.field=="value")]`. */
const STEP = /\.((?:\\\.|[^.[])+)|\[\?\(@\.(\w+) ?== ?["']([^"']*)["']\)\]/g;

function evaluate(jsonPath: string, object: KubeObject): unknown {
  let value: unknown = object;
  for (const [, field, key = "", wanted] of jsonPath.matchAll(STEP)) {
    if (field !== undefined) value = valueAt(value, [field.replaceAll("\\.", ".")]);
    else value = Array.isArray(value) ? value.find((item) => valueAt(item, [key]) === wanted) : undefined;
  }
  return value;
}

export function cellOf({ jsonPath, type }: Column, object: KubeObject, now: number): string {
  const value = evaluate(jsonPath, object);
  if (typeof value !== "string") return JSON.stringify(value) ?? "";
  return type === "date" ? formatDuration(now - Date.parse(value)) : value;
}
