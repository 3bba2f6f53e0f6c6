// A move pauses an object and annotates it in one write, so it can always tell its own pause from the user's.

import * as z from "zod";
import { applyMergePatch, combinePatches, type Fields, nonEmpty, valueAt } from "../../api/json.ts";
import { Annotation, annotationOf, hasAnnotation, titleOf } from "../../api/meta.ts";
import type { Unstructured } from "../../api/object.ts";
import { decode, encode } from "./formats.ts";
import { Clusterctl, isBuiltIn, isCluster, type Item } from "./item.ts";

const schema = z.object({
  move: z.string(),
  /** "restored": complete, and paused until it is activated. */
  role: z.enum(["leaving", "arriving", "restored"]),
  /** Absent where the object was paused already. "flipped": `spec.paused` was an explicit false. */
  pause: z.enum(["added", "flipped"]).optional(),
  /** A digest of the original object. */
  of: z.string().optional(),
  /** For messages: "move", "backup", "restore" or "copy", the other end, and the command's namespace. */
  job: z.string().optional(),
  peer: z.string().optional(),
  namespace: z.string().optional(),
});

export type MoveAnnotation = z.infer<typeof schema>;

/** The command that writes a move annotation. */
export type Holder = Pick<MoveAnnotation, "move" | "job" | "peer" | "namespace">;

export function moveAnnotationOf({ object }: Item): MoveAnnotation | undefined {
  const text = annotationOf(object, Annotation.move);
  return text === undefined ? text : decode(schema, text, `the annotation ${Annotation.move} of ${titleOf(object)}`);
}

export const isLeaving = (item: Item) => moveAnnotationOf(item)?.role === "leaving";
export const isArriving = (item: Item) => moveAnnotationOf(item)?.role === "arriving";
export const isRestored = (item: Item) => moveAnnotationOf(item)?.role === "restored";

export const annotatedBy = (move: string, items: ReadonlyMap<string, Item>) =>
  [...items.values()].filter((item) => moveAnnotationOf(item)?.move === move);

export const annotating = (annotations: Record<string, string | null>) => ({ metadata: { annotations } });

export const annotatingMove = (annotation: MoveAnnotation) => annotating({ [Annotation.move]: encode(annotation) });

export const NO_MOVE_ANNOTATION = annotating({ [Annotation.move]: null });

const pauseAnnotationOf = ({ hooks, object }: Item) => hooks.move?.pauseAnnotation?.(object) ?? Annotation.paused;

export const pauseFieldOf = ({ object }: Item) => valueAt(object, ["spec", "paused"]);

export const isPaused = (item: Item) =>
  isCluster(item) ? pauseFieldOf(item) === true : hasAnnotation(item.object, pauseAnnotationOf(item));

export function patched(item: Item, patch: Fields): Item {
  const object = applyMergePatch(item.object, patch) as Unstructured;
  const metadata = { ...object.metadata, annotations: nonEmpty(object.metadata.annotations) };
  return { ...item, object: { ...object, metadata } };
}

/** The patch that adds the move annotation, and pauses the object unless it is paused already or cannot be. */
export function holding(item: Item, annotation: Omit<MoveAnnotation, "pause">): Fields {
  if (isPaused(item) || isBuiltIn(item.type)) return annotatingMove(annotation);
  const pause = isCluster(item) && pauseFieldOf(item) === false ? "flipped" : "added";
  const pausing = isCluster(item) ? { spec: { paused: true } } : annotating({ [pauseAnnotationOf(item)]: "" });
  return combinePatches(annotatingMove({ ...annotation, pause }), pausing);
}

/** The patch that undoes `holding`. */
export function lifting(item: Item): Fields {
  const { pause } = moveAnnotationOf(item) ?? {};
  if (!pause) return NO_MOVE_ANNOTATION;
  if (isCluster(item)) return { ...NO_MOVE_ANNOTATION, spec: { paused: pause === "flipped" ? false : null } };
  return combinePatches(NO_MOVE_ANNOTATION, annotating({ [pauseAnnotationOf(item)]: null }));
}

/** For `amend`: lifts this move's hold, and no later one's. */
export const liftingFor = (move: string) => (item: Item) =>
  moveAnnotationOf(item)?.move === move ? lifting(item) : undefined;

/** The object without a move's annotation and pause. A standby keeps its pause, which counts as the user's. */
export function withoutHold(item: Item): Item {
  const annotation = moveAnnotationOf(item);
  if (!annotation) return item;
  return patched(item, annotation.role === "restored" ? NO_MOVE_ANNOTATION : lifting(item));
}

/** The last patch before an object is erased. */
export const beforeErase = (item: Item): Fields => ({
  metadata: { finalizers: null, annotations: { [pauseAnnotationOf(item)]: "", [Clusterctl.deleteForMove]: "" } },
});
