// A Machine's InfraMachine and bootstrap config.

import type { TemplateObject } from "../../api/contract.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, controlledBy, isDeleting } from "../../api/meta.ts";
import type { TypedReference } from "../../api/schema.ts";
import { readReferenced } from "../../reconciler/read.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { claimPart, cloneOf, type Part, readPart } from "../shared/parts.ts";
import { inherited, propagate, propagateNew } from "../shared/propagation.ts";
import { awaitsRestoredParts } from "../shared/restore.ts";

export interface MachineParts {
  infra: Part;
  bootstrap: Part | undefined;
}

async function clone(ctx: ReconcileContext, machine: Machine, part: Part, templateName: string): Promise<Part> {
  const { ref, type } = part;
  const templateRef = { ...ref, kind: `${ref.kind}Template`, name: templateName };
  const template = await readReferenced<TemplateObject>(ctx, machine, templateRef);
  if (!type || !template) return { ...part, absence: `${templateRef.kind} ${templateName} does not exist` };

  const metadata = { ...propagateNew(inherited(machine)), ownerReferences: [controlledBy(machine)] };
  const object = await ctx.objects.create(type, cloneOf(template, ref.name, machine.spec.clusterName, metadata));
  return { ref, type, object };
}

/** A Machine with a status may have had the part, which goes when the Machine is removed by force. */
async function isOutdated({ objects }: ReconcileContext, machine: Machine): Promise<boolean> {
  const stored = machine.status ? await objects.fetch(Machine, machine.metadata) : machine;
  return stored?.metadata.uid !== machine.metadata.uid || isDeleting(stored) || stored.spec.providerID !== undefined;
}

/** `annotation` is the Machine's annotation that names the part's template. */
async function ensurePart(ctx: ReconcileContext, machine: Machine, ref: TypedReference, annotation: string) {
  const templateName = annotationOf(machine, annotation);
  const part = await readPart(ctx, machine, ref);
  if (isDeleting(machine)) return part;
  // A Machine with a provider ID never gets a new part, which would launch a second instance.
  if (part.missing && templateName && !machine.spec.providerID) {
    if (await isOutdated(ctx, machine)) return part;
    if (!awaitsRestoredParts(ctx, machine)) return clone(ctx, machine, part, templateName);
    return { ...part, absence: `${part.absence}. This Machine was restored, and waits five minutes for it` };
  }
  const fromPool = annotationOf(machine, Annotation.propagated) !== undefined;
  const metadata = fromPool && part.object ? propagate(part.object, inherited(machine)) : undefined;
  return claimPart(ctx, machine, machine.spec.clusterName, part, metadata);
}

/** Reads the bootstrap config and the InfraMachine, and creates or claims each as needed. */
export async function ensureParts(ctx: ReconcileContext, machine: Machine): Promise<MachineParts> {
  const { infrastructureRef, bootstrap } = machine.spec;
  return {
    bootstrap:
      bootstrap.configRef && (await ensurePart(ctx, machine, bootstrap.configRef, Annotation.bootstrapTemplate)),
    infra: await ensurePart(ctx, machine, infrastructureRef, Annotation.infrastructureTemplate),
  };
}
