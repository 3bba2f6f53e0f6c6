// Kubernetes' CEL functions for quantities. The library has no custom types, so a quantity is a map with one key.

import { celFunc, type CelMap, celMethod, CelScalar, mapType } from "@bufbuild/cel";

const { BOOL, DOUBLE, DYN, INT, STRING } = CelScalar;
const QUANTITY = mapType(STRING, DYN);
const ONE = 1_000_000_000n;

const SYNTAX = /^([+-]?)(?=\.?\d)(\d{0,64})(?:\.(\d{0,64}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?$/;

/** In billionths, rounded away from zero as Kubernetes does. */
function parse(text: string): bigint {
  const match = SYNTAX.exec(text);
  if (!match) throw new Error("not a quantity");
  const [, sign, whole = "", fraction = "", binary, decimal, exponent = "0"] = match;
  const power = (decimal ? 3 * ("num kMGTPE".indexOf(decimal) - 3) : Number(exponent)) + 9 - fraction.length;
  const digits = BigInt(whole + fraction) * 1_024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  const scale = 10n ** BigInt(Math.abs(power));
  const size = power < 0 ? (digits + scale - 1n) / scale : digits * scale;
  return sign === "-" ? -size : size;
}

const quantity = (nanos: bigint) => new Map([["@quantity", nanos]]);

function nanosOf(value: CelMap | bigint): bigint {
  const nanos = typeof value === "bigint" ? value * ONE : value.get("@quantity");
  if (typeof nanos !== "bigint") throw new Error("not a quantity");
  return nanos;
}

const signOf = (nanos: bigint) => BigInt(Math.sign(Number(nanos)));
const isInteger = (nanos: bigint) => nanos % ONE === 0n && BigInt.asIntN(64, nanos / ONE) === nanos / ONE;

export const quantityFunctions = [
  celFunc("isQuantity", [STRING], BOOL, (text) => SYNTAX.test(text)),
  celFunc("quantity", [STRING], QUANTITY, (text) => quantity(parse(text))),
  celFunc("sign", [QUANTITY], INT, (value) => signOf(nanosOf(value))),
  celMethod("isInteger", QUANTITY, [], BOOL, function () {
    return isInteger(nanosOf(this));
  }),
  celMethod("asInteger", QUANTITY, [], INT, function () {
    if (!isInteger(nanosOf(this))) throw new Error("not an integer");
    return nanosOf(this) / ONE;
  }),
  celMethod("asApproximateFloat", QUANTITY, [], DOUBLE, function () {
    return Number(nanosOf(this)) / Number(ONE);
  }),
  celMethod("compareTo", QUANTITY, [QUANTITY], INT, function (other) {
    return signOf(nanosOf(this) - nanosOf(other));
  }),
  celMethod("isLessThan", QUANTITY, [QUANTITY], BOOL, function (other) {
    return nanosOf(this) < nanosOf(other);
  }),
  celMethod("isGreaterThan", QUANTITY, [QUANTITY], BOOL, function (other) {
    return nanosOf(this) > nanosOf(other);
  }),
  ...[QUANTITY, INT].flatMap((operand) => [
    celMethod("add", QUANTITY, [operand], QUANTITY, function (other) {
      return quantity(nanosOf(this) + nanosOf(other));
    }),
    celMethod("sub", QUANTITY, [operand], QUANTITY, function (other) {
      return quantity(nanosOf(this) - nanosOf(other));
    }),
  ]),
];
