import * as z from "zod";
import { type Converter, dropEmpty, removed } from "../conversion.ts";
import { isFields, nonEmpty } from "../json.ts";
import { ageColumn, clusterColumn, conditionColumn, defineKind, type ObjectOf } from "../kind.ts";
import { intOrPercent, time } from "../schema.ts";
import { poolColumns, poolDefinition, poolFromV1beta1, poolSpec, poolStatus, versionColumn } from "./pool.ts";

const strategy = z.object({
  type: z.enum(["RollingUpdate", "OnDelete"]).optional(),
  rollingUpdate: z
    .object({
      maxSurge: intOrPercent.optional().describe("Machines above replicas during a rollout: 1 unless set."),
      maxUnavailable: intOrPercent.optional().describe("Available Machines below replicas: 0 unless set."),
    })
    .optional(),
});

/** Upstream's v1beta2 schema wants the type spelt out. */
const withType: Converter = (value) =>
  isFields(value) ? nonEmpty(value) && { type: "RollingUpdate", ...value } : value;

export const MachineDeployment = defineKind({
  ...poolDefinition("MachineDeployment"),
  shortNames: ["md"],
  description: "A pool of like Machines, which are replaced step by step when their template changes.",
  spec: poolSpec.extend({
    paused: z.boolean().optional().describe("Holds back rollouts. The pool still scales."),
    rollout: z
      .object({
        after: time.optional().describe("Replace the Machines once this time has passed."),
        strategy: strategy.optional(),
      })
      .optional(),
    remediation: z
      .object({ maxInFlight: intOrPercent.optional().describe("How many Machines may be under repair at once.") })
      .optional(),
  }),
  status: poolStatus.extend({ phase: z.string().optional() }),
  columns: [
    clusterColumn,
    conditionColumn("Available", "Available"),
    ...poolColumns,
    { name: "Phase", jsonPath: ".status.phase" },
    ageColumn,
    versionColumn,
  ],
  convertsFrom: {
    v1beta1: [
      ...poolFromV1beta1,
      { from: "spec.strategy.remediation", to: "spec.remediation", convert: dropEmpty },
      { from: "spec.strategy.rollingUpdate.deletePolicy", to: "spec.deletion.order" },
      { from: "spec.strategy.rollingUpdate", convert: (value) => (isFields(value) ? nonEmpty(value) : value) },
      { from: "spec.strategy", to: "spec.rollout.strategy", convert: withType },
      { from: "spec.rolloutAfter", to: "spec.rollout.after" },
      { from: "spec.revisionHistoryLimit", convert: removed(1) },
      { from: "spec.progressDeadlineSeconds", convert: removed(600) },
      { from: "status.updatedReplicas", to: "status.upToDateReplicas" },
    ],
  },
});

export type MachineDeployment = ObjectOf<typeof MachineDeployment>;
