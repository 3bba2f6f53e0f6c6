/** A finite, non-negative float under Go's verb e, f or g. Without a precision, g uses the fewest digits that identify it. */
export function formatFloat(value: number, verb: string, precision: number | undefined): string {
  if (verb === "f") return withPoint(String(scaled(value, precision ?? 6)), precision ?? 6);
  if (verb === "e") return scientific(...significant(value, (precision ?? 6) + 1));
  const count = precision === undefined ? undefined : Math.max(precision, 1);
  const [padded, exponent] = count === undefined ? shortest(value) : significant(value, count);
  const digits = padded.slice(0, Math.max(1, padded.split("").findLastIndex((digit) => digit !== "0") + 1));
  if (exponent < -4 || exponent >= (count ?? 6)) return scientific(digits, exponent);
  return withPoint(digits.padEnd(exponent + 1, "0"), Math.max(digits.length - exponent - 1, 0));
}

/** The digits, and the power of ten of the first. */
export function shortest(value: number): [digits: string, exponent: number] {
  const [mantissa = "", exponent] = value.toExponential().split("e");
  return [mantissa.replace(".", ""), Number(exponent)];
}

function significant(value: number, count: number): [digits: string, exponent: number] {
  if (value === 0) return ["0".repeat(count), 0];
  const exponent = Number(value.toExponential(20).split("e")[1]);
  const digits = String(scaled(value, count - 1 - exponent));
  return [digits.slice(0, count), exponent + digits.length - count];
}

/** value × 10^places, with a tie rounded to even as in Go. `toFixed` rounds it up. */
function scaled(value: number, places: number): bigint {
  let [whole, denominator] = [value, 10n ** BigInt(Math.max(-places, 0))];
  for (; !Number.isInteger(whole); whole *= 2) denominator *= 2n;
  const numerator = BigInt(whole) * 10n ** BigInt(Math.max(places, 0));
  const quotient = numerator / denominator;
  return quotient + BigInt(2n * (numerator % denominator) + (quotient % 2n) > denominator);
}

function withPoint(digits: string, places: number): string {
  const padded = digits.padStart(places + 1, "0");
  return places === 0 ? padded : `${padded.slice(0, -places)}.${padded.slice(-places)}`;
}

function scientific(digits: string, exponent: number): string {
  const power = String(Math.abs(exponent)).padStart(2, "0");
  return `${withPoint(digits, digits.length - 1)}e${exponent < 0 ? "-" : "+"}${power}`;
}
