import { Fault } from "../errors.ts";
import { show } from "../format.ts";
import { fitsInt, parseFloat64, parseInteger } from "../literals.ts";
import { integerOf, SizedInt, type Value } from "../values.ts";
import { characters, deep, fixed, float, int, string, variadic, type Functions, type Parameter } from "./signature.ts";

const MIN_INT = -(2n ** 63n);

/** Sprig's conversions never fail: what is not a number is 0. */
export function toInteger(value: Value): bigint {
  if (typeof value === "string") return parseInteger(value.replace(/\.\d*$/, "")) ?? 0n;
  if (typeof value === "boolean") return BigInt(value);
  if (typeof value !== "number") return BigInt.asIntN(64, integerOf(value) ?? 0n);
  // Go leaves the result of an overflow to the processor. This is amd64's.
  return Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : MIN_INT;
}

function toFloat(value: Value): number {
  if (typeof value === "number" || typeof value === "boolean") return Number(value);
  if (typeof value !== "string") return Number(integerOf(value) ?? 0n);
  if (/^[+-]?inf(inity)?$/i.test(value)) return value.startsWith("-") ? -Infinity : Infinity;
  return /^nan$/i.test(value) ? NaN : (parseFloat64(value) ?? 0);
}

const asInteger: Parameter<bigint> = (value, budget) =>
  toInteger(typeof value === "string" ? characters(value, budget, false) : value);
export const asFloat: Parameter<number> = (value, budget) =>
  toFloat(typeof value === "string" ? characters(value, budget, false) : value);

const int64 = (value: bigint): SizedInt => new SizedInt("int64", BigInt.asIntN(64, value));

export function divisor(value: bigint): bigint {
  if (value === 0n) throw new Fault("division by zero");
  return value;
}

const fold = (combine: (a: bigint, b: bigint) => bigint) =>
  variadic([asInteger], asInteger, (first, others) => int64(others.reduce(combine, first)));

const max = fold((a, b) => (a > b ? a : b));

export const numbers: Functions = {
  int: fixed([asInteger], (value) => value),
  int64: fixed([asInteger], int64),
  float64: fixed([asFloat], (value) => value),
  atoi: fixed([string], (text) => {
    if (!/^[+-]?\d+$/.test(text)) return 0n;
    const value = Math.abs(Number(text)) < 2 ** 64 ? BigInt(text) : undefined;
    if (value !== undefined && fitsInt(value)) return value;
    return text.startsWith("-") ? MIN_INT : -MIN_INT - 1n;
  }),
  toDecimal: fixed([deep], (value) => {
    const text = show(value);
    return int64(/^[+-]?[0-7]+$/.test(text) ? (parseInteger(text.replace(/\d/, "0o$&")) ?? 0n) : 0n);
  }),
  add: variadic([], asInteger, (values) => int64(values.reduce((a, b) => a + b, 0n))),
  add1: fixed([asInteger], (value) => int64(value + 1n)),
  sub: fixed([asInteger, asInteger], (a, b) => int64(a - b)),
  mul: fold((a, b) => BigInt.asIntN(64, a * b)),
  div: fixed([asInteger, asInteger], (a, b) => int64(a / divisor(b))),
  mod: fixed([asInteger, asInteger], (a, b) => int64(a % divisor(b))),
  max,
  biggest: max,
  min: fold((a, b) => (a < b ? a : b)),
  maxf: variadic([asFloat], asFloat, (first, others) => others.reduce((a, b) => Math.max(a, b), first)),
  minf: variadic([asFloat], asFloat, (first, others) => others.reduce((a, b) => Math.min(a, b), first)),
  floor: fixed([asFloat], Math.floor),
  ceil: fixed([asFloat], Math.ceil),
  round: variadic([asFloat, int], float, (value, places, [threshold = 0.5]) => {
    const scale = Number(`1e${places}`);
    const scaled = value * scale;
    return (scaled % 1 >= threshold ? Math.ceil(scaled) : Math.floor(scaled)) / scale;
  }),
};
