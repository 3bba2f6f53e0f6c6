// Finds what `delete` would remove, before it removes anything.

import * as z from "zod";
import { InputError } from "../api/errors.ts";
import { type Finding, ManifestError, parseSource, type Source } from "../api/manifest/documents.ts";
import { titleOf } from "../api/meta.ts";
import { text } from "../api/schema.ts";
import { formatProblem } from "../api/validate.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import type { Store } from "../store/store.ts";
import { PLAIN_KINDS } from "./apply/declaration.ts";
import { resolveType } from "./apply/resolve-type.ts";
import { findObject, type Target } from "./operations.ts";
import { machinesOf, readStore } from "./read.ts";
import { deletionRank, usersOfTemplate } from "./references.ts";

type Place = { store: Store; registry: KindRegistry };

export interface DeletionPreview {
  /** The Machines, and a MachinePool's instances, that go with the object. */
  machines: string[];
  /** The titles of the objects that still use it as a template. */
  users: string[];
}

export async function previewDeletion({ store, registry }: Place, { object }: Target): Promise<DeletionPreview> {
  const users = await usersOfTemplate(store, registry, object);
  return { machines: await machinesOf(readStore(store, registry), registry, object), users: users.map(titleOf) };
}

const named = z.object({
  apiVersion: text,
  kind: text,
  metadata: z.object({ name: text, namespace: text.optional() }),
});

/** The stored objects that manifests name, in the order in which they can be deleted. Their specs are not read. */
export async function findDeclared(
  { store, registry }: Place,
  sources: readonly Source[],
  namespace?: string,
): Promise<{ targets: Target[]; absent: string[] }> {
  const errors: Finding[] = [];
  const [targets, absent]: [Target[], string[]] = [[], []];
  const known = [...registry.kinds, ...PLAIN_KINDS.keys()];
  for (const { file, value, lineOf } of sources.flatMap((source) => parseSource(source, errors))) {
    const manifest = named.safeParse(value).data;
    const own = manifest?.metadata.namespace;
    const isElsewhere = own !== undefined && own !== (namespace ?? own);
    if (!manifest || isElsewhere) {
      const message = manifest
        ? `${titleOf(manifest)} is not in the namespace ${namespace}`
        : "this document needs apiVersion, kind and metadata.name";
      errors.push({ file, line: lineOf([]), message });
      continue;
    }
    const type = await resolveType(manifest, known, { store, registry });
    if ("message" in type) {
      errors.push({
        file,
        line: lineOf(type.path),
        message: `${manifest.kind} ${manifest.metadata.name}: ${formatProblem(type)}`,
      });
      continue;
    }
    const ref = {
      namespace: type.namespaced ? (own ?? namespace ?? store.defaultNamespace) : undefined,
      name: manifest.metadata.name,
    };
    const target = await findObject(store, type, ref, registry);
    if (target) targets.push(target);
    else absent.push(`${manifest.kind}/${ref.name}`);
  }
  if (errors.length > 0) throw new ManifestError(errors);
  if (targets.length + absent.length === 0)
    throw new InputError(`${sources.map(({ name }) => name).join(", ")} declares no object`);
  return {
    targets: targets.toSorted((a, b) => deletionRank(registry, a.object) - deletionRank(registry, b.object)),
    absent,
  };
}
