import { hex, toBytes, toText } from "../bytes.ts";
import { joinWithin, quote, show, showResult } from "../format.ts";
import { printf } from "../printf.ts";
import { isNil, type Value } from "../values.ts";
import { deep, fixed, string, variadic, type Functions, type TemplateFunction } from "./signature.ts";

const ENTITIES: Record<string, string> = {
  '"': "&#34;",
  "'": "&#39;",
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  "\0": toBytes("\ufffd"),
};

/** Go's fmt.Sprint, which puts a space between two values if neither is a string. */
function print(values: Value[]): string {
  const spaceBefore = (at: number) => at > 0 && typeof values[at] !== "string" && typeof values[at - 1] !== "string";
  return joinWithin([...values.keys()], "", (at) => (spaceBefore(at) ? " " : "") + show(values[at]));
}

const escaper = (escape: (bytes: string) => string): TemplateFunction =>
  variadic([], deep, (values, budget) => {
    const bytes = print(values.map((value) => value ?? showResult(value)));
    budget.spendOnItems(bytes.length);
    return escape(bytes);
  });

const words = (toWord: (bytes: string) => string): TemplateFunction =>
  variadic([], deep, (values) =>
    joinWithin(
      values.filter((value) => !isNil(value)),
      " ",
      (value) => toWord(show(value)),
    ),
  );

const upperHex = (character: string, digits: number): string =>
  hex(character.codePointAt(0) ?? 0, digits).toUpperCase();

export const printing: Functions = {
  print: variadic([], deep, print),
  println: variadic([], deep, (values) => `${joinWithin(values, " ", show)}\n`),
  printf: variadic([string], deep, printf),
  html: escaper((bytes) => bytes.replace(/["'&<>]|\p{Cc}/gu, (character) => ENTITIES[character] ?? character)),
  js: escaper((bytes) =>
    toBytes(
      toText(bytes)
        .replace(/["'\\]/g, "\\$&")
        .replace(/[<>&=]|[^\p{L}\p{M}\p{N}\p{P}\p{S} \x7f]/gu, (character) => `\\u${upperHex(character, 4)}`),
    ),
  ),
  urlquery: escaper((bytes) => bytes.replace(/[^\w.~-]/g, (byte) => (byte === " " ? "+" : `%${upperHex(byte, 2)}`))),
  toString: fixed([deep], show),
  cat: words((bytes) => bytes),
  quote: words((bytes) => quote(bytes)),
  squote: words((bytes) => `'${bytes}'`),
};
