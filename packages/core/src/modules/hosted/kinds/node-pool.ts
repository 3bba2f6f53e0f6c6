import * as z from "zod";
import { parseDuration } from "../../../api/duration.ts";
import type { Problem } from "../../../api/errors.ts";
import { ageColumn, conditionColumn, countColumn, defineKind, type ObjectOf } from "../../../api/kind.ts";
import { taint, versionProblems } from "../../../api/kinds/machine.ts";
import { MAX_REPLICAS, poolStatus } from "../../../api/kinds/pool.ts";
import { IRONHERD_API, MAX_LABEL_LENGTH } from "../../../api/meta.ts";
import { intOrPercent, labels, natural, objectName, reference, text, time, unsupported } from "../../../api/schema.ts";
import { localName, platform } from "./platform.ts";

const size = natural.max(MAX_REPLICAS);

const spec = z.object({
  clusterName: objectName.max(MAX_LABEL_LENGTH).describe("The HostedCluster, in the same namespace."),
  replicas: size.optional().describe("Without this or autoScaling, the pool keeps its size, which begins at 0."),
  autoScaling: z.object({ min: size, max: size }).optional().describe("Hands the size to cluster-autoscaler."),
  platform,
  arch: z.enum(["amd64", "arm64"]).optional().describe("The processor: amd64 unless set."),
  version: text.optional().describe("Overrides the HostedCluster's Kubernetes version."),
  bootstrap: z
    .object({
      ignition: localName('A Secret with an Ignition 3 config under "value". Editing it rolls the pool.').optional(),
      configRef: reference
        .optional()
        .describe("A template such as a KubeadmConfigTemplate. Editing it rolls the pool."),
    })
    .optional()
    .describe("What the machines boot with. Without it, they ask the HostedCluster's ignitionEndpoint."),
  nodeLabels: labels.optional().describe("Labels for the Nodes, kept in step in place."),
  taints: z
    .array(taint.omit({ propagation: true }))
    .max(64)
    .optional()
    .describe("Taints for the Nodes, kept in step in place."),
  nodeDrainTimeout: text.optional().describe("How long to drain a Node, such as 10m. Without it, until done."),
  nodeVolumeDetachTimeout: text.optional().describe("How long to wait for its volumes. Without it, until done."),
  management: z
    .object({
      autoRepair: z.boolean().optional().describe("Replace machines whose Node fails or never comes."),
      upgradeType: unsupported("Replace"),
      inPlace: unsupported({}),
      replace: z
        .object({
          strategy: z.enum(["RollingUpdate", "OnDelete"]).optional(),
          rollingUpdate: z
            .object({ maxSurge: intOrPercent.optional(), maxUnavailable: intOrPercent.optional() })
            .optional(),
        })
        .optional()
        .describe("How machines are replaced: one more at a time and none fewer, unless set."),
    })
    .optional(),
  pausedUntil: text.optional().describe('Holds back every change to the pool: "true", or until a time.'),
  release: unsupported(),
  config: unsupported(),
  tuningConfig: unsupported(),
});

function problemsOf(name: string, declared: z.infer<typeof spec>): Problem[] {
  const { replicas, autoScaling, bootstrap, pausedUntil = "false" } = declared;
  const rule = (broken: unknown, field: string, message: string) =>
    broken ? [{ path: field.split("."), message }] : [];
  const isLong = name.length > MAX_LABEL_LENGTH;
  const isNoTemplate = bootstrap?.configRef && !bootstrap.configRef.kind.endsWith("Template");
  const isNoTime = !["true", "false"].includes(pausedUntil) && !time.safeParse(pausedUntil).success;
  const durationRule = (field: "nodeDrainTimeout" | "nodeVolumeDetachTimeout") =>
    rule(parseDuration(declared[field] ?? "0") === undefined, `spec.${field}`, "must be a duration such as 90s or 5m");
  return [
    ...rule(isLong, "metadata.name", `must fit in a label: at most ${MAX_LABEL_LENGTH} characters`),
    ...rule(autoScaling && replicas !== undefined, "spec.replicas", "cannot be set together with autoScaling"),
    ...rule(autoScaling && autoScaling.max < autoScaling.min, "spec.autoScaling.max", "must not be below min"),
    ...rule(bootstrap?.ignition && bootstrap.configRef, "spec.bootstrap", "takes ignition or configRef, not both"),
    ...rule(isNoTemplate, "spec.bootstrap.configRef.kind", "must be a template, such as KubeadmConfigTemplate"),
    ...rule(isNoTime, "spec.pausedUntil", 'must be "true", "false" or a time such as 2030-01-31T12:00:00Z'),
    ...durationRule("nodeDrainTimeout"),
    ...durationRule("nodeVolumeDetachTimeout"),
    ...versionProblems(declared.version, ["spec"]),
  ];
}

export const NodePool = defineKind({
  group: IRONHERD_API,
  version: "v1alpha1",
  kind: "NodePool",
  shortNames: ["np"],
  description: "This many Nodes of this type, for a HostedCluster.",
  spec,
  status: poolStatus.extend({ version: z.string().optional() }),
  scalable: true,
  immutable: ["clusterName", "arch", "platform.type"],
  check: ({ metadata, spec: declared }) => problemsOf(metadata.name, declared),
  columns: [
    { name: "Cluster", jsonPath: ".spec.clusterName" },
    countColumn("Desired", ".spec.replicas"),
    countColumn("Current", ".status.replicas"),
    countColumn("Available", ".status.availableReplicas"),
    countColumn("Up-to-date", ".status.upToDateReplicas"),
    conditionColumn("Autoscaling", "AutoscalingEnabled"),
    conditionColumn("Autorepair", "AutorepairEnabled"),
    conditionColumn("Ready", "Ready"),
    { name: "Message", jsonPath: '.status.conditions[?(@.type=="Ready")].message', wide: true },
    ageColumn,
    { name: "Version", jsonPath: ".status.version" },
  ],
});

export type NodePool = ObjectOf<typeof NodePool>;

/** When `pausedUntil` ends, in milliseconds. */
export const pauseEndOf = ({ spec: { pausedUntil } }: Pick<NodePool, "spec">) =>
  pausedUntil === "true" ? Infinity : Date.parse(pausedUntil ?? "") || -Infinity;
