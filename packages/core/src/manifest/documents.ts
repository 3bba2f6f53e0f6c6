// Turns files into objects that remember where each of their fields was written.

import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type Tags,
} from "yaml";
import { codeOf, InputError, messageOf } from "../api/errors.ts";
import { isFields, type Path, withoutNulls } from "../api/json.ts";
import { decodeText } from "../api/text.ts";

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

/** Every mistake in the input at once. Nothing has been written. */
export class ManifestError extends InputError {
  readonly findings: readonly Finding[];

  constructor(findings: readonly Finding[]) {
    super(findings.map(formatFinding).join("\n"));
    this.findings = findings;
  }
}

export interface SourceObject {
  file: string;
  value: unknown;
  /** The line of a field, or of the nearest thing around it that was written. */
  lineOf: (path: Path) => number;
}

const MAX_FILE_BYTES = 32 * 2 ** 20;
const MAX_ALIAS_USES = 1_000;

function decode(name: string, bytes: Buffer): Source {
  if (bytes.length > MAX_FILE_BYTES)
    throw new InputError(`${name} is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB: split it`);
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
      if (path === "-") sources.push(decode("<stdin>", await buffer(stdin)));
      else for (const file of await filesAt(path)) sources.push(decode(file, await readFile(file)));
    } catch (error) {
      if (!codeOf(error)) throw error;
      throw new InputError(
        codeOf(error) === "ENOENT" ? `${path} does not exist` : `cannot read ${path}: ${messageOf(error)}`,
      );
    }
  }
  return sources;
}

/** kubectl reads YAML 1.1 (`yes`, `0644`, `<<`), but leaves dates and `1:30` as text. */
const asKubectlReads = (tags: Tags): Tags =>
  tags.filter(
    (tag) =>
      typeof tag === "string" || (tag.format !== "TIME" && /:(map|seq|str|null|bool|int|float|merge)$/.test(tag.tag)),
  );

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const written = pair?.key ?? node;
    if (isNode(written)) offset = written.range?.[0] ?? offset;
  }
  return offset;
}

/** A `List`, as `kubectl get -o yaml` prints it, stands for its items. */
function expand(object: SourceObject): SourceObject[] {
  const { file, value, lineOf } = object;
  if (!isFields(value) || typeof value.kind !== "string" || !value.kind.endsWith("List") || !Array.isArray(value.items))
    return [object];
  return value.items.flatMap((item, index) =>
    expand({ file, value: item, lineOf: (path) => lineOf(["items", index, ...path]) }),
  );
}

/** Some of the parser's messages end by quoting the text, which may be a secret. */
const withoutQuotation = (message: string) => message.replace(/:\s.*$/s, "");

function firstError({ errors, warnings }: Document) {
  const [error] = [...errors, ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
  if (!error) return undefined;
  // A line that is indented too far reads as the end of a key that began on the line before.
  const runOn = errors.find(({ code, pos }) => code === "MULTILINE_IMPLICIT_KEY" && pos[0] === error.pos[0]);
  return runOn
    ? {
        offset: runOn.pos[1],
        message: "This line is indented wrongly, or the one before lacks a colon and a plain space",
      }
    : { offset: error.pos[0], message: error.message };
}

export function parseSource({ name: file, text }: Source, findings: Finding[]): SourceObject[] {
  const lineCounter = new LineCounter();
  const options = {
    version: "1.1",
    customTags: asKubectlReads,
    prettyErrors: false,
    logLevel: "silent",
    lineCounter,
  } as const;
  // YAML counts a lone carriage return as a line break, and the parser does not.
  return parseAllDocuments(text.replaceAll(/\r(?!\n)/g, "\n"), options).flatMap((document) => {
    const lineOf = (path: Path) => lineCounter.linePos(offsetOf(document, path)).line;
    const error = firstError(document);
    try {
      if (error) throw new Error(error.message);
      const value = withoutNulls(document.toJS({ maxAliasCount: MAX_ALIAS_USES }));
      return value === null ? [] : expand({ file, value, lineOf });
    } catch (failure) {
      const line = error ? lineCounter.linePos(error.offset).line : lineOf([]);
      findings.push({ file, line, message: `not valid YAML: ${withoutQuotation(messageOf(failure))}` });
      return [];
    }
  });
}
