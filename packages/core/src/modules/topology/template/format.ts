import { bufferOf, hex, runesOf, toBytes, toText } from "./bytes.ts";
import { Fault } from "./errors.ts";
import { formatFloat } from "./floats.ts";
import { checkBytes } from "./limits.ts";
import { Version } from "./semver.ts";
import { Complex, integerOf, isDict, isList, isNil, sortedEntries, typeOf, type Value } from "./values.ts";

/** One `%...` of a format string. */
export interface Directive {
  verb: string;
  flags: string;
  width?: number;
  precision?: number;
}

const PLAIN: Directive = { verb: "v", flags: "" };
const RADIXES: Record<string, number> = { v: 10, d: 10, b: 2, o: 8, O: 8, x: 16, X: 16 };
const RADIX_PREFIXES: Record<string, string> = { b: "0b", o: "0", x: "0x" };
const NOT_PRINTABLE = /[^\p{L}\p{M}\p{N}\p{P}\p{S} ]|["'\\]/gu;

/** Go's `%v`. */
export const show = (value: Value): string => (typeof value === "string" ? value : format(value, PLAIN));

/** What an action prints. */
export const showResult = (value: Value): string => (isNil(value) ? "<no value>" : show(value));

/** Joins the parts as they are made, to stop at the limit before all of them are in memory. */
export function joinWithin<T>(items: readonly T[], separator: string, toPart: (item: T) => string): string {
  let joined = "";
  for (const [index, item] of items.entries()) {
    joined += (index > 0 ? separator : "") + toPart(item);
    checkBytes(joined.length);
  }
  return joined;
}

/** Go's strconv.Quote. */
export function quote(bytes: string, mark = '"', asciiOnly = false): string {
  const escaped = toText(bytes).replace(asciiOnly ? /[^ -~]|["'\\]/gu : NOT_PRINTABLE, (character) => {
    if (character === mark || character === "\\") return `\\${character}`;
    if (character === '"' || character === "'") return character;
    const code = character.codePointAt(0) ?? 0;
    if (code >= 7 && code <= 13) return `\\${"abtnvfr".charAt(code - 7)}`;
    if (code < 0x80) return `\\x${hex(code, 2)}`;
    return code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
  });
  return mark + toBytes(escaped) + mark;
}

export function format(value: Value, directive: Directive): string {
  const { verb, flags } = directive;
  if (verb === "T") return pad(typeOf(value), directive);
  if (isNil(value)) return verb === "v" ? pad("<nil>", directive) : `%!${verb}(<nil>)`;
  if (isList(value) || isDict(value)) {
    const asSource = verb === "v" && flags.includes("#");
    const separator = asSource ? ", " : " ";
    const nil = asSource ? "interface {}(nil)" : "<nil>";
    const item = (child: Value) => (isNil(child) ? nil : format(child, directive));
    const items = isList(value)
      ? joinWithin(value, separator, item)
      : joinWithin(sortedEntries(value), separator, ([key, child]) => `${item(key)}:${item(child)}`);
    if (asSource) return typeOf(value) + (value.isNil ? "(nil)" : `{${items}}`);
    return `${isList(value) ? "" : "map"}[${items}]`;
  }
  return formatScalar(value, directive) ?? `%!${verb}(${typeOf(value)}=${format(value, { ...directive, verb: "v" })})`;
}

/** Undefined where the verb does not apply to the type. */
function formatScalar(value: Value, directive: Directive): string | undefined {
  if (typeof value === "string" || value instanceof Version) return formatString(String(value), directive);
  if (typeof value === "boolean") return "vt".includes(directive.verb) ? pad(String(value), directive) : undefined;
  if (typeof value === "number") return formatNumber(value, directive);
  if (value instanceof Complex) {
    const real = formatNumber(value.real, directive);
    const imaginary = formatNumber(value.imaginary, directive, "+");
    return real && `(${real}${imaginary}i)`;
  }
  return formatInteger(integerOf(value) ?? 0n, directive);
}

function formatString(bytes: string, directive: Directive): string | undefined {
  const { verb, flags, precision } = directive;
  if (verb === "x" || verb === "X") {
    const prefix = flags.includes("#") && bytes !== "" ? "0x" : "";
    const pairs = Array.from(bufferOf(bytes.slice(0, precision)), (byte) => hex(byte, 2));
    const digits = prefix + pairs.join(flags.includes(" ") ? ` ${prefix}` : "");
    return pad(verb === "X" ? digits.toUpperCase() : digits, directive);
  }
  const cut = precision === undefined ? bytes : runesOf(bytes).slice(0, precision).join("");
  if (verb === "q" && flags.includes("#") && !/`|[^\t -~\u0080-\u00ff]/.test(cut)) return pad(`\`${cut}\``, directive);
  if (verb === "q") return pad(quote(cut, '"', flags.includes("+")), directive);
  if (verb === "v" && flags.includes("#")) return pad(quote(cut), directive);
  return verb === "v" || verb === "s" ? pad(cut, directive) : undefined;
}

function formatInteger(value: bigint, directive: Directive): string | undefined {
  const { verb, flags, precision, width = 0 } = directive;
  const spaced = { ...directive, flags: flags.replaceAll("0", "") };
  if (verb === "U") return pad(`U+${BigInt.asUintN(64, value).toString(16).toUpperCase().padStart(4, "0")}`, spaced);
  if (verb === "c" || verb === "q") {
    const rune = toBytes(String.fromCodePoint(value < 0n || value > 0x10ffffn ? 0xfffd : Number(value)));
    return pad(verb === "c" ? rune : quote(rune, "'", flags.includes("+")), directive);
  }
  if (!RADIXES[verb]) return undefined;
  if (precision === 0 && value === 0n) return pad("", spaced);
  const sign = value < 0n ? "-" : positiveSign(directive);
  const length = precision ?? (padsWithZeros(flags) ? width - sign.length : 0);
  const digits = (value < 0n ? -value : value).toString(RADIXES[verb]).padStart(length, "0");
  const wanted = verb === "O" ? "0o" : flags.includes("#") ? (RADIX_PREFIXES[verb.toLowerCase()] ?? "") : "";
  const text = sign + (wanted === "0" && digits.startsWith("0") ? "" : wanted) + digits;
  return pad(verb === "X" ? text.toUpperCase() : text, spaced);
}

function formatNumber(value: number, directive: Directive, plus = positiveSign(directive)): string | undefined {
  const { verb, flags, precision, width = 0 } = directive;
  if ("bxX".includes(verb)) throw new Fault(`%${verb} of a float64 is not supported: convert it with int first`);
  if (!"veEfFgG".includes(verb)) return undefined;
  const sign = value < 0 || Object.is(value, -0) ? "-" : plus;
  if (!Number.isFinite(value)) {
    const text = Number.isNaN(value) ? `${sign}NaN` : `${sign || "+"}Inf`;
    return pad(text, { ...directive, flags: flags.replaceAll("0", "") });
  }
  const digits = formatFloat(Math.abs(value), verb === "v" ? "g" : verb.toLowerCase(), precision);
  const text = sign + digits.padStart(padsWithZeros(flags) ? width - sign.length : 0, "0");
  return pad("EG".includes(verb) ? text.toUpperCase() : text, directive);
}

function positiveSign({ flags }: Directive): string {
  if (flags.includes("+")) return "+";
  return flags.includes(" ") ? " " : "";
}

const padsWithZeros = (flags: string): boolean => flags.includes("0") && !flags.includes("-");

function pad(bytes: string, { flags, width }: Directive): string {
  if (!width) return bytes;
  const padding = (padsWithZeros(flags) ? "0" : " ").repeat(Math.max(width - runesOf(bytes).length, 0));
  return flags.includes("-") ? bytes + padding : padding + bytes;
}
