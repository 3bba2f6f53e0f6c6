// Kubernetes' CEL functions for lists and sets.

import {
  celEnv,
  celFunc,
  type CelList,
  celMethod,
  CelScalar,
  type CelValue,
  isCelError,
  listType,
} from "@bufbuild/cel";
import { metered } from "./cost.ts";

const { BOOL, DYN, INT } = CelScalar;
const LIST = listType(DYN);

const standard = celEnv({ funcs: [...celEnv().funcs].map(metered) }).funcs;

/** CEL's own operator, so that durations and mixed numbers behave as they do in a rule. */
const operator = (name: string) => (left: CelValue, right: CelValue) => {
  const result = standard.find(name)?.call(0, undefined, [left, right]);
  if (result === undefined || isCelError(result)) throw result ?? new Error(`the items have no operator ${name}`);
  return result;
};

const plus = operator("_+_");
const less = operator("_<_");
const equals = operator("_==_");

const includesAll = (list: CelList, wanted: CelList) => [...wanted].every((item) => includes(list, item));
const includes = (list: CelList, wanted: CelValue) => operator("@in")(wanted, list) === true;

export const listFunctions = [
  // The library nests the two lists, which overflows the stack when `map` has added thousands.
  celFunc("_+_", [LIST, LIST], LIST, (left, right) => [...left, ...right]),
  celMethod("isSorted", LIST, [], BOOL, function () {
    return [...this].every((item, index, items) => index === 0 || !less(item, items[index - 1]!));
  }),
  celMethod("sum", LIST, [], DYN, function () {
    return this.size > 0 ? [...this].reduce(plus) : 0n;
  }),
  celMethod("min", LIST, [], DYN, function () {
    return [...this].reduce((least, item) => (less(item, least) ? item : least));
  }),
  celMethod("max", LIST, [], DYN, function () {
    return [...this].reduce((most, item) => (less(most, item) ? item : most));
  }),
  celMethod("indexOf", LIST, [DYN], INT, function (wanted) {
    return BigInt([...this].findIndex((item) => equals(item, wanted)));
  }),
  celMethod("lastIndexOf", LIST, [DYN], INT, function (wanted) {
    return BigInt([...this].findLastIndex((item) => equals(item, wanted)));
  }),
  celFunc("sets.contains", [LIST, LIST], BOOL, includesAll),
  celFunc("sets.equivalent", [LIST, LIST], BOOL, (a, b) => includesAll(a, b) && includesAll(b, a)),
  celFunc("sets.intersects", [LIST, LIST], BOOL, (a, b) => [...a].some((item) => includes(b, item))),
];
