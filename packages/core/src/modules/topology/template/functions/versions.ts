import type { Budget } from "../limits.ts";
import { satisfies, Version } from "../semver.ts";
import { SizedInt, type Value } from "../values.ts";
import { characters, fixed, wrongType, type Functions, type Parameter, type TemplateFunction } from "./signature.ts";

const version: Parameter<Version> = (value, budget) => {
  if (!(value instanceof Version)) throw wrongType("*semver.Version", value);
  budget.spendOnItems(value.original.length);
  return value;
};

type Method = (self: Version) => TemplateFunction;

const getter =
  (get: (self: Version) => Value): Method =>
  (self) =>
    fixed([], () => get(self));
const comparer =
  (fromSign: (sign: number) => Value): Method =>
  (self) =>
    fixed([version], (other) => fromSign(self.compare(other)));
const successor = (next: (self: Version) => string): Method =>
  getter((self) => new Version((self.original.startsWith("v") ? "v" : "") + next(self)));

const METHODS = new Map(
  Object.entries({
    Major: getter(({ major }) => new SizedInt("uint64", major)),
    Minor: getter(({ minor }) => new SizedInt("uint64", minor)),
    Patch: getter(({ patch }) => new SizedInt("uint64", patch)),
    Prerelease: getter(({ prerelease }) => prerelease),
    Metadata: getter(({ metadata }) => metadata),
    Original: getter(({ original }) => original),
    String: getter(String),
    Compare: comparer(BigInt),
    Equal: comparer((sign) => sign === 0),
    LessThan: comparer((sign) => sign < 0),
    LessThanEqual: comparer((sign) => sign <= 0),
    GreaterThan: comparer((sign) => sign > 0),
    GreaterThanEqual: comparer((sign) => sign >= 0),
    IncMajor: successor(({ major }) => `${major + 1n}.0.0`),
    IncMinor: successor(({ major, minor }) => `${major}.${minor + 1n}.0`),
    IncPatch: successor(
      ({ major, minor, patch, prerelease }) => `${major}.${minor}.${prerelease ? patch : patch + 1n}`,
    ),
  }),
);

export function methodOf(self: Version, name: string, budget: Budget): TemplateFunction | undefined {
  return METHODS.get(name)?.(version(self, budget, false));
}

export const versions: Functions = {
  semver: fixed([characters], (text) => new Version(text)),
  semverCompare: fixed([characters, characters], (constraint, text, budget) => {
    budget.spend(constraint.length);
    return satisfies(text, constraint);
  }),
};
