// Checks the whole input against itself and the store. It writes nothing.

import { InputError, messageOf } from "../../api/errors.ts";
import { departureOf, tombstoneOf } from "../../api/hold.ts";
import { ConfigMap, Namespace } from "../../api/kinds/builtin.ts";
import { Limit } from "../../api/limits.ts";
import {
  type Finding,
  ManifestError,
  parseSource,
  type Source,
  type SourceObject,
} from "../../api/manifest/documents.ts";
import type { Environment } from "../../api/manifest/substitute.ts";
import { beside, keyOf, qualifiedKey } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { assertInstalled } from "../../manager/installation.ts";
import { systemClock } from "../../runtime/clock.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { RESTMapper } from "../../runtime/rest-mapper.ts";
import { merge, writeMerged } from "../../sdk/merge.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";
import { clustersOf } from "./clusters.ts";
import { type Change, type Declaration, PLAIN_KINDS, readDeclaration, type Reading } from "./declaration.ts";
import { deletionFindings, editProblems, isTerminating } from "./edits.ts";
import { checkControllers } from "./foreign.ts";
import { checkWithHooks } from "./hook-problems.ts";

export interface Prepared {
  changes: Change[];
  /** The clusters that the input names. */
  clusters: ObjectRef[];
  warnings: Finding[];
}

export interface PrepareOptions {
  store: Store;
  registry: KindRegistry;
  /** For objects that name none. One that names another is refused. */
  namespace?: string;
  env?: Environment;
  /** For a preview. It skips the API server's dry run, which needs the right to write, and accepts any provider's kinds. */
  readOnly?: boolean;
}

function indexByIdentity(declarations: readonly Declaration[], { errors }: Reading): Map<string, Declaration> {
  const index = new Map<string, Declaration>();
  for (const declaration of declarations) {
    const id = qualifiedKey(declaration.type, declaration.manifest.metadata);
    const first = index.get(id)?.remark({ path: [], message: "" });
    const message = first && `is declared twice; the first is at ${first.file}:${first.line}`;
    if (message) errors.push(declaration.remark({ path: [], message }));
    else index.set(id, declaration);
  }
  return index;
}

/** A class's patches complete its templates, so there only their result counts. */
function refuseUnpatchedTemplates(declarations: readonly Declaration[], { registry, errors }: Reading): void {
  const classes = declarations.filter(({ hooks }) => hooks?.role === "class");
  const patched = classes.flatMap(({ manifest }) =>
    registry.referencesOf(manifest).map((reference) => qualifiedKey(reference, beside(manifest, reference.name))),
  );
  for (const { type, manifest, patchable = [] } of declarations)
    if (!patched.includes(qualifiedKey(type, manifest.metadata))) errors.push(...patchable);
}

async function checkReferences(
  change: Change,
  declared: Map<string, Declaration>,
  types: RESTMapper,
  reading: Reading,
) {
  const { manifest, remark } = change;
  for (const reference of reading.registry.referencesOf(manifest)) {
    const { kind, name, path, mayComeLater } = reference;
    const type = await types.resolve(reference);
    const ref =
      type?.namespaced === false ? { name } : { namespace: reference.namespace ?? manifest.metadata.namespace, name };
    const target =
      declared.get(qualifiedKey(reference, ref))?.manifest ?? (type && (await reading.store.get(type, ref)));
    if (target) {
      reading.warnings.push(...(reference.warnings?.(target) ?? []).map((message) => remark({ path, message })));
      continue;
    }
    const message = `names ${kind} ${keyOf(ref)}, which is in neither the input nor the store`;
    reading[mayComeLater ? "warnings" : "errors"].push(remark({ path, message }));
  }
}

