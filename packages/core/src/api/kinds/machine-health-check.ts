import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { dropEmpty, durationsInList, durationToSeconds, withoutNamespace } from "../conversion.ts";
import type { Problem } from "../errors.ts";
import { ageColumn, clusterColumn, conditionColumn, countColumn, defineKind, type ObjectOf } from "../kind.ts";
import { CLUSTER_API } from "../meta.ts";
import { int32, intOrPercent, natural, objectName, text } from "../schema.ts";
import { labelSelector } from "../selector.ts";
import { clusterName } from "./machine.ts";

const symptoms = z
  .array(z.object({ type: text, status: z.enum(["True", "False", "Unknown"]), timeoutSeconds: natural }))
  .max(100);

export const templateRef = z.object({
  apiVersion: text,
  kind: z.string().regex(/^\w+Template$/, "must be the kind of a template"),
  name: objectName,
});

/** These conditions depend on the health check's own result, so checking them would be circular. */
const CIRCULAR = ["Ready", "Available", "HealthCheckSucceeded", "OwnerRemediated", "ExternallyRemediated"];

export const parseRange = (range: string) => range.slice(1, -1).split("-").map(Number) as [least: number, most: number];

const withTimeoutSeconds = durationsInList("timeout", 0);

export const MachineHealthCheck = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "MachineHealthCheck",
  shortNames: ["mhc", "mhcs"],
  description: "Says when some of a cluster's Machines count as unhealthy, and has them repaired.",
  spec: z.object({
    clusterName,
    selector: labelSelector,
    checks: z
      .object({
        nodeStartupTimeoutSeconds: natural
          .optional()
          .describe("How long a Node may take to appear: 600 unless set, and 0 for ever."),
        unhealthyNodeConditions: symptoms.optional(),
        unhealthyMachineConditions: symptoms.optional(),
      })
      .optional(),
    remediation: z
      .object({
        triggerIf: z
          .object({
            unhealthyLessThanOrEqualTo: intOrPercent.optional(),
            unhealthyInRange: z
              .string()
              .regex(/^\[\d+-\d+\]$/, 'must be a range such as "[1-5]"')
              .optional(),
          })
          .optional()
          .describe("Repair only while the number of Machines that are not healthy is within this. The range wins."),
        templateRef: templateRef
          .optional()
          .describe("Makes an object from this template, in place of replacing the Machine."),
      })
      .optional(),
  }),
  status: baseStatus.extend({
    expectedMachines: int32.optional(),
    currentHealthy: int32.optional(),
    remediationsAllowed: int32.optional(),
    targets: z.array(z.string()).optional(),
  }),
  immutable: ["clusterName"],
  check({ spec: { checks, remediation } }) {
    const [least, most] = parseRange(remediation?.triggerIf?.unhealthyInRange ?? "[0-0]");
    const problems: Problem[] = [];
    const rangePath = ["spec", "remediation", "triggerIf", "unhealthyInRange"];
    if (least > most) problems.push({ path: rangePath, message: "must not end below its start" });
    for (const [index, { type }] of (checks?.unhealthyMachineConditions ?? []).entries()) {
      const path = ["spec", "checks", "unhealthyMachineConditions", index, "type"];
      if (CIRCULAR.includes(type)) problems.push({ path, message: `cannot be ${type}, which depends on this check` });
    }
    return problems;
  },
  columns: [
    clusterColumn,
    countColumn("Replicas", ".status.expectedMachines"),
    countColumn("Healthy", ".status.currentHealthy"),
    conditionColumn("Paused", "Paused", true),
    ageColumn,
  ],
  convertsFrom: {
    v1beta1: [
      { from: "spec.unhealthyConditions", to: "spec.checks.unhealthyNodeConditions", convert: withTimeoutSeconds },
      {
        from: "spec.unhealthyMachineConditions",
        to: "spec.checks.unhealthyMachineConditions",
        convert: withTimeoutSeconds,
      },
      { from: "spec.nodeStartupTimeout", to: "spec.checks.nodeStartupTimeoutSeconds", convert: durationToSeconds },
      { from: "spec.maxUnhealthy", to: "spec.remediation.triggerIf.unhealthyLessThanOrEqualTo" },
      { from: "spec.unhealthyRange", to: "spec.remediation.triggerIf.unhealthyInRange", convert: dropEmpty },
      { from: "spec.remediationTemplate", to: "spec.remediation.templateRef", convert: withoutNamespace },
    ],
  },
});

export type MachineHealthCheck = ObjectOf<typeof MachineHealthCheck>;
