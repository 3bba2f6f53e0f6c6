// Which changes to a template replace Machines, and which reach them in place.

import { type Difference, differences } from "../../api/differences.ts";
import { applyMergePatch, mergePatchBetween, nonEmpty } from "../../api/json.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import type { Machine, MachineSpec } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, createdAt } from "../../api/meta.ts";
import { groupChanges, type MachineChange } from "../../sdk/forecast.ts";
import { picking, propagate, type PropagatedMetadata } from "./propagation.ts";

export const versionOf = ({ version }: MachineSpec) => version?.replace(/^v?/, "v");

/** The fields whose change replaces Machines. None is computed, so upgrading Ironherd never starts a rollout. */
export const intentOf = (spec: MachineSpec) => ({
  version: versionOf(spec),
  failureDomain: spec.failureDomain,
  infrastructureRef: spec.infrastructureRef,
  bootstrap: spec.bootstrap.configRef ? { configRef: spec.bootstrap.configRef } : spec.bootstrap,
});

type Rolling = Pick<MachineDeployment["spec"], "template" | "rollout">;

/** `rollout.after`, once that time has come. */
export function dueRestart({ rollout }: Rolling, now: number): string | undefined {
  return rollout?.after !== undefined && Date.parse(rollout.after) <= now ? rollout.after : undefined;
}

export const setFacts = (set: MachineSet) => ({
  intent: intentOf(set.spec.template.spec),
  createdAt: createdAt(set),
  madeForRestart: annotationOf(set, Annotation.rolloutAfter),
});

/** Returns why a set's Machines must be replaced: an empty list if they match the deployment. */
export function outdatedBy(set: ReturnType<typeof setFacts>, wanted: Rolling, now: number): Difference[] {
  const restart = dueRestart(wanted, now);
  // The annotation takes precedence over the creation time, since the store's clock may differ from ours.
  const restarted = restart !== undefined && set.madeForRestart !== restart && set.createdAt <= Date.parse(restart);
  return [
    ...differences(set.intent, intentOf(wanted.template.spec), "spec.template.spec"),
    ...(restarted ? [{ field: "spec.rollout.after", from: set.madeForRestart, to: restart }] : []),
  ];
}

export const inPlaceFields = ({ minReadySeconds, readinessGates, taints, deletion }: MachineSpec) => ({
  minReadySeconds,
  readinessGates: nonEmpty(readinessGates),
  taints: nonEmpty(taints),
  deletion: nonEmpty(deletion),
});

/** What an owner keeps up to date on its Machines without replacing them. */
export interface InPlace {
  metadata: PropagatedMetadata;
  spec: MachineSpec;
}

export const inPlacePatch = (machine: Machine, { metadata, spec }: InPlace) => ({
  metadata: propagate(machine, metadata),
  spec: mergePatchBetween(inPlaceFields(machine.spec), inPlaceFields(spec)),
});

/** What `inPlacePatch` will change, in the fields of the owner's template. */
export function updatesOf(machines: readonly Machine[], wanted: InPlace, template: string): MachineChange[] {
  const visible = ({ metadata: { labels, annotations }, spec }: Machine) => ({
    metadata: { labels, annotations: picking(annotations, (key) => key !== Annotation.propagated) },
    spec: inPlaceFields(spec),
  });
  const updated = (machine: Machine) => applyMergePatch(machine, inPlacePatch(machine, wanted)) as Machine;
  const causesOf = (machine: Machine) => differences(visible(machine), visible(updated(machine)), template);
  return groupChanges(machines.map((one) => ({ action: "update", name: one.metadata.name, causes: causesOf(one) })));
}
