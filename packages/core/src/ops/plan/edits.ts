// The fields that an input changes in each of its objects.

import { kindOfClone, type TemplateObject } from "../../api/contract.ts";
import { type Difference, differences } from "../../api/differences.ts";
import { equal, isFields, mapValues, nonEmpty } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, contentOf, controllerOf, sameKind, titleOf } from "../../api/meta.ts";
import type { KubeObject, Manifest, ObjectRef, ResourceType } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import type { Read } from "../../reconciler/read.ts";
import type { AfterApply } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Change } from "../apply/declaration.ts";

export interface ObjectEdit extends ObjectRef {
  kind: string;
  action: "create" | "update" | "delete";
  /** For an update. Values that may be secret are hidden. */
  fields: Difference[];
  /** Where it now names another template: how that differs from the one that it named. */
  templates?: { kind: string; from: string; to: string; fields: Difference[] }[];
}

const HIDDEN = "(hidden)";

/** Bootstrap data and a class's values often hold credentials, and plans are pasted into pull requests. */
const SENSITIVE =
  /^(content|passwd|additionalConfig|exec|authProvider|variables|value|valueFrom|default|(binary)?data|\w*commands|\w*(token|password))$/i;

function masked(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(masked);
  return isFields(value) ? mapValues(value, (field, key) => (SENSITIVE.test(key) ? HIDDEN : masked(field))) : value;
}

/** Lists of mappings that keep their length are compared item by item. */
function leavesOf({ field, from, to }: Difference): Difference[] {
  const arePaired =
    Array.isArray(from) && Array.isArray(to) && from.length === to.length && [from, to].flat().every(isFields);
  if (!arePaired) return [{ field, from, to }];
  return from.flatMap((item, index) => differences(item, to[index], `${field}[${index}]`).flatMap(leavesOf));
}

export function visibleDifferences(before: unknown, after: unknown): Difference[] {
  return differences(before, after, "")
    .flatMap(leavesOf)
    .map(({ field, from, to }) => {
      const isHidden = field.split(/[.[]/).some((step) => SENSITIVE.test(step));
      const shown = (value: unknown) => (isHidden && value !== undefined ? HIDDEN : masked(value));
      return { field: field.slice(1), from: shown(from), to: shown(to) };
    });
}

function declaredPartOf(object: KubeObject | Manifest) {
  const { [Annotation.lastApplied]: _record, ...annotations } = object.metadata.annotations ?? {};
  return { ...contentOf(object), metadata: { labels: object.metadata.labels, annotations } };
}

async function templateChanges(before: KubeObject, after: Manifest, read: Read, registry: KindRegistry) {
  const earlier = registry.referencesOf(before);
  const compared = registry.referencesOf(after).map(async (reference) => {
    const { kind, name: to, path, namespace = after.metadata.namespace } = reference;
    const from = earlier.find((one) => equal(one.path, path) && sameKind(one, reference))?.name;
    if (from === undefined || from === to || kindOfClone(kind) === kind) return [];
    const [was, will] = await Promise.all(
      [from, to].map((name) => read.get<TemplateObject>(reference, { namespace, name })),
    );
    return was && will
      ? [{ kind, from, to, fields: visibleDifferences(was.spec?.template?.spec, will.spec?.template?.spec) }]
      : [];
  });
  return nonEmpty((await Promise.all(compared)).flat());
}

/** `read` shows the objects as they will be. */
export async function editsOf(changes: readonly Change[], read: Read, registry: KindRegistry): Promise<ObjectEdit[]> {
  const edits = changes.map(async ({ before, after }): Promise<ObjectEdit[]> => {
    const { namespace, name } = after.metadata;
    const object = { kind: after.kind, namespace, name };
    if (!before) return [{ ...object, action: "create", fields: [] }];
    const fields = visibleDifferences(declaredPartOf(before), declaredPartOf(after));
    if (fields.length === 0) return [];
    return [{ ...object, action: "update", fields, templates: await templateChanges(before, after, read, registry) }];
  });
  return (await Promise.all(edits)).flat();
}

/** A note for each edited Secret from which Machines take their bootstrap data. */
export async function bootstrapNotes(
  changes: readonly Change[],
  registry: KindRegistry,
  list: AfterApply["list"],
): Promise<string[]> {
  const edited = changes.filter(
    ({ type, before, after }) => type === Secret && before && !equal(contentOf(before), contentOf(after)),
  );
  const notes = edited.map(async ({ after: secret }) => {
    const { namespace, name } = secret.metadata;
    const kinds: ResourceType[] = [MachineDeployment, MachineSet, MachinePool, Machine];
    const all = (await Promise.all(kinds.map((kind) => list(kind, { namespace })))).flat();
    const users = all.filter(
      (one) =>
        !controllerOf(one) && registry.referencesOf(one).some((ref) => sameKind(ref, Secret) && ref.name === name),
    );
    const names = someOf(users.map(({ kind, metadata }) => `${kind} ${metadata.name}`));
    return users.length > 0
      ? [`${titleOf(secret)} is the bootstrap data of ${names}. The edit reaches only Machines that are created later`]
      : [];
  });
  return (await Promise.all(notes)).flat();
}
