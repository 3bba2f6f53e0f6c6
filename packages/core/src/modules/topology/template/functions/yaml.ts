import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  Pair,
  Parser,
  parseDocument,
  Scalar,
  stringify,
  YAMLMap,
  type Document,
  type Tags,
} from "yaml";
import { toBytes, toText } from "../bytes.ts";
import { Fault } from "../errors.ts";
import { checkBytes, checkValueDepth, type Budget } from "../limits.ts";
import { Version } from "../semver.ts";
import { fromJson, integerOf, isDict, isList, isNil, type Dict, type Value } from "../values.ts";
import { hasJsonForm } from "./json.ts";
import { deep, fixed, string, type Functions } from "./signature.ts";

/** The library takes several times longer for a byte or a node than a step does. */
const STEPS_PER_BYTE = 8;
const STEPS_PER_NODE = 16;

/** Go's YAML sorts runs of digits by value, and letters after everything else. */
function sortKey(key: string): string {
  return key.replace(/(\d+)|\p{L}|[^]/gu, (part, digits?: string) => {
    if (digits) return `1${digits.padStart(20, "0")}`;
    return (/\p{L}/u.test(part) ? "2" : "0") + part;
  });
}

function toNode(value: Value, budget: Budget, depth: number): unknown {
  budget.spend(STEPS_PER_NODE);
  if (isNil(value) || ((isList(value) || isDict(value)) && value.isNil)) return null;
  if (isList(value)) return value.map((item) => toNode(item, budget, depth + 1));
  if (isDict(value)) {
    const map = new YAMLMap();
    map.items = [...value]
      .map(([key, item]) => ({
        order: sortKey(toText(key)),
        pair: new Pair(toNode(key, budget, depth), toNode(item, budget, depth + 1)),
      }))
      .sort((a, b) => (a.order < b.order ? -1 : 1))
      .map(({ pair }) => pair);
    return map;
  }
  if (typeof value !== "string" && !(value instanceof Version)) return integerOf(value) ?? value;
  const text = toText(String(value));
  budget.spendOnItems(text.length + text.split("\n").length * depth);
  const scalar = new Scalar(text);
  // Go uses single quotes where only the syntax needs them, and double quotes for text that reads as another type.
  if (/^[ -~\P{ASCII}]+$/u.test(text) && /^[ !"#%&'*,>@[\]`{|}]|^[-?](?: |$)|^---|^\.\.\.|:(?: |$)| #| $/.test(text)) {
    scalar.type = "QUOTE_SINGLE";
  }
  if (text.includes("\t") && !text.includes("\n")) scalar.type = "QUOTE_DOUBLE";
  return scalar;
}

const writer = (must: boolean) =>
  fixed([deep], (value, budget) => {
    if (!hasJsonForm(value)) {
      if (must) throw new Fault("the value holds a number that JSON cannot");
      return "";
    }
    const node = toNode(value, budget, 0);
    // Go indents the lines of a lone string, so `key: {{ toYaml .text }}` is valid. The library does so in a list.
    const isText = typeof value === "string";
    const text = stringify(isText ? [node] : node, {
      version: "1.1",
      indentSeq: false,
      lineWidth: 0,
      aliasDuplicateObjects: false,
      doubleQuotedMinMultiLineLength: Infinity,
    });
    checkBytes(text.length);
    return toBytes(text.slice(isText ? "- ".length : 0).replace(/\n$/, ""));
  });

/** Go reads YAML 1.1, but leaves dates and times as text. */
const withoutTimes = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === "string" || (tag.format !== "TIME" && !tag.tag.endsWith(":timestamp")));

/** The library's own conversion cannot charge for what aliases and merge keys expand to. */
function fromNode(node: unknown, document: Document, budget: Budget, depth: number): Value {
  checkValueDepth(depth);
  budget.spend(1);
  const child = (item: unknown) => fromNode(item, document, budget, depth + 1);
  if (isAlias(node)) {
    // Resolving an alias searches the document.
    budget.spend(document.range?.[2] ?? 0);
    const target = node.resolve(document);
    if (!target) throw new Fault("an alias has no anchor");
    return child(target);
  }
  if (isSeq(node)) return node.items.map(child);
  if (isMap(node)) {
    const dict: Dict = new Map();
    for (const { key, value } of node.items) {
      const item = child(value);
      if (isScalar(key) && typeof key.value === "symbol") {
        for (const source of isList(item) ? item.toReversed() : [item]) {
          if (isDict(source)) for (const entry of source) dict.set(...entry);
        }
      } else {
        const name = child(key);
        if (typeof name === "object") throw new Fault("a key is not a string, a number or a bool");
        dict.set(String(name), item);
      }
    }
    return dict;
  }
  if (!isScalar(node)) return null;
  const { value, source } = node;
  // The library reads `.` and `e3` as NaN.
  const isPlain = value === null || typeof value === "boolean" || typeof value === "string" || Number.isFinite(value);
  return fromJson(isPlain ? value : source, budget);
}

/** The library builds a document recursively, and a stack overflow inside it can abort the process. */
function checkNesting(text: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    checkValueDepth(parser.stack.length);
  }
}

function read(bytes: string, budget: Budget): Value {
  budget.spend(STEPS_PER_BYTE * bytes.length);
  const text = toText(bytes);
  checkNesting(text);
  const document = parseDocument(text, {
    version: "1.1",
    customTags: withoutTimes,
    uniqueKeys: false,
    prettyErrors: false,
  });
  const failed = document.errors.some(({ code }) => code !== "MULTIPLE_DOCS");
  return failed ? undefined : fromNode(document.contents, document, budget, 0);
}

/** As in Helm, text that cannot be read gives a value that holds the error. */
export const yaml: Functions = {
  toYaml: writer(false),
  mustToYaml: writer(true),
  fromYaml: fixed([string], (bytes, budget) => {
    const value = read(bytes, budget);
    return isDict(value) ? value : new Map(value === null ? [] : [["Error", "the text is not a YAML mapping"]]);
  }),
  fromYamlArray: fixed([string], (bytes, budget) => {
    const value = read(bytes, budget);
    return isList(value) ? value : value === null ? [] : ["the text is not a YAML sequence"];
  }),
};
