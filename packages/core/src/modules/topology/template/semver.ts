import { Fault } from "./errors.ts";
import { checkBytes, LIMITS } from "./limits.ts";

const IDENTIFIERS = String.raw`[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*`;
const SUFFIXES = String.raw`(?:-(${IDENTIFIERS}))?(?:\+(${IDENTIFIERS}))?`;
const VERSION = new RegExp(String.raw`^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?${SUFFIXES}$`);
const PART = String.raw`(\d+|[xX*])`;
const COMPARISON = new RegExp(
  String.raw`(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*v?${PART}(?:\.${PART})?(?:\.${PART})?${SUFFIXES}(?:\s*,\s*(?=\S)|\s+|$)`,
  "y",
);

const order = <T extends bigint | string | number>(a: T, b: T): number => Number(a > b) - Number(a < b);
const isNumeric = (text: string): boolean => /^\d+$/.test(text);

/** A version as Masterminds/semver reads it: the `v`, the minor and the patch are optional. */
export class Version {
  readonly original: string;
  readonly major: bigint;
  readonly minor: bigint;
  readonly patch: bigint;
  readonly prerelease: string;
  readonly metadata: string;

  constructor(original: string) {
    checkBytes(original.length, "a version", LIMITS.patternBytes);
    const [matched, major = "0", minor = "0", patch = "0", prerelease = "", metadata = ""] =
      VERSION.exec(original) ?? [];
    this.original = original;
    this.major = BigInt(major);
    this.minor = BigInt(minor);
    this.patch = BigInt(patch);
    this.prerelease = prerelease;
    this.metadata = metadata;
    const overflows = (this.major | this.minor | this.patch) >= 2n ** 64n;
    if (!matched || overflows || /(^|\.)0\d+(\.|$)/.test(prerelease)) throw new Fault("invalid semantic version");
  }

  compare(other: Version): number {
    return (
      order(this.major, other.major) ||
      order(this.minor, other.minor) ||
      order(this.patch, other.patch) ||
      comparePrereleases(this.prerelease, other.prerelease)
    );
  }

  toString(): string {
    const { major, minor, patch, prerelease, metadata } = this;
    return `${major}.${minor}.${patch}${prerelease && `-${prerelease}`}${metadata && `+${metadata}`}`;
  }
}

function comparePrereleases(a: string, b: string): number {
  if (a === "" || b === "") return Number(a === "") - Number(b === "");
  const [left, right] = [a.split("."), b.split(".")];
  for (const [index, x] of left.entries()) {
    const y = right[index];
    if (y === undefined) break;
    if (x === y) continue;
    if (isNumeric(x) && isNumeric(y)) return order(BigInt(x), BigInt(y));
    return Number(isNumeric(y)) - Number(isNumeric(x)) || order(x, y);
  }
  return order(left.length, right.length);
}

interface Comparison {
  operator: string;
  /** With zeros from the first wildcard on. */
  bound: Version;
  /** How many of major, minor and patch come before the first wildcard or gap. */
  given: number;
}

export function satisfies(version: string, constraint: string): boolean {
  checkBytes(constraint.length, "a version constraint", LIMITS.patternBytes);
  const alternatives = constraint.split("||").map(parseComparisons);
  const candidate = new Version(version);
  return alternatives.some(
    (comparisons) =>
      (candidate.prerelease === "" || comparisons.some(({ bound }) => bound.prerelease !== "")) &&
      comparisons.every((comparison) => holds(candidate, comparison)),
  );
}

function parseComparisons(alternative: string): Comparison[] {
  const text = alternative
    .trim()
    .replace(/\s+/g, " ")
    .replace(/(?<![^ ,])([^ ,]+) - ([^ ,]+)/g, ">=$1 <=$2");
  const comparisons: Comparison[] = [];
  COMPARISON.lastIndex = 0;
  do {
    const match = COMPARISON.exec(text);
    if (!match) throw new Fault("invalid version constraint");
    const [, operator = "", major = "", minor = "", patch = "", prerelease] = match;
    const parts = [major, minor, patch, ""];
    const given = parts.findIndex((part) => !isNumeric(part));
    const bound = new Version((parts.slice(0, given).join(".") || "0") + (prerelease ? `-${prerelease}` : ""));
    comparisons.push({ operator, bound, given });
  } while (COMPARISON.lastIndex < text.length);
  return comparisons;
}

function holds(version: Version, { operator, bound, given }: Comparison): boolean {
  const whole = version.compare(bound);
  const byPart = (["major", "minor", "patch"] as const).map((part) => order(version[part], bound[part]));
  const byFirst = (parts: number) => byPart.slice(0, parts).find((sign) => sign !== 0) ?? 0;
  const isZero = (bound.major | bound.minor | bound.patch) === 0n;
  // Masterminds reads a lone wildcard as 0.0.0, so `>*` and `<=*` are not what they seem.
  const isPartial = given === 1 || given === 2;
  const withinTilde = whole >= 0 && ((isZero && !isPartial) || byFirst(given === 1 ? 1 : 2) === 0);
  switch (operator) {
    case "!=":
      if (!isPartial) return whole !== 0;
      return byFirst(given) !== 0 || (given === 2 && version.prerelease !== bound.prerelease);
    case ">":
      return (isPartial ? byFirst(given) : whole) > 0;
    case "<":
      return whole < 0;
    case ">=":
    case "=>":
      return whole >= 0;
    case "<=":
    case "=<":
      return (given === 3 ? whole : byFirst(given || 2)) <= 0;
    case "~":
    case "~>":
      return withinTilde;
    case "^":
      return whole >= 0 && byFirst(bound.major > 0n ? 1 : bound.minor > 0n ? 2 : given || 3) === 0;
    default:
      return given === 3 ? whole === 0 : withinTilde;
  }
}
