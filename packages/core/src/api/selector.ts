import * as z from "zod";
import { InputError } from "./errors.ts";
import type { StringMap } from "./object.ts";
import { labelKey, labels, labelValue } from "./schema.ts";

const requirement = z
  .object({
    key: labelKey,
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: z.array(labelValue).optional(),
  })
  .refine(({ operator, values = [] }) => operator.endsWith("In") === values.length > 0, {
    error: "needs values with In and NotIn, and none with Exists and DoesNotExist",
  });

export const labelSelector = z.object({
  matchLabels: labels.optional(),
  matchExpressions: z.array(requirement).optional(),
});
export type LabelSelector = z.infer<typeof labelSelector>;

export function matchesSelector(selector: LabelSelector, actual: StringMap = {}): boolean {
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => actual[key] === value) &&
    (selector.matchExpressions ?? []).every(({ key, operator, values = [] }) => {
      const present = Object.hasOwn(actual, key);
      const holds = operator.endsWith("In") ? present && values.includes(actual[key]!) : present;
      return holds === (operator === "In" || operator === "Exists");
    })
  );
}

/** The form that URLs and `status.selector` use. */
export function formatSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator.endsWith("In")) return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
    return operator === "Exists" ? key : `!${key}`;
  });
  const pairs = Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`);
  return [...pairs, ...expressions].toSorted().join(",");
}

/** Reads the form of `kubectl -l`: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, joined by commas. */
export function parseSelector(text: string): LabelSelector {
  const matchExpressions = text.split(/,(?![^(]*\))/).map((term) => {
    const [, not, key, sign, value, word, list] =
      /^\s*(!?)\s*([^\s=!(),]+)\s*(?:(==?|!=)\s*(\S*)|\s(in|notin)\s*\(([^)]*)\))?\s*$/.exec(term) ?? [];
    const values = sign ? [value] : list?.split(",").map((one) => one.trim());
    const operator = values ? (sign === "!=" || word === "notin" ? "NotIn" : "In") : not ? "DoesNotExist" : "Exists";
    const parsed = requirement.safeParse({ key, operator, values }).data;
    if (!parsed || (not && values))
      throw new InputError(`"${term}" is not a label selector such as tier=web, tier!=web or tier in (a,b)`);
    return parsed;
  });
  return { matchExpressions };
}
