import { toBytes } from "./bytes.ts";
import { Fault } from "./errors.ts";
import { checkBytes, checkValueDepth, type Budget } from "./limits.ts";
import { Version } from "./semver.ts";

/**
 * A Go value. `undefined` is no value, as a missing key gives, and `null` is a nil in a list or a dict.
 * A number is a float64, a bigint is an int, and a string holds bytes: see bytes.ts.
 */
export type Value = undefined | null | boolean | number | bigint | string | SizedInt | Complex | Version | List | Dict;

export interface List extends Array<Value> {
  goType?: "[]string" | "[]int" | "[][]interface {}";
  /** A nil slice is empty, but its JSON is `null`. */
  isNil?: boolean;
}

export interface Dict extends Map<string, Value> {
  goType?: "map[string]string";
  isNil?: boolean;
}

/** Go does not take these where it wants an int: `repeat (add 1 2) "x"` fails. */
export class SizedInt {
  readonly goType: "int64" | "uint64" | "uint8";
  readonly value: bigint;

  constructor(goType: SizedInt["goType"], value: bigint) {
    this.goType = goType;
    this.value = value;
  }
}

export class Complex {
  readonly real: number;
  readonly imaginary: number;

  constructor(real: number, imaginary: number) {
    this.real = real;
    this.imaginary = imaginary;
  }
}

export const isNil = (value: Value): value is null | undefined => value === undefined || value === null;
export const isList = (value: Value): value is List => Array.isArray(value);
export const isDict = (value: Value): value is Dict => value instanceof Map;
export const listOf = (goType: List["goType"], items: Value[]): List => Object.assign(items, { goType });
export const nilList = (goType?: List["goType"]): List => Object.assign([], { goType, isNil: true });

export function integerOf(value: Value): bigint | undefined {
  if (value instanceof SizedInt) return value.value;
  return typeof value === "bigint" ? value : undefined;
}

export function typeOf(value: Value): string {
  if (isNil(value)) return "<nil>";
  if (typeof value === "string") return "string";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "number") return "float64";
  if (typeof value === "bigint") return "int";
  if (value instanceof Complex) return "complex128";
  if (value instanceof Version) return "*semver.Version";
  return value.goType ?? (isList(value) ? "[]interface {}" : "map[string]interface {}");
}

export function kindOf(value: Value): string {
  if (isNil(value)) return "invalid";
  if (isList(value)) return "slice";
  if (isDict(value)) return "map";
  return value instanceof Version ? "ptr" : typeOf(value);
}

export function isTrue(value: Value): boolean {
  if (isList(value)) return value.length > 0;
  if (isDict(value)) return value.size > 0;
  if (value instanceof SizedInt) return value.value !== 0n;
  if (value instanceof Complex) return value.real !== 0 || value.imaginary !== 0;
  return typeof value === "number" ? value !== 0 : Boolean(value);
}

export const sortedEntries = (dict: Dict): [string, Value][] => [...dict].sort(([a], [b]) => (a < b ? -1 : 1));

/** Copies plain JSON, so that nothing a template does can reach the caller's object. */
export function fromJson(json: unknown, budget?: Budget, depth = 0): Value {
  checkValueDepth(depth);
  budget?.spend(typeof json === "string" ? 1 + json.length / 16 : 1);
  if (typeof json === "string") return toBytes(json);
  if (typeof json === "number" || typeof json === "boolean") return json;
  if (json === null || json === undefined) return null;
  if (typeof json !== "object") throw new Fault(`the data holds a ${typeof json}, which JSON cannot`);
  if (Array.isArray(json)) return json.map((item) => fromJson(item, budget, depth + 1));
  const dict: Dict = new Map();
  for (const [key, item] of Object.entries(json)) {
    budget?.spendOnBytes(key.length);
    if (item !== undefined) dict.set(toBytes(key), fromJson(item, budget, depth + 1));
  }
  return dict;
}

/** Pays for a walk of the whole value. Code that prints, copies or compares it afterwards needs no limit of its own. */
export function measure(value: Value, budget: Budget): void {
  let bytes = 0;
  const visit = (item: Value, depth: number): void => {
    checkValueDepth(depth);
    const text = item instanceof Version ? item.original : item;
    const length = typeof text === "string" ? text.length : 0;
    // Indented output grows with depth.
    budget.spendOnBytes(16 + length + 2 * depth);
    checkBytes((bytes += length), "the text in a value");
    if (isList(item)) for (const child of item) visit(child, depth + 1);
    if (!isDict(item)) return;
    for (const [key, child] of item) {
      visit(key, depth);
      visit(child, depth + 1);
    }
  };
  visit(value, 0);
}

/** Two values have the same key when Go's reflect.DeepEqual holds, so a Set can find duplicates. */
export function equalityKey(value: Value): string {
  const type = typeOf(value);
  if (isNil(value)) return type;
  if (typeof value === "string") return `${value.length}"${value}`;
  if (value instanceof Version) return type + equalityKey(value.original);
  if (value instanceof Complex) return `${type}(${value.real},${value.imaginary})`;
  if (value instanceof SizedInt) return `${type}(${value.value})`;
  if (typeof value !== "object") return `${type}(${value})`;
  const items = isList(value) ? value : sortedEntries(value).flatMap((entry): Value[] => entry);
  return `${type}(${value.isNil ? "nil" : items.map(equalityKey).join()})`;
}
