import * as z from "zod";
import { ageColumn, countColumn, defineKind, type ObjectOf } from "../kind.ts";
import { CLUSTER_API } from "../meta.ts";
import { int32 } from "../schema.ts";
import { labelSelector } from "../selector.ts";

const selector = labelSelector.optional();

export const MachineDrainRule = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "MachineDrainRule",
  description: "Says how and when some Pods leave a Machine that is being deleted. The first rule by name applies.",
  spec: z.object({
    drain: z.object({
      behavior: z.enum(["Drain", "Skip", "WaitCompleted"]),
      order: int32.optional().describe("Pods of a lower order are gone before these are evicted: 0 unless set."),
    }),
    machines: z
      .array(z.object({ selector, clusterSelector: selector }))
      .max(32)
      .optional()
      .describe("Any entry may match. Without entries, every Machine of the namespace."),
    pods: z
      .array(z.object({ selector, namespaceSelector: selector }))
      .max(32)
      .optional()
      .describe("Any entry may match. Without entries, every Pod."),
  }),
  check: ({ spec: { drain } }) =>
    drain.order !== undefined && drain.behavior !== "Drain"
      ? [{ path: ["spec", "drain", "order"], message: "goes only with the behavior Drain" }]
      : [],
  columns: [
    { name: "Behavior", jsonPath: ".spec.drain.behavior" },
    countColumn("Order", ".spec.drain.order"),
    ageColumn,
  ],
  convertsFrom: { v1beta1: [] },
});

export type MachineDrainRule = ObjectOf<typeof MachineDrainRule>;
