import type * as z from "zod";
import type { Conversion } from "./conversion.ts";
import type { Problem } from "./errors.ts";
import type { Path } from "./json.ts";
import type { DraftMeta, GroupKind, KubeObject, Resource, ResourceType } from "./object.ts";
import type { Transition } from "./transitions.ts";

/** A column of `kubectl get` and `ironherd get`. */
export interface Column {
  name: string;
  jsonPath: string;
  type?: "string" | "integer" | "boolean" | "date";
  /** Shown only with `-o wide`. */
  wide?: boolean;
}

/** An object that another one names and needs. */
export interface Reference extends GroupKind {
  name: string;
  /** Defaults to the referring object's namespace. Cluster-scoped kinds ignore it. */
  namespace?: string;
  /** The field that refers. */
  path: Path;
  /** Something else may create it later, so its absence is a wait and not a mistake. */
  mayComeLater?: boolean;
  /** Warnings about the target, for `up` and `plan`. Each continues a sentence that begins with the field. */
  warnings?: (target: { metadata: DraftMeta }) => string[];
}

/** The generation of Cluster API's provider contract whose status fields a kind uses. */
export type ContractVersion = "v1beta1" | "v1beta2";

export interface KindDefinition<Spec extends z.ZodType, Status extends z.ZodType> extends GroupKind {
  version: string;
  description: string;
  spec: Spec;
  status?: Status;
  plural?: string;
  shortNames?: readonly string[];
  /** True unless set. */
  namespaced?: boolean;
  columns?: readonly Column[];
  /** Serves `/scale` from `spec.replicas`, `status.replicas` and `status.selector`. */
  scalable?: boolean;
  contract?: ContractVersion;
  /** Fields of the spec, by dotted path, that cannot change or be removed once they are set. */
  immutable?: readonly string[];
  /** Further edits that are refused. */
  transitions?: readonly Transition[];
  /** How manifests of earlier versions become this one, by version. */
  convertsFrom?: Readonly<Record<string, Conversion>>;
  /** The earlier versions have the same fields, so they are served without a webhook. */
  versionsAlike?: boolean;
  /** Rules that span fields. Runs once the spec has the right types. */
  check?(object: { metadata: DraftMeta; spec: z.output<Spec> }): Problem[];
}

/** One source for a kind's TypeScript type, its validation, its defaults and its CRD. */
export type Kind<Spec extends z.ZodType = z.ZodType, Status extends z.ZodType = z.ZodType> = Omit<
  KindDefinition<Spec, Status>,
  "check"
> &
  ResourceType<Resource<z.input<Spec>, z.input<Status>>> & {
    check?(object: { metadata: DraftMeta; spec: unknown }): Problem[];
  };

export type ObjectOf<Type> = Type extends ResourceType<infer T extends KubeObject> ? T : never;

export function pluralOf(kind: string): string {
  const word = kind.toLowerCase();
  if (/[^aeiou]y$/.test(word)) return `${word.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(word) ? `${word}es` : `${word}s`;
}

export function defineKind<Spec extends z.ZodType, Status extends z.ZodType = z.ZodNever>(
  definition: KindDefinition<Spec, Status>,
): Kind<Spec, Status> {
  return {
    ...definition,
    plural: definition.plural ?? pluralOf(definition.kind),
    namespaced: definition.namespaced ?? true,
    hasStatus: definition.status !== undefined,
  };
}

export const conditionColumn = (name: string, type: string, wide = false): Column => ({
  name,
  jsonPath: `.status.conditions[?(@.type=="${type}")].status`,
  wide,
});

export const countColumn = (name: string, jsonPath: string, wide = false): Column => ({
  name,
  jsonPath,
  type: "integer",
  wide,
});

export const clusterColumn: Column = { name: "Cluster", jsonPath: ".spec.clusterName" };

export const ageColumn: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };
