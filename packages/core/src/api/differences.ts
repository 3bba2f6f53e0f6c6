import { equal, type Fields, valueAt } from "./json.ts";

export interface Difference {
  /** Dotted, from the root of the object that was edited. */
  field: string;
  from: unknown;
  to: unknown;
}

const isMappingOrUnset = (value: unknown) =>
  value === undefined || (typeof value === "object" && !Array.isArray(value));

/** The leaves in which two values differ. A list counts as one leaf. */
export function differences(from: unknown, to: unknown, field: string): Difference[] {
  if (equal(from, to)) return [];
  if (!isMappingOrUnset(from) || !isMappingOrUnset(to)) return [{ field, from, to }];
  const keys = Object.keys({ ...(from as Fields), ...(to as Fields) }).toSorted();
  return keys.flatMap((key) => differences(valueAt(from, [key]), valueAt(to, [key]), `${field}.${key}`));
}

const show = (value: unknown) => (value === undefined ? "(unset)" : JSON.stringify(value));

export const describeDifference = ({ field, from, to }: Difference) => `${field}: ${show(from)} -> ${show(to)}`;

export const specDifferences = (before: object, after: object) =>
  differences(valueAt(before, ["spec"]), valueAt(after, ["spec"]), "spec");
