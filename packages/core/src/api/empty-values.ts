// Charts write "", [] and {} for what is unset, and Go reads those as it reads no field.

import type * as z from "zod";
import { groupBy, memoized } from "./collections.ts";
import { type Fields, isFields, type Path, valueAt } from "./json.ts";

const hasOnlyEmpties = memoized((fields: Fields): boolean => Object.values(fields).every(isEmpty));

const isEmpty = (value: unknown): boolean =>
  isFields(value) ? hasOnlyEmpties(value) : value === "" || (Array.isArray(value) && value.length === 0);

/** Each path ends at a field of a mapping. */
function without(value: unknown, paths: readonly Path[]): unknown {
  if (paths.length === 0) return value;
  const startingWith = groupBy(paths, ([step]) => String(step));
  const below = (step: string | number) => startingWith(String(step)).map((path) => path.slice(1));
  if (Array.isArray(value)) return value.map((item: unknown, index) => without(item, below(index)));
  const kept = Object.entries(value as Fields).filter(([key]) => below(key).every((rest) => rest.length > 0));
  return Object.fromEntries(kept.map(([key, field]) => [key, without(field, below(key))]));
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
  return paths.length > 0 ? withoutRefusedEmpties(schema, without(value, paths)) : value;
}
