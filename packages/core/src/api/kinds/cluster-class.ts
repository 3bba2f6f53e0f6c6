import * as z from "zod";
import { baseStatus } from "../conditions.ts";
import { type Conversion, dropEmpty, eachAsSpec, rebased, withoutNamespace } from "../conversion.ts";
import type { Problem } from "../errors.ts";
import type { Path } from "../json.ts";
import { ageColumn, defineKind, type ObjectOf } from "../kind.ts";
import { CLUSTER_API, typeOf } from "../meta.ts";
import { gates, templateMetadata, text, unsupported } from "../schema.ts";
import { templateRef } from "./machine-health-check.ts";
import {
  controlPlaneSettings,
  machinePoolSettings,
  POOL_SETTINGS_FROM_V1BETA1,
  poolSettings,
  repeats,
  SETTINGS_FROM_V1BETA1,
  WORKER_LISTS,
} from "./topology.ts";

const goTemplate = z.string().max(10_240);
const naming = z
  .object({ template: goTemplate.optional() })
  .optional()
  .describe("A Go template for the object's name. It counts only when the object is made.");
const made = z.object({ templateRef });
const classNames = z.object({ names: z.array(text).optional() }).optional();

const poolClass = poolSettings.extend({ bootstrap: made, infrastructure: made, naming });

const machinePoolClass = machinePoolSettings.extend({ bootstrap: made, infrastructure: made, naming });

