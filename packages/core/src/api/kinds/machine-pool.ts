import * as z from "zod";
import { ageColumn, clusterColumn, defineKind, type ObjectOf } from "../kind.ts";
import { Annotation, annotationOf, CLUSTER_API } from "../meta.ts";
import type { DraftMeta } from "../object.ts";
import { templateMetadata, text } from "../schema.ts";
import { clusterName, Machine, machineSpec } from "./machine.ts";
import {
  MAX_REPLICAS,
  poolColumns,
  poolFromV1beta1,
  poolSpec,
  poolStatus,
  templateProblems,
  versionColumn,
} from "./pool.ts";

export const providerIDList = z.array(text.max(512)).max(MAX_REPLICAS).optional();

const spec = z.object({
  clusterName,
  replicas: poolSpec.shape.replicas,
  failureDomains: z.array(text).max(100).optional().describe("The zones to spread the instances over."),
  providerIDList: providerIDList.describe("Its instances. Set by the engine."),
  template: z.object({ metadata: templateMetadata.optional(), spec: machineSpec }),
});

export const MachinePool = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "MachinePool",
  shortNames: ["mp"],
  description: "A group of like instances that the cloud itself keeps at its size, such as an Auto Scaling group.",
  scalable: true,
  spec,
  status: poolStatus.omit({ selector: true }).extend({
    phase: z.string().optional(),
    initialization: Machine.status!.shape.initialization,
    nodeRefs: z.array(z.looseObject({ name: z.string().optional() })).optional(),
  }),
  // Another InfraMachinePool would leave the first one's instances running.
  immutable: ["clusterName", "template.spec.infrastructureRef.kind", "template.spec.infrastructureRef.name"],
  check: ({ spec: pool }) => templateProblems(pool, { namesTemplates: false }),
  columns: [clusterColumn, ...poolColumns, { name: "Phase", jsonPath: ".status.phase" }, ageColumn, versionColumn],
  convertsFrom: {
    v1beta1: [
      ...poolFromV1beta1,
      { from: "status.infrastructureReady", to: "status.initialization.infrastructureProvisioned" },
      { from: "status.bootstrapReady", to: "status.initialization.bootstrapDataSecretCreated" },
    ],
  },
});

export type MachinePool = ObjectOf<typeof MachinePool>;

/** Something else, such as cluster-autoscaler, sizes the group in the cloud, and `spec.replicas` only reports that. */
export const isSizedElsewhere = (pool: { metadata: DraftMeta }) =>
  (annotationOf(pool, Annotation.replicasManagedBy) ?? "false") !== "false";
