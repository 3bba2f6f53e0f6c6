import { Fault } from "./errors.ts";
import { format, joinWithin, show, type Directive } from "./format.ts";
import { checkBytes, type Budget } from "./limits.ts";
import { integerOf, isNil, measure, typeOf, type Value } from "./values.ts";

const INDEX = String.raw`(?:\[(\d+)\])?`;
const DIRECTIVE = new RegExp(
  String.raw`%([-+# 0]*)${INDEX}(\*|\d+)?(?:\.${INDEX}(\*|\d*))?${INDEX}([^][\x80-\xbf]*)?`,
  "g",
);
const MAX_PRECISION = 1000;

/** Go's fmt.Sprintf, which reports most mistakes in its result instead of failing. */
export function printf(layout: string, operands: Value[], budget: Budget): string {
  let [result, end, next, reordered] = ["", 0, 0, false];

  /** Moves to the operand that `[n]` names. False if there is none. */
  const select = (index: string | undefined): boolean => {
    if (index === undefined) return true;
    reordered = true;
    if (Number(index) < 1 || Number(index) > operands.length) return false;
    next = Number(index) - 1;
    return true;
  };
  const size = (text: string | undefined, complaint: string): number | undefined => {
    if (text !== "*") return text === undefined ? undefined : Number(text);
    const given = next < operands.length ? integerOf(operands[next++]) : undefined;
    if (given === undefined) result += complaint;
    return given === undefined ? undefined : Number(given);
  };

  for (const match of layout.matchAll(DIRECTIVE)) {
    budget.spend(1);
    const [whole, flags = "", widthIndex, widthText, precisionIndex, precisionText, operandIndex, verb] = match;
    result += layout.slice(end, match.index);
    end = match.index + whole.length;
    let found = select(widthIndex);
    const width = size(widthText, "%!(BADWIDTH)") ?? 0;
    found = select(precisionIndex) && found;
    const precision = size(precisionText, "%!(BADPREC)");
    found = select(operandIndex) && found;
    if (verb === undefined) result += "%!(NOVERB)";
    else if (verb === "%") result += "%";
    else if (!found) result += `%!${verb}(BADINDEX)`;
    else if (next >= operands.length) result += `%!${verb}(MISSING)`;
    else {
      const directive = { verb, flags: width < 0 ? `${flags}-` : flags, width: Math.abs(width), precision };
      result += formatOperand(operands[next++], directive, budget);
    }
    checkBytes(result.length);
  }
  result += layout.slice(end);
  if (reordered || next >= operands.length) return result;
  const describe = (extra: Value) => (isNil(extra) ? "<nil>" : `${typeOf(extra)}=${show(extra)}`);
  return `${result}%!(EXTRA ${joinWithin(operands.slice(next), ", ", describe)})`;
}

function formatOperand(operand: Value, directive: Directive, budget: Budget): string {
  const { width = 0, precision = 0, flags } = directive;
  checkBytes(width);
  if (precision < 0 || precision > MAX_PRECISION) {
    throw new Fault(`a precision is outside the limits of 0 and ${MAX_PRECISION}`);
  }
  // With `[n]`, one operand can be formatted any number of times.
  measure(operand, budget);
  budget.spend(precision);
  // In `%+v`, the plus asks for a struct's field names and not for a sign.
  const kept = [...new Set(flags)].filter((flag) => flag !== "+" || directive.verb !== "v");
  return format(operand, { ...directive, flags: kept.join("") });
}
