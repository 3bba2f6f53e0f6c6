import { Fault } from "../errors.ts";
import { show } from "../format.ts";
import { checkValueDepth, type Budget } from "../limits.ts";
import { isDict, isList, isNil, isTrue, listOf, sortedEntries, type Dict, type Value } from "../values.ts";
import {
  deep,
  dict,
  fixed,
  opaque,
  string,
  variadic,
  withMustForms,
  wrongCount,
  wrongType,
  type Functions,
  type TemplateFunction,
} from "./signature.ts";

/** In key order. Go's order is random, which would make a patch differ from one reconcile to the next. */
function entries(value: Value, budget: Budget): [string, Value][] {
  const source = dict(value);
  for (const key of source.keys()) budget.spendOnBytes(16 + key.length);
  return sortedEntries(source);
}

/** Dicts merge in place. Otherwise the source's value wins if it may overwrite, or if the target's is empty. */
function merge(target: Dict, source: Dict, overwrites: boolean, budget: Budget, depth: number): void {
  checkValueDepth(depth);
  for (const [key, value] of source) {
    budget.spendOnBytes(16 + key.length);
    const current = target.get(key);
    if (isDict(current) && isDict(value) && !current.isNil) {
      merge(current, value, overwrites, budget, depth + 1);
      if (current.size > 0) continue;
    }
    if (overwrites || (!isNil(value) && !isTrue(current))) target.set(key, value);
  }
}

const merger = (overwrites: boolean): TemplateFunction =>
  variadic([dict], dict, (given, sources, budget) => {
    const target: Dict = given.isNil && sources.some((source) => !source.isNil) ? new Map() : given;
    for (const source of sources) merge(target, source, overwrites, budget, 0);
    return target;
  });

function copy(value: Value): Value {
  if (isList(value)) return Object.assign(value.map(copy), { goType: value.goType, isNil: value.isNil });
  if (!isDict(value)) return value;
  const items = new Map([...value].map(([key, item]) => [key, copy(item)]));
  return Object.assign(items, { goType: value.goType, isNil: value.isNil });
}

export const dicts: Functions = {
  dict: variadic([], opaque, (items, budget) => {
    const result: Dict = new Map();
    for (let at = 0; at < items.length; at += 2) {
      result.set(show(deep(items[at], budget, false)), at + 1 < items.length ? items[at + 1] : "");
    }
    return result;
  }),
  get: fixed([dict, string], (source, key) => (source.has(key) ? source.get(key) : "")),
  set: fixed([dict, string, opaque], (target, key, value) => {
    if (target.isNil) throw new Fault("cannot set a key in a nil map");
    return target.set(key, value);
  }),
  unset: fixed([dict, string], (target, key) => {
    target.delete(key);
    return target;
  }),
  hasKey: fixed([dict, string], (source, key) => source.has(key)),
  pluck: variadic([string], dict, (key, sources) =>
    sources.filter((source) => source.has(key)).map((source) => source.get(key)),
  ),
  keys: variadic([], entries, (sources) =>
    listOf(
      "[]string",
      sources.flat().map(([key]) => key),
    ),
  ),
  values: fixed([entries], (source) => source.map(([, value]) => value)),
  pick: variadic(
    [dict],
    string,
    (source, keys) => new Map(keys.filter((key) => source.has(key)).map((key) => [key, source.get(key)])),
  ),
  omit: variadic([entries], string, (source, keys) => {
    const result = new Map(source);
    for (const key of keys) result.delete(key);
    return result;
  }),
  dig: variadic([], opaque, (given, budget) => {
    if (given.length < 3) throw wrongCount("at least 3", given);
    let value = given.at(-1);
    for (const key of given.slice(0, -2).map((item) => string(item, budget))) {
      const level = dict(value);
      if (!level.has(key)) return given.at(-2);
      value = level.get(key);
    }
    return value;
  }),
  ...withMustForms({
    merge: merger(false),
    mergeOverwrite: merger(true),
    deepCopy: fixed([deep], (value) => {
      if (isNil(value)) throw wrongType("a value", value);
      return copy(value);
    }),
  }),
};
