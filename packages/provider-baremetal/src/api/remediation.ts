import { defineKind, defineTemplate, durationToSeconds, type ObjectOf } from "@ironherd/core/provider";
import * as z from "zod";

export const Metal3Remediation = defineKind({
  group: "infrastructure.cluster.x-k8s.io",
  version: "v1beta2",
  contract: "v1beta2",
  kind: "Metal3Remediation",
  shortNames: ["m3r", "m3remediation"],
  description: "A health check's request to power-cycle a Machine's host before the Machine is replaced.",
  spec: z.object({
    strategy: z
      .object({
        type: z.enum(["Reboot"]).optional(),
        retryLimit: z.int().min(0).optional().describe("How many power cycles to try: 1 unless set."),
        timeoutSeconds: z.int().min(1).optional().describe("How long each has to help: 600 unless set."),
      })
      .optional(),
  }),
  status: z.object({
    phase: z.string().optional(),
    retryCount: z.int().optional(),
    lastRemediated: z.string().optional(),
  }),
  columns: [
    { name: "Phase", jsonPath: ".status.phase" },
    { name: "Power cycles", jsonPath: ".status.retryCount", type: "integer" },
  ],
  convertsFrom: {
    v1beta1: [{ from: "spec.strategy.timeout", to: "spec.strategy.timeoutSeconds", convert: durationToSeconds }],
  },
});

export type Metal3Remediation = ObjectOf<typeof Metal3Remediation>;

export const Metal3RemediationTemplate = defineTemplate(Metal3Remediation, {
  shortNames: ["m3rt", "m3remediationtemplate", "m3remediationtemplates", "metal3rt", "metal3remediationtemplate"],
});
