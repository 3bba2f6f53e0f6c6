// Edits that a kind refuses. `up` and `plan` check them here, and the API server checks the same rules in CEL.
// A rule applies only to an edit of its own field, so a stored object can always be written, moved and deleted.

import type { HasConditions } from "./conditions.ts";
import type { Problem } from "./errors.ts";
import { equal, type Path, valueAt } from "./json.ts";

type Edit = "add" | "change" | "remove";

/** A test of an object before and after an edit. */
export interface Guard {
  /** The same test in CEL, where `oldSelf` and `self` are the whole objects. */
  cel: string;
  /** The other fields that it reads, by dotted path from the root. */
  reads?: readonly string[];
  test(before: unknown, after: unknown): boolean;
}

export interface Transition {
  /** By dotted path from the spec. A number in it is an index. */
  field: string;
  /** The edits that are refused: all three unless set. */
  edits?: readonly Edit[];
  /** What the field means while it is absent. That value counts as absent. */
  default?: string | number | boolean;
  /** A field, by dotted path from the root, that shows the value in use. An edit to that value is accepted. */
  inUse?: string;
  /** The edit is refused only if all of these hold. */
  when?: readonly Guard[];
  /** Continues a sentence that begins with the field: "cannot be changed" unless set. */
  message?: string;
}

const pathOf = (dotted: string): Path => dotted.split(".").map((step) => (/^\d+$/.test(step) ? Number(step) : step));

const celValue = (dotted: string) => dotted.replaceAll(/\.(\d+)/g, "[$1]");

/** CEL fails on an absent field, so every step to it is tested. */
export function celHas(dotted: string): string {
  const steps = pathOf(dotted);
  const upTo = (end: number) => celValue(steps.slice(0, end).join("."));
  const tests = steps.map((step, index) =>
    typeof step === "number" ? `size(${upTo(index)}) > ${step}` : `has(${upTo(index + 1)})`,
  );
  return `(${tests.slice(1).join(" && ")})`;
}

/** The stored object has this field. */
export const wasSet = (dotted: string): Guard => ({
  cel: celHas(`oldSelf.${dotted}`),
  reads: [dotted],
  test: (before) => valueAt(before, pathOf(dotted)) !== undefined,
});

const SPEC_AT_FAULT = ["InvalidSpec", "Unauthorized", "WrongAccount"];

/** Holds if no condition reports the stored spec as invalid. While one does, the edit may be the correction. */
export const wasAccepted: Guard = {
  cel: `!(${celHas("oldSelf.status.conditions")} && oldSelf.status.conditions.exists(c, has(c.reason) && c.reason in ${JSON.stringify(SPEC_AT_FAULT)}))`,
  reads: ["status.conditions"],
  test: (before) =>
    !(before as HasConditions).status?.conditions?.some(({ reason = "" }) => SPEC_AT_FAULT.includes(reason)),
};

const EVERY_EDIT: readonly Edit[] = ["add", "change", "remove"];

const messageOf = ({ message = "cannot be changed" }: Transition) => message;

function refuses(transition: Transition, before: unknown, after: unknown): boolean {
  const { field, edits = EVERY_EDIT, inUse, when = [] } = transition;
  const [was, will] = [before, after]
    .map((object) => valueAt(object, pathOf(`spec.${field}`)))
    .map((value) => (value === transition.default ? undefined : value));
  if (equal(was, will)) return false;
  if (inUse && will !== undefined && equal(will, valueAt(before, pathOf(inUse)))) return false;
  const edit = was === undefined ? "add" : will === undefined ? "remove" : "change";
  return edits.includes(edit) && when.every((guard) => guard.test(before, after));
}

/** Never repeats a value, which may be a secret. */
export const refusedEdits = (transitions: readonly Transition[], before: unknown, after: unknown): Problem[] =>
  transitions
    .filter((transition) => refuses(transition, before, after))
    .map((transition) => ({ path: pathOf(`spec.${transition.field}`), message: messageOf(transition) }));

/** For the root of a CRD's schema. */
export function celRuleOf(transition: Transition) {
  const { field, edits = EVERY_EDIT, inUse, when = [] } = transition;
  const [was, will] = [`oldSelf.spec.${field}`, `self.spec.${field}`];
  const isSet = (value: string) =>
    transition.default === undefined
      ? celHas(value)
      : `(${celHas(value)} && ${celValue(value)} != ${JSON.stringify(transition.default)})`;
  const made = {
    add: `!${isSet(was)} && ${isSet(will)}`,
    change: `${isSet(was)} && ${isSet(will)} && ${celValue(was)} != ${celValue(will)}`,
    remove: `${isSet(was)} && !${isSet(will)}`,
  };
  const refused = [edits.map((edit) => made[edit]).join(" || ")];
  if (inUse)
    refused.push(`!(${isSet(will)} && ${celHas(`oldSelf.${inUse}`)} && ${celValue(`${will} == oldSelf.${inUse}`)})`);
  refused.push(...when.map(({ cel }) => cel));
  return {
    rule: `!(${refused.map((test) => `(${test})`).join(" && ")})`,
    message: `spec.${celValue(field)} ${messageOf(transition)}`,
  };
}

/** By dotted path from the root. */
export const fieldsReadBy = ({ field, inUse, when = [] }: Transition): string[] => [
  `spec.${field}`,
  ...(inUse ? [inUse] : []),
  ...when.flatMap(({ reads = [] }) => reads),
];
