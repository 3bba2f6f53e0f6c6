import { Fault } from "../errors.ts";
import type { Budget } from "../limits.ts";
import { Version } from "../semver.ts";
import {
  Complex,
  equalityKey,
  integerOf,
  isDict,
  isList,
  isNil,
  isTrue,
  SizedInt,
  typeOf,
  type Value,
} from "../values.ts";
import {
  fixed,
  opaque,
  string,
  variadic,
  wrongCount,
  wrongType,
  type Functions,
  type Parameter,
  type TemplateFunction,
} from "./signature.ts";

const comparable: Parameter<Value> = (value, budget) =>
  typeof value === "string" ? string(value, budget) : (integerOf(value) ?? value);

const isNilLike = (value: Value): boolean => isNil(value) || ((isList(value) || isDict(value)) && value.isNil === true);

function incomparable(a: Value, b: Value): Fault {
  const hint = [a, b].map(typeOf).sort().join() === "float64,int" ? ": a number from a variable is a float64" : "";
  return new Fault(`cannot compare ${typeOf(a)} with ${typeOf(b)}${hint}`);
}

function equal(a: Value, b: Value): boolean {
  if (isNil(a) || isNil(b)) return isNilLike(a) && isNilLike(b);
  if (typeof a === typeof b && typeof a !== "object") return a === b;
  if (a instanceof Version && b instanceof Version) return a === b;
  if (a instanceof Complex && b instanceof Complex) return equalityKey(a) === equalityKey(b);
  const sameKind = (isList(a) && isList(b)) || (isDict(a) && isDict(b));
  if (sameKind && (isNilLike(a) || isNilLike(b))) return isNilLike(a) && isNilLike(b);
  throw incomparable(a, b);
}

function less(a: Value, b: Value): boolean {
  if (typeof a === "string" && typeof b === "string") return a < b;
  if (typeof a === "number" && typeof b === "number") return a < b;
  if (typeof a === "bigint" && typeof b === "bigint") return a < b;
  throw incomparable(a, b);
}

function itemOf(collection: Value, key: Value, budget: Budget): Value {
  if (isDict(collection)) return collection.get(string(key, budget)) ?? (collection.goType ? "" : null);
  if (typeof collection !== "string" && !isList(collection)) throw wrongType("a list, a dict or a string", collection);
  const index = integerOf(key);
  if (index === undefined) throw wrongType("an integer index", key);
  if (index < 0n || index >= collection.length) throw new Fault("the index is out of range");
  if (isList(collection)) return collection[Number(index)];
  return new SizedInt("uint8", BigInt(collection.charCodeAt(Number(index))));
}

const firstThatIs =
  (wanted: boolean): TemplateFunction =>
  (given) => {
    if (given.length === 0) throw wrongCount("at least 1", given);
    let value: Value;
    for (const argument of given) if (isTrue((value = argument.evaluate())) === wanted) break;
    return value;
  };

/** Go's own functions, apart from those that print. Sprig replaces `slice`: see lists.ts. */
export const builtins: Functions = {
  and: firstThatIs(false),
  or: firstThatIs(true),
  not: fixed([opaque], (value) => !isTrue(value)),
  len: fixed([opaque], (value) => {
    if (typeof value === "string" || isList(value)) return BigInt(value.length);
    if (isDict(value)) return BigInt(value.size);
    throw wrongType("a list, a dict or a string", value);
  }),
  index: variadic([opaque], opaque, (collection, keys, budget) => {
    if (isNil(collection)) throw new Fault("cannot index nil");
    return keys.reduce<Value>((item, key) => itemOf(item, key, budget), collection);
  }),
  eq: variadic([comparable, comparable], comparable, (a, b, others) => [b, ...others].some((other) => equal(a, other))),
  ne: fixed([comparable, comparable], (a, b) => !equal(a, b)),
  lt: fixed([comparable, comparable], less),
  le: fixed([comparable, comparable], (a, b) => less(a, b) || a === b),
  gt: fixed([comparable, comparable], (a, b) => !less(a, b) && a !== b),
  ge: fixed([comparable, comparable], (a, b) => !less(a, b)),
};
