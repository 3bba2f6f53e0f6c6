// Asks each kind's hooks what is wrong or doubtful about its objects.

import { uniqueBy } from "../../api/collections.ts";
import type { Environment } from "../../api/manifest/substitute.ts";
import { asStored, keyOf, qualifiedKind, sameKind } from "../../api/meta.ts";
import type { KubeObject, ObjectRef, ResourceType } from "../../api/object.ts";
import { inParallel } from "../../runtime/parallel.ts";
import type { AfterApply } from "../../sdk/hooks.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";
import { Overlay } from "../plan/overlay.ts";
import { readStore } from "../read.ts";
import type { Change, Reading } from "./declaration.ts";

/** Lists stored and declared objects together, and sends each request once. */
export function listAfter(changes: readonly Change[], store: Store): AfterApply["list"] {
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
  return list as AfterApply["list"];
}

export async function checkWithHooks(changes: readonly Change[], reading: Reading, env: Environment): Promise<void> {
  const { store, registry } = reading;
  const read = new Overlay(readStore(store, registry));
  for (const { before, after } of changes) read.set({ before, after: asStored(after, read.now()), editedBy: [] });
  const list = listAfter(changes, store);
  // Classes come first, so that a mistake in one is reported there, and not once for each of its Clusters.
  const isClass = ({ hooks }: Change) => hooks?.role === "class";
  for (const group of [changes.filter(isClass), changes.filter((change) => !isClass(change))]) {
    if (reading.errors.length > 0) return;
    await inParallel(group, async ({ hooks, before, after, remark }) => {
      const problems = await hooks?.apply?.problems?.(asStored(after, read.now()), { env, read, list }, before);
      for (const problem of problems ?? []) reading[problem.warning ? "warnings" : "errors"].push(remark(problem));
    });
  }
}
