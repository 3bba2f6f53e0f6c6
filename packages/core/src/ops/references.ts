// Who refers to what, for commands that delete objects or look for missing ones.

import { kindOfClone } from "../api/contract.ts";
import type { Reference } from "../api/kind.ts";
import { MachineHealthCheck } from "../api/kinds/machine-health-check.ts";
import { Machine } from "../api/kinds/machine.ts";
import { isDeleting, sameKind, titleOf, typeOf } from "../api/meta.ts";
import type { KubeObject, Manifest, ObjectRef } from "../api/object.ts";
import type { KindHooks } from "../sdk/hooks.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { ignoring } from "../store/errors.ts";
import { listAll, type Store } from "../store/store.ts";

export const isTemplate = ({ kind }: { kind: string }) => kindOfClone(kind) !== kind;

/** Where a reference leads. */
export const targetOf = (registry: KindRegistry, user: { metadata: ObjectRef }, reference: Reference): ObjectRef =>
  registry.kind(reference)?.namespaced === false
    ? { name: reference.name }
    : { namespace: reference.namespace ?? user.metadata.namespace, name: reference.name };

export const referencedTitles = (registry: KindRegistry, user: KubeObject | Manifest) =>
  registry
    .referencesOf(user)
    .map((reference) => titleOf({ kind: reference.kind, metadata: targetOf(registry, user, reference) }));

/** The kinds whose objects name templates. */
const TEMPLATE_USERS = ({ role, kind }: KindHooks) =>
  role === "pool" ||
  role === "controlPlane" ||
  role === "class" ||
  sameKind(kind, MachineHealthCheck) ||
  isTemplate(kind);

export async function listTemplateUsers(
  store: Store,
  registry: KindRegistry,
  namespace: string | undefined,
): Promise<KubeObject[]> {
  const pages = await Promise.all(
    registry
      .kindsWith(TEMPLATE_USERS)
      .map((kind) => listAll(store, kind, { namespace }).catch(ignoring("NotFound", "Forbidden"))),
  );
  return pages.flatMap((page): KubeObject[] => page?.items ?? []).filter((one) => !isDeleting(one));
}

/** The objects that would make new Machines from this template. */
export async function usersOfTemplate(
  store: Store,
  registry: KindRegistry,
  template: KubeObject,
): Promise<KubeObject[]> {
  const users = isTemplate(template) ? await listTemplateUsers(store, registry, template.metadata.namespace) : [];
  return users.filter((user) => referencedTitles(registry, user).includes(titleOf(template)));
}

/** Objects are deleted in this order, so that each still has what its deletion needs, such as its credentials. */
export function deletionRank(registry: KindRegistry, object: Pick<KubeObject, "apiVersion" | "kind">): number {
  const type = typeOf(object);
  const { role } = registry.hooksOf(type);
  if (role === "cluster") return 0;
  if (role === "pool" || role === "controlPlane" || sameKind(type, Machine)) return 1;
  return type.group === "" || registry.kind(type)?.namespaced === false ? 3 : 2;
}

/** The Secrets that a cluster uses by their names alone. The first group is the cluster's name. */
export const SECRET_OF_CLUSTER = /^(.+?)-(kubeconfig|ca|etcd|sa|proxy|apiserver-etcd-client|cloud-conf|cloud-config)$/;
