import {
  acceptance,
  conditionOf,
  type ConditionUpdate,
  type ConditionUpdates,
  type Stamp,
  withConditions,
} from "../../api/conditions.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import type { Hold } from "../../api/hold.ts";
import { applyMergePatch, type Fields } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { Annotation, infrastructureFinalizer, Label } from "../../api/meta.ts";
import type { ResourceType } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import { identityOf } from "../../reconciler/identity.ts";
import { type Essentials, recovered, recoveryCopyOf, withRecoveryCopy } from "../../reconciler/recovery.ts";
import { pausedCondition } from "../../reconciler/status.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";

export type InfraKind = Omit<Kind, keyof ResourceType> &
  ResourceType<ContractObject> & {
    /** Fields of the spec that say what was provisioned, besides the immutable ones. */
    recordedFields?: readonly string[];
    essentials?: Essentials;
  };

/** The engine reads a provider's objects through the field contract alone. */
export const asInfraKind = (kind: Kind) => kind as unknown as InfraKind;

export interface InfraReport {
  /** If absent, the Ready condition is left unchanged. */
  ready?: ConditionUpdate;
  pause?: Hold;
  fields?: Fields;
  conditions?: ConditionUpdates;
  /** Emit a Warning event when the reason of Ready changes. */
  alarming?: boolean;
}

const stampFor = ({ clock }: ReconcileContext, kind: InfraKind, { metadata }: ContractObject): Stamp => ({
  now: clock.now(),
  generation: metadata.generation,
  legacy: kind.contract === "v1beta1",
});

function withCopy(ctx: ReconcileContext, kind: InfraKind, stored: ContractObject, status: ContractObject["status"]) {
  if (!identityOf(stored)) return status;
  const object = recovered(stored);
  const { immutable = [], recordedFields = [], essentials: more } = kind;
  // Recorded fields are copied only after provisioning. Until then the user may remove a mistaken ID.
  const copied = recoveryCopyOf(stored)?.fields ?? {};
  const binding = recordedFields.filter((field) => field in copied || isProvisioned({ ...object, status }));
  const essentials = {
    annotations: [Annotation.identity, Annotation.launch],
    labels: [Label.clusterName, ...(more?.labels ?? [])],
    finalizers: [infrastructureFinalizer(kind.kind), ...(more?.finalizers ?? [])],
    fields: [...immutable, ...binding],
  };
  const conditions = withRecoveryCopy(status?.conditions, object, essentials, stampFor(ctx, kind, object));
  return { ...status, conditions };
}

/** Updates the recovery copy and no other condition. */
export const saveRecoveryCopy = (ctx: ReconcileContext, kind: InfraKind, object: ContractObject) =>
  ctx.objects.setStatus(kind, object, withCopy(ctx, kind, object, { ...emptyStatus(kind), ...object.status }));

/** Upstream's CRDs of the v1beta1 contract require `ready`. */
const emptyStatus = (kind: InfraKind) => (kind.contract === "v1beta1" ? { ready: false } : {});

/** Writes status in the form of the kind's contract version. */
export async function reportInfra(ctx: ReconcileContext, kind: InfraKind, object: ContractObject, report: InfraReport) {
  const { ready, pause, fields = {} } = report;
  const stamp = stampFor(ctx, kind, object);
  const updates = {
    ...(ready && { Ready: ready }),
    ...report.conditions,
    Paused: pausedCondition(pause),
    SpecAccepted: acceptance(refusalOf(kind as Kind, object)),
  };

  const status = { ...(applyMergePatch(object.status, fields) as ContractObject["status"]) };
  status.conditions = withConditions(status.conditions, updates, stamp);
  if (stamp.legacy)
    status.ready = ready && ready.status !== "Unknown" ? ready.status === "True" : (status.ready ?? false);
  else if (ready?.status === "True") status.initialization = { provisioned: true };

  // The recovery copy of a paused object is not updated, because a move verifies that its status is unchanged.
  const frozen = pause !== undefined && recoveryCopyOf(object) !== undefined;
  const written = await ctx.objects.setStatus(kind, object, frozen ? status : withCopy(ctx, kind, object, status));
  if (report.alarming && ready && conditionOf(object, "Ready")?.reason !== ready.reason) {
    await ctx.event({ type: "Warning", reason: ready.reason, message: ready.message });
  }
  return written;
}
