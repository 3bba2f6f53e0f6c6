import { type JsonSchema, jsonSchemaOf } from "./json-schema.ts";
import type { Kind } from "./kind.ts";
import { CLUSTER_API, Label, MANAGED_BY_IRONHERD } from "./names.ts";
import type { Manifest } from "./object.ts";
import { UNSUPPORTED } from "./schema.ts";

/**
 * The API server wants a "structural" schema. Unknown fields are kept, so that they can be reported
 * instead of vanishing, and defaults are left out, so that none is ever stored as if it were declared.
 */
function structural(schema: JsonSchema): JsonSchema {
  const { properties, additionalProperties, items, default: _default, propertyNames: _names, ...rest } = schema;
  const { [UNSUPPORTED]: upstreamDefaults, ...result } = rest as JsonSchema;
  if (upstreamDefaults) result.description = "Not implemented by Ironherd.";
  if (result.format === "date-time") delete result.pattern;
  if (items) result.items = structural(items);
  if (properties) {
    result.properties = Object.fromEntries(Object.entries(properties).map(([key, field]) => [key, structural(field)]));
  } else if (typeof additionalProperties === "object") {
    result.additionalProperties = structural(additionalProperties);
  }
  const open = properties !== undefined || (!result.type && !result["x-kubernetes-int-or-string"]);
  return open ? { ...result, "x-kubernetes-preserve-unknown-fields": true } : result;
}

function immutabilityRule(field: string) {
  const present = (root: string) =>
    field
      .split(".")
      .map((_, index, steps) => `has(${root}.${steps.slice(0, index + 1).join(".")})`)
      .join(" && ");
  return {
    rule: `!(${present("oldSelf")}) || (${present("self")} && self.${field} == oldSelf.${field})`,
    message: `${field} cannot be changed`,
  };
}

function rootSchema(kind: Kind): JsonSchema {
  const spec = structural(jsonSchemaOf(kind.spec));
  if (kind.immutable) {
    spec["x-kubernetes-validations"] = [
      spec["x-kubernetes-validations"] ?? [],
      kind.immutable.map(immutabilityRule),
    ].flat();
  }
  return {
    type: "object",
    description: kind.description,
    required: ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec,
      ...(kind.status && { status: structural(jsonSchemaOf(kind.status)) }),
    },
  };
}

const SCALE = {
  specReplicasPath: ".spec.replicas",
  statusReplicasPath: ".status.replicas",
  labelSelectorPath: ".status.selector",
};

export function crdOf(kind: Kind): Manifest {
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${kind.plural}.${kind.group}`,
      labels: {
        [Label.managedBy]: MANAGED_BY_IRONHERD,
        [Label.clusterctl]: "",
        ...(kind.contract && { [`${CLUSTER_API}/${kind.contract}`]: kind.version }),
      },
    },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? "Namespaced" : "Cluster",
      names: {
        kind: kind.kind,
        listKind: `${kind.kind}List`,
        plural: kind.plural,
        singular: kind.kind.toLowerCase(),
        shortNames: kind.shortNames,
        categories: ["cluster-api"],
      },
      versions: [
        {
          name: kind.version,
          served: true,
          storage: true,
          schema: { openAPIV3Schema: rootSchema(kind) },
          subresources: kind.hasStatus ? { status: {}, scale: kind.scalable ? SCALE : undefined } : undefined,
          additionalPrinterColumns: kind.columns?.map(({ name, jsonPath, type = "string", wide }) => ({
            name,
            jsonPath,
            type,
            priority: wide ? 10 : undefined,
          })),
        },
      ],
    },
  };
}
