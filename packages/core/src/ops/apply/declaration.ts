// Validates one object of the input, and converts it to the stored version.

import * as z from "zod";
import { isExternallyManaged } from "../../api/contract.ts";
import { type Conversion, convert, pathBefore } from "../../api/conversion.ts";
import type { Problem } from "../../api/errors.ts";
import { isFields, nonEmpty, type Path, valueAt } from "../../api/json.ts";
import type { Kind } from "../../api/kind.ts";
import { ConfigMap, CustomResourceDefinition, Namespace, normalizeSecret, Secret } from "../../api/kinds/builtin.ts";
import type { Finding, SourceObject } from "../../api/manifest/documents.ts";
import { Annotation, apiVersionOf, sameKind, typeOf } from "../../api/meta.ts";
import type { KubeObject, Manifest, ResourceType } from "../../api/object.ts";
import { annotations, labels, namespaceName, objectName, stringMap, text, unsupported } from "../../api/schema.ts";
import {
  declaredSpec,
  formatProblem,
  metadataProblems,
  NOT_IMPLEMENTED,
  UNKNOWN_FIELD,
  validate,
  validateSpec,
} from "../../api/validate.ts";
import type { KindHooks } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Store } from "../../store/store.ts";
import { resolveType } from "./resolve-type.ts";

export interface Declaration {
  type: ResourceType;
  hooks?: KindHooks;
  /** Whether its kind is another project's, so that no loaded controller acts on it. */
  foreign?: boolean;
  manifest: Manifest;
  /** Set only where the manifest's author owns the status. */
  status?: unknown;
  /** What a template lacks, or has and Ironherd lacks. These are errors unless a class may patch the template. */
  patchable?: Finding[];
  /** Turns a problem into a finding with the file and line of its field. */
  remark: (problem: Problem) => Finding;
}

export interface Reading {
  store: Store;
  registry: KindRegistry;
  /** The namespace that the user asked for, if any. */
  namespace?: string;
  errors: Finding[];
  warnings: Finding[];
}

const anything = z.unknown().optional();
const SET_BY_THE_SERVER = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

const envelope = z.looseObject({
  apiVersion: text,
  kind: text,
  metadata: z.object({
    name: text,
    namespace: namespaceName.optional(),
    labels: labels.optional(),
    annotations: annotations.optional(),
    finalizers: z.array(text).optional(),
    ownerReferences: z.array(z.looseObject({ apiVersion: text, kind: text, name: text, uid: text })).optional(),
    generateName: anything,
    deletionTimestamp: unsupported(),
    deletionGracePeriodSeconds: anything,
    ...Object.fromEntries(SET_BY_THE_SERVER.map((field) => [field, anything])),
  }),
});

const body = (shape: z.ZodRawShape, name: z.ZodType = objectName) =>
  z.object({ apiVersion: anything, kind: anything, metadata: z.looseObject({ name }), ...shape });

const base64Map = z.record(
  z.string(),
  z.string().regex(/^[A-Za-z0-9+/\r\n]*(=\s*){0,2}$/, "must be base64; plain text goes under stringData"),
);
const immutable = z.boolean().optional();

/** Kubernetes' own kinds that both stores hold. */
export const PLAIN_KINDS = new Map<ResourceType, z.ZodType>([
  [Secret, body({ type: text.optional(), data: base64Map.optional(), stringData: stringMap.optional(), immutable })],
  [ConfigMap, body({ data: stringMap.optional(), binaryData: base64Map.optional(), immutable })],
  [Namespace, body({ spec: anything, status: anything }, namespaceName)],
]);

const CUSTOM_BODY = body({ spec: anything, status: anything });

/** A move reads these fields of any CRD in its source. */
const CRD_BODY = z.looseObject({
  spec: z.looseObject({
    group: text,
    names: z.looseObject({ kind: text, plural: text }),
    versions: z.array(z.looseObject({ name: text })),
  }),
});

/** What the embedded store checks of another project's object. An API server does its own checks. */
const foreignProblems = (type: ResourceType, manifest: Manifest): Problem[] => [
  ...metadataProblems(manifest.metadata, type.group),
  ...(sameKind(type, CustomResourceDefinition) ? validate(CRD_BODY, manifest).problems : []),
];

/** Whether the manifest is the output of `kubectl get`. */
const isExport = ({ metadata }: { metadata: object }) => "uid" in metadata;

