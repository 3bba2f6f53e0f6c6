import * as z from "zod";
import { text } from "./fields.ts";

type Test = (actual: string | undefined, values: readonly string[]) => boolean;

const among: Test = (actual, values) => actual !== undefined && values.includes(actual);
const outside: Test = (actual, values) => !among(actual, values);
const present: Test = (actual) => actual !== undefined;
const absent: Test = (actual) => actual === undefined;

/** Metal3 has the operators of `kubectl --selector`. Those of other selectors are taken too. */
const OPERATORS = {
  in: among,
  In: among,
  "=": among,
  "==": among,
  notin: outside,
  NotIn: outside,
  "!=": outside,
  exists: present,
  Exists: present,
  "!": absent,
  DoesNotExist: absent,
  gt: (actual, [bound]) => Number(actual || Number.NaN) > Number(bound),
  lt: (actual, [bound]) => Number(actual || Number.NaN) < Number(bound),
} satisfies Record<string, Test>;

const requirement = z
  .object({
    key: text,
    operator: z.enum(Object.keys(OPERATORS) as (keyof typeof OPERATORS)[]),
    values: z.array(z.string()).optional(),
  })
  .refine(
    ({ operator, values = [] }) => [present, absent].includes(OPERATORS[operator]) === (values.length === 0),
    "needs values, unless it asks whether the label exists",
  );

export const hostSelector = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z.array(requirement).optional(),
});

export function selects(selector: z.infer<typeof hostSelector> = {}, labels: Record<string, string> = {}): boolean {
  const valueOf = (key: string) => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => valueOf(key) === value) &&
    (selector.matchExpressions ?? []).every(({ key, operator, values = [] }) =>
      OPERATORS[operator](valueOf(key), values),
    )
  );
}
