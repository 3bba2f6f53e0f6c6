import { toBytes, toText } from "../bytes.ts";
import { characters, fixed, type Functions, type TemplateFunction } from "./signature.ts";

const WORD = /[-_\s]+|\p{P}+|\p{Lu}?[\p{Ll}\p{Lm}\p{Lt}]+|(?:\p{Lu}(?!\p{Ll}))+|\p{N}+|[^\p{P}\s\p{Lu}\p{Ll}\p{N}]+/gu;

const onText = (change: (text: string) => string): TemplateFunction =>
  fixed([characters], (bytes) => toBytes(change(toText(bytes))));

/** Go maps one character to one, so ß has no upper case. */
const oneForOne = (letter: string, changed: string): string => (changed.length === letter.length ? changed : letter);
const upper = (text: string): string => text.replace(/\p{CWU}/gu, (letter) => oneForOne(letter, letter.toUpperCase()));
const lower = (text: string): string =>
  text.replace(/\p{CWL}/gu, (letter) => letter.toLowerCase().slice(0, letter.length));

/** A number stays with the word before it, as in `http2`, unless lower-case letters follow, as in `http_2xx`. */
function delimit(text: string, delimiter: string): string {
  const words = text.match(WORD) ?? [];
  const is = (pattern: RegExp, at: number) => pattern.test(words[at] ?? "");
  const [NUMBER, LOWER, MARK] = [/^\p{N}/u, /^\p{Ll}/u, /^[\p{P}\s]/u];
  let afterNumber = false;
  const parts = words.map((word, at) => {
    const continues: boolean = afterNumber && (is(NUMBER, at) || is(LOWER, at));
    const isSuffix = is(NUMBER, at) && !is(LOWER, at + 1);
    afterNumber = continues || is(NUMBER, at);
    if (is(/^[-_\s]/, at)) return delimiter.repeat(word.length);
    const joins = at === 0 || continues || isSuffix || is(MARK, at) || is(MARK, at - 1);
    return (joins ? "" : delimiter) + lower(word);
  });
  return parts.join("");
}

function pascalCase(text: string): string {
  return text.replace(/([-_\s]*)([^-_\s]*)/gu, (whole, gap: string, word: string, at: number) => {
    if (word === "") return whole;
    const capitalized = word.replace(/^(.)(\p{Lu}*)/u, (start, first: string, capitals: string) =>
      /\p{Lu}/u.test(first) ? first + lower(capitals) : upper(start),
    );
    return (at === 0 ? gap : gap.slice(0, -1)) + capitalized;
  });
}

export const casing: Functions = {
  upper: onText(upper),
  lower: onText(lower),
  title: onText((text) => text.replace(/(?<=^|\s|[^\w\P{ASCII}])\p{Ll}/gu, upper)),
  untitle: onText((text) => text.replace(/(?<!\S)\S/gu, lower)),
  swapcase: onText((text) =>
    text.replace(/\p{L}/gu, (letter) => (/\p{Ll}/u.test(letter) ? upper(letter) : lower(letter))),
  ),
  snakecase: onText((text) => delimit(text, "_")),
  kebabcase: onText((text) => delimit(text, "-")),
  camelcase: onText(pascalCase),
};
