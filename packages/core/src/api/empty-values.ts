// Charts write "", [] and {} for what is unset, and Go reads those as it reads no field.

import type * as z from "zod";
import { applyMergePatch, isFields, type Path, valueAt } from "./json.ts";

const isEmpty = (value: unknown): boolean =>
  isFields(value) ? Object.values(value).every(isEmpty) : value === "" || (Array.isArray(value) && value.length === 0);

function without(value: unknown, [step, ...rest]: Path): unknown {
  if (Array.isArray(value)) return value.map((item: unknown, index) => (index === step ? without(item, rest) : item));
  if (!isFields(value) || typeof step !== "string") return value;
  if (rest.length > 0) return { ...value, [step]: without(value[step], rest) };
  return applyMergePatch(value, { [step]: null });
}

/** The empty field at which the schema finds fault, or the empty mapping in which it misses a field. */
const emptyFieldAt = (value: unknown, path: Path) =>
  [path, path.slice(0, -1)].find((at) => typeof at.at(-1) === "string" && isEmpty(valueAt(value, at)));

/**
 * Drops each empty field that the schema refuses. One that it accepts stays, since it may mean something: an empty
 * `sshKeyName` asks for no key. Returns the same value if there is nothing to drop.
 */
export function withoutRefusedEmpties(schema: z.ZodType, value: unknown): unknown {
  const { issues = [] } = schema.safeParse(value).error ?? {};
  const paths = issues.map(({ path }) => emptyFieldAt(value, path as Path)).filter((path) => path !== undefined);
  return paths.length > 0 ? withoutRefusedEmpties(schema, paths.reduce(without, value)) : value;
}
