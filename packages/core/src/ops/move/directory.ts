// clusterctl's format: one object to a file, as JSON, and no other file, since clusterctl reads them all.

import { mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import * as z from "zod";
import { codeOf, InputError, messageOf } from "../../api/errors.ts";
import { digest, isFields } from "../../api/json.ts";
import { builtin } from "../../api/kinds/builtin.ts";
import { type Finding, ManifestError, parseSource, readSources } from "../../api/manifest/documents.ts";
import { Annotation, annotationOf, titleOf, typeOf } from "../../api/meta.ts";
import type { Unstructured } from "../../api/object.ts";
import { inParallel } from "../../runtime/parallel.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { annotating, patched, pauseFieldOf, withoutHold } from "./annotations.ts";
import { type Backup, contents, type Contents, contentsOf } from "./completeness.ts";
import { decode, encode } from "./formats.ts";
import type { Vertex } from "./graph.ts";
import { idOf, isCluster, type Item, uidOf } from "./item.ts";

const LONGEST_FILE_NAME = 240;
const NOT_A_BACKUP = "is not from a backup: it lacks apiVersion, kind, metadata.name or metadata.uid";

/** `paused` is `spec.paused` as the user had it. */
const backupAnnotation = z.object({ paused: z.boolean().optional(), contents: contents.optional() });

function backupAnnotationOf({ object }: Item) {
  const text = annotationOf(object, Annotation.backup);
  return text === undefined ? undefined : decode(backupAnnotation, text, `the backup of ${titleOf(object)}`);
}

const storedObject = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string(), uid: z.string() }),
});

/** A Cluster is saved paused, or its controllers would act while clusterctl is still restoring its parts. */
function packed(held: Vertex, contentsFor: (cluster: Vertex) => Contents): Unstructured {
  const item = withoutHold(held);
  if (!isCluster(item)) return item.object;
  const text = encode({ paused: pauseFieldOf(item), contents: contentsFor(held) });
  return patched(item, { ...annotating({ [Annotation.backup]: text }), spec: { paused: true } }).object;
}

/** A backup without Ironherd's annotation was written by clusterctl, so its pauses are clusterctl's and are removed. */
function unpacked(item: Item, ours: boolean): Item {
  const { object } = item;
  if (!ours && object.kind === "ClusterClass") return patched(item, annotating({ [Annotation.paused]: null }));
  if (!isCluster(item)) return item;
  const { paused = null } = backupAnnotationOf(item) ?? {};
  return patched(item, { ...annotating({ [Annotation.backup]: null }), spec: { paused } });
}

export async function assertVacant(directory: string): Promise<void> {
  const names = await readdir(directory).catch((error: unknown) => {
    if (codeOf(error) === "ENOENT") return [];
    throw new InputError(`cannot write a backup to ${directory}: ${messageOf(error)}`);
  });
  if (names.length > 0) throw new InputError(`${directory} is not empty: a backup needs a folder of its own`);
}

function fileNames(objects: readonly Unstructured[]): string[] {
  const used = new Set<string>();
  return objects.map((object) => {
    const { namespace = "", name } = object.metadata;
    const stem = `${object.kind}_${namespace}_${name}`.replaceAll(/[^\w.-]/g, "-");
    // Two groups may have a kind of one name.
    const usable = stem.length <= LONGEST_FILE_NAME && !used.has(stem.toLowerCase());
    used.add(stem.toLowerCase());
    return `${usable ? stem : `${stem.slice(0, LONGEST_FILE_NAME)}_${digest(idOf({ object }), 8)}`}.yaml`;
  });
}

async function writeDurably(file: string, text: string): Promise<void> {
  const handle = await open(file, "wx", 0o600);
  try {
    await handle.writeFile(text);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** One rename creates the folder, so a backup is either complete or absent. */
export async function writeBackup(directory: string, items: readonly Vertex[]): Promise<void> {
  const draft = join(dirname(directory), `.${basename(directory)}.ironherd-partial`);
  const contentsFor = contentsOf(items);
  const objects = items.map((item) => packed(item, contentsFor));
  const names = fileNames(objects);
  try {
    await rm(draft, { recursive: true, force: true });
    await mkdir(draft, { recursive: true, mode: 0o700 });
    await inParallel(objects.entries(), ([index, object]) =>
      writeDurably(join(draft, names[index]!), JSON.stringify(object)),
    );
    await rename(draft, directory);
  } catch (error) {
    await rm(draft, { recursive: true, force: true }).catch(() => {});
    throw new Error(`cannot write a backup to ${directory}: ${messageOf(error)}`, { cause: error });
  }
}

/** Guesses how the kind is served, since a file does not say. Only the embedded store keeps the guess. */
function itemOf(object: Unstructured, registry: KindRegistry): Item {
  const { group, version, kind } = typeOf(object);
  const traits = { namespaced: Boolean(object.metadata.namespace), hasStatus: isFields(object.status) };
  const type = { ...builtin<Unstructured>(group, kind, traits), version };
  return { type, object, hooks: registry.hooksOf({ group, kind }) };
}

export async function readBackup(directory: string, registry: KindRegistry): Promise<Backup> {
  const findings: Finding[] = [];
  const objects = new Map<string, Unstructured>();
  for (const { file, value } of (await readSources([directory])).flatMap((source) => parseSource(source, findings))) {
    const object = value as Unstructured;
    if (!storedObject.safeParse(value).success) findings.push({ file, message: NOT_A_BACKUP });
    else if (objects.has(idOf({ object }))) findings.push({ file, message: `holds ${titleOf(object)} a second time` });
    else objects.set(idOf({ object }), object);
  }
  if (findings.length > 0) throw new ManifestError(findings);
  const items = [...objects.values()].map((object) => itemOf(object, registry));
  const ours = items.some(({ object }) => annotationOf(object, Annotation.backup) !== undefined);
  const noted = items.filter(isCluster).flatMap((item) => {
    const saved = backupAnnotationOf(item)?.contents;
    return saved?.uid === uidOf(item) ? [[idOf(item), saved] as const] : [];
  });
  const writer = ours ? "ironherd" : "clusterctl";
  return { items: items.map((item) => unpacked(item, ours)), writer, contents: new Map(noted) };
}
