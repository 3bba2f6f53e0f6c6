// Asks each kind's hooks what is doubtful about its objects.

import { uniqueBy } from "../../api/collections.ts";
import type { Environment } from "../../api/manifest/substitute.ts";
import { keyOf, qualifiedKind, sameKind } from "../../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../../api/object.ts";
import type { AfterApply } from "../../sdk/hooks.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll } from "../../store/store.ts";
import type { Change, Reading } from "./declaration.ts";

export async function hookWarnings(changes: readonly Change[], { store }: Reading, env: Environment) {
  async function fetch(type: ResourceType, scope: Partial<ObjectRef>): Promise<KubeObject[]> {
    const isInScope = ({ metadata }: KubeObject) =>
      (["namespace", "name"] as const).every((field) => (scope[field] ?? metadata[field]) === metadata[field]);
    const declared = changes
      .filter((change) => sameKind(change.type, type))
      .map(({ after }) => after as unknown as KubeObject);
    const stored = await listAll(store, type, scope).catch(ignoring("Forbidden", "NotFound"));
    return uniqueBy([...(stored?.items ?? []), ...declared.filter(isInScope)], ({ metadata }) => keyOf(metadata));
  }
  const lists = new Map<string, Promise<KubeObject[]>>();
  const list = (type: ResourceType, scope: Partial<ObjectRef>) => {
    const key = qualifiedKind(type) + JSON.stringify(scope);
    return lists.get(key) ?? lists.set(key, fetch(type, scope)).get(key)!;
  };
  const found = changes.map(async ({ hooks, after, remark }) =>
    ((await hooks?.apply?.warnings?.(after as unknown as KubeObject, { env, list } as AfterApply)) ?? []).map(remark),
  );
  return (await Promise.all(found)).flat();
}
