import * as z from "zod";
import { kindOfClone } from "../../api/contract.ts";
import { type Conversion, dropEmpty, toTypedReference } from "../../api/conversion.ts";
import type { Problem } from "../../api/errors.ts";
import { ageColumn, conditionColumn, defineKind, type Kind, type KindDefinition } from "../../api/kind.ts";
import { machineSpec, timeoutsFromV1beta1, versionProblems } from "../../api/kinds/machine.ts";
import { fillName, namingProblems, poolColumns, poolStatus } from "../../api/kinds/pool.ts";
import { CONTROL_PLANE_API } from "../../api/meta.ts";
import type { DraftMeta, Resource } from "../../api/object.ts";
import { natural, templateMetadata, text } from "../../api/schema.ts";
import { clusterColumn } from "./infrastructure.ts";

const contractSpec = z.object({
  replicas: natural.min(1).default(1).describe("How many Machines."),
  version: text.describe("The Kubernetes version."),
  machineTemplate: z.object({
    metadata: templateMetadata.optional(),
    spec: machineSpec.pick({ infrastructureRef: true, deletion: true, readinessGates: true, taints: true }),
  }),
  machineNaming: z.object({ template: text.optional() }).optional(),
});

const contractStatus = poolStatus.extend({
  initialization: z.object({ controlPlaneInitialized: z.boolean().optional() }).optional(),
  version: z.string().optional().describe("The oldest among the Machines."),
});

/** What every control plane that is made of Machines has. */
export type ControlPlaneSpec = z.output<typeof contractSpec>;
export type ControlPlane = Resource<z.input<typeof contractSpec>, z.output<typeof contractStatus>>;

type Named = { kind: string; metadata: DraftMeta; spec: Pick<ControlPlaneSpec, "machineNaming"> };

/** A naming template calls a KubeadmControlPlane's own name `.kubeadmControlPlane.name`. */
export function controlPlaneMachineName({ kind, metadata, spec }: Named, cluster: string, random: string): string {
  const own = `.${kind.charAt(0).toLowerCase()}${kind.slice(1)}.name`;
  const values = { ".cluster.name": cluster, [own]: metadata.name };
  return fillName(spec.machineNaming?.template ?? `{{ ${own} }}-{{ .random }}`, values, random);
}

function contractProblems(object: Named & { spec: ControlPlaneSpec }): Problem[] {
  const { kind } = object.spec.machineTemplate.spec.infrastructureRef;
  const path = ["spec", "machineTemplate", "spec", "infrastructureRef", "kind"];
  return [
    ...versionProblems(object.spec.version, ["spec"]),
    ...namingProblems((random) => controlPlaneMachineName(object, "cluster", random)),
    ...(kindOfClone(kind) === kind ? [{ path, message: `must be a template, such as ${kind}Template` }] : []),
  ];
}

const moved = (field: string) => ({ from: `spec.machineTemplate.${field}`, to: `spec.machineTemplate.spec.${field}` });

export const CONTROL_PLANE_FROM_V1BETA1: Conversion = [
  { ...moved("infrastructureRef"), convert: toTypedReference },
  ...["readinessGates", "taints"].map((field) => ({ ...moved(field), convert: dropEmpty })),
  ...timeoutsFromV1beta1("spec.machineTemplate", "spec.machineTemplate.spec"),
  { from: "spec.machineTemplate.metadata", convert: dropEmpty },
  { from: "spec.machineNamingStrategy", to: "spec.machineNaming", convert: dropEmpty },
  { from: "status.initialized", to: "status.initialization.controlPlaneInitialized" },
  { from: "status.updatedReplicas", to: "status.upToDateReplicas" },
];

type WithContract<Own extends z.ZodRawShape> = z.ZodObject<typeof contractSpec.shape & Own>;

type Definition<Own extends z.ZodRawShape> = Pick<
  KindDefinition<WithContract<Own>, z.ZodType>,
  "version" | "kind" | "description" | "shortNames" | "immutable" | "transitions" | "convertsFrom" | "check"
> & {
  group?: string;
  /** The provider's own fields, beside `replicas`, `version`, `machineTemplate` and `machineNaming`. */
  spec: Own;
  status?: z.ZodRawShape;
};

export function defineControlPlane<Own extends z.ZodRawShape>(definition: Definition<Own>) {
  const { kind, convertsFrom = {} } = definition;
  return defineKind({
    group: CONTROL_PLANE_API,
    ...definition,
    contract: "v1beta2",
    scalable: true,
    spec: z.object({ ...contractSpec.shape, ...definition.spec }),
    status: contractStatus.extend(definition.status ?? {}),
    check: (object) => [
      ...contractProblems({ kind, metadata: object.metadata, spec: object.spec as ControlPlaneSpec }),
      ...(definition.check?.(object as never) ?? []),
    ],
    convertsFrom: {
      ...convertsFrom,
      ...(convertsFrom.v1beta1 && { v1beta1: [...CONTROL_PLANE_FROM_V1BETA1, ...convertsFrom.v1beta1] }),
    },
    columns: [
      clusterColumn,
      conditionColumn("Available", "Available"),
      ...poolColumns,
      { name: "Initialized", jsonPath: ".status.initialization.controlPlaneInitialized", type: "boolean" },
      ageColumn,
      { name: "Version", jsonPath: ".spec.version" },
    ],
  }) as unknown as Kind<WithContract<Own>, typeof contractStatus>;
}
