import { errorAt } from "./errors.ts";

export interface Token {
  kind: "text" | "open" | "close" | "end" | (typeof ACTION_TOKENS)[number][0];
  text: string;
  line: number;
  /** Whether white space comes before it: `$a .b` is two operands, and `$a.b` is one. */
  spaced: boolean;
}

const SPACE = " \t\r\n";
const NAME = String.raw`[\p{L}\p{Nd}_]`;
const NAME_END = String.raw`(?=[ \t\r\n.,|:()]|\}\}|$)`;
const NUMBER = String.raw`(?:\d|\.\d)(?:[eEpP][+-]|[\w.])*`;
const ACTION_TOKENS = [
  ["number", new RegExp(`[+-]?${NUMBER}(?:[+-]${NUMBER})?`, "y")],
  ["field", new RegExp(String.raw`\.${NAME}+${NAME_END}`, "uy")],
  ["dot", new RegExp(String.raw`\.${NAME_END}`, "uy")],
  ["variable", new RegExp(String.raw`\$${NAME}*${NAME_END}`, "uy")],
  ["word", new RegExp(`${NAME}+${NAME_END}`, "uy")],
  ["string", /"(?:[^"\\\n]|\\[^\n])*"|`[^`]*`/y],
  ["rune", /'(?:[^'\\\n]|\\[^\n])*'/y],
  ["symbol", /:=|[=|(),]/y],
] as const;
const OPEN = /\{\{(?:-[ \t\r\n])?/y;
const CLOSE = /[ \t\r\n]-\}\}[ \t\r\n]*|\}\}/y;
const COMMENT = /\/\*[^]*?\*\//y;

/** Splits a template into tokens, without its comments and the white space that trim markers remove. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let [position, line] = [0, 1];

  const advance = (text: string): void => {
    position += text.length;
    for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) line++;
  };
  const peek = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = position;
    return pattern.exec(source)?.[0];
  };
  const skip = (pattern: RegExp): boolean => {
    const text = peek(pattern);
    if (text) advance(text);
    return text !== undefined;
  };

  function readText(): void {
    const open = source.indexOf("{{", position);
    const text = source.slice(position, open < 0 ? undefined : open);
    const start = line;
    advance(text);
    let end = text.length;
    if (peek(OPEN)?.includes("-")) while (end > 0 && SPACE.includes(text.charAt(end - 1))) end--;
    if (end > 0) tokens.push({ kind: "text", text: text.slice(0, end), line: start, spaced: false });
  }

  function readAction(start: number): void {
    tokens.push({ kind: "open", text: "{{", line: start, spaced: false });
    let spaced = false;
    while (!peek(CLOSE)) {
      if (position >= source.length) throw errorAt(start, "an action has no closing }}");
      const isSpace = skip(/[ \t\r\n]/y);
      if (!isSpace) readToken(spaced);
      spaced = isSpace;
    }
    tokens.push({ kind: "close", text: "}}", line, spaced });
    skip(CLOSE);
  }

  function readToken(spaced: boolean): void {
    for (const [kind, pattern] of ACTION_TOKENS) {
      const text = peek(pattern);
      if (text === undefined) continue;
      tokens.push({ kind, text, line, spaced });
      return advance(text);
    }
    if (peek(/["'`]/y)) throw errorAt(line, "a quoted string is not closed");
    const name = peek(new RegExp(`[.$]?${NAME}*`, "uy")) ?? "";
    const code = source.codePointAt(position + name.length) ?? 0;
    const point = code.toString(16).toUpperCase().padStart(4, "0");
    throw errorAt(line, `unexpected character "${String.fromCodePoint(code)}" (U+${point})${name && ` after ${name}`}`);
  }

  for (readText(); position < source.length; readText()) {
    const start = line;
    skip(OPEN);
    if (!source.startsWith("/*", position)) readAction(start);
    else if (!skip(COMMENT) || !skip(CLOSE)) throw errorAt(start, "a comment must end with */}} or */ -}}");
  }
  tokens.push({ kind: "end", text: "end of the template", line, spaced: false });
  return tokens;
}
