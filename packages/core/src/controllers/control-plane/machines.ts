// Builds a control plane's Machines and its status. Pure.

import { conditionOf, type ConditionUpdates, flag, no, yes } from "../../api/conditions.ts";
import { kindOfClone } from "../../api/contract.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { Annotation, beside, controlledBy, Finalizer, isDeleting, Label, nameAsLabel } from "../../api/meta.ts";
import type { Draft } from "../../api/object.ts";
import { formatSelector } from "../../api/selector.ts";
import type { ControlPlaneReport, NewMachine } from "../../sdk/control-plane.ts";
import { type ControlPlane, controlPlaneMachineName } from "../../sdk/kinds/control-plane.ts";
import { countsOf, ownerConditions, scaling } from "../shared/machine-counts.ts";
import { propagateNew } from "../shared/propagation.ts";
import { type InPlace, inPlaceFields, versionOf } from "../shared/template.ts";

export const controlPlaneDomains = (cluster: Cluster) =>
  (cluster.status?.failureDomains ?? []).filter(({ controlPlane }) => controlPlane).map(({ name }) => name);

export const inPlaceOf = ({ metadata, spec }: ControlPlane, clusterName: string): InPlace => ({
  metadata: {
    labels: {
      ...spec.machineTemplate.metadata?.labels,
      [Label.clusterName]: clusterName,
      [Label.controlPlane]: "",
      [Label.controlPlaneName]: nameAsLabel(metadata.name),
    },
    annotations: spec.machineTemplate.metadata?.annotations,
  },
  spec: { ...spec.machineTemplate.spec, clusterName, version: spec.version, bootstrap: {} },
});

export function newMachine(owner: ControlPlane, clusterName: string, suffix: string, own: NewMachine): Draft<Machine> {
  const { metadata, spec: template } = inPlaceOf(owner, clusterName);
  const { apiGroup, kind, name: templateName } = template.infrastructureRef;
  const name = controlPlaneMachineName(owner, clusterName, suffix);
  const { labels, annotations } = propagateNew(metadata);
  return {
    metadata: {
      ...beside(owner, name),
      labels,
      annotations: { ...annotations, ...own.annotations, [Annotation.infrastructureTemplate]: templateName },
      finalizers: [Finalizer.machine],
      ownerReferences: [controlledBy(owner)],
    },
    spec: {
      ...inPlaceFields(template),
      clusterName,
      version: versionOf(template),
      failureDomain: own.failureDomain,
      infrastructureRef: { apiGroup, kind: kindOfClone(kind), name },
      bootstrap: { configRef: { apiGroup: own.bootstrap.group, kind: own.bootstrap.kind, name } },
    },
  };
}

const byVersion = new Intl.Collator("en", { numeric: true }).compare;

/** `initialized` is absent if the actuator was not called. An existing Available condition is then kept. */
export type Findings = Partial<ControlPlaneReport> & { refusal?: string };

export function conditionsFor(object: ControlPlane, machines: Machine[], findings: Findings): ConditionUpdates {
  const { initialized, unavailable, waitingFor, refusal } = findings;
  const progress = Object.entries(scaling(machines, isDeleting(object) ? 0 : (object.spec.replicas ?? 1)));
  const explained = progress.map(([type, condition]) => {
    const held = condition.status === "True" && waitingFor;
    return [type, held ? { ...condition, message: `${condition.message}. ${waitingFor}` } : condition] as const;
  });
  const unavailability = initialized === undefined && !conditionOf(object, "Available") ? waitingFor : unavailable;
  return {
    ...(initialized !== undefined && { Available: yes("Available"), Initialized: flag("Initialized", initialized) }),
    ...(unavailability !== undefined && { Available: no("NotAvailable", unavailability) }),
    ...Object.fromEntries(explained),
    ...ownerConditions(object, machines, refusal, waitingFor ?? ""),
  };
}

export const summaryOf = (object: ControlPlane, machines: readonly Machine[], { initialized }: Findings) => ({
  ...countsOf(machines),
  observedGeneration: object.metadata.generation,
  selector: formatSelector({ matchLabels: { [Label.controlPlaneName]: nameAsLabel(object.metadata.name) } }),
  version: machines.flatMap(({ spec }) => spec.version ?? []).toSorted(byVersion)[0],
  ...(initialized && { initialization: { controlPlaneInitialized: true } }),
});
