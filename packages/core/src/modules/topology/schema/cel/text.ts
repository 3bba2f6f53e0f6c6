// CEL's functions for patterns, and those of the strings extension that the library's own would get wrong or not bound.

import { type CelList, celMethod, CelScalar, listType } from "@bufbuild/cel";
import { RE2JS } from "re2js";
import { spend } from "./cost.ts";

const { BOOL, DYN, INT, STRING } = CelScalar;
const LIST = listType(DYN);

/** Kept by text and limited in number, because a rule may build a pattern from the value. */
const patterns = new Map<string, RE2JS>();

export function patternOf(source: string): RE2JS {
  if (!patterns.has(source)) {
    if (patterns.size >= 256) patterns.clear();
    patterns.set(source, RE2JS.compile(source));
  }
  return patterns.get(source)!;
}

function patternFor(text: string, source: string) {
  const pattern = patternOf(source);
  spend(pattern.programSize() * (1 + text.length / 40));
  return pattern;
}

function findAll(this: string, source: string, most = -1n) {
  const pattern = patternFor(this, source);
  const matcher = pattern.matcher(this);
  const found: string[] = [];
  while ((most < 0 || found.length < most) && matcher.find()) {
    // Each search may read the rest of the text.
    spend(1 + (pattern.programSize() * (this.length - matcher.end())) / 400);
    found.push(matcher.group() ?? "");
  }
  return found;
}

/** The last part holds the rest of the text. */
function split(this: string, separator: string, most = -1n) {
  const parts = separator ? this.split(separator) : Array.from(this);
  spend(parts.length);
  if (most < 0 || parts.length <= most) return parts;
  const last = Number(most) - 1;
  return last < 0 ? [] : [...parts.slice(0, last), parts.slice(last).join(separator)];
}

function replace(this: string, from: string, to: string, most = -1n) {
  let replaced = 0;
  return this.replaceAll(from, () => {
    spend(1 + to.length / 10);
    return most < 0 || replaced++ < most ? to : from;
  });
}

function join(this: CelList, separator = "") {
  spend((this.size * separator.length) / 10);
  const items = [...this];
  if (!items.every((item) => typeof item === "string")) throw new Error("join needs a list of strings");
  return items.join(separator);
}

export const textFunctions = [
  celMethod("matches", STRING, [STRING], BOOL, function (source) {
    return patternFor(this, source).test(this);
  }),
  celMethod("find", STRING, [STRING], STRING, function (source) {
    return findAll.call(this, source, 1n)[0] ?? "";
  }),
  celMethod("findAll", STRING, [STRING], LIST, findAll),
  celMethod("findAll", STRING, [STRING, INT], LIST, findAll),
  celMethod("split", STRING, [STRING], LIST, split),
  celMethod("split", STRING, [STRING, INT], LIST, split),
  celMethod("replace", STRING, [STRING, STRING], STRING, replace),
  celMethod("replace", STRING, [STRING, STRING, INT], STRING, replace),
  celMethod("join", LIST, [STRING], STRING, join),
];
