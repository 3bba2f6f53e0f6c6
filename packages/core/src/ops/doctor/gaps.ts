// Finds the kinds and fields in use that Ironherd lacks, which matter before it takes over from the Go controllers.

import { formatPath } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { keyOf, Label } from "../../api/meta.ts";
import type { ResourceType } from "../../api/object.ts";
import { validateSpec } from "../../api/validate.ts";
import { count, someOf } from "../../api/words.ts";
import type { Check } from "../../sdk/doctor.ts";
import { PROVIDER_GROUPS } from "../../sdk/foreign-kinds.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";

async function inKind(store: Store, kind: Kind, namespace?: string): Promise<Check[]> {
  const { items = [] } = (await listAll(store, kind, { namespace }).catch(ignoring("NotFound"))) ?? {};
  const users = new Map<string, Set<string>>();
  for (const object of items) {
    for (const { path, message } of validateSpec(kind, object).problems.filter(({ warning }) => !warning)) {
      const problem = `${formatPath(path).replaceAll(/\[\d+\]/g, "[]")} ${message}`;
      users.set(problem, (users.get(problem) ?? new Set<string>()).add(keyOf(object.metadata)));
    }
  }
  return [...users].map(([problem, names]) => ({
    subject: kind.kind,
    result: "failed",
    message: `${problem}; in ${someOf([...names])}`,
  }));
}

async function unclaimed(store: Store, type: ResourceType, namespace?: string): Promise<Check[]> {
  const { items } = await listAll(store, type, { namespace });
  const names = someOf(items.map(({ metadata }) => keyOf(metadata)));
  const message = `no loaded provider has this kind, so its own controller must go on running for ${count(items.length, "object")}: ${names}`;
  return items.length > 0 ? [{ subject: type.kind, result: "warning", message }] : [];
}

export async function checkFields(store: Store, registry: KindRegistry, namespace?: string): Promise<Check[]> {
  const others = (await store.catalog()).types.filter(
    (type) => PROVIDER_GROUPS.test(type.group) && type.group !== Label.clusterctl && !registry.kind(type),
  );
  const unread =
    (type: ResourceType) =>
    (error: unknown): Check[] => {
      if (!isStoreError(error, "Forbidden")) throw error;
      return [{ subject: type.kind, result: "warning", message: "you may not list these, so they were not checked" }];
    };
  const found = await Promise.all([
    ...registry.kinds.map((kind) => inKind(store, kind, namespace).catch(unread(kind))),
    ...others.map((type) => unclaimed(store, type, namespace).catch(unread(type))),
  ]);
  const gaps = found.flat();
  if (gaps.length > 0) return gaps;
  return [{ subject: "fields", result: "ok", message: "every kind and field in use is implemented" }];
}
