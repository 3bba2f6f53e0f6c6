// Parses untrusted YAML. The cost is bounded and grows only with the length, and no message quotes the text.

import {
  type Alias,
  Composer,
  type Document,
  type DocumentOptions,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  type Pair,
  Parser,
  type SchemaOptions,
  type Tags,
  type YAMLMap,
} from "yaml";
import { InputError, messageOf } from "./errors.ts";
import type { Path } from "./json.ts";
import { Limit, MIB } from "./limits.ts";

export type YamlDocument =
  | {
      /** Null for an empty document. */
      value: unknown;
      /** The line of a field, or of its nearest ancestor if the field is absent. */
      lineOf: (path: Path) => number;
    }
  | { line: number; problem: string };

class Refusal extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** Some of the parser's messages end by quoting the text, which may be a secret. */
const invalid = (offset: number, message: string) =>
  new Refusal(offset, `not valid YAML: ${message.replace(/:\s.*$/s, "")}`);

const tooDeep = (offset: number) => new Refusal(offset, `nested more than ${Limit.nesting} levels deep`);

/** kubectl reads YAML 1.1 (`yes`, `0644`, `<<`), but leaves dates and `1:30` as text. */
const asKubectlReads = (tags: Tags): Tags =>
  tags.filter(
    (tag) =>
      typeof tag === "string" || (tag.format !== "TIME" && /:(map|seq|str|null|bool|int|float|merge)$/.test(tag.tag)),
  );

const DIALECTS = {
  kubectl: { version: "1.1", customTags: asKubectlReads },
  "1.2": { merge: true },
  /** Every scalar but null is text, so that the password 0123 is not the number 83. */
  text: { schema: "failsafe", customTags: ["null"], merge: true },
} satisfies Record<string, DocumentOptions & SchemaOptions>;

export type YamlDialect = keyof typeof DIALECTS;

/** Counts tokens with the lexer, which keeps none, so that oversized text is refused before the parser uses memory. */
export function assertFewTokens(text: string, most: number): void {
  if (text.length < most / 2) return;
  const lexemes = new Lexer().lex(text);
  for (let count = 0; !lexemes.next().done; count++)
    if (count > most) throw new Refusal(0, `more than ${most} YAML tokens: split it`);
}

function* syntaxOf(text: string, lines: LineCounter, mostTokens: number) {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  assertFewTokens(text, mostTokens);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // Besides the nesting levels, the stack holds the document and a scalar.
    if (parser.stack.length > Limit.nesting + 2) throw tooDeep(parser.offset);
  }
  yield* parser.end();
}

function assertWellFormed({ errors, warnings }: Document): void {
  const [error] = [...errors, ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
  if (!error) return;
  // A line that is indented too far reads as the end of a key that began on the line before.
  const runOn = errors.find(({ code, pos }) => code === "MULTILINE_IMPLICIT_KEY" && pos[0] === error.pos[0]);
  throw runOn
    ? invalid(runOn.pos[1], "This line is indented wrongly, or the one before lacks a colon and a plain space")
    : invalid(error.pos[0], error.message);
}

/** The size of a node once its aliases are expanded. */
interface Extent {
  bytes: number;
  depth: number;
  aliases: number;
}

const BYTES_PER_NODE = 8;
const startOf = (node: Node) => node.range?.[0] ?? 0;

/**
 * Checks a document's limits and keys in one walk. The library's own key check is quadratic, and its alias limit
 * ignores merge keys.
 */
class Outline {
  /** What aliases add to the text. */
  addedBytes = 0;
  readonly #root: unknown;
  /** An anchor has no extent while the walk is inside it. */
  readonly #anchors = new Map<string, { node: Node; extent?: Extent }>();
  readonly #targets = new Map<Alias, Node>();
  readonly #fields = new Map<YAMLMap, Map<unknown, Pair>>();

  constructor({ contents }: Document) {
    this.#root = contents;
    this.#measure(contents);
  }

  offsetOf(path: Path): number {
    let node = this.#root;
    let offset = isNode(node) ? startOf(node) : 0;
    for (const step of path) {
      if (isAlias(node)) node = this.#targets.get(node);
      const pair = isMap(node) ? this.#fieldsOf(node).get(step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const written = pair?.key ?? node;
      if (isNode(written)) offset = written.range?.[0] ?? offset;
    }
    return offset;
  }

  #fieldsOf(map: YAMLMap): Map<unknown, Pair> {
    if (!this.#fields.has(map)) {
      const named = map.items.flatMap((pair) => (isScalar(pair.key) ? [[String(pair.key.value), pair] as const] : []));
      this.#fields.set(map, new Map(named));
    }
    return this.#fields.get(map)!;
  }

  #measure(node: unknown): Extent {
    if (isAlias(node)) return this.#follow(node);
    const extent = { bytes: BYTES_PER_NODE, depth: 0, aliases: 0 };
    if (!isNode(node)) return extent;
    const anchor = { node, extent: undefined as Extent | undefined };
    if (node.anchor) this.#anchors.set(node.anchor, anchor);
    if (isScalar(node) && typeof node.value === "string") extent.bytes += node.value.length;
    if (isMap(node)) assertUniqueKeys(node);
    if (isCollection(node)) {
      for (const child of node.items.flatMap((item) => (isPair(item) ? [item.key, item.value] : [item]))) {
        const { bytes, depth, aliases } = this.#measure(child);
        extent.bytes += bytes;
        extent.depth = Math.max(extent.depth, depth + 1);
        extent.aliases += aliases;
      }
    }
    if (extent.depth > Limit.nesting) throw tooDeep(startOf(node));
    if (extent.aliases > Limit.aliasUses)
      throw new Refusal(startOf(node), `aliases are used more than ${Limit.aliasUses} times, counting nested ones`);
    return (anchor.extent = extent);
  }

  #follow(alias: Alias): Extent {
    const { node, extent } = this.#anchors.get(alias.source) ?? {};
    if (!node) throw invalid(startOf(alias), "Unresolved alias (the anchor must be set before the alias)");
    if (!extent) throw invalid(startOf(alias), "An alias stands inside its own anchor");
    this.#targets.set(alias, node);
    this.addedBytes += extent.bytes;
    return { ...extent, aliases: extent.aliases + 1 };
  }
}

