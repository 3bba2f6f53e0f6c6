// Parses files into objects, and records the line of each field.

import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, InputError, messageOf } from "../errors.ts";
import { isFields, type Path, withoutNulls } from "../json.ts";
import { Limit, MIB, readAtMost } from "../limits.ts";
import { decodeText } from "../text.ts";
import { parseYaml } from "../yaml.ts";

export interface Source {
  /** For messages. */
  name: string;
  text: string;
}

export interface Finding {
  file: string;
  line?: number;
  message: string;
}

export const formatFinding = ({ file, line, message }: Finding) => `${file}${line ? `:${line}` : ""}: ${message}`;

const MOST_SHOWN = 100;

/** Every mistake in the input at once. Nothing has been written. */
export class ManifestError extends InputError {
  readonly findings: readonly Finding[];

  constructor(findings: readonly Finding[]) {
    const more = findings.length > MOST_SHOWN ? [`and ${findings.length - MOST_SHOWN} more`] : [];
    super([...findings.slice(0, MOST_SHOWN).map(formatFinding), ...more].join("\n"));
    this.findings = findings;
  }
}

export interface SourceObject {
  file: string;
  value: unknown;
  /** The line of a field, or of its nearest ancestor if the field is absent. */
  lineOf: (path: Path) => number;
}

async function read(name: string, stream: NodeJS.ReadableStream): Promise<Source> {
  const bytes = await readAtMost(stream, Limit.fileBytes);
  if (!bytes) throw new InputError(`${name} is larger than ${Limit.fileBytes / MIB} MiB: split it`);
  return { name, text: decodeText(bytes, name) };
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path)).filter((name) => /\.(ya?ml|json)$/i.test(name)).toSorted();
  if (names.length === 0) throw new InputError(`${path} holds no .yaml, .yml or .json file`);
  return names.map((name) => join(path, name));
}

/** Files, folders (not their subfolders), and `-` for the stream. */
export async function readSources(
  paths: readonly string[],
  stdin: NodeJS.ReadableStream = process.stdin,
): Promise<Source[]> {
  const sources: Source[] = [];
  for (const path of new Set(paths)) {
    try {
      if (path === "-") sources.push(await read("<stdin>", stdin));
      else for (const file of await filesAt(path)) sources.push(await read(file, createReadStream(file)));
    } catch (error) {
      if (!codeOf(error)) throw error;
      throw new InputError(
        codeOf(error) === "ENOENT" ? `${path} does not exist` : `cannot read ${path}: ${messageOf(error)}`,
      );
    }
  }
  return sources;
}

/** Replaces a `List`, as `kubectl get -o yaml` prints it, with its items. */
function expand(object: SourceObject): SourceObject[] {
  const { file, value, lineOf } = object;
  if (!isFields(value) || typeof value.kind !== "string" || !value.kind.endsWith("List") || !Array.isArray(value.items))
    return [object];
  return value.items.flatMap((item, index) =>
    expand({ file, value: item, lineOf: (path) => lineOf(["items", index, ...path]) }),
  );
}

export function parseSource({ name: file, text }: Source, findings: Finding[]): SourceObject[] {
  return parseYaml(text).flatMap((document) => {
    if ("value" in document)
      return document.value === null ? [] : expand({ ...document, file, value: withoutNulls(document.value) });
    findings.push({ file, line: document.line, message: document.problem });
    return [];
  });
}
