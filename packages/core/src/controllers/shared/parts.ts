// A part is an object that its owner references in its spec, such as an InfraMachine or a control plane.

import { conditionOf, type ConditionUpdate, no, updateFrom, yes } from "../../api/conditions.ts";
import { type ContractObject, isExternallyManaged, type TemplateObject } from "../../api/contract.ts";
import type { Fields } from "../../api/json.ts";
import {
  Annotation,
  beside,
  controlledBy,
  controllerOf,
  hasAnnotation,
  infrastructureFinalizer,
  isDeleting,
  Label,
  qualifiedKind,
  typeOf,
} from "../../api/meta.ts";
import type { Draft, DraftMeta, KubeObject, ResourceType } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { identityOf } from "../../reconciler/identity.ts";
import { typeOfReferenced } from "../../reconciler/read.ts";
import { recover } from "../../reconciler/recovery.ts";
import { withFinalizer } from "../../runtime/client.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";

export interface Part {
  ref: TypedReference;
  /** Absent where the store does not serve the kind. */
  type?: ResourceType<ContractObject>;
  /** Also absent if it belongs to another owner. */
  object?: ContractObject;
  /** Why there is no object. */
  absence?: string;
  /** The object does not exist, so it may be created. */
  missing?: boolean;
}

export const titleOfPart = ({ ref }: Part) => `${ref.kind} ${ref.name}`;

/** Copied YAML can name the part of another object, which must then be neither used nor deleted. */
function otherOwner(owner: KubeObject, object: KubeObject): string | undefined {
  const controller = controllerOf(object);
  return controller?.kind === owner.kind && controller.name !== owner.metadata.name ? controller.name : undefined;
}

function partOf(owner: KubeObject, part: Pick<Part, "ref" | "type">, object: ContractObject | undefined): Part {
  if (!object) return { ...part, missing: true, absence: `${titleOfPart(part)} does not exist` };
  const otherName = otherOwner(owner, object);
  return otherName
    ? { ...part, absence: `${titleOfPart(part)} belongs to ${owner.kind} ${otherName}` }
    : { ...part, object };
}

export async function readPart(ctx: ReconcileContext, owner: KubeObject, ref: TypedReference): Promise<Part> {
  const type = await typeOfReferenced<ContractObject>(ctx, ref);
  if (!type) return { ref, absence: `The kind ${ref.kind}.${ref.apiGroup} is not installed: add its provider` };
  return partOf(owner, { ref, type }, await ctx.objects.get(type, beside(owner, ref.name)));
}

/** Returns a new object with the template's contents and the labels, annotations and owners in `extra`. */
export function cloneOf(
  template: TemplateObject,
  name: string,
  clusterName: string,
  extra: Omit<DraftMeta, "name">,
): Draft<ContractObject> {
  const { metadata: own, spec = {} } = template.spec?.template ?? {};
  const origin = {
    [Annotation.clonedFromName]: template.metadata.name,
    [Annotation.clonedFromGroupKind]: qualifiedKind(typeOf(template)),
  };
  const labels = { ...own?.labels, ...extra.labels, [Label.clusterName]: clusterName };
  const annotations = { ...own?.annotations, ...extra.annotations, ...origin };
  return { metadata: { ...extra, ...beside(template, name), labels, annotations }, spec };
}

/** Sets the owner reference and cluster label that providers wait for before they act. */
export async function claimPart(
  ctx: ReconcileContext,
  owner: KubeObject,
  clusterName: string,
  part: Part,
  metadata: Fields = {},
) {
  const { type, object } = part;
  if (!type || !object || isDeleting(object)) return part;
  const { ownerReferences = [] } = object.metadata;
  const ours = controllerOf(object)?.uid === owner.metadata.uid;
  const others = ownerReferences.filter((other) => !other.controller && other.uid !== owner.metadata.uid);
  const claim = {
    ...metadata,
    labels: { ...(metadata.labels as Fields), [Label.clusterName]: clusterName },
    ownerReferences: ours ? undefined : [...others, controlledBy(owner)],
  };
  return { ...part, object: await ctx.objects.patch(type, object, { metadata: claim }) };
}

/** Without its finalizer, a part would vanish at once and leak its cloud resources. */
async function withLostFinalizer(
  { objects }: ReconcileContext,
  type: ResourceType<ContractObject>,
  part: ContractObject,
) {
  const object = await recover(objects, type, part);
  // During a launch the status has no copy yet, and only the record shows that there was a finalizer.
  const launched = hasAnnotation(object, Annotation.launch) && identityOf(object) && !isExternallyManaged(object);
  const finalizers = launched && !isDeleting(object) && withFinalizer(object, infrastructureFinalizer(object.kind));
  return finalizers ? objects.patch(type, object, { metadata: { finalizers } }) : object;
}

/** Deletes the part. True once the store itself has confirmed that it is gone. */
export async function removePart(ctx: ReconcileContext, owner: KubeObject, part: Part | undefined): Promise<boolean> {
  if (!part?.type) return true;
  const { type, ref } = part;
  const { object } = part.missing
    ? partOf(owner, part, await ctx.objects.getConfirmed(type, beside(owner, ref.name)))
    : part;
  if (object) await ctx.objects.delete(type, await withLostFinalizer(ctx, type, object));
  return !object;
}

/** Returns the part's own condition if that is not True, and otherwise whether `isDone` holds. */
export function readinessOf(part: Part, isDone: (object: ContractObject) => boolean, type = "Ready"): ConditionUpdate {
  const { object, absence } = part;
  if (!object) return no("DoesNotExist", absence);
  const own = updateFrom(conditionOf(object, type));
  if (own && own.status !== "True") return { ...own, message: own.message || `${titleOfPart(part)} is not ready` };
  if (isDone(object)) return yes("Ready");
  return no("NotReady", object.status?.failureMessage ?? `Waiting for ${titleOfPart(part)}`);
}

/** What a part that is being deleted is waiting for. */
export function deletionMessageOf(part: Part): string {
  const { status, message } = conditionOf(part.object, "Ready") ?? {};
  return `Waiting for ${titleOfPart(part)} to go${status !== "True" && message ? `: ${message}` : ""}`;
}
