import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { type Conversion, dropEmpty, durationToSeconds, toTypedReference } from "../conversion.ts";
import type { Problem } from "../errors.ts";
import type { Path } from "../json.ts";
import { ageColumn, clusterColumn, conditionColumn, defineKind, type ObjectOf } from "../kind.ts";
import { CLUSTER_API, Label, labelOf } from "../meta.ts";
import type { DraftMeta } from "../object.ts";
import { address, gates, labelKey, labelValue, natural, objectName, reference, text } from "../schema.ts";

export const clusterName = objectName.max(63).describe("The Cluster, in the same namespace, that this is part of.");

export const taint = z.object({
  key: labelKey,
  value: labelValue.optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
  propagation: z.enum(["Always", "OnInitialization"]).describe("Keep it on the Node, or set it once."),
});

const timeout = (description: string) => natural.optional().describe(description);

export const machineSpec = z.object({
  clusterName,
  bootstrap: z.object({
    configRef: reference.optional().describe("The object from which a bootstrap provider makes the data."),
    dataSecretName: z.string().max(253).optional().describe('The Secret whose key "value" the machine boots with.'),
  }),
  infrastructureRef: reference.describe("The InfraMachine; in a pool, the template for them."),
  version: text.optional().describe("The Kubernetes version, for the providers to read."),
  providerID: text.max(512).optional().describe("Names the instance and its Node. Set once, by the engine."),
  failureDomain: text.optional().describe("The zone to run in."),
  minReadySeconds: natural.optional().describe("How long the Machine must be Ready to count as Available."),
  readinessGates: gates.optional().describe("Further conditions on which Ready depends."),
  taints: z.array(taint).max(64).optional().describe("Taints for the Node."),
  deletion: z
    .object({
      nodeDrainTimeoutSeconds: timeout("How long to drain the Node. Without it, or with 0, until done."),
      nodeVolumeDetachTimeoutSeconds: timeout("How long to wait for volumes. Without it, or with 0, until done."),
      nodeDeletionTimeoutSeconds: timeout("How long to try to delete the Node: 10 unless set, and 0 until done."),
    })
    .optional(),
});
export type MachineSpec = z.infer<typeof machineSpec>;

export const versionProblems = (version: string | undefined, spec: Path): Problem[] =>
  version === undefined || /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version)
    ? []
    : [{ path: [...spec, "version"], message: "must be a full version such as v1.34.0" }];

export function machineSpecProblems({ bootstrap, version }: MachineSpec, path: Path): Problem[] {
  const problems: Problem[] = [];
  if (!bootstrap.configRef && bootstrap.dataSecretName === undefined) {
    problems.push({ path: [...path, "bootstrap"], message: "needs a configRef or a dataSecretName" });
  }
  return [...problems, ...versionProblems(version, path)];
}

export const timeoutsFromV1beta1 = (from: string, to = from): Conversion =>
  ["nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout"].map((field) => ({
    from: `${from}.${field}`,
    to: `${to}.deletion.${field}Seconds`,
    convert: durationToSeconds,
  }));

export const machineSpecFromV1beta1 = (spec: string): Conversion => [
  { from: `${spec}.infrastructureRef`, convert: toTypedReference },
  { from: `${spec}.bootstrap.configRef`, convert: toTypedReference },
  ...["failureDomain", "version", "providerID", "readinessGates"].map((field) => ({
    from: `${spec}.${field}`,
    convert: dropEmpty,
  })),
  ...timeoutsFromV1beta1(spec),
];

const addressColumn = (name: string, type: string) => ({
  name,
  jsonPath: `.status.addresses[?(@.type=="${type}")].address`,
  wide: true,
});

export const Machine = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "Machine",
  shortNames: ["ma"],
  description: "One server that is, or is to become, a Node of a cluster.",
  spec: machineSpec,
  status: baseStatus.extend({
    phase: z.string().optional(),
    lastUpdated: z.string().optional(),
    initialization: z
      .object({
        infrastructureProvisioned: z.boolean().optional(),
        bootstrapDataSecretCreated: z.boolean().optional(),
      })
      .optional(),
    nodeRef: z.object({ name: z.string() }).optional(),
    nodeInfo: z.record(z.string(), z.unknown()).optional(),
    addresses: z.array(address).optional(),
    certificatesExpiryDate: z.string().optional().describe("When a control-plane Machine's certificates expire."),
    failureDomain: z.string().optional(),
    deletion: z
      .object({ nodeDrainStartTime: z.string().optional(), waitForNodeVolumeDetachStartTime: z.string().optional() })
      .optional(),
  }),
  immutable: ["clusterName", "providerID", "infrastructureRef.kind", "infrastructureRef.name"],
  check: ({ spec }) => machineSpecProblems(spec, ["spec"]),
  columns: [
    clusterColumn,
    { name: "Node Name", jsonPath: ".status.nodeRef.name" },
    { name: "Provider ID", jsonPath: ".spec.providerID", wide: true },
    { name: "Failure domain", jsonPath: ".status.failureDomain" },
    conditionColumn("Ready", "Ready"),
    conditionColumn("Available", "Available"),
    conditionColumn("Up-to-date", "UpToDate"),
    addressColumn("Internal-IP", "InternalIP"),
    addressColumn("External-IP", "ExternalIP"),
    { name: "OS-Image", jsonPath: ".status.nodeInfo.osImage", wide: true },
    conditionColumn("Paused", "Paused", true),
    { name: "Phase", jsonPath: ".status.phase" },
    ageColumn,
    { name: "Version", jsonPath: ".spec.version" },
  ],
  convertsFrom: {
    v1beta1: [
      ...machineSpecFromV1beta1("spec"),
      { from: "status.infrastructureReady", to: "status.initialization.infrastructureProvisioned" },
      { from: "status.bootstrapReady", to: "status.initialization.bootstrapDataSecretCreated" },
    ],
  },
});

export type Machine = ObjectOf<typeof Machine>;

export const isControlPlane = (machine: { metadata: DraftMeta }) => labelOf(machine, Label.controlPlane) !== undefined;
