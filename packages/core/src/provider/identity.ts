// An identity is `<digest of namespace and name>-<random>`. Unlike a UID it survives a move, and unlike a
// plain token it does not survive being copied to an object of another name.

import { randomBytes } from "node:crypto";
import { digest } from "../api/json.ts";
import { Annotation } from "../api/names.ts";
import { annotationOf, type DraftMeta, hasAnnotation, keyOf } from "../api/object.ts";

interface Named {
  metadata: DraftMeta;
}

const prefixFor = ({ metadata }: Named) => `${digest(keyOf(metadata), 12)}-`;

/** 37 characters of `0-9a-f-`, which every cloud takes as a tag and as an idempotency key. */
export const newIdentity = (object: Named) => prefixFor(object) + randomBytes(12).toString("hex");

export const belongsTo = (identity: string, object: Named) => identity.startsWith(prefixFor(object));

export function identityOf(object: Named): string | undefined {
  const identity = annotationOf(object, Annotation.identity);
  return identity !== undefined && belongsTo(identity, object) ? identity : undefined;
}

/** The object carries the identity of another. */
export const isCopy = (object: Named) => hasAnnotation(object, Annotation.identity) && !identityOf(object);
