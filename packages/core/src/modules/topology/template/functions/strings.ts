import { runesOf, toBytes, toText } from "../bytes.ts";
import { Fault } from "../errors.ts";
import { joinWithin, show } from "../format.ts";
import { checkBytes, checkItems, type Budget } from "../limits.ts";
import { isList, isNil, listOf, type Dict, type Value } from "../values.ts";
import { characters, deep, fixed, int, string, type Functions } from "./signature.ts";

/** A search can compare the whole needle at every position. */
function paySearch(bytes: string, needle: string, budget: Budget): void {
  budget.spend((bytes.length * needle.length) / 1024);
}

function split(separator: string, bytes: string, budget: Budget): string[] {
  paySearch(bytes, separator, budget);
  const parts = separator === "" ? runesOf(bytes) : bytes.split(separator);
  budget.spendOnItems(parts.length);
  return parts;
}

function numbered(parts: string[], budget: Budget): Dict {
  checkItems(parts.length);
  budget.spend(parts.length);
  const dict = new Map<string, Value>(parts.map((part, index) => [`_${index}`, part]));
  return Object.assign(dict, { goType: "map[string]string" as const });
}

const join = (parts: string[], separator: string): string => joinWithin(parts, separator, (part) => part);

function repeat(count: number, bytes: string): string {
  if (count < 0) throw new Fault("the count is negative");
  checkBytes(count * bytes.length);
  return bytes.repeat(count);
}

function indent(count: number, bytes: string): string {
  const margin = repeat(count, " ");
  return margin + join(bytes.split("\n"), `\n${margin}`);
}

function trim(bytes: string, isTrimmed: (character: string) => boolean): string {
  const text = Array.from(toText(bytes));
  const isKept = (character: string) => !isTrimmed(character);
  return toBytes(text.slice(text.findIndex(isKept), text.findLastIndex(isKept) + 1).join(""));
}

const trimAll = fixed([characters, characters], (cutset, bytes) => {
  const cut = new Set(toText(cutset));
  return trim(bytes, (character) => cut.has(character));
});

function abbreviate(bytes: string, from: number, width: number): string {
  if (width < 4 || bytes.length <= width) return bytes;
  const kept = width - 3;
  const start = Math.min(from, bytes.length - kept);
  if (start <= 4) return `${bytes.slice(0, kept)}...`;
  return `...${abbreviate(bytes.slice(start), 0, kept)}`;
}

function wrap(bytes: string, columns: number, lineBreak: string, cutsWords: boolean): string {
  const width = Math.max(columns, 1);
  const lines: string[] = [];
  let start = 0;
  while (bytes.length - start > width) {
    const space = bytes[start] === " " ? 0 : bytes.slice(start, start + width + 1).lastIndexOf(" ");
    const end = space >= 0 ? start + space : cutsWords ? start + width : bytes.indexOf(" ", start);
    if (end < 0) break;
    if (end > start) lines.push(bytes.slice(start, end));
    start = bytes[end] === " " ? end + 1 : end;
  }
  return join([...lines, bytes.slice(start)], lineBreak || "\n");
}

const toStrings = (value: Value): string[] =>
  (isList(value) ? value : [value]).filter((item) => !isNil(item)).map(show);

export const strings: Functions = {
  trim: fixed([characters], (bytes) => trim(bytes, (character) => /\p{White_Space}/u.test(character))),
  trimAll,
  trimall: trimAll,
  trimPrefix: fixed([string, string], (prefix, bytes) =>
    bytes.startsWith(prefix) ? bytes.slice(prefix.length) : bytes,
  ),
  trimSuffix: fixed([string, string], (suffix, bytes) =>
    bytes.endsWith(suffix) ? bytes.slice(0, bytes.length - suffix.length) : bytes,
  ),
  nospace: fixed([characters], (bytes) => toBytes(toText(bytes).replace(/\p{White_Space}/gu, ""))),
  contains: fixed([string, string], (needle, bytes, budget) => {
    paySearch(bytes, needle, budget);
    return bytes.includes(needle);
  }),
  hasPrefix: fixed([string, string], (prefix, bytes) => bytes.startsWith(prefix)),
  hasSuffix: fixed([string, string], (suffix, bytes) => bytes.endsWith(suffix)),
  repeat: fixed([int, string], repeat),
  indent: fixed([int, characters], indent),
  nindent: fixed([int, characters], (count, bytes) => `\n${indent(count, bytes)}`),
  replace: fixed([string, string, string], (old, replacement, bytes, budget) => {
    const parts = split(old, bytes, budget);
    return join(old === "" ? ["", ...parts, ""] : parts, replacement);
  }),
  substr: fixed([int, int, string], (start, end, bytes) => {
    const last = start >= 0 && (end < 0 || end > bytes.length) ? bytes.length : end;
    if (Math.max(start, 0) > last || last > bytes.length) throw new Fault("the bounds are out of range");
    return bytes.slice(Math.max(start, 0), last);
  }),
  trunc: fixed([int, string], (length, bytes) => (length < 0 ? bytes.slice(length) : bytes.slice(0, length))),
  abbrev: fixed([int, string], (width, bytes) => abbreviate(bytes, 0, width)),
  abbrevboth: fixed([int, int, string], (from, width, bytes) =>
    from > 0 && width < 7 ? bytes : abbreviate(bytes, from, width),
  ),
  initials: fixed([characters], (bytes) =>
    toBytes(
      toText(bytes)
        .match(/(?<!\P{White_Space})\P{White_Space}/gu)
        ?.join("") ?? "",
    ),
  ),
  wrap: fixed([int, characters], (width, bytes) => wrap(bytes, width, "\n", false)),
  wrapWith: fixed([int, string, characters], (width, lineBreak, bytes) => wrap(bytes, width, lineBreak, true)),
  plural: fixed([string, string, int], (one, many, count) => (count === 1 ? one : many)),
  join: fixed([string, deep], (separator, value) => join(toStrings(value), separator)),
  splitList: fixed([string, string], (separator, bytes, budget) => listOf("[]string", split(separator, bytes, budget))),
  split: fixed([string, string], (separator, bytes, budget) => numbered(split(separator, bytes, budget), budget)),
  splitn: fixed([string, int, string], (separator, count, bytes, budget) => {
    const parts = count === 0 ? [] : split(separator, bytes, budget);
    if (count > 0 && parts.length > count) parts.push(parts.splice(count - 1).join(separator));
    return numbered(parts, budget);
  }),
  toStrings: fixed([deep], (value) => listOf("[]string", toStrings(value))),
  sortAlpha: fixed([deep], (value) => listOf("[]string", isList(value) ? toStrings(value).sort() : [show(value)])),
};