/** Drops an export's finalizers and owners, as an owner from another store would get the object garbage-collected. */
function asDeclared(written: z.infer<typeof envelope>): Manifest {
  const { name, namespace, labels: ownLabels, annotations: notes = {}, finalizers, ownerReferences } = written.metadata;
  const { [Annotation.lastApplied]: _lastApplied, ...ownAnnotations } = notes;
  const metadata = { name, namespace, labels: ownLabels, annotations: nonEmpty(ownAnnotations) };
  return { ...written, metadata: isExport(written) ? metadata : { ...metadata, finalizers, ownerReferences } };
}

const authorOwnsStatus = (manifest: Manifest, hooks: KindHooks) =>
  isExternallyManaged(manifest) || hooks.apply?.statusProblems;

function statusProblems(kind: Kind, hooks: KindHooks, manifest: Manifest): Problem[] {
  const { status } = manifest;
  if (!isFields(status) || !nonEmpty(status)) return [];
  if (kind.status && authorOwnsStatus(manifest, hooks)) return validate(kind.status, status, ["status"]).problems;
  return [{ path: ["status"], message: "is the engine's to write, and is left out", warning: true }];
}

/** A template's errors, apart from unknown fields and values of the wrong form. */
function patchableOf(kind: Kind, template: Manifest): Problem[] {
  const { value, problems } = validateSpec(kind, template);
  const isIncomplete = (path: Path) => value !== undefined || isFields(valueAt(template, path) ?? {});
  return problems.filter(
    ({ path, message, warning }) =>
      message === NOT_IMPLEMENTED || (!warning && !message.startsWith(UNKNOWN_FIELD) && isIncomplete(path)),
  );
}

export async function readDeclaration(source: SourceObject, reading: Reading): Promise<Declaration | undefined> {
  const { file, value, lineOf } = source;
  const title = [valueAt(value, ["kind"]), valueAt(value, ["metadata", "name"])]
    .filter((part) => typeof part === "string")
    .join(" ");
  const remarkAt = (path: Path, { message }: Problem): Finding => ({
    file,
    line: lineOf(path),
    message: `${title || "this document"}${path.length > 0 ? ": " : " "}${formatProblem({ path, message })}`,
  });
  const report = (problems: Problem[], conversion: Conversion = []) => {
    for (const problem of problems)
      reading[problem.warning ? "warnings" : "errors"].push(remarkAt(pathBefore(problem.path, conversion), problem));
    return problems.every(({ warning }) => warning);
  };

  const { value: written, problems } = validate(envelope, value);
  if (!report(problems) || !written) return undefined;
  const declared = asDeclared(written);
  const type = await resolveType(declared, [...reading.registry.kinds, ...PLAIN_KINDS.keys()], reading);
  if ("message" in type) return void report([type]);

  const { namespace = reading.namespace ?? reading.store.defaultNamespace } = declared.metadata;
  if (type.namespaced && namespace !== (reading.namespace ?? namespace)) {
    report([
      { path: ["metadata", "namespace"], message: `is ${namespace}, but the command asks for ${reading.namespace}` },
    ]);
  }
  declared.metadata.namespace = type.namespaced ? namespace : undefined;

  const [kind, hooks] = [reading.registry.kind(type), reading.registry.hooksOf(type)];
  const conversion = kind?.convertsFrom?.[typeOf(declared).version] ?? [];
  const converted = convert(declared, conversion, apiVersionOf(type));
  const { status, ...manifest } = converted.manifest;
  const schema = kind ? CUSTOM_BODY : PLAIN_KINDS.get(type);
  const unchecked = !schema && reading.store.home === "embedded" ? foreignProblems(type, manifest) : [];
  const bodyProblems = schema ? validate(schema, converted.manifest).problems : unchecked;
  const wellFormed = report([...converted.problems, ...bodyProblems]);
  const specProblems = kind ? validateSpec(kind, manifest).problems : [];
  const patchable = kind?.kind.endsWith("Template") ? patchableOf(kind, manifest) : [];
  report(
    specProblems.filter((problem) => !patchable.includes(problem)),
    conversion,
  );
  const remark = (problem: Problem) => remarkAt(pathBefore(problem.path, conversion), problem);
  if (kind && !isExport(written)) report(statusProblems(kind, hooks, converted.manifest));
  // A template keeps its empty fields, since a class's patch may replace them.
  const spec = kind && manifest.spec && !kind.kind.endsWith("Template") ? { spec: declaredSpec(kind, manifest) } : {};
  return {
    type,
    hooks,
    foreign: !schema,
    manifest: type === Secret && wellFormed ? normalizeSecret(manifest) : { ...manifest, ...spec },
    status: type.hasStatus && authorOwnsStatus(manifest, hooks) ? status : undefined,
    patchable: patchable.map(remark),
    remark,
  };
}

export interface Change extends Declaration {
  /** As it is in the store. */
  before: KubeObject | undefined;
  /** As it will be. */
  after: Manifest;
}
