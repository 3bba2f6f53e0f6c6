// The file that `plan --out` writes and `up --plan` applies.

import * as z from "zod";
import { describeDifference, type Difference } from "../../api/differences.ts";
import { InputError } from "../../api/errors.ts";
import { readJson } from "../../api/json.ts";
import type { Source } from "../../api/manifest/documents.ts";
import { keyOf } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { count } from "../../api/words.ts";
import type { FullPlan } from "./full-plan.ts";

const VERSION = 1;

/** Users keep these files: fields may be added, and none may change its meaning. */
const savedPlan = z.object({
  ironherdPlan: z.int(),
  /** The store for which it was made. */
  location: z.string(),
  namespace: z.string().optional(),
  prune: z.boolean().optional(),
  /** The manifests, with their variables filled in. */
  sources: z.array(z.object({ name: z.string(), text: z.string() })),
  effects: z.array(z.string()),
});

export type SavedPlan = z.infer<typeof savedPlan>;

/** One line for each thing that will happen. Saved plans are compared by these, so their wording must not change. */
function effectsOf({ edits, infrastructure, pools }: FullPlan): string[] {
  const about = (subject: { kind: string } & ObjectRef, lines: string[]) =>
    lines.map((line) => `${subject.kind} ${keyOf(subject)}: ${line}`);
  const fieldsOf = (fields: readonly Difference[] = []) => fields.map(describeDifference);
  return [
    ...edits.flatMap((edit) =>
      about(edit, [
        edit.action,
        ...fieldsOf(edit.fields),
        ...(edit.templates ?? []).flatMap(({ fields }) => fieldsOf(fields)),
      ]),
    ),
    ...infrastructure.flatMap((plan) =>
      about(
        plan,
        (plan.changes ?? []).map(({ action, type, name }) => `${action} ${type} ${name}`),
      ),
    ),
    ...pools.flatMap((pool) =>
      about(pool, [
        ...(pool.create > 0 ? [`create ${count(pool.create, "Machine")}`] : []),
        ...pool.changes.flatMap(({ action, machines }) => machines.map((name) => `${action} ${name}`)),
      ]),
    ),
  ];
}

export const formatSavedPlan = (plan: FullPlan, input: Omit<SavedPlan, "ironherdPlan" | "effects">) =>
  JSON.stringify({ ironherdPlan: VERSION, ...input, effects: effectsOf(plan) }, undefined, 2);

export function parseSavedPlan({ name, text }: Source): SavedPlan {
  const version = readJson(text, savedPlan.pick({ ironherdPlan: true }))?.ironherdPlan ?? VERSION;
  if (version > VERSION)
    throw new InputError(`${name} was saved by a later release of Ironherd: upgrade, or plan again`);
  const saved = readJson(text, savedPlan);
  if (!saved) throw new InputError(`${name} is not a plan that "ironherd plan --out" has saved`);
  return saved;
}

/** Throws unless the plan has the effects that were saved. */
export function assertAsSaved(saved: SavedPlan, plan: FullPlan): void {
  const [then, now] = [new Set(saved.effects), new Set(effectsOf(plan))];
  const changes = [
    ...[...now].filter((effect) => !then.has(effect)).map((effect) => `new: ${effect}`),
    ...[...then].filter((effect) => !now.has(effect)).map((effect) => `no longer: ${effect}`),
  ];
  if (changes.length === 0) return;
  const listed = changes.length > 20 ? [...changes.slice(0, 20), `and ${changes.length - 20} more`] : changes;
  throw new Error(["the saved plan is out of date, so nothing was changed. Plan again.", ...listed].join("\n  "));
}
