// OpenShift's description of its platform. Unknown fields are accepted, since other components read most of it.

import * as z from "zod";
import { ageColumn, defineKind, type ObjectOf } from "../../../api/kind.ts";

const typed = z.looseObject({ type: z.string().optional() });

export const Infrastructure = defineKind({
  group: "config.openshift.io",
  version: "v1",
  kind: "Infrastructure",
  namespaced: false,
  description: 'The platform that this cluster runs on. Only the object named "cluster" counts.',
  spec: z.looseObject({
    cloudConfig: z
      .object({ name: z.string().optional(), key: z.string().optional() })
      .optional()
      .describe("The ConfigMap in openshift-config, and the key in it, that holds the cloud config."),
    platformSpec: typed.optional(),
  }),
  status: z.looseObject({
    infrastructureName: z.string().optional(),
    platform: z.string().optional(),
    platformStatus: typed.optional(),
  }),
  immutable: ["platformSpec.type"],
  columns: [{ name: "Platform", jsonPath: ".status.platformStatus.type" }, ageColumn],
});

export type Infrastructure = ObjectOf<typeof Infrastructure>;

/** The fields that must never change, because cloud resources were named and selected by them. */
export const fixedFactsOf = ({ status }: Pick<Infrastructure, "status">) => ({
  platform: status?.platformStatus?.type || status?.platform || undefined,
  infrastructureName: status?.infrastructureName || undefined,
});

export type FixedFacts = Partial<ReturnType<typeof fixedFactsOf>>;

/** The facts that were set and now differ. */
export const changedFacts = (before: FixedFacts, after: FixedFacts) =>
  (["platform", "infrastructureName"] as const).filter((fact) => (before[fact] ?? after[fact]) !== after[fact]);
