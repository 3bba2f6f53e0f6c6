// External remediation: creates a request object from a template, for another controller to act on.

import { no } from "../../api/conditions.ts";
import { kindOfClone, type TemplateObject } from "../../api/contract.ts";
import type { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { Annotation, hasAnnotation, ownedBy, typeOf } from "../../api/meta.ts";
import { readReferenced } from "../../reconciler/read.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { cloneOf, readPart } from "../shared/parts.ts";

type TemplateRef = NonNullable<NonNullable<MachineHealthCheck["spec"]["remediation"]>["templateRef"]>;

/** The request has the Machine's name, so there is never more than one. */
function requestFor(ctx: ReconcileContext, machine: Machine, template: TemplateRef) {
  const ref = { apiGroup: typeOf(template).group, kind: kindOfClone(template.kind), name: machine.metadata.name };
  return readPart(ctx, machine, ref);
}

/** Returns the ExternallyRemediated condition, or undefined if the external controller has given up. */
export async function requestRepair(ctx: ReconcileContext, machine: Machine, ref: TemplateRef) {
  const request = await requestFor(ctx, machine, ref);
  if (request.object && hasAnnotation(request.object, Annotation.repairFailed)) return undefined;
  if (!request.object) {
    const template = await readReferenced<TemplateObject>(ctx, machine, { ...ref, apiGroup: typeOf(ref).group });
    if (!template || !request.type) return no("RemediationTemplateNotFound", `${ref.kind} ${ref.name} does not exist`);
    const draft = cloneOf(template, machine.metadata.name, machine.spec.clusterName, {
      ownerReferences: [ownedBy(machine)],
    });
    await ctx.objects.create(request.type, draft);
  }
  return no("WaitingForRemediation", `Waiting for ${request.ref.kind} ${request.ref.name}`);
}

export async function withdrawRequest(ctx: ReconcileContext, machine: Machine, ref: TemplateRef): Promise<void> {
  const { type, object } = await requestFor(ctx, machine, ref);
  if (type && object) await ctx.objects.delete(type, object);
}