const jsonPatch = z.object({
  op: z.enum(["add", "replace", "remove"]),
  path: z.string().regex(/^\/spec\//, "must begin with /spec/"),
  value: z.unknown().optional(),
  valueFrom: z.object({ variable: text.optional(), template: goTemplate.optional() }).optional(),
});

const patch = z.object({
  name: text,
  description: z.string().optional(),
  enabledIf: goTemplate.optional().describe('A Go template. The patch applies only where it gives "true".'),
  definitions: z
    .array(
      z.object({
        selector: z.object({
          apiVersion: text,
          kind: text,
          matchResources: z.object({
            controlPlane: z.boolean().optional(),
            infrastructureCluster: z.boolean().optional(),
            machineDeploymentClass: classNames,
            machinePoolClass: classNames,
          }),
        }),
        jsonPatches: z.array(jsonPatch).max(100),
      }),
    )
    .max(100)
    .optional(),
  external: unsupported(),
});

const variable = z.object({
  name: text.refine((name) => name !== "builtin" && !name.includes("."), 'must have no ".", and must not be "builtin"'),
  required: z.boolean().optional(),
  schema: z.object({ openAPIV3Schema: z.looseObject({}) }),
  deprecatedV1Beta1Metadata: templateMetadata.optional(),
});

const classSpec = z.object({
  availabilityGates: gates.optional().describe("For the Clusters that list none."),
  infrastructure: made.extend({ naming }),
  controlPlane: controlPlaneSettings.extend({
    templateRef,
    machineInfrastructure: made.optional(),
    naming,
    // Published classes have this under v1beta2, where upstream's CRD drops it.
    machineHealthCheck: z.looseObject({}).optional().describe("It has no effect: v1beta2 calls it healthCheck."),
  }),
  workers: z
    .object({
      machineDeployments: z.array(poolClass).max(100).optional(),
      machinePools: z.array(machinePoolClass).max(100).optional(),
    })
    .optional(),
  variables: z.array(variable).max(1_000).optional(),
  patches: z.array(patch).max(1_000).optional().describe("They are applied in order."),
  kubernetesVersions: z.array(text).optional().describe("If set, the only versions that its Clusters may have."),
  upgrade: unsupported({}),
});

export type ClassSpec = z.infer<typeof classSpec>;
export type PoolClass = z.infer<typeof poolClass>;
export type MachinePoolClass = z.infer<typeof machinePoolClass>;
export type ClassPatch = z.infer<typeof patch>;
export type JsonPatch = z.infer<typeof jsonPatch>;
export type TemplateRef = z.infer<typeof templateRef>;

/** The classes of both kinds of pool, each with its place. */
export const workerClassesOf = ({ workers }: Pick<ClassSpec, "workers">) =>
  WORKER_LISTS.flatMap((list) =>
    (workers?.[list] ?? []).map((pool, index) => ({ pool, list, path: ["workers", list, index] })),
  );

/** Every template that a Cluster of the class can use, with the field that names it. */
export function templateRefsOf({
  infrastructure,
  controlPlane,
  workers,
}: ClassSpec): { ref: TemplateRef; path: Path }[] {
  const at = (holder: z.infer<typeof made> | undefined, ...path: Path) =>
    holder ? [{ ref: holder.templateRef, path: ["spec", ...path, "templateRef"] }] : [];
  return [
    ...at(infrastructure, "infrastructure"),
    ...at(controlPlane, "controlPlane"),
    ...at(controlPlane.machineInfrastructure, "controlPlane", "machineInfrastructure"),
    ...workerClassesOf({ workers }).flatMap(({ pool, path }) =>
      (["bootstrap", "infrastructure"] as const).flatMap((field) => at(pool[field], ...path, field)),
    ),
  ];
}

/** Every JSON patch of the class, with its place. */
export const jsonPatchesOf = ({ patches = [] }: ClassSpec) =>
  patches.flatMap(({ definitions = [] }, first) =>
    definitions.flatMap(({ jsonPatches }, second) =>
      jsonPatches.map((operation, third) => ({
        operation,
        path: ["spec", "patches", first, "definitions", second, "jsonPatches", third] as Path,
      })),
    ),
  );

function classProblems(spec: ClassSpec): Problem[] {
  const valueProblems = jsonPatchesOf(spec).flatMap(({ operation: { op, value, valueFrom }, path }) => {
    const sources = [value, valueFrom?.variable, valueFrom?.template].filter((source) => source !== undefined);
    const message = "needs exactly one of value, valueFrom.variable and valueFrom.template";
    return op === "remove" || sources.length === 1 ? [] : [{ path, message }];
  });
  // The manager creates what a template describes, so a PodTemplate would let a tenant run a Pod.
  const builtIn = templateRefsOf(spec).filter(({ ref }) => /^[^.]*$|\.k8s\.io$/.test(typeOf(ref).group));
  return [
    ...builtIn.map(({ path }) => ({ path, message: "must name a provider's template" })),
    ...WORKER_LISTS.flatMap((list) => repeats(spec.workers?.[list], "class", ["spec", "workers", list])),
    ...repeats(spec.variables, "name", ["spec", "variables"]),
    ...repeats(spec.patches, "name", ["spec", "patches"]),
    ...valueProblems,
    ...(spec.controlPlane.machineHealthCheck
      ? [
          {
            path: ["spec", "controlPlane", "machineHealthCheck"],
            message: "has no effect: v1beta2 calls it healthCheck",
            warning: true,
          },
        ]
      : []),
  ];
}

const refAt = (path: string) => ({ from: `${path}.ref`, to: `${path}.templateRef`, convert: withoutNamespace });
const NAMING = { from: "spec.namingStrategy", to: "spec.naming", convert: dropEmpty };

const POOL_FROM_V1BETA1: Conversion = [
  ...["bootstrap", "infrastructure", "metadata"].map((field) => ({
    from: `spec.template.${field}`,
    to: `spec.${field}`,
  })),
  { from: "spec.template", convert: dropEmpty },
  refAt("spec.bootstrap"),
  refAt("spec.infrastructure"),
  NAMING,
  ...POOL_SETTINGS_FROM_V1BETA1,
];

export const ClusterClass = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "ClusterClass",
  shortNames: ["cc"],
  description: "The templates, variables and patches from which many Clusters are made.",
  spec: classSpec,
  status: baseStatus,
  check: ({ spec }) => classProblems(spec),
  columns: [ageColumn],
  convertsFrom: {
    v1beta1: [
      refAt("spec.infrastructure"),
      { from: "spec.infrastructureNamingStrategy", to: "spec.infrastructure.naming", convert: dropEmpty },
      ...rebased(
        [refAt("spec"), refAt("spec.machineInfrastructure"), NAMING, ...SETTINGS_FROM_V1BETA1],
        "spec.controlPlane",
      ),
      { from: "spec.workers.machineDeployments", convert: eachAsSpec(POOL_FROM_V1BETA1) },
      { from: "spec.workers.machinePools", convert: eachAsSpec(POOL_FROM_V1BETA1) },
      {
        from: "spec.variables",
        convert: eachAsSpec([{ from: "spec.metadata", to: "spec.deprecatedV1Beta1Metadata", convert: dropEmpty }]),
      },
    ],
  },
});

export type ClusterClass = ObjectOf<typeof ClusterClass>;
