// Kinds for providers, with the fields of Cluster API's contract already in them.

import * as z from "zod";
import { conditions } from "../../api/conditions.ts";
import { rebased } from "../../api/conversion.ts";
import { mapValues } from "../../api/json.ts";
import {
  ageColumn,
  type Column,
  conditionColumn,
  countColumn,
  defineKind,
  type Kind,
  type KindDefinition,
} from "../../api/kind.ts";
import { providerIDList } from "../../api/kinds/machine-pool.ts";
import { INFRASTRUCTURE_API } from "../../api/meta.ts";
import { address, endpoint, failureDomain, int32, templateMetadata, text } from "../../api/schema.ts";
import { type Guard, type Transition, wasAccepted, wasSet } from "../../api/transitions.ts";

type InfraDefinition<Spec extends z.ZodType> = Omit<KindDefinition<Spec, z.ZodType>, "group" | "status"> & {
  group?: string;
  /** The provider's own status fields. */
  status?: z.ZodRawShape;
};

export const clusterColumn: Column = {
  name: "Cluster",
  jsonPath: ".metadata.labels.cluster\\.x-k8s\\.io/cluster-name",
};

const only = (guard: Guard, transitions: readonly Transition[] = []): Transition[] =>
  transitions.map((transition) => ({ ...transition, when: [...(transition.when ?? []), guard] }));

function defineInfraKind<Spec extends z.ZodObject>(
  definition: InfraDefinition<Spec>,
  fields: { spec: z.ZodRawShape; status: z.ZodRawShape },
): Kind<Spec> {
  const { group = INFRASTRUCTURE_API, contract = "v1beta2", columns = [] } = definition;
  const readiness =
    contract === "v1beta1"
      ? { ready: z.boolean().optional() }
      : { initialization: z.object({ provisioned: z.boolean().optional() }).optional() };
  return defineKind({
    ...definition,
    group,
    contract,
    transitions: only(wasAccepted, definition.transitions),
    spec: definition.spec.safeExtend(fields.spec as never) as z.ZodObject as Spec,
    status: z.object({ ...readiness, conditions: conditions.optional(), ...fields.status, ...definition.status }),
    columns: [clusterColumn, conditionColumn("Ready", "Ready"), ...columns, ageColumn],
  });
}

const READ_AT_LAUNCH = "cannot be changed, as the instance exists: replace the Machine";

/** Its `transitions` apply only once it has a provider ID, so that the spec of a failed launch can be corrected. */
export const defineInfraMachine = <Spec extends z.ZodObject>(definition: InfraDefinition<Spec>) =>
  defineInfraKind(
    {
      ...definition,
      immutable: ["providerID", ...(definition.immutable ?? [])],
      transitions: only(wasSet("spec.providerID"), definition.transitions).map((transition) => ({
        message: READ_AT_LAUNCH,
        ...transition,
      })),
      columns: [...(definition.columns ?? []), { name: "Provider ID", jsonPath: ".spec.providerID" }],
    },
    {
      spec: { providerID: text.max(512).optional().describe("Names the instance. Set once, by the engine.") },
      status: { addresses: z.array(address).optional(), failureDomain: z.string().optional() },
    },
  );

export const defineInfraCluster = <Spec extends z.ZodObject>(definition: InfraDefinition<Spec>) =>
  defineInfraKind(definition, {
    spec: { controlPlaneEndpoint: endpoint.optional().describe("Where the cluster's API server answers.") },
    status: {
      failureDomains: (definition.contract === "v1beta1"
        ? z.record(z.string(), failureDomain.omit({ name: true }))
        : z.array(failureDomain)
      ).optional(),
    },
  });

export const defineInfraPool = <Spec extends z.ZodObject>(definition: InfraDefinition<Spec>) =>
  defineInfraKind(
    { ...definition, columns: [countColumn("Replicas", ".status.replicas"), ...(definition.columns ?? [])] },
    {
      spec: {
        providerID: text.max(512).optional().describe("Names the group. Set by the engine."),
        providerIDList: providerIDList.describe("Its instances. Set by the engine."),
      },
      status: { replicas: int32.optional() },
    },
  );

const templateConversions = ({ convertsFrom = {} }: Kind) =>
  mapValues(convertsFrom, (conversion) => rebased(conversion, "spec.template.spec"));

/** A template may be empty if the object may. */
function templateSpecOf({ spec }: Kind) {
  const whole = z.object({ template: z.object({ metadata: templateMetadata.optional(), spec }) });
  return spec.safeParse(undefined).success ? (whole.prefault({ template: {} } as never) as never) : whole;
}

/** `<Kind>Template`, with the kind's own rules and conversions applied to its `spec.template.spec`. */
export const defineTemplate = (of: Kind, options: { shortNames?: string[] } = {}) =>
  defineKind({
    group: of.group,
    version: of.version,
    kind: `${of.kind}Template`,
    contract: of.contract,
    shortNames: options.shortNames,
    description: `What each ${of.kind} of a pool is made from. Editing it changes no ${of.kind} that exists.`,
    spec: templateSpecOf(of),
    status: z.object({
      capacity: z.record(z.string(), z.unknown()).optional(),
      nodeInfo: z.looseObject({}).optional(),
    }),
    check({ metadata, spec: { template } }) {
      const problems = of.check?.({ metadata, spec: template.spec }) ?? [];
      if (Object.hasOwn(template.spec as object, "providerID")) {
        problems.push({ path: ["spec", "providerID"], message: "names one instance, so a template cannot have it" });
      }
      return problems.map((problem) => ({ ...problem, path: ["spec", "template", ...problem.path] }));
    },
    convertsFrom: templateConversions(of),
  });

/** `<Kind>Template` for an InfraCluster, an InfraMachinePool or a control plane. Patches complete it, so only their result is checked. */
export const classTemplateOf = (of: Kind) =>
  defineKind({
    group: of.group,
    version: of.version,
    kind: `${of.kind}Template`,
    contract: of.contract,
    description: `What a ClusterClass makes each Cluster's ${of.kind} from.`,
    spec: z.object({
      template: z.object({
        metadata: templateMetadata.optional(),
        spec: z.looseObject({}).optional().describe(`Any part of the spec of a ${of.kind}.`),
      }),
    }),
    convertsFrom: templateConversions(of),
  });
