// Removes the finalizer from a credentials Secret that has no user left, whether the last user was moved by Ironherd or
// clusterctl, or had its own finalizer removed by force.

import { messageOf } from "../../api/errors.ts";
import { nonEmpty } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { Annotation, annotationOf, Finalizer, hasFinalizer, isDeleting, keyOf, Label, refOf } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import type { Runtime } from "../../runtime/controller.ts";
import { done, WorkQueue } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { type CallOptions, listAll, pinnedTo, type Store } from "../../store/store.ts";

/** The keys of the Secrets that an object holds. */
export const heldBy = (object: KubeObject) => annotationOf(object, Annotation.holds)?.split(",") ?? [];

/** Whether every other finalizer is gone, so that the object needs its credentials no longer. */
export const isFinished = (object: KubeObject) =>
  isDeleting(object) && (object.metadata.finalizers ?? []).every((name) => name === Finalizer.credentials);

export const stillUses = (user: KubeObject, secret: string) => !isFinished(user) && heldBy(user).includes(secret);

export const userKindsOf = (registry: KindRegistry): ResourceType[] =>
  registry.kindsWith((hooks) => hooks.holdsCredentials);

/** The metadata patch that releases a Secret. */
export const released = ({ metadata }: KubeObject) => ({
  finalizers: nonEmpty(metadata.finalizers?.filter((name) => name !== Finalizer.credentials)) ?? null,
  labels: { [Label.credentials]: null },
});

/** Searches every namespace for users, and keeps the finalizer if that list is forbidden. */
export async function releaseIfUnused(
  store: Store,
  registry: KindRegistry,
  key: string,
  { leaving, ...call }: CallOptions & { leaving?: ReadonlySet<string> } = {},
): Promise<void> {
  const secret = await store.get(Secret, refOf(key), call).catch(ignoring("Forbidden"));
  if (!secret || !hasFinalizer(secret, Finalizer.credentials)) return;
  const uses = (user: KubeObject) => !leaving?.has(user.metadata.uid) && stillUses(user, key);
  for (const type of userKindsOf(registry)) {
    const found = listAll(store, type, call).catch(ignoring("NotFound"));
    if (await found.then((page) => page?.items.some(uses)).catch((error) => !ignoring("Forbidden")(error))) return;
  }
  await store
    .patch(Secret, secret.metadata, pinnedTo(secret, { metadata: released(secret) }), call)
    .catch(ignoring("NotFound", "Forbidden"));
}

const EVERY_SECRET = "*";

/** Queues Secrets that may have lost a user. It starts with all of them, since users can go while no manager runs. */
export function startReleaseQueue(registry: KindRegistry, runtime: Runtime): WorkQueue {
  const { cache, clock, log, signal, namespace, clusters } = runtime;
  const selector = { matchLabels: { [Label.credentials]: "" } };
  const queue = new WorkQueue({
    clock,
    concurrency: 1,
    async work(key) {
      if (key === EVERY_SECRET) {
        const held = await listAll(cache.store, Secret, { namespace, selector, signal }).catch(ignoring("Forbidden"));
        for (const { metadata } of held?.items ?? []) queue.add(keyOf(metadata));
      } else await releaseIfUnused(cache.store, registry, key, { signal });
      return done;
    },
    onError(key, error, failures) {
      if (!signal.aborted) log[failures < 5 ? "debug" : "error"]({ object: key }, messageOf(error));
    },
  });
  if (!clusters) queue.add(EVERY_SECRET);
  return queue;
}
