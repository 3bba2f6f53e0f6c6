// Labels and annotations flow down from owners. The keys that came that way are propagatedKeys, so that one which the
// owner drops can be taken back without touching those that others have added.

import { nonEmpty } from "../../api/json.ts";
import { Annotation } from "../../api/names.ts";
import { annotationOf, type DraftMeta, type StringMap } from "../../api/object.ts";

export type PropagatedMetadata = Pick<DraftMeta, "labels" | "annotations">;

/** As a merge patch: `wanted`, and null for each key that came earlier and is wanted no more. */
export const replacing = (earlier: readonly string[], wanted: StringMap = {}): Record<string, string | null> => ({
  ...Object.fromEntries(earlier.map((key) => [key, null])),
  ...wanted,
});

export const keysOf = (map: StringMap = {}) => Object.keys(map).toSorted();

export const splitKeys = (list: string | undefined) => (list ? list.split(",") : []);

export const picking = (map: StringMap | undefined, keep: (key: string) => boolean): StringMap =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => keep(key)));

/** The note is `<label keys>;<annotation keys>`. Neither separator can be part of a key. */
function propagatedKeys(object: { metadata: DraftMeta }) {
  const [labels, annotations] = (annotationOf(object, Annotation.propagated) ?? "").split(";");
  return { labels: splitKeys(labels), annotations: splitKeys(annotations) };
}

/** The marks for a new object. */
export const propagateNew = ({ labels, annotations }: PropagatedMetadata): Required<PropagatedMetadata> => ({
  labels: { ...labels },
  annotations: { ...annotations, [Annotation.propagated]: `${keysOf(labels).join()};${keysOf(annotations).join()}` },
});

/** The metadata patch that brings an existing object's inherited marks up to date. */
export function propagate(object: { metadata: DraftMeta }, metadata: PropagatedMetadata) {
  const [earlier, wanted] = [propagatedKeys(object), propagateNew(metadata)];
  return {
    labels: nonEmpty(replacing(earlier.labels, wanted.labels)),
    annotations: replacing(earlier.annotations, wanted.annotations),
  };
}

/** The marks that an object got from its owner, to hand further down. */
export function inherited(object: { metadata: DraftMeta }): PropagatedMetadata {
  const { labels, annotations } = propagatedKeys(object);
  return {
    labels: picking(object.metadata.labels, (key) => labels.includes(key)),
    annotations: picking(object.metadata.annotations, (key) => annotations.includes(key)),
  };
}
