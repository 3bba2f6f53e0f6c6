// Finds an object's references: those that providers declare, and those in fields with conventional names.

import { isFields, valueAt } from "../../api/json.ts";
import { annotationOf, CLUSTER_API, refOf, typeOf } from "../../api/meta.ts";
import type { Unstructured } from "../../api/object.ts";
import { REFERENCE_ANNOTATIONS, REFERENCE_FIELDS } from "../../sdk/foreign-kinds.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

export interface Link {
  kind: string;
  /** Any group, where the field does not say. */
  group?: string;
  name: string;
  /** The default is the namespace of the referring object. */
  namespace?: string;
  /** Certain to be a reference, and allowed to leave its namespace. */
  declared?: boolean;
  /** The referenced object need not exist yet. */
  mayComeLater?: boolean;
}

const SECRET_FIELD = /(secret(Ref|KeyRef|Name)?|credentials(Ref|Name)|^identityRef|(^user|^meta|network)Data(Name)?)$/i;
const CONFIG_MAP_FIELD = /configMap(Ref|KeyRef|Name)?$/i;
/** These name what uses the object, not what it needs. */
const BACKWARD_FIELD = /^(consumerRef|claimRef)$/;

const textOf = (value: unknown) => (typeof value === "string" && value ? value : undefined);

function kindAt(field: string, value: unknown): Pick<Link, "kind" | "group"> | undefined {
  const { kind, apiGroup, apiVersion, type } = isFields(value) ? value : {};
  if (typeof kind === "string") {
    return { kind, group: typeof apiVersion === "string" ? typeOf({ apiVersion, kind }).group : textOf(apiGroup) };
  }
  if (field === "identityRef" && type === "ClusterIdentity") return { kind: "OpenStackClusterIdentity" };
  if (REFERENCE_FIELDS.has(field)) return { kind: REFERENCE_FIELDS.get(field)! };
  if (field === "clusterResourceSetName") return { kind: "ClusterResourceSet" };
  if (SECRET_FIELD.test(field)) return { group: "", kind: "Secret" };
  return CONFIG_MAP_FIELD.test(field) ? { group: "", kind: "ConfigMap" } : undefined;
}

export function linkAt(field: string, value: unknown): Link | undefined {
  const name = textOf(value) ?? textOf(valueAt(value, ["name"]));
  const kind = name === undefined ? undefined : kindAt(field, value);
  return kind && { ...kind, name: name!, namespace: textOf(valueAt(value, ["namespace"])) };
}

function conventionalLinks(field: string, value: unknown): Link[] {
  if (BACKWARD_FIELD.test(field)) return [];
  if (Array.isArray(value)) return value.flatMap((entry) => conventionalLinks(field, entry));
  const own = linkAt(field, value);
  const inner = isFields(value) ? Object.entries(value).flatMap(([key, entry]) => conventionalLinks(key, entry)) : [];
  return own ? [own, ...inner] : inner;
}

function classLinks(object: Unstructured): Link[] {
  const at = (...path: string[]) => textOf(valueAt(object, ["spec", "topology", ...path]));
  const name = at("classRef", "name") ?? at("class");
  const namespace = at("classRef", "namespace") ?? at("classNamespace");
  return name ? [{ group: CLUSTER_API, kind: "ClusterClass", name, namespace, declared: true }] : [];
}

const annotationLinks = (object: Unstructured): Link[] =>
  [...REFERENCE_ANNOTATIONS].flatMap(([name, kind]) => {
    const key = annotationOf(object, name);
    return key ? [{ ...kind, ...refOf(key) }] : [];
  });

export function linksOf(object: Unstructured, registry: KindRegistry): Link[] {
  const declared = registry.referencesOf(object).map((reference) => ({ ...reference, declared: true }));
  // A provider knows the namespace that its field leaves out.
  const isUndeclared = (guess: Link) =>
    guess.namespace !== undefined || !declared.some(({ kind, name }) => kind === guess.kind && name === guess.name);
  const guessed = conventionalLinks("spec", object.spec).filter(isUndeclared);
  return [...declared, ...classLinks(object), ...annotationLinks(object), ...guessed];
}

/** A tenant must not be able to have another namespace's Secret carried off by naming it. */
export const mayLeaveNamespace = (from: Unstructured, link: Link) => link.declared || !from.metadata.namespace;
