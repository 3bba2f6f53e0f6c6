import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { dropEmpty } from "../conversion.ts";
import { nonEmpty } from "../json.ts";
import { ageColumn, clusterColumn, conditionColumn, defineKind, type ObjectOf } from "../kind.ts";
import { ADDONS_API } from "../meta.ts";
import type { StringMap } from "../object.ts";
import { objectName } from "../schema.ts";
import { labelSelector, type LabelSelector, matchesSelector } from "../selector.ts";
import type { Guard } from "../transitions.ts";
import { clusterName } from "./machine.ts";

const resource = z.object({ kind: z.enum(["ConfigMap", "Secret"]), name: objectName });

const isEmpty = ({ matchLabels, matchExpressions }: LabelSelector) =>
  !nonEmpty(matchLabels) && !nonEmpty(matchExpressions);

const hadEntries = (field: string) =>
  `has(oldSelf.spec.clusterSelector.${field}) && size(oldSelf.spec.clusterSelector.${field}) > 0`;

/** An empty selector has selected no cluster, so it may still be corrected. */
const hadSelector: Guard = {
  cel: `${hadEntries("matchLabels")} || ${hadEntries("matchExpressions")}`,
  test: ({ spec }: { spec: { clusterSelector?: LabelSelector } }) => !isEmpty(spec.clusterSelector ?? {}),
};

const MAKE_ANOTHER = "cannot be changed: delete the set and apply it again, which removes nothing from any cluster";

export const ClusterResourceSet = defineKind({
  group: ADDONS_API,
  version: "v1beta2",
  kind: "ClusterResourceSet",
  description: "Manifests, such as a network plugin, for every Cluster of the namespace that has certain labels.",
  spec: z.object({
    clusterSelector: labelSelector,
    resources: z.array(resource).max(100).default([]).describe("Each of their keys holds YAML or JSON."),
    strategy: z
      .enum(["ApplyOnce", "Reconcile"])
      .default("ApplyOnce")
      .describe("Reconcile applies a resource again whenever its content changes."),
  }),
  status: baseStatus,
  transitions: [
    { field: "strategy", default: "ApplyOnce", message: MAKE_ANOTHER },
    { field: "clusterSelector", when: [hadSelector], message: MAKE_ANOTHER },
  ],
  check: ({ spec }) =>
    isEmpty(spec.clusterSelector) ? [{ path: ["spec", "clusterSelector"], message: "must not be empty" }] : [],
  columns: [conditionColumn("Applied", "ResourcesApplied"), ageColumn],
  convertsFrom: { v1beta1: ["spec.resources", "spec.strategy"].map((from) => ({ from, convert: dropEmpty })) },
});

export type ClusterResourceSet = ObjectOf<typeof ClusterResourceSet>;

/** An empty selector chooses no cluster. */
export const choosesCluster = ({ clusterSelector = {} }: { clusterSelector?: LabelSelector }, labels?: StringMap) =>
  !isEmpty(clusterSelector) && matchesSelector(clusterSelector, labels);

const resourceRecord = resource.extend({
  applied: z.boolean(),
  hash: z.string().optional(),
  lastAppliedTime: z.string().optional(),
});
export type ResourceRecord = z.infer<typeof resourceRecord>;

export const ClusterResourceSetBinding = defineKind({
  group: ADDONS_API,
  version: "v1beta2",
  kind: "ClusterResourceSetBinding",
  description: "Which resources of which ClusterResourceSets a cluster has been given. The engine writes it.",
  spec: z.object({
    clusterName,
    bindings: z
      .array(z.object({ clusterResourceSetName: objectName, resources: z.array(resourceRecord).optional() }))
      .optional(),
  }),
  immutable: ["clusterName"],
  columns: [clusterColumn, ageColumn],
  convertsFrom: { v1beta1: [] },
});

export type ClusterResourceSetBinding = ObjectOf<typeof ClusterResourceSetBinding>;
