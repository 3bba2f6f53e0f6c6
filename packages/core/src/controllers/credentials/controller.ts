// Keeps a credentials Secret until the last object that uses it is gone. `kubectl delete -f` deletes both at once, and
// cloud resources cannot be deleted without the Secret. The Secret has a finalizer, and so does each user, so that a
// crash cannot leave the Secret unreleased.

import { Secret } from "../../api/kinds/builtin.ts";
import { Annotation, Finalizer, hasFinalizer, keyOf, Label, refOf, sameKind } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { waiting } from "../../reconciler/waiting.ts";
import { type Client, withFinalizer } from "../../runtime/client.ts";
import { done } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { heldBy, isFinished, released, stillUses, userKindsOf } from "./release.ts";

/** Returns the keys of the Secrets that an object references, directly or through a chain of identities. */
async function secretsOf(object: KubeObject, objects: Client, registry: KindRegistry, seen = new Set<string>()) {
  if (seen.has(object.metadata.uid)) return [];
  seen.add(object.metadata.uid);
  const found = registry.referencesOf(object).map(async (reference): Promise<string[]> => {
    const ref = { namespace: reference.namespace ?? object.metadata.namespace, name: reference.name };
    if (sameKind(reference, Secret)) return [keyOf(ref)];
    const type = registry.kind(reference);
    const identity = type && (await objects.get(type, ref));
    return identity ? secretsOf(identity, objects, registry, seen) : [];
  });
  return (await Promise.all(found)).flat();
}

/** Removes a Secret's finalizer, unless another object uses it. */
async function release(key: string, leaving: KubeObject, objects: Client, registry: KindRegistry): Promise<void> {
  const secret = await objects.fetch(Secret, refOf(key));
  if (!secret || !hasFinalizer(secret, Finalizer.credentials)) return;
  // Only through an identity can a Secret have users in other namespaces.
  const { namespace } = leaving.metadata;
  const scope = secret.metadata.namespace === namespace ? { namespace } : {};
  for (const type of userKindsOf(registry)) {
    const users = (await objects.fetchAll(type, scope).catch(ignoring("NotFound"))) ?? [];
    if (users.some((user) => user.metadata.uid !== leaving.metadata.uid && stillUses(user, key))) return;
  }
  await objects.patch(Secret, secret, { metadata: released(secret) });
}

const union = (...lists: string[][]) => [...new Set(lists.flat())].toSorted();

const holding = (keys: readonly string[]) => ({ [Annotation.holds]: keys.join(",") || null });

/** `recheck` is called with each Secret whose user was removed without releasing it. */
export const credentialsController = (type: ResourceType, registry: KindRegistry, recheck: (secret: string) => void) =>
  // `state.held` survives a write that strips the annotation.
  defineController<KubeObject, { held: string[]; needed: string[] }>({
    name: `${type.kind.toLowerCase()}-credentials`,
    for: type,
    takesSpares: registry.hooksOf(type).role === undefined,
    pause: "skip",
    finalizer: Finalizer.credentials,
    addFinalizer: (_, { state }) => state.held.length > 0,
    state: () => ({ held: [], needed: [] }),
    onGone: (user, state) => (state?.held ?? heldBy(user)).forEach(recheck),

    // Annotates the user before the Secret gets its finalizer, so that every finalizer has a recorded user.
    async claim(user, { objects, state }) {
      state.needed = union(await secretsOf(user, objects, registry));
      state.held = union(state.held, heldBy(user), state.needed);
      return state.held.length > 0 ? { metadata: { annotations: holding(state.held) } } : undefined;
    },

    async reconcile(user, { objects, state }) {
      const { held, needed } = state;
      for (const key of held) if (!needed.includes(key)) await release(key, user, objects, registry);
      state.held = needed;
      if (held.length > needed.length) await objects.patch(type, user, { metadata: { annotations: holding(needed) } });
      if (needed.length === 0) await objects.release(type, objects.lastWritten(user), Finalizer.credentials);
      for (const key of needed) {
        const secret = await objects.get(Secret, refOf(key));
        if (!secret) continue;
        const finalizers = withFinalizer(secret, Finalizer.credentials);
        await objects.patch(Secret, secret, { metadata: { labels: { [Label.credentials]: "" }, finalizers } });
      }
      return done;
    },

    async finalize(user, { objects, state }) {
      state.held = union(state.held, heldBy(user));
      if (!isFinished(user)) return waiting("Deleting", "It may still call its cloud");
      for (const key of state.held) await release(key, user, objects, registry);
      state.held = [];
      return done;
    },
  });
