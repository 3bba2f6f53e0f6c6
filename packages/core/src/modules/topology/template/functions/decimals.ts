import { Fault } from "../errors.ts";
import { shortest } from "../floats.ts";
import type { Budget } from "../limits.ts";
import { asFloat, divisor } from "./numbers.ts";
import { fixed, variadic, type Functions } from "./signature.ts";

/** digits × 10^exponent */
type Decimal = [digits: bigint, exponent: number];
type Operation = (a: Decimal, b: Decimal) => Decimal;

const QUOTIENT_PLACES = 16;

function toDecimal(value: number): Decimal {
  if (!Number.isFinite(value)) throw new Fault("a number is not finite");
  const [digits, exponent] = shortest(Math.abs(value));
  return [BigInt(value < 0 ? `-${digits}` : digits), exponent - digits.length + 1];
}

const shifted = (digits: bigint, places: number): bigint => digits * 10n ** BigInt(Math.max(places, 0));

const add: Operation = ([a, x], [b, y]) => [shifted(a, x - y) + shifted(b, y - x), Math.min(x, y)];
const subtract: Operation = (a, [b, y]) => add(a, [-b, y]);
const multiply: Operation = ([a, x], [b, y]) => [a * b, x + y];
const divide: Operation = ([a, x], [b, y]) => {
  const places = x - y + QUOTIENT_PLACES;
  const doubled = (2n * shifted(a, places)) / divisor(shifted(b, -places));
  // A half rounds away from zero.
  return [doubled / 2n + (doubled % 2n), -QUOTIENT_PLACES];
};

function calculate(operation: Operation, first: number, others: number[], budget: Budget): number {
  let result = toDecimal(first);
  for (const other of others) {
    result = operation(result, toDecimal(other));
    budget.spend(result[0].toString(16).length);
  }
  return Number(`${result[0]}e${result[1]}`);
}

const fold = (operation: Operation) =>
  variadic([asFloat], asFloat, (first, others, budget) => calculate(operation, first, others, budget));

/** Sprig's float arithmetic is decimal: `addf 0.1 0.2` is 0.3. */
export const decimals: Functions = {
  addf: variadic([], asFloat, (values, budget) => calculate(add, 0, values, budget)),
  add1f: fixed([asFloat], (value, budget) => calculate(add, value, [1], budget)),
  subf: fold(subtract),
  mulf: fold(multiply),
  divf: fold(divide),
};
