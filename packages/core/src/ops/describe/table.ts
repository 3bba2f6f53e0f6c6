// The columns of `get`, from the same definitions that give `kubectl get` its own.

import { formatDuration } from "../../api/duration.ts";
import { compileJsonPath } from "../../api/json-path.ts";
import type { Column } from "../../api/kind.ts";
import type { KubeObject } from "../../api/object.ts";

export function cellOf({ jsonPath, type }: Column, object: KubeObject, now: number): string {
  const [value] = compileJsonPath(jsonPath)(object);
  if (typeof value !== "string") return JSON.stringify(value) ?? "";
  return type === "date" ? formatDuration(now - Date.parse(value)) : value;
}
