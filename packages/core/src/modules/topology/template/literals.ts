import { toBytes, toText } from "./bytes.ts";
import { Fault } from "./errors.ts";
import { Complex } from "./values.ts";

const INTEGER = /^([+-]?)(0x(?:_?[\da-f])+|0b(?:_?[01])+|0o(?:_?[0-7])+|0(?:_?[0-7])*|[1-9](?:_?\d)*)$/i;
const DIGITS = String.raw`\d+(?:_\d+)*`;
const DECIMAL_FLOAT = new RegExp(
  String.raw`^[+-]?(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:e[+-]?${DIGITS})?$`,
  "i",
);
const HEX_FLOAT = /^([+-]?)0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?p([+-]?\d+)$/i;
const ESCAPE = /\\(?:([0-3][0-7]{2})|x([\da-fA-F]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8})|([^]))/g;

export const fitsInt = (value: bigint): boolean => BigInt.asIntN(64, value) === value;

/** An int in any of Go's bases. */
export function parseInteger(text: string): bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text) ?? [];
  if (digits === undefined || digits.length > 200) return undefined;
  const magnitude = BigInt(digits.replaceAll("_", "").replace(/^0(?=\d)/, "0o"));
  const value = sign === "-" ? -magnitude : magnitude;
  return fitsInt(value) ? value : undefined;
}

export function parseFloat64(text: string): number | undefined {
  let value = DECIMAL_FLOAT.test(text) ? Number(text.replaceAll("_", "")) : NaN;
  const [, sign, whole = "", fraction = "", power] = HEX_FLOAT.exec(text) ?? [];
  if (power) value = Number(`${sign}1`) * parseInt(whole + fraction, 16) * 2 ** (Number(power) - 4 * fraction.length);
  return Number.isFinite(value) ? value : undefined;
}

export function parseNumber(text: string): bigint | number | Complex {
  const isFloat = /0x/i.test(text) ? /p/i.test(text) : /[.e]/i.test(text);
  const value = text.endsWith("i") ? parseComplex(text) : isFloat ? parseFloat64(text) : parseInteger(text);
  if (value === undefined) throw new Fault(`the number ${text} is malformed or out of range`);
  return value;
}

function parseComplex(text: string): Complex | undefined {
  const parts = text.slice(0, -1).split(/(?<=[^eEpP])(?=[+-])/);
  const [imaginary, real] = [parts.at(-1) ?? "", parts.at(-2) ?? "0"].map(parseFloat64);
  return real === undefined || imaginary === undefined ? undefined : new Complex(real, imaginary);
}

/** The bytes that a literal in double quotes, single quotes or backticks stands for. */
export function unquote(literal: string): string {
  const body = toBytes(literal.slice(1, -1));
  if (literal.startsWith("`")) return body.replaceAll("\r", "");
  return body.replace(ESCAPE, (escape, octal?: string, byte?: string, short?: string, long?: string, letter = "") => {
    if (octal) return String.fromCharCode(parseInt(octal, 8));
    if (byte) return String.fromCharCode(parseInt(byte, 16));
    const code = parseInt(short ?? long ?? "", 16);
    if (code < 0xd800 || (code > 0xdfff && code <= 0x10ffff)) return toBytes(String.fromCodePoint(code));
    const character = String(letter);
    if (character === "\\" || character === literal[0]) return character;
    if (/[abtnvfr]/.test(character)) return String.fromCharCode(7 + "abtnvfr".indexOf(character));
    throw new Fault(`${escape} is not an escape sequence`);
  });
}

export function parseRune(literal: string): bigint {
  const bytes = unquote(literal);
  const [rune, ...others] = bytes.length === 1 ? bytes : toText(bytes);
  if (rune === undefined || others.length > 0) throw new Fault(`${literal} is not one character: use double quotes`);
  return BigInt(rune.codePointAt(0) ?? 0);
}
