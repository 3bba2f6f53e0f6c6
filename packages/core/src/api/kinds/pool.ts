// What MachineSets and MachineDeployments share. Either one is a "pool".

import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { kindOfClone } from "../contract.ts";
import { type Conversion, dropEmpty } from "../conversion.ts";
import type { Problem } from "../errors.ts";
import { type Column, conditionColumn, countColumn } from "../kind.ts";
import { Annotation, annotationOf, CLUSTER_API, Label, nameAsLabel } from "../meta.ts";
import type { DraftMeta, StringMap } from "../object.ts";
import { natural, objectName, replicaCounts, templateMetadata, text } from "../schema.ts";
import { labelSelector, type LabelSelector, matchesSelector } from "../selector.ts";
import type { Transition } from "../transitions.ts";
import { clusterName, machineSpec, machineSpecFromV1beta1, machineSpecProblems } from "./machine.ts";

/** Far above any real pool, and low enough to catch a typo. */
export const MAX_REPLICAS = 10_000;

export const poolSpec = z.object({
  clusterName,
  replicas: natural.max(MAX_REPLICAS).optional().describe("Unless set, the autoscaler's minimum size, or 1."),
  selector: labelSelector.optional().describe("Must match the template's labels."),
  template: z.object({ metadata: templateMetadata.optional(), spec: machineSpec }),
  deletion: z
    .object({ order: z.enum(["Random", "Newest", "Oldest"]).optional() })
    .optional()
    .describe("Which of the healthy Machines go first when the pool shrinks."),
  machineNaming: z
    .object({ template: text.optional() })
    .optional()
    .describe("A pattern of {{ .cluster.name }}, {{ .machineSet.name }} and {{ .random }}."),
});

export const poolStatus = baseStatus.extend({ ...replicaCounts.shape, selector: z.string().optional() });

export interface Pool {
  kind: string;
  metadata: DraftMeta;
  spec: z.infer<typeof poolSpec>;
  status?: { replicas?: number };
}

/** Without `replicas`, the pool keeps its size within the autoscaler's bounds: removing the field must not empty it. */
export function desiredReplicas(pool: Omit<Pool, "kind">): number {
  if (pool.spec.replicas !== undefined) return pool.spec.replicas;
  const present = pool.status?.replicas;
  const sizes = [Annotation.minSize, Annotation.maxSize].map((name) => annotationOf(pool, name) ?? "");
  if (!sizes.every((size) => /^\d+$/.test(size))) return present ?? 1;
  return Math.min(Math.max(present ?? 0, Number(sizes[0])), Number(sizes[1]), MAX_REPLICAS);
}

/** The labels that tie a Machine to its pool, whatever the template says. */
function membershipLabels({ kind, metadata, spec }: Pool): StringMap {
  const poolLabel = kind === "MachineSet" ? Label.setName : Label.deploymentName;
  return { [Label.clusterName]: spec.clusterName, [poolLabel]: nameAsLabel(metadata.name) };
}

export const machineLabels = (pool: Pool): StringMap => ({
  ...pool.spec.template.metadata?.labels,
  ...membershipLabels(pool),
});

export const selectorOf = (pool: Pool): LabelSelector => ({
  ...pool.spec.selector,
  matchLabels: { ...pool.spec.selector?.matchLabels, ...membershipLabels(pool) },
});

const PLACEHOLDER = /\{\{\s*(\S+?)\s*\}\}/g;
const MAX_MACHINE_NAME = 63;

export function fillName(pattern: string, names: StringMap, random: string): string {
  const values: StringMap = { ...names, ".random": random };
  const name = pattern.replace(PLACEHOLDER, (placeholder, field: string) => values[field] ?? placeholder);
  if (name.length <= MAX_MACHINE_NAME) return name;
  return name.slice(0, MAX_MACHINE_NAME - random.length) + random;
}

export function machineName({ metadata, spec }: Omit<Pool, "kind">, random: string): string {
  const names = { ".cluster.name": spec.clusterName, ".machineSet.name": metadata.name };
  return fillName(spec.machineNaming?.template ?? "{{ .machineSet.name }}-{{ .random }}", names, random);
}

export function namingProblems(nameFor: (random: string) => string): Problem[] {
  const path = ["spec", "machineNaming", "template"];
  const name = nameFor("aaaaa");
  if (name === nameFor("bbbbb")) return [{ path, message: "must contain {{ .random }}" }];
  return objectName.safeParse(name).success ? [] : [{ path, message: `gives "${name}", which is not a valid name` }];
}

/** A MachinePool names its own objects, where other pools name templates. */
export function templateProblems(spec: Pool["spec"], { namesTemplates }: { namesTemplates: boolean }): Problem[] {
  const machine = spec.template.spec;
  const inTemplate = ["spec", "template", "spec"];
  const problems = machineSpecProblems(machine, inTemplate);
  const refuse = (field: string, message: string) =>
    problems.push({ path: [...inTemplate, ...field.split(".")], message });

  if (machine.clusterName !== spec.clusterName) refuse("clusterName", "must equal spec.clusterName");
  if (machine.providerID) refuse("providerID", "names one instance, so a template cannot have it");
  const refs = { infrastructureRef: machine.infrastructureRef, "bootstrap.configRef": machine.bootstrap.configRef };
  for (const [field, ref] of Object.entries(refs)) {
    if (!ref || (kindOfClone(ref.kind) !== ref.kind) === namesTemplates) continue;
    const rule = namesTemplates ? `be a template, such as ${ref.kind}Template` : "not be a template in a MachinePool";
    refuse(`${field}.kind`, `must ${rule}`);
  }
  return problems;
}

const poolProblems = (pool: Pool): Problem[] => [
  ...templateProblems(pool.spec, { namesTemplates: true }),
  ...(matchesSelector(pool.spec.selector ?? {}, machineLabels(pool))
    ? []
    : [{ path: ["spec", "selector"], message: "does not match spec.template.metadata.labels" }]),
  ...namingProblems((random) => machineName(pool, random)),
];

const transitions: Transition[] = [
  { field: "template.spec.clusterName", inUse: "spec.clusterName", message: "must equal spec.clusterName" },
];

export const poolDefinition = (kind: string) => ({
  group: CLUSTER_API,
  version: "v1beta2",
  kind,
  scalable: true,
  immutable: ["clusterName"],
  transitions,
  check: (object: Omit<Pool, "kind">) => poolProblems({ ...object, kind }),
});

export const poolColumns: Column[] = [
  countColumn("Desired", ".spec.replicas"),
  countColumn("Current", ".status.replicas"),
  countColumn("Ready", ".status.readyReplicas"),
  countColumn("Available", ".status.availableReplicas"),
  countColumn("Up-to-date", ".status.upToDateReplicas"),
  conditionColumn("Paused", "Paused", true),
];

export const versionColumn: Column = { name: "Version", jsonPath: ".spec.template.spec.version" };

export const poolFromV1beta1: Conversion = [
  ...machineSpecFromV1beta1("spec.template.spec"),
  { from: "spec.template.metadata", convert: dropEmpty },
  { from: "spec.minReadySeconds", to: "spec.template.spec.minReadySeconds" },
  { from: "spec.machineNamingStrategy", to: "spec.machineNaming", convert: dropEmpty },
];
