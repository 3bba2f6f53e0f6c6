import { equal, type Fields, valueAt } from "./json.ts";

export interface Difference {
  /** Dotted, from the root of the object that was edited. */
  field: string;
  from: unknown;
  to: unknown;
}

/** The leaves in which two values differ. A list counts as one leaf. */
export function differences(from: unknown, to: unknown, field: string): Difference[] {
  if (equal(from, to)) return [];
  const mappings = [from, to].every(
    (value) => value === undefined || (typeof value === "object" && !Array.isArray(value)),
  );
  if (!mappings) return [{ field, from, to }];
  const keys = Object.keys({ ...(from as Fields), ...(to as Fields) }).toSorted();
  return keys.flatMap((key) => differences(valueAt(from, [key]), valueAt(to, [key]), `${field}.${key}`));
}

export const describeDifference = ({ field, from, to }: Difference) =>
  `${field}: ${from === undefined ? "(unset)" : JSON.stringify(from)} -> ${to === undefined ? "(unset)" : JSON.stringify(to)}`;

export const specDifferences = (before: object, after: object) =>
  differences(valueAt(before, ["spec"]), valueAt(after, ["spec"]), "spec");
