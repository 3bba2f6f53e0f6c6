import { RE2JS, RE2JSException, type Matcher } from "re2js";
import { bufferOf, toText } from "../bytes.ts";
import { Fault } from "../errors.ts";
import { checkBytes, LIMITS, type Budget } from "../limits.ts";
import { listOf, nilList, type Value } from "../values.ts";
import { characters, fixed, int, string, withMustForms, type Functions } from "./signature.ts";

/** Undefined for an invalid expression. RE2's message is dropped, since it quotes what may be a variable's value. */
function compile(value: Value, budget: Budget): RE2JS | undefined {
  const source = string(value, budget);
  checkBytes(source.length, "a regular expression", LIMITS.patternBytes);
  // A Unicode class or case folding is short to write and slow to compile.
  budget.spend(source.length * (/\\p|\(\?[a-z]*i/i.test(source) ? 500 : 10));
  try {
    const compiled = RE2JS.compile(toText(source));
    budget.spend(5 * compiled.programSize());
    return compiled;
  } catch (error) {
    if (error instanceof RE2JSException) return undefined;
    throw error;
  }
}

function pattern(value: Value, budget: Budget): RE2JS {
  const compiled = compile(value, budget);
  if (!compiled) throw new Fault("invalid regular expression");
  return compiled;
}

/** Yields the matcher at each match. As in Go, an empty match straight after another match does not count. */
function* matches(expression: RE2JS, bytes: string, budget: Budget): Generator<Matcher, void> {
  const matcher = expression.matcher(bufferOf(bytes));
  let [from, previousEnd] = [0, -1];
  while (from <= bytes.length) {
    // Any one search may read all of the rest.
    budget.spend(1 + ((bytes.length - from) * expression.programSize()) / 32);
    if (!matcher.find(from)) return;
    if (matcher.end() > previousEnd) yield matcher;
    from = previousEnd = matcher.end();
    if (matcher.start() < from) continue;
    do from++;
    while ((bytes.charCodeAt(from) & 0xc0) === 0x80);
  }
}

function first(expression: RE2JS, bytes: string, budget: Budget): string | undefined {
  const { value } = matches(expression, bytes, budget).next();
  return value ? bytes.slice(value.start(), value.end()) : undefined;
}

function replaceAll(expression: RE2JS, bytes: string, budget: Budget, replacement: (match: Matcher) => string): string {
  let [result, end] = ["", 0];
  for (const match of matches(expression, bytes, budget)) {
    result += bytes.slice(end, match.start()) + replacement(match);
    checkBytes(result.length);
    end = match.end();
  }
  return result + bytes.slice(end);
}

/** Fills in `$1`, `${1}`, `$name` and `$$`. A group that does not exist is empty. */
function expand(template: string, match: Matcher, bytes: string): string {
  const names = match.pattern().namedGroups();
  let length = 0;
  return template.replace(/\$(?:\$|(\w+)|\{(\w+)\})/g, (_, bare?: string, braced?: string) => {
    const name = bare ?? braced;
    if (name === undefined) return "$";
    const group = /^(0|[1-9]\d*)$/.test(name) ? Number(name) : Object.hasOwn(names, name) ? names[name] : undefined;
    if (group === undefined || group > match.groupCount() || match.start(group) < 0) return "";
    checkBytes((length += match.end(group) - match.start(group)));
    return bytes.slice(match.start(group), match.end(group));
  });
}

export const regex: Functions = {
  regexMatch: fixed(
    [compile, string],
    (expression, bytes, budget) => expression !== undefined && first(expression, bytes, budget) !== undefined,
  ),
  mustRegexMatch: fixed(
    [pattern, string],
    (expression, bytes, budget) => first(expression, bytes, budget) !== undefined,
  ),
  regexQuoteMeta: fixed([characters], (bytes) => bytes.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&")),
  ...withMustForms({
    regexFind: fixed([pattern, string], (expression, bytes, budget) => first(expression, bytes, budget) ?? ""),
    regexFindAll: fixed([pattern, string, int], (expression, bytes, count, budget) => {
      const found: string[] = [];
      for (const match of matches(expression, bytes, budget)) {
        if (found.length === count) break;
        found.push(bytes.slice(match.start(), match.end()));
      }
      return found.length > 0 ? listOf("[]string", found) : nilList("[]string");
    }),
    regexReplaceAll: fixed([pattern, string, string], (expression, bytes, template, budget) =>
      replaceAll(expression, bytes, budget, (match) => {
        budget.spendOnItems(template.length);
        return expand(template, match, bytes);
      }),
    ),
    regexReplaceAllLiteral: fixed([pattern, string, string], (expression, bytes, literal, budget) =>
      replaceAll(expression, bytes, budget, () => literal),
    ),
    regexSplit: fixed([pattern, string, int], (expression, bytes, count, budget) => {
      if (count === 0) return nilList("[]string");
      if (bytes === "" && expression.pattern() !== "") return listOf("[]string", [""]);
      const parts: string[] = [];
      let [start, end] = [0, 0];
      for (const match of matches(expression, bytes, budget)) {
        if (parts.length === count - 1) break;
        if (match.end() > 0) parts.push(bytes.slice(end, match.start()));
        [start, end] = [match.start(), match.end()];
      }
      return listOf("[]string", start === bytes.length ? parts : [...parts, bytes.slice(end)]);
    }),
  }),
};
