import { toText } from "../bytes.ts";
import { Fault } from "../errors.ts";
import { equalityKey, isTrue, kindOf, typeOf } from "../values.ts";
import { bool, deep, fixed, opaque, string, variadic, type Functions, type Parameter } from "./signature.ts";

/** Only a literal is shown, since any other message can hold a variable's value. */
const failureMessage: Parameter<string> = (value, budget, isLiteral) => {
  const message = toText(string(value, budget));
  return isLiteral ? message : "the message is left out, since it is not a literal and may hold a variable's value";
};

/** Defaults, conditions and tests of type. */
export const logic: Functions = {
  default: variadic([opaque], opaque, (fallback, [value]) => (isTrue(value) ? value : fallback)),
  empty: fixed([opaque], (value) => !isTrue(value)),
  coalesce: variadic([], opaque, (values) => values.find(isTrue)),
  all: variadic([], opaque, (values) => values.every(isTrue)),
  any: variadic([], opaque, (values) => values.some(isTrue)),
  ternary: fixed([opaque, opaque, bool], (yes, no, condition) => (condition ? yes : no)),
  fail: fixed([failureMessage], (message) => {
    throw new Fault(message);
  }),
  typeOf: fixed([opaque], typeOf),
  typeIs: fixed([string, opaque], (type, value) => typeOf(value) === type),
  typeIsLike: fixed([string, opaque], (type, value) => [type, `*${type}`].includes(typeOf(value))),
  kindOf: fixed([opaque], kindOf),
  kindIs: fixed([string, opaque], (kind, value) => kindOf(value) === kind),
  deepEqual: fixed([deep, deep], (a, b) => equalityKey(a) === equalityKey(b)),
};
