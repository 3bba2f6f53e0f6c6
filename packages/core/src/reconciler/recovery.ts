// Keeps a copy of an object's essential metadata and spec fields in its status, because `kubectl replace` drops
// whatever the manifest lacks but cannot change the status. The copy is a condition's message, which upstream's CRDs do
// not prune. A new object has no status, so one created from copied YAML inherits nothing.

import * as z from "zod";
import { memoized } from "../api/collections.ts";
import { type Condition, conditionOf, type HasConditions, type Stamp, withConditions, yes } from "../api/conditions.ts";
import { applyMergePatch, combinePatches, type Fields, nest, nonEmpty, readJson, valueAt } from "../api/json.ts";
import { Annotation, annotationOf, hasFinalizer, isDeleting, keyOf } from "../api/meta.ts";
import type { KubeObject, ResourceType, StringMap } from "../api/object.ts";
import type { Client } from "../runtime/client.ts";

const RECOVERABLE = "Recoverable";

/** The shortest limit on a message in upstream's CRDs. */
const MAX_LENGTH = 10_240;

/** The keys to copy, if the object has them. */
export interface Essentials {
  annotations?: readonly string[];
  labels?: readonly string[];
  finalizers?: readonly string[];
  /** Of the spec, by dotted path. */
  fields?: readonly string[];
}

const strings = z.record(z.string(), z.string());

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const storedCopy = z.object({
  /** The object's namespace and name. The copy is ignored on any other object. */
  of: z.string(),
  annotations: strings.optional(),
  labels: strings.optional(),
  finalizers: z.array(z.string()).optional(),
  fields: z.record(z.string(), z.unknown()).optional(),
});

type Copy = z.infer<typeof storedCopy>;

const copyIn = memoized(({ message }: Condition) => readJson(message, storedCopy));

export function recoveryCopyOf(object: KubeObject): Copy | undefined {
  const condition = conditionOf(object as HasConditions, RECOVERABLE);
  const copy = condition && copyIn(condition);
  return copy?.of === keyOf(object.metadata) ? copy : undefined;
}

const pathOf = (field: string) => ["spec", ...field.split(".")];

const lacking = (present: StringMap = {}, copied: StringMap = {}) =>
  nonEmpty(Object.fromEntries(Object.entries(copied).filter(([key]) => present[key] === undefined)));

/** Returns the merge patch that restores missing values. Present ones stay, unless the identity differs. */
function lossOf(object: KubeObject): Fields | undefined {
  const copy = recoveryCopyOf(object);
  if (!copy) return undefined;
  const identity = copy.annotations?.[Annotation.identity];
  const sameIdentity = identity === undefined || identity === annotationOf(object, Annotation.identity);
  const finalizers = isDeleting(object) ? undefined : copy.finalizers?.filter((name) => !hasFinalizer(object, name));
  const metadata = nonEmpty({
    annotations: sameIdentity ? lacking(object.metadata.annotations, copy.annotations) : copy.annotations,
    labels: lacking(object.metadata.labels, copy.labels),
    finalizers: finalizers?.length ? [...(object.metadata.finalizers ?? []), ...finalizers] : undefined,
  });
  const fields = Object.entries(copy.fields ?? {})
    .filter(([field]) => (valueAt(object, pathOf(field)) ?? "") === "")
    .map(([field, value]) => nest(pathOf(field), value));
  return nonEmpty(combinePatches({ metadata }, ...fields));
}

const viewOf = memoized((object: KubeObject) => {
  const loss = lossOf(object);
  return loss ? applyMergePatch(object, loss) : object;
});

/** The object as `recover` would leave it. For reading only: a write must start from the stored object. */
export const recovered = <T extends KubeObject>(object: T) => viewOf(object) as T;

/** Restores what the object has lost. Do not call it on a paused object: a move removes finalizers on purpose. */
export async function recover<T extends KubeObject>(objects: Client, type: ResourceType<T>, object: T): Promise<T> {
  const loss = lossOf(object);
  return loss ? objects.patch(type, object, loss) : object;
}

function picked<Value>(keys: readonly string[] = [], read: (key: string) => Value | undefined) {
  const entries = keys.map((key) => [key, read(key)] as const).filter(([, value]) => value !== undefined);
  return nonEmpty(Object.fromEntries(entries) as Record<string, Value>);
}

function messageFor(object: KubeObject, essentials: Essentials): string {
  const { metadata } = object;
  const copy = {
    of: keyOf(metadata),
    annotations: picked(essentials.annotations, (key) => metadata.annotations?.[key]),
    labels: picked(essentials.labels, (key) => metadata.labels?.[key]),
    finalizers: nonEmpty(essentials.finalizers?.filter((name) => hasFinalizer(object, name))),
    fields: picked(essentials.fields, (field) => valueAt(object, pathOf(field))),
  } satisfies Copy;
  // Drops the longest values until the copy fits. Identities and IDs are short; launch inputs and subnet lists can be
  // long, and are dispensable.
  const values = [copy.annotations ?? {}, copy.fields ?? {}].flatMap((map: Fields) =>
    Object.keys(map).map((key) => ({ map, key, length: JSON.stringify(map[key]).length })),
  );
  for (const { map, key } of values.toSorted((a, b) => b.length - a.length)) {
    if (JSON.stringify(copy).length <= MAX_LENGTH) break;
    delete map[key];
  }
  return JSON.stringify(copy);
}

/** Adds the Recoverable condition, which copies the essentials of `object`. Recover the object first. */
export function withRecoveryCopy(
  conditions: readonly Condition[] | undefined,
  object: KubeObject,
  essentials: Essentials,
  stamp: Stamp,
): Condition[] {
  const message = messageFor(object, essentials);
  return withConditions(conditions, { [RECOVERABLE]: yes("CopiedToStatus") }, stamp).map((condition) =>
    condition.type === RECOVERABLE ? { ...condition, message } : condition,
  );
}

/** Call this before removing an essential on purpose, and base that write on the returned object. */
export async function dropRecoveryCopy<T extends KubeObject & HasConditions>(
  objects: Client,
  type: ResourceType<T>,
  object: T,
): Promise<T> {
  if (!conditionOf(object, RECOVERABLE)) return object;
  const conditions = object.status?.conditions?.filter((condition) => condition.type !== RECOVERABLE);
  return objects.setStatus(type, object, { ...object.status, conditions });
}