async function changeOf(declaration: Declaration, { store, registry, errors }: Reading): Promise<Change> {
  const { type, manifest, status, hooks, remark } = declaration;
  const before = await store.get(type, manifest.metadata);
  const after = merge(before, manifest, hooks);
  const cluster = hooks?.role === "cluster" ? manifest.metadata : undefined;
  const tombstone = cluster && (await store.get(ConfigMap, tombstoneOf(cluster)).catch(ignoring("Forbidden")));
  if (tombstone)
    errors.push(remark({ path: [], message: `cannot be applied here. ${departureOf(cluster, tombstone)}` }));
  for (const other of cluster && !before ? registry.kindsWith(({ role }) => role === "cluster") : []) {
    if (other !== type && (await store.get(other, manifest.metadata).catch(ignoring("Forbidden", "NotFound"))))
      errors.push(remark({ path: ["metadata", "name"], message: `is taken by a ${other.kind}` }));
  }
  if (before && status) errors.push(...(hooks?.apply?.statusProblems?.(before, status) ?? []).map(remark));
  if (before) errors.push(...editProblems(registry, before, after).map(remark));
  return { ...declaration, before, after };
}

/** Sends each change as a dry run, since only the API server knows foreign CRDs, admission policies and quotas. */
async function dryRun(changes: readonly Change[], { store, errors }: Reading): Promise<void> {
  await inParallel(changes, async (change) => {
    const { namespace } = change.after.metadata;
    // A dry run fails in a namespace that does not exist yet, so it uses the default namespace then.
    const isNew = namespace && !change.before && !(await store.get(Namespace, { name: namespace }).catch(() => true));
    const stage = isNew ? store.defaultNamespace : namespace;
    const after = { ...change.after, metadata: { ...change.after.metadata, namespace: stage } };
    await writeMerged(store, change.type, change.before, after, { dryRun: true }).catch((error: unknown) => {
      if (isStoreError(error, "Invalid") || (stage === namespace && isStoreError(error, "Forbidden")))
        errors.push(change.remark({ path: [], message: `is refused by the API server: ${messageOf(error)}` }));
      else if (!isStoreError(error, "Conflict", "AlreadyExists", "NotFound", "Forbidden")) throw error;
    });
  });
}

function stopAtErrors({ errors }: Reading, sources: readonly Source[]): void {
  const positions = new Map(sources.map(({ name }, index) => [name, index]));
  const position = ({ file }: Finding) => positions.get(file) ?? -1;
  if (errors.length > 0)
    throw new ManifestError(errors.toSorted((a, b) => position(a) - position(b) || (a.line ?? 0) - (b.line ?? 0)));
}

function objectsIn(sources: readonly Source[], { errors }: Reading): SourceObject[] {
  let total = 0;
  return sources.flatMap((source) => {
    const objects = parseSource(source, errors);
    if ((total += objects.length) > Limit.objectsPerApply)
      throw new InputError(`the input declares more than ${Limit.objectsPerApply} objects: apply it in parts`);
    return objects;
  });
}

/** Throws a `ManifestError` with every mistake that it can find. */
export async function prepareManifests(sources: readonly Source[], options: PrepareOptions): Promise<Prepared> {
  const { store, registry } = options;
  const reading: Reading = { ...options, errors: [], warnings: [] };
  const declarations: Declaration[] = [];
  for (const object of objectsIn(sources, reading)) {
    const declaration = await readDeclaration(object, reading);
    if (declaration) declarations.push(declaration);
  }
  const declared = indexByIdentity(declarations, reading);
  refuseUnpatchedTemplates(declarations, reading);
  checkControllers(declarations, reading, options.readOnly ?? false);
  stopAtErrors(reading, sources);
  if (declarations.length === 0)
    throw new InputError(`${sources.map(({ name }) => name).join(", ")} declares no object`);
  await assertInstalled(store, [...new Set(declarations.flatMap(({ type }) => registry.kind(type) ?? []))]);

  const types = new RESTMapper(store, systemClock, [...registry.kinds, ...PLAIN_KINDS.keys()]);
  const changes = await Promise.all(declarations.map((declaration) => changeOf(declaration, reading)));
  reading.errors.push(...deletionFindings(changes));
  // Terminating objects are skipped, because what they refer to may be gone already.
  const live = changes.filter((change) => !isTerminating(change));
  await inParallel(live, (change) => checkReferences(change, declared, types, reading));
  stopAtErrors(reading, sources);
  await checkWithHooks(live, reading, options.env ?? process.env);
  stopAtErrors(reading, sources);
  if (store.home === "kubernetes" && !options.readOnly) await dryRun(changes, reading);
  stopAtErrors(reading, sources);
  return { changes, clusters: await clustersOf(changes, store, registry), warnings: reading.warnings };
}
