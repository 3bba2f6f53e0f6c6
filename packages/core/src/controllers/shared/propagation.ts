// Propagates labels and annotations from owners. An annotation records the propagated keys, so that a key which the
// owner drops can be removed without touching keys that others added.

import { nonEmpty } from "../../api/json.ts";
import { Annotation, annotationOf } from "../../api/meta.ts";
import type { DraftMeta, StringMap } from "../../api/object.ts";

export type PropagatedMetadata = Pick<DraftMeta, "labels" | "annotations">;

/** Returns a merge patch with `wanted`, and null for each earlier key that is no longer wanted. */
export const replacing = (earlier: readonly string[], wanted: StringMap = {}): Record<string, string | null> => ({
  ...Object.fromEntries(earlier.map((key) => [key, null])),
  ...wanted,
});

export const keysOf = (map: StringMap = {}) => Object.keys(map).toSorted();

export const splitKeys = (list: string | undefined) => (list ? list.split(",") : []);

export const picking = (map: StringMap | undefined, keep: (key: string) => boolean): StringMap =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => keep(key)));

/** The annotation's format is `<label keys>;<annotation keys>`. Neither separator can occur in a key. */
function propagatedKeys(object: { metadata: DraftMeta }) {
  const [labels, annotations] = (annotationOf(object, Annotation.propagated) ?? "").split(";");
  return { labels: splitKeys(labels), annotations: splitKeys(annotations) };
}

/** The labels and annotations for a new object. */
export const propagateNew = ({ labels, annotations }: PropagatedMetadata): Required<PropagatedMetadata> => ({
  labels: { ...labels },
  annotations: { ...annotations, [Annotation.propagated]: `${keysOf(labels).join()};${keysOf(annotations).join()}` },
});

/** The metadata patch that updates an existing object's propagated labels and annotations. */
export function propagate(object: { metadata: DraftMeta }, metadata: PropagatedMetadata) {
  const [earlier, wanted] = [propagatedKeys(object), propagateNew(metadata)];
  return {
    labels: nonEmpty(replacing(earlier.labels, wanted.labels)),
    annotations: replacing(earlier.annotations, wanted.annotations),
  };
}

/** The labels and annotations that an object got from its owner, to propagate further. */
export function inherited(object: { metadata: DraftMeta }): PropagatedMetadata {
  const { labels, annotations } = propagatedKeys(object);
  return {
    labels: picking(object.metadata.labels, (key) => labels.includes(key)),
    annotations: picking(object.metadata.annotations, (key) => annotations.includes(key)),
  };
}
