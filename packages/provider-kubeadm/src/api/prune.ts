export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Empty, and yet it says something: no taints at all, a flag without a value, an empty file. */
const MEANINGFUL = new Set(["taints", "value", "content"]);

export const isEmpty = (value: unknown) =>
  value === undefined || value === "" || (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** Without the empty texts, lists and mappings that mean the same as no field. Stored digests rest on it. */
export function prune<T>(value: T): T {
  if (Array.isArray(value)) return value.map(prune) as T;
  if (!isMapping(value)) return value;
  const fields = Object.entries(value).map(([key, field]) => [key, prune(field)] as const);
  return Object.fromEntries(
    fields.filter(([key, field]) => !isEmpty(field) || (MEANINGFUL.has(key) && field !== undefined)),
  ) as T;
}
