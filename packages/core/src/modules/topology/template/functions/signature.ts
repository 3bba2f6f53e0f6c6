import { Fault } from "../errors.ts";
import { checkBytes, checkItems, type Budget } from "../limits.ts";
import { fitsInt } from "../literals.ts";
import { isDict, isList, measure, typeOf, type Dict, type List, type Value } from "../values.ts";

/** Evaluated on demand, since `and` and `or` stop early. */
export interface Argument {
  /** A literal is an untyped constant: `2.0` serves as an int, and `2` as a float64. */
  isLiteral: boolean;
  evaluate(): Value;
}

export type TemplateFunction = (given: Argument[], budget: Budget) => Value;
export type Functions = Record<string, TemplateFunction>;

/** Checks an argument's type, and pays for reading it. */
export type Parameter<T> = (value: Value, budget: Budget, isLiteral: boolean) => T;

type Values<Parameters> = { [K in keyof Parameters]: Parameters[K] extends Parameter<infer T> ? T : never };

/** A fault that already names its function. */
class CallFault extends Fault {}

export function invoke(name: string, target: TemplateFunction, given: Argument[], budget: Budget): Value {
  try {
    const result = target(given, budget);
    if (typeof result === "string") {
      checkBytes(result.length);
      budget.spendOnBytes(result.length);
    } else if (isList(result)) {
      checkItems(result.length);
      budget.spendOnItems(result.length);
    }
    return result;
  } catch (error) {
    throw error instanceof Fault && !(error instanceof CallFault) ? new CallFault(`${name}: ${error.message}`) : error;
  }
}

export function fixed<const P extends Parameter<unknown>[]>(
  parameters: P,
  body: (...values: [...Values<P>, Budget]) => Value,
): TemplateFunction {
  return (given, budget) => {
    if (given.length !== parameters.length) throw wrongCount(String(parameters.length), given);
    return body(...read(parameters, given, budget), budget);
  };
}

export function variadic<const P extends Parameter<unknown>[], Rest>(
  parameters: P,
  rest: Parameter<Rest>,
  body: (...values: [...Values<P>, Rest[], Budget]) => Value,
): TemplateFunction {
  return (given, budget) => {
    if (given.length < parameters.length) throw wrongCount(`at least ${parameters.length}`, given);
    const first = read(parameters, given, budget);
    const others = given.slice(parameters.length).map((item) => rest(item.evaluate(), budget, item.isLiteral));
    return body(...first, others, budget);
  };
}

function read<P extends Parameter<unknown>[]>(parameters: P, given: Argument[], budget: Budget): Values<P> {
  return parameters.map((accept, at) => accept(given[at]!.evaluate(), budget, given[at]!.isLiteral)) as Values<P>;
}

export function wrongCount(wanted: string, given: unknown[]): Fault {
  return new Fault(`wrong number of arguments: expected ${wanted} but got ${given.length}`);
}

export function wrongType(wanted: string, value: Value): Fault {
  return new Fault(`expected ${wanted} but got ${value === undefined ? "no value" : typeOf(value)}`);
}

export const mustName = (name: string): string => `must${name.charAt(0).toUpperCase()}${name.slice(1)}`;

/** Adds `mustFirst` for `first` and so on, where Sprig's two forms both stop the template. */
export function withMustForms(functions: Functions): Functions {
  const forms = Object.entries(functions).map(([name, target]) => [mustName(name), target] as const);
  return { ...functions, ...Object.fromEntries(forms) };
}

/** A value that the function does not look inside. */
export const opaque: Parameter<Value> = (value) => value ?? null;

/** A value that the function may read in full. */
export const deep: Parameter<Value> = (value, budget) => {
  measure(value, budget);
  return value ?? null;
};

export const string = (value: Value, budget: Budget): string => {
  if (typeof value !== "string") throw wrongType("string", value);
  budget.spendOnBytes(value.length);
  return value;
};

/** A string that the function handles one character at a time, which costs more. */
export const characters: Parameter<string> = (value, budget) => {
  const bytes = string(value, budget);
  budget.spendOnItems(bytes.length);
  return bytes;
};

export const bool: Parameter<boolean> = (value) => {
  if (typeof value !== "boolean") throw wrongType("bool", value);
  return value;
};

export const exactInt: Parameter<bigint> = (value, _budget, isLiteral) => {
  if (typeof value === "bigint") return value;
  if (isLiteral && typeof value === "number" && Number.isInteger(value) && fitsInt(BigInt(value))) return BigInt(value);
  throw wrongType("int", value);
};

export const int: Parameter<number> = (...argument) => Number(exactInt(...argument));

export const float: Parameter<number> = (value, _budget, isLiteral) => {
  if (typeof value === "number" || (isLiteral && typeof value === "bigint")) return Number(value);
  throw wrongType("float64", value);
};

export const list = (value: Value, budget: Budget): List => {
  if (!isList(value)) throw wrongType("a list", value);
  budget.spendOnItems(value.length);
  return value;
};

export const deepList = (value: Value, budget: Budget): List => {
  measure(value, budget);
  return list(value, budget);
};

/** Go passes a nil map where there is no value. */
export const dict = (value: Value): Dict => {
  if (value === undefined) return Object.assign(new Map<string, Value>(), { isNil: true });
  if (!isDict(value) || value.goType) throw wrongType("map[string]interface {}", value);
  return value;
};
