import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { dropEmpty, FAILURE_DOMAINS_FROM_V1BETA1, toTypedReference } from "../conversion.ts";
import { ageColumn, conditionColumn, countColumn, defineKind, type ObjectOf } from "../kind.ts";
import { Annotation, annotationOf, CLUSTER_API, MAX_LABEL_LENGTH } from "../meta.ts";
import type { DraftMeta, ObjectRef } from "../object.ts";
import { endpoint, failureDomain, gates, int32, port, reference, replicaCounts, text } from "../schema.ts";
import { wasAccepted } from "../transitions.ts";
import { topology, TOPOLOGY_FROM_V1BETA1, topologyProblems } from "./topology.ts";

const ranges = z.object({ cidrBlocks: z.array(text).max(100) });

const groupCounts = replicaCounts.extend({ desiredReplicas: int32.optional() });

const groupColumns = (prefix: string, field: string) => [
  countColumn(`${prefix} Desired`, `.status.${field}.desiredReplicas`),
  countColumn(`${prefix} Current`, `.status.${field}.replicas`, true),
  countColumn(`${prefix} Ready`, `.status.${field}.readyReplicas`, true),
  countColumn(`${prefix} Available`, `.status.${field}.availableReplicas`),
  countColumn(`${prefix} Up-to-date`, `.status.${field}.upToDateReplicas`),
];

export const Cluster = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "Cluster",
  shortNames: ["cl"],
  description: "A Kubernetes cluster: the infrastructure, control plane and Machines that belong together.",
  spec: z.object({
    paused: z.boolean().optional().describe("Stops all work on the cluster, deletions included."),
    infrastructureRef: reference.optional().describe("The InfraCluster that provides the network."),
    controlPlaneRef: reference.optional().describe("The object that runs the control plane, if any does."),
    controlPlaneEndpoint: endpoint.optional().describe("Where the API server answers. Filled in when absent."),
    clusterNetwork: z
      .object({
        apiServerPort: port.optional(),
        pods: ranges.optional(),
        services: ranges.optional(),
        serviceDomain: text.optional(),
      })
      .optional()
      .describe("Address ranges, for the bootstrap and infrastructure providers to read."),
    availabilityGates: gates.optional().describe("Further conditions on which Available depends."),
    topology: topology.optional().describe("Has a ClusterClass make the infrastructure, control plane and pools."),
  }),
  status: baseStatus.extend({
    phase: z.string().optional(),
    initialization: z
      .object({ infrastructureProvisioned: z.boolean().optional(), controlPlaneInitialized: z.boolean().optional() })
      .optional(),
    failureDomains: z.array(failureDomain).optional(),
    controlPlane: groupCounts.optional(),
    workers: groupCounts.optional(),
  }),
  immutable: ["infrastructureRef.kind", "infrastructureRef.name"],
  transitions: [{ field: "controlPlaneRef", edits: ["remove"], when: [wasAccepted], message: "cannot be removed" }],
  check: ({ metadata, spec }) => [
    ...(metadata.name.length > MAX_LABEL_LENGTH
      ? [{ path: ["metadata", "name"], message: `must fit in a label: at most ${MAX_LABEL_LENGTH} characters` }]
      : []),
    ...(spec.topology ? topologyProblems(spec.topology) : []),
  ],
  columns: [
    { name: "ClusterClass", jsonPath: ".spec.topology.classRef.name", wide: true },
    conditionColumn("Available", "Available"),
    ...groupColumns("CP", "controlPlane"),
    ...groupColumns("W", "workers"),
    conditionColumn("Paused", "Paused", true),
    { name: "Phase", jsonPath: ".status.phase" },
    ageColumn,
  ],
  convertsFrom: {
    v1beta1: [
      { from: "spec.infrastructureRef", convert: toTypedReference },
      { from: "spec.controlPlaneRef", convert: toTypedReference },
      { from: "spec.controlPlaneEndpoint", convert: dropEmpty },
      { from: "spec.clusterNetwork", convert: dropEmpty },
      { from: "spec.availabilityGates", convert: dropEmpty },
      ...TOPOLOGY_FROM_V1BETA1,
      { from: "status.infrastructureReady", to: "status.initialization.infrastructureProvisioned" },
      { from: "status.controlPlaneReady", to: "status.initialization.controlPlaneInitialized" },
      FAILURE_DOMAINS_FROM_V1BETA1,
    ],
  },
});

export type Cluster = ObjectOf<typeof Cluster>;

/** Its class has yet to give it an InfraCluster and a control plane. */
export const awaitsTopology = ({ spec }: { spec: Cluster["spec"] }) =>
  spec.topology !== undefined && spec.infrastructureRef === undefined;

/** Undefined for a Cluster without a class. */
export function classOf({ metadata, spec }: { metadata: DraftMeta; spec?: Cluster["spec"] }): ObjectRef | undefined {
  const { name, namespace } = spec?.topology?.classRef ?? {};
  return name === undefined ? undefined : { namespace: namespace || metadata.namespace, name };
}

/** Undefined if the Cluster asks for no cloud config. The name is empty if it names no ConfigMap. */
export function cloudConfigSourceOf(cluster: { metadata: DraftMeta }) {
  const value = annotationOf(cluster, Annotation.cloudConfig);
  const [name = "", key = ""] = value?.split("/") ?? [];
  return value === undefined ? undefined : { name, key };
}
