import { Fault } from "../errors.ts";
import { checkItems } from "../limits.ts";
import { equalityKey, isNil, isTrue, listOf, nilList } from "../values.ts";
import { toInteger } from "./numbers.ts";
import {
  deep,
  deepList,
  exactInt,
  fixed,
  int,
  list,
  opaque,
  variadic,
  withMustForms,
  type Functions,
} from "./signature.ts";

function steps(start: bigint, stop: bigint, step: bigint): bigint[] {
  const items: bigint[] = [];
  for (let item = start; step > 0n ? item < stop : step < 0n && item > stop; item += step) checkItems(items.push(item));
  return items;
}

const direction = (start: bigint, stop: bigint): bigint => (stop < start ? -1n : 1n);
const tuple = variadic([], opaque, (items) => items);
const append = fixed([list, opaque], (items, item) => [...items, item]);

export const lists: Functions = {
  list: tuple,
  tuple,
  concat: variadic([], list, (parts) => (parts.some(isTrue) ? parts.flatMap((part) => part) : nilList())),
  until: fixed([exactInt], (stop) => listOf("[]int", steps(0n, stop, direction(0n, stop)))),
  untilStep: fixed([exactInt, exactInt, exactInt], (start, stop, step) => listOf("[]int", steps(start, stop, step))),
  seq: variadic([], exactInt, (bounds) => {
    const [start, end] = [bounds.length === 1 ? 1n : bounds[0], bounds.at(-1)];
    if (start === undefined || end === undefined || bounds.length > 3) return "";
    const unit = direction(start, end);
    return steps(start, end + unit, bounds.length === 3 ? bounds[1]! : unit).join(" ");
  }),
  ...withMustForms({
    append,
    push: append,
    prepend: fixed([list, opaque], (items, item) => [item, ...items]),
    first: fixed([list], (items) => items[0]),
    last: fixed([list], (items) => items.at(-1)),
    rest: fixed([list], (items) => (items.length === 0 ? nilList() : items.slice(1))),
    initial: fixed([list], (items) => (items.length === 0 ? nilList() : items.slice(0, -1))),
    reverse: fixed([list], (items) => items.toReversed()),
    compact: fixed([list], (items) => items.filter(isTrue)),
    uniq: fixed([deepList], (items) => [...new Map(items.map((item) => [equalityKey(item), item])).values()]),
    without: variadic([deepList], deep, (items, unwanted) => {
      const keys = new Set(unwanted.map(equalityKey));
      return items.filter((item) => !keys.has(equalityKey(item)));
    }),
    has: fixed(
      [deep, opaque],
      (wanted, items, budget) =>
        !isNil(items) && deepList(items, budget).map(equalityKey).includes(equalityKey(wanted)),
    ),
    // Sprig's slice replaces Go's, so it takes no string.
    slice: variadic([list], deep, (items, bounds) => {
      if (items.length === 0) return null;
      const [start = 0, end = items.length] = bounds.map((bound) => Number(toInteger(bound)));
      if (start < 0 || start > end || end > items.length) throw new Fault("the bounds are out of range");
      return listOf(items.goType, items.slice(start, end));
    }),
    chunk: fixed([int, list], (size, items) => {
      if (size < 1) throw new Fault("the size is not positive");
      const length = Math.ceil(items.length / size);
      return listOf(
        "[][]interface {}",
        Array.from({ length }, (_, at) => items.slice(at * size, (at + 1) * size)),
      );
    }),
  }),
};
