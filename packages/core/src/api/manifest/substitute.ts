// `${VAR}` as clusterctl's templates use it: replaced as text, before the YAML is read.

import { LineCounter } from "yaml";
import { Limit } from "../limits.ts";
import { compareText } from "../meta.ts";
import { type Finding, ManifestError, type Source } from "./documents.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

const HEAD = /\s*(#?)([A-Za-z_]\w*)\s*/y;

/** A shell pattern, in which only `*` and `?` are special. */
function glob(pattern: string): RegExp {
  const escaped = pattern.replaceAll(/[\\^$.+()[\]{}|]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll(/\*+/g, ".*").replaceAll("?", ".")}$`, "s");
}

function trim(value: string, operator: string, pattern: string): string {
  const matcher = glob(pattern);
  const shortestFirst = Array.from({ length: value.length + 1 }, (_, length) => length);
  const lengths = operator.length === 2 ? shortestFirst.toReversed() : shortestFirst;
  if (operator.startsWith("#")) return value.slice(lengths.find((length) => matcher.test(value.slice(0, length))));
  const suffixLength = lengths.find((length) => matcher.test(value.slice(value.length - length))) ?? 0;
  return value.slice(0, value.length - suffixLength);
}

function replace(value: string, operator: string, argument: string): string {
  const [from = "", ...rest] = argument.split("/");
  const to = rest.join("/");
  if (operator === "/#") return value.startsWith(from) ? to + value.slice(from.length) : value;
  if (operator === "/%") return value.endsWith(from) ? value.slice(0, value.length - from.length) + to : value;
  return operator === "//" ? value.split(from).join(to) : value.replace(from, () => to);
}

const substring = (value: string, start: string, length: string) =>
  value.slice(Number(start)).slice(0, length ? Number(length) : undefined);

type Operation = [form: RegExp, apply: (value: string, first: string, second: string) => string];

const WITH_DEFAULT = /^(:=|:-|=)(.*)$/s;

const OPERATIONS: Operation[] = [
  [/^$/, (value) => value],
  [WITH_DEFAULT, (value, _, fallback) => value || fallback],
  [/^(##?|%%?)(.*)$/s, trim],
  [/^(\/[/#%]?)(.+)$/s, replace],
  [/^:(\d+)(?::(\d+))?$/, substring],
  [/^\^\^$/, (value) => value.toUpperCase()],
  [/^,,$/, (value) => value.toLowerCase()],
  [/^\^$/, (value) => value.slice(0, 1).toUpperCase() + value.slice(1)],
  [/^,$/, (value) => value.slice(0, 1).toLowerCase() + value.slice(1)],
];

export interface Variable {
  name: string;
  required: boolean;
  default?: string;
}

function linesOf(text: string): LineCounter {
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lines.addNewLine(index + 1);
  return lines;
}

class Expansion {
  readonly findings: Finding[] = [];
  /** The first use of a variable decides whether it is required. */
  readonly variables = new Map<string, Variable>();
  readonly #env: Environment;
  #source: Source = { name: "", text: "" };
  #at = 0;
  #depth = 0;
  #lines: LineCounter | undefined;

  constructor(env: Environment) {
    this.#env = env;
  }

  of(source: Source): Source {
    this.#source = source;
    this.#at = 0;
    this.#lines = undefined;
    return { ...source, text: this.#text(/\$\$|\$\{/g) };
  }

  /** Expands up to the end of the text, or up to a `}` if `delimiters` matches one. */
  #text(delimiters: RegExp): string {
    const { text } = this.#source;
    let result = "";
    for (;;) {
      delimiters.lastIndex = this.#at;
      const match = delimiters.exec(text);
      result += text.slice(this.#at, match?.index);
      this.#at = match ? delimiters.lastIndex : text.length + 1;
      if (!match || match[0] === "}") return result;
      result += match[0] === "$$" ? "$" : this.#variable(match.index);
    }
  }

  #variable(start: number): string {
    HEAD.lastIndex = this.#at;
    const [head, lengthOf, name] = HEAD.exec(this.#source.text) ?? [];
    if (!head || !name)
      return this.#report(start, '"${" is not followed by a variable; write "$${" for the text itself');
    this.#at += head.length;
    if (++this.#depth > Limit.nesting) {
      this.#report(start, `variables are nested more than ${Limit.nesting} levels deep`);
      throw new ManifestError(this.findings);
    }
    const operation = this.#text(/\$\$|\$\{|\}/g);
    this.#depth--;
    if (this.#at > this.#source.text.length) return this.#report(start, `\${${name} is never closed`);

    const value = this.#env[name];
    const required = !this.variables.has(name) && operation === "";
    if (!this.variables.has(name))
      this.variables.set(name, { name, required, default: WITH_DEFAULT.exec(operation)?.[2] });
    if (value === undefined && required) return this.#report(start, `the variable ${name} is not set`);
    if (lengthOf) return String((value ?? "").length);
    for (const [form, apply] of OPERATIONS) {
      const [matched, operator = "", argument = ""] = form.exec(operation) ?? [];
      if (matched !== undefined) return apply(value ?? "", operator, argument);
    }
    return this.#report(start, `\${${name}...} has a form that is not supported`);
  }

  #report(offset: number, message: string): string {
    const { name: file, text } = this.#source;
    this.#lines ??= linesOf(text);
    this.findings.push({ file, line: this.#lines.linePos(offset).line, message });
    return "";
  }
}

/** Reports all missing variables together. */
export function substitute(sources: readonly Source[], env: Environment): Source[] {
  const expansion = new Expansion(env);
  const expanded = sources.map((source) => expansion.of(source));
  if (expansion.findings.length > 0)
    throw new ManifestError(expansion.findings.toSorted((a, b) => compareText(a.message, b.message)));
  return expanded;
}

/** In order of name. */
export function variablesIn(sources: readonly Source[]): Variable[] {
  const expansion = new Expansion({});
  for (const source of sources) expansion.of(source);
  return [...expansion.variables.values()].toSorted((a, b) => compareText(a.name, b.name));
}