function assertUniqueKeys({ items }: YAMLMap): void {
  const seen = new Set<unknown>();
  for (const { key } of items) {
    if (!isScalar(key)) continue;
    if (seen.has(key.value)) throw invalid(startOf(key), "Map keys must be unique");
    seen.add(key.value);
  }
}

/** Each document's value, or what is wrong with it. */
export function parseYaml(
  text: string,
  dialect: YamlDialect = "kubectl",
  mostTokens: number = Limit.tokens,
): YamlDocument[] {
  const lines = new LineCounter();
  const composer = new Composer({ ...DIALECTS[dialect], logLevel: "silent", uniqueKeys: false });
  const lineAt = (offset: number) => lines.linePos(offset).line;
  const refused = (error: unknown, at: number): YamlDocument => {
    const { offset, message } = error instanceof Refusal ? error : invalid(at, messageOf(error));
    return { line: lineAt(offset), problem: message };
  };

  let addedBytes = 0;
  function read(document: Document): YamlDocument {
    const start = document.contents?.range?.[0] ?? 0;
    try {
      assertWellFormed(document);
      const outline = new Outline(document);
      addedBytes += outline.addedBytes;
      if (outline.addedBytes > 0 && addedBytes > Limit.fileBytes)
        throw new Refusal(start, `aliases expand to more than ${Limit.fileBytes / MIB} MiB`);
      const value = document.toJS({ maxAliasCount: -1 }) as unknown;
      return { value, lineOf: (path) => lineAt(outline.offsetOf(path)) };
    } catch (error) {
      return refused(error, start);
    }
  }

  const documents: YamlDocument[] = [];
  // The parser makes an Error of each mistake, and their stacks would take twice as much memory as all the rest.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    // YAML counts a lone carriage return as a line break, and the parser does not.
    for (const document of composer.compose(syntaxOf(text.replaceAll(/\r(?!\n)/g, "\n"), lines, mostTokens)))
      documents.push(read(document));
  } catch (error) {
    documents.push(refused(error, 0));
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
  return documents;
}

/**
 * Parses a settings file, which may be a tenant's. Returns undefined if it is empty. Throws an `InputError` whose
 * message is meant to follow the file's name, as in "clouds.yaml cannot be used: ...".
 */
export function parseYamlDocument(
  text: string,
  dialect: YamlDialect,
  mostTokens: number = Limit.tenantTokens,
): unknown {
  const documents = parseYaml(text, dialect, mostTokens);
  const [document, second] = documents.filter((one) => !("value" in one) || one.value !== null);
  if (document && "problem" in document) throw new InputError(`line ${document.line}: ${document.problem}`);
  if (second) throw new InputError("it holds more than one YAML document");
  return document?.value;
}
