import { type Conversion, pathBefore } from "./conversion.ts";
import { type JsonSchema, jsonSchemaOf } from "./json-schema.ts";
import { mapValues, nonEmpty } from "./json.ts";
import type { Column, Kind } from "./kind.ts";
import { CLUSTER_API, Label, MANAGED_BY_IRONHERD } from "./meta.ts";
import type { Manifest } from "./object.ts";
import { UNSUPPORTED } from "./schema.ts";
import { celHas, celRuleOf, fieldsReadBy } from "./transitions.ts";

const PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING = "x-kubernetes-int-or-string";
/** Upstream's CRDs for these refuse empty values too. Any other group is a provider's. */
const CORE_GROUPS = /^((addons\.)?cluster\.x-k8s|ironherd|config\.openshift)\.io$/;
const VALIDATIONS = "x-kubernetes-validations";

/**
 * Makes a schema "structural", as the API server requires. Unknown fields are preserved so that they can be reported.
 * Defaults are left out so that none is stored as if the user had declared it.
 */
function structural(schema: JsonSchema): JsonSchema {
  const { properties, additionalProperties, items, default: _default, propertyNames: _names, ...rest } = schema;
  const { [UNSUPPORTED]: upstreamDefaults, ...result } = rest as JsonSchema;
  if (upstreamDefaults) result.description = "Not implemented by Ironherd.";
  if (result.format === "date-time") delete result.pattern;
  // A server-side apply refuses a keyword that the API server lacks, and it warns of such a format.
  delete result.contentEncoding;
  if (result.format === "base64" || result.format === "cidrv4") delete result.format;
  if (items) result.items = structural(items);
  if (properties) result.properties = mapValues(properties, structural);
  else if (typeof additionalProperties === "object") result.additionalProperties = structural(additionalProperties);
  const open = properties !== undefined || (!result.type && !result[INT_OR_STRING]);
  return open ? { ...result, [PRESERVE_UNKNOWN]: true } : result;
}

/** Lets each optional field be empty, as the CRDs of Go providers do. Validation reads such a field as unset. */
function allowingEmpty(schema: JsonSchema, isOptional = false): JsonSchema {
  const { properties, items, pattern, format, required = [] } = schema;
  const empty = {
    minLength: undefined,
    minItems: undefined,
    pattern: typeof pattern === "string" ? `^$|${pattern}` : undefined,
    format: schema.type === "string" ? undefined : format,
  };
  const inner = (field: JsonSchema, key: string) => allowingEmpty(field, !(required as string[]).includes(key));
  return {
    ...schema,
    ...(isOptional && format !== "date-time" && empty),
    ...(properties && { properties: mapValues(properties, inner) }),
    ...(items && { items: allowingEmpty(items) }),
  };
}

/** Whether the field is text that cannot really be empty. The engine may then fill in one that is. */
function isEmptyWhenUnset(strict: JsonSchema, field: string): boolean {
  const at = field.split(".").reduce<JsonSchema | undefined>((schema, step) => schema?.properties?.[step], strict);
  return at?.type === "string" && Boolean(at.minLength ?? at.pattern);
}

function immutabilityRule(field: string, emptyIsUnset = false) {
  const wasUnset = `!${celHas(`oldSelf.${field}`)}${emptyIsUnset ? ` || oldSelf.${field} == ''` : ""}`;
  return {
    rule: `${wasUnset} || (${celHas(`self.${field}`)} && self.${field} == oldSelf.${field})`,
    message: `${field} cannot be changed`,
  };
}

function rootSchema(kind: Kind): JsonSchema {
  const strict = structural(jsonSchemaOf(kind.spec));
  const isLenient = !CORE_GROUPS.test(kind.group);
  const spec = isLenient ? allowingEmpty(strict) : strict;
  const emptyIsUnset = (field: string) => isLenient && isEmptyWhenUnset(strict, field);
  const fixed = kind.immutable?.map((field) => immutabilityRule(field, emptyIsUnset(field)));
  if (fixed) spec[VALIDATIONS] = [spec[VALIDATIONS] ?? [], fixed].flat();
  const transitions = kind.transitions?.map((one) => (emptyIsUnset(one.field) ? { default: "", ...one } : one));
  return {
    type: "object",
    description: kind.description,
    required: kind.spec.safeParse(undefined).success ? undefined : ["spec"],
    [VALIDATIONS]: nonEmpty(transitions?.map(celRuleOf)),
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec,
      ...(kind.status && { status: structural(jsonSchemaOf(kind.status)) }),
    },
  };
}

