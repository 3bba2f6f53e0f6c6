import { createHash } from "node:crypto";
import type * as z from "zod";

export type Fields = Record<string, unknown>;
export type Path = readonly (string | number)[];

export const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const own = (fields: Fields, key: string) => (Object.hasOwn(fields, key) ? fields[key] : undefined);

/** A plain assignment to `__proto__` would set the prototype. */
function assign(fields: Fields, key: string, value: unknown): void {
  if (key !== "__proto__") fields[key] = value;
  else Object.defineProperty(fields, key, { value, enumerable: true, writable: true, configurable: true });
}

export const mapValues = <From, To>(record: Record<string, From>, map: (value: From, key: string) => To) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));

/** Compares as JSON does: key order and undefined fields are ignored. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => equal(item, b[index]));
  }
  if (!isFields(a) || !isFields(b)) return false;
  for (const key in a) if (!equal(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && own(a, key) === undefined) return false;
  return true;
}

export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const step of path) {
    if (Array.isArray(value) && typeof step === "number") value = value[step];
    else value = isFields(value) ? own(value, String(step)) : undefined;
  }
  return value;
}

/** `{a: {b: value}}` for the path a, b. */
export const nest = (path: Path, value: unknown): unknown =>
  path.reduceRight((inner, step) => ({ [step]: inner }), value);

export const formatPath = (path: Path) =>
  path.map((step, index) => (typeof step === "number" ? `[${step}]` : index ? `.${step}` : step)).join("");

/** Applies a JSON merge patch (RFC 7386), sharing whatever it leaves unchanged. */
export function applyMergePatch(target: unknown, patch: unknown): unknown {
  if (!isFields(patch)) return patch;
  const result: Fields = {};
  const base = isFields(target) ? target : result;
  for (const key of Object.keys(base)) {
    const change = own(patch, key);
    if (change !== null) assign(result, key, change === undefined ? base[key] : applyMergePatch(base[key], change));
  }
  for (const key of Object.keys(patch)) {
    const change = patch[key] ?? undefined;
    if (change !== undefined && !Object.hasOwn(result, key)) assign(result, key, applyMergePatch(undefined, change));
  }
  return result;
}

/** The merge patch that turns `from` into `to`; undefined where they are equal. */
export function mergePatchBetween(from: unknown, to: unknown): unknown {
  if (from === to) return undefined;
  if (!isFields(from) || !isFields(to)) return equal(from, to) ? undefined : (to ?? null);
  let patch: Fields | undefined;
  const compare = (key: string) => {
    const change = mergePatchBetween(own(from, key), own(to, key));
    if (change !== undefined) assign((patch ??= {}), key, change);
  };
  for (const key of Object.keys(from)) compare(key);
  for (const key of Object.keys(to)) if (!Object.hasOwn(from, key)) compare(key);
  return patch;
}

function overlay(below: unknown, above: unknown): unknown {
  if (!isFields(below) || !isFields(above)) return above === undefined ? below : above;
  const keys = Object.keys({ ...below, ...above });
  return Object.fromEntries(keys.map((key) => [key, overlay(own(below, key), own(above, key))]));
}

/** One merge patch with the changes of all. Where two touch one field, the later wins. */
export const combinePatches = (...patches: unknown[]) => patches.reduce(overlay, {}) as Fields;

/** Drops fields set to null, as the API server does with an empty YAML value. */
export function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isFields(value)) return value;
  const kept = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(kept.map(([key, field]) => [key, withoutNulls(field)]));
}

/** Undefined for an empty list or object, which many of upstream's schemas refuse. */
export const nonEmpty = <T extends object>(value: T | undefined): T | undefined =>
  value && Object.values(value).some((field) => field !== undefined) ? value : undefined;

const sortKeys = (_key: string, value: unknown) =>
  isFields(value) ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1))) : value;

/** A hexadecimal digest that ignores key order. Stored names derive from it: it must never change. */
export const digest = (value: unknown, length: number) =>
  createHash("sha256").update(JSON.stringify(value, sortKeys)).digest("hex").slice(0, length);

/** Reads JSON that anyone may have edited, such as an annotation. Undefined if it is absent, malformed or of another shape. */
export function readJson<T = unknown>(text: string | undefined, schema?: z.ZodType<T>): T | undefined {
  try {
    const value = JSON.parse(text ?? "") as T;
    return schema ? schema.parse(value) : value;
  } catch {
    return undefined;
  }
}
