import type { Path } from "./json.ts";

const TAG = Symbol.for("ironherd.error");

/** Errors are identified by a tag and never by `instanceof`, because one process may load two copies of core. */
export class TaggedError extends Error {
  readonly [TAG]: string;

  constructor(tag: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = tag;
    this[TAG] = tag;
  }
}

export const hasTag = (error: unknown, tag: string) =>
  typeof error === "object" && error !== null && TAG in error && error[TAG] === tag;

/** The caller's input is at fault, and nothing was changed. */
export class InputError extends TaggedError {
  constructor(message: string, options?: ErrorOptions) {
    super("InputError", message, options);
  }
}

export const isInputError = (error: unknown): error is InputError => hasTag(error, "InputError");

export function messageOf(error: unknown): string {
  // A host with several addresses fails with an AggregateError that has no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or driver error. */
export const codeOf = (error: unknown) =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;

/** Something wrong with one field. */
export interface Problem {
  path: Path;
  /** Continues a sentence that begins with the field: "must be a number". */
  message: string;
  /** The problem is reported, but the object is accepted. */
  warning?: boolean;
}
