// Bounds a rule's work. The library has no limit of its own, so every call and every turn of a loop is counted.

import {
  celError,
  celFunc,
  type CelFunc,
  celMethod,
  CelScalar,
  type CelValue,
  isCelError,
  isCelList,
  isCelMap,
} from "@bufbuild/cel";

const { DYN, INT } = CelScalar;

/** Kubernetes' figures, in units that are close to its own: an operation, an item, or ten characters. */
const RULE_LIMIT = 1_000_000;
export const VALUE_LIMIT = 10_000_000;

const EXCEEDED = celError("the cost limit is exceeded");

/** Evaluation is synchronous, so one counter serves all rules. */
let left = 0;

export function spend(cost: number) {
  left -= cost;
  if (left < 0) throw EXCEEDED;
}

export interface Budget {
  /** Negative once a limit is exceeded. */
  left: number;
}

export function within<T>(budget: Budget, evaluate: () => T): T {
  const allowed = Math.min(RULE_LIMIT, budget.left);
  left = allowed;
  // A loop goes on after an error, and would spend most of its time on stack traces.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return evaluate();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
    budget.left = left < 0 ? -1 : budget.left - (allowed - left);
  }
}

/** Spends while it walks, because a list that holds one list many times may be far larger than its memory. */
function spendOnContents(value: CelValue | undefined) {
  spend(typeof value === "string" || value instanceof Uint8Array ? 1 + value.length / 10 : 1);
  if (isCelList(value)) for (const item of value) spendOnContents(item);
  else if (isCelMap(value)) for (const entry of value) entry.forEach(spendOnContents);
}

/** A call such as `getHours('Europe/Paris')` takes far longer than an operator. */
const TIME_ZONE_COST = 1_000;

function spendOnOperand(name: string, operand: CelValue | undefined) {
  if (!isCelList(operand) && !isCelMap(operand)) spendOnContents(operand);
  else if (name === "_+_") spend(operand.size / 10);
  else if (name !== "size" && !(name === "@in" && isCelMap(operand))) spendOnContents(operand);
}

/** The same function, which first pays for its operands. */
export function metered(func: CelFunc): CelFunc {
  function call(this: CelValue | undefined, ...args: CelValue[]) {
    for (const operand of [this, ...args]) if (operand !== undefined) spendOnOperand(func.name, operand);
    if (func.target?.name === "google.protobuf.Timestamp" && args.length > 0) spend(TIME_ZONE_COST);
    const result = func.call(0, this, args)!;
    if (isCelError(result)) throw result;
    return result;
  }
  return func.target
    ? celMethod(func.name, func.target, func.arguments, DYN, call)
    : celFunc(func.name, func.arguments, DYN, call);
}

/** No rule can call this, because the name does not parse. */
export const SPEND = "@spend";

/** Returns its first argument. A loop copies its range first, and pays for that here. */
export const spending = celFunc(SPEND, [DYN, INT], DYN, (value, cost) => {
  spend(Number(cost) + (isCelList(value) || isCelMap(value) ? value.size / 10 : 0));
  return value;
});
