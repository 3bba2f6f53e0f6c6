// An identity is `<digest of namespace and name>-<digest of the first UID>`. Unlike a UID it survives a move, and
// unlike a plain token it does not survive being copied to an object of another name.

import { memoized } from "../api/collections.ts";
import { digest } from "../api/json.ts";
import { Annotation, annotationOf, hasAnnotation, keyOf } from "../api/meta.ts";
import type { KubeObject } from "../api/object.ts";
import { recovered } from "./recovery.ts";

const prefixFor = ({ metadata }: KubeObject) => `${digest(keyOf(metadata), 12)}-`;

/**
 * Returns 37 characters of `0-9a-f-`, which every cloud accepts as a tag and as an idempotency key. It is
 * deterministic, so an object that loses its identity before it has a recovery copy gets the same one again.
 */
export const newIdentity = (object: KubeObject) => prefixFor(object) + digest(object.metadata.uid, 24);

export const belongsTo = (identity: string, object: KubeObject) => identity.startsWith(prefixFor(object));

const ownIdentity = memoized((object: KubeObject) => {
  const identity = annotationOf(recovered(object), Annotation.identity);
  return identity !== undefined && belongsTo(identity, object) ? identity : undefined;
});

export function identityOf(object: KubeObject): string | undefined {
  return ownIdentity(object);
}

/** The merge patch that gives an object an identity, unless it has its own. */
export const claimIdentity = (object: KubeObject) => ({
  metadata: { annotations: { [Annotation.identity]: identityOf(object) ?? newIdentity(object) } },
});

/** Whether the object carries another object's identity. */
export const isCopy = (object: KubeObject) => hasAnnotation(object, Annotation.identity) && !identityOf(object);
