// Keeps a credentials Secret until its last user is gone: `kubectl delete -f` removes both at once, and without
// the Secret nothing could be deleted in the cloud. One finalizer goes on the Secret, and one on each user so
// that no crash can come between its end and the Secret's release.

import { nonEmpty } from "../../api/json.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { Annotation, Finalizer, Label } from "../../api/names.ts";
import {
  hasFinalizer,
  isDeleting,
  keyOf,
  type KubeObject,
  refOf,
  type ResourceType,
  sameKind,
} from "../../api/object.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome } from "../../runtime/work-queue.ts";
import { pauseOf, readCluster } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { ignoring } from "../../store/errors.ts";
import { heldBy, isFinished, released, userKindsOf } from "./release.ts";

class CredentialsController implements Controller {
  readonly name: string;
  readonly type: ResourceType;
  readonly takesSpares: boolean;
  readonly #users: readonly ResourceType[];
  readonly #registry: Registry;
  readonly #recheck: (secret: string) => void;
  /** What each user held when it was last seen. */
  readonly #held = new Map<string, string[]>();

  constructor(type: ResourceType, registry: Registry, recheck: (secret: string) => void) {
    this.name = `${type.kind.toLowerCase()}-credentials`;
    this.type = type;
    this.takesSpares = registry.providerOf(type)?.move?.holders?.some((kind) => kind === type) ?? false;
    this.#users = userKindsOf(registry);
    this.#recheck = recheck;
    this.#registry = registry;
  }

  async reconcile(user: KubeObject, ctx: ReconcileContext): Promise<Outcome> {
    const { objects } = ctx;
    const own = keyOf(user.metadata);
    const before = this.#held.get(own) ?? [];
    this.#held.set(own, [...new Set([...before, ...heldBy(user)])]);
    if (pauseOf(user, await readCluster(objects, user, clusterNameOf(user)))) return done;
    if (isFinished(user)) {
      for (const key of this.#held.get(own) ?? []) await this.#letGo(ctx, user, key);
      this.#held.delete(own);
      await objects.release(this.type, user, Finalizer.credentials);
    } else if (!isDeleting(user)) {
      const needed = [...new Set(await this.#secretsOf(ctx, user))].toSorted();
      for (const key of this.#held.get(own) ?? []) if (!needed.includes(key)) await this.#letGo(ctx, user, key);
      this.#held.set(own, needed);
      await this.#hold(ctx, user, needed);
    }
    return done;
  }

  forget(user: string): void {
    for (const secret of this.#held.get(user) ?? []) this.#recheck(secret);
    this.#held.delete(user);
  }

  /** Named by the object itself, or by an identity that it names, which may in turn name another. */
  async #secretsOf(ctx: ReconcileContext, object: KubeObject, seen = new Set<string>()): Promise<string[]> {
    if (seen.has(object.metadata.uid)) return [];
    seen.add(object.metadata.uid);
    const found = this.#registry.referencesOf(object).map(async (reference) => {
      const ref = { namespace: reference.namespace ?? object.metadata.namespace, name: reference.name };
      if (sameKind(reference, Secret)) return [keyOf(ref)];
      const type = this.#registry.kind(reference);
      const identity = type && (await ctx.objects.get(type, ref));
      return identity ? this.#secretsOf(ctx, identity, seen) : [];
    });
    return (await Promise.all(found)).flat();
  }

  /** The user's record comes first, so that no Secret is ever held by nobody. */
  async #hold({ objects }: ReconcileContext, user: KubeObject, keys: string[]): Promise<void> {
    if (keys.length === 0 && !hasFinalizer(user, Finalizer.credentials)) return;
    const others = nonEmpty(user.metadata.finalizers?.filter((name) => name !== Finalizer.credentials)) ?? null;
    const finalizers = keys.length > 0 ? withFinalizer(user, Finalizer.credentials) : others;
    const annotations = { [Annotation.holds]: keys.join(",") || null };
    await objects.patch(this.type, user, { metadata: { finalizers, annotations } });
    for (const key of keys) {
      const secret = await objects.get(Secret, refOf(key));
      if (!secret) continue;
      const labels = { [Label.credentials]: "" };
      await objects.patch(Secret, secret, {
        metadata: { labels, finalizers: withFinalizer(secret, Finalizer.credentials) },
      });
    }
  }

  async #letGo({ objects }: ReconcileContext, leaving: KubeObject, key: string): Promise<void> {
    const secret = await objects.fetch(Secret, refOf(key));
    if (!secret || !hasFinalizer(secret, Finalizer.credentials)) return;
    // Only through an identity can a Secret have users in other namespaces.
    const { namespace } = leaving.metadata;
    const scope = secret.metadata.namespace === namespace ? { namespace } : {};
    for (const type of this.#users) {
      const users = (await objects.fetchAll(type, scope).catch(ignoring("NotFound"))) ?? [];
      const others = users.filter((user) => user.metadata.uid !== leaving.metadata.uid && !isFinished(user));
      if (others.some((user) => heldBy(user).includes(key))) return;
    }
    await objects.patch(Secret, secret, { metadata: released(secret) });
  }
}

/** `recheck` is given each Secret whose user went without letting go of it. */
export const credentialsControllers = (registry: Registry, recheck: (secret: string) => void): Controller[] =>
  userKindsOf(registry).map((type) => new CredentialsController(type, registry, recheck));