const scaleOf = ({ status }: Kind) => ({
  specReplicasPath: ".spec.replicas",
  statusReplicasPath: ".status.replicas",
  labelSelectorPath: status && jsonSchemaOf(status).properties?.selector ? ".status.selector" : undefined,
});

/** How the API server reaches the conversion webhook. */
export type WebhookAddress = { service: { namespace: string; name: string } } | { url: string };

/**
 * Reduces a schema to its types, because an earlier version allowed many values that the present one refuses. Moved
 * fields are accepted as unknown ones, and fields that changed form lose their type.
 */
function loosened(schema: JsonSchema, path: string, changed: (path: string) => boolean): JsonSchema {
  if (changed(path)) return { [PRESERVE_UNKNOWN]: true };
  const kept = ["type", "description", PRESERVE_UNKNOWN, INT_OR_STRING, "maxLength", "maxItems"];
  const { properties, items, additionalProperties: values } = schema;
  const inner = (field: JsonSchema, key: string) => loosened(field, path ? `${path}.${key}` : key, changed);
  return {
    ...Object.fromEntries(Object.entries(schema).filter(([keyword]) => kept.includes(keyword))),
    properties: properties && mapValues(properties, inner),
    items: items && inner(items, "*"),
    additionalProperties: typeof values === "object" ? inner(values, "*") : undefined,
  };
}

/** Keeps the immutability and transition rules of the fields that have not moved. */
function earlierSchema(kind: Kind, conversion: Conversion): JsonSchema {
  const stays = (field: string) => pathBefore(field.split("."), conversion).join(".") === field;
  const fixed = (kind.immutable ?? []).filter((field) => stays(`spec.${field}`));
  const transitions = (kind.transitions ?? []).filter((transition) => fieldsReadBy(transition).every(stays));
  const read = [...fixed.map((field) => `spec.${field}`), ...transitions.flatMap(fieldsReadBy)];
  const converted = conversion.filter(({ from, to = from, convert }) => convert?.revert || to !== from);
  const changed = (path: string) =>
    converted.some(({ from }) => from === path) && !read.some((field) => `${field}.`.startsWith(`${path}.`));
  const schema = loosened(rootSchema(kind), "", changed);
  if (fixed.length > 0) schema.properties!.spec![VALIDATIONS] = fixed.map((field) => immutabilityRule(field));
  return { ...schema, [VALIDATIONS]: nonEmpty(transitions.map(celRuleOf)) };
}

function versionOf(kind: Kind, name: string, conversion?: Conversion) {
  const column = ({ name: heading, jsonPath, type = "string", wide }: Column) => ({
    name: heading,
    jsonPath:
      conversion && /^[\w.]+$/.test(jsonPath)
        ? `.${pathBefore(jsonPath.slice(1).split("."), conversion).join(".")}`
        : jsonPath,
    type,
    priority: wide ? 10 : undefined,
  });
  return {
    name,
    served: true,
    storage: !conversion,
    schema: { openAPIV3Schema: conversion ? earlierSchema(kind, conversion) : rootSchema(kind) },
    subresources: kind.hasStatus ? { status: {}, scale: kind.scalable ? scaleOf(kind) : undefined } : undefined,
    additionalPrinterColumns: kind.columns?.map(column),
  };
}

export const crdNameOf = ({ plural, group }: Kind) => `${plural}.${group}`;

/** Whether it needs the conversion webhook. */
export const hasEarlierVersions = ({ convertsFrom = {}, versionsAlike }: Kind) =>
  !versionsAlike && Object.keys(convertsFrom).length > 0;

/** Earlier versions are served only where there is a webhook to convert them. */
export function crdWith(webhook: WebhookAddress | undefined, kind: Kind): Manifest {
  const earlier = webhook || kind.versionsAlike ? Object.entries(kind.convertsFrom ?? {}) : [];
  const conversion = { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig: webhook } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: crdNameOf(kind),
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
      versions: [versionOf(kind, kind.version), ...earlier.map(([name, changes]) => versionOf(kind, name, changes))],
      conversion: webhook && hasEarlierVersions(kind) ? conversion : undefined,
    },
  };
}

export const crdOf = (kind: Kind) => crdWith(undefined, kind);
