import { hasTag, TaggedError } from "../api/errors.ts";

export type StoreFailure =
  | "NotFound"
  | "AlreadyExists"
  /** A precondition did not hold: the caller's copy is out of date. */
  | "Conflict"
  /** The resource version is too old to watch or page from. */
  | "Expired"
  | "Invalid"
  | "Unauthorized"
  | "Forbidden"
  | "Throttled"
  /** No clear answer. Unlike the others, this leaves open whether a write happened. */
  | "Unavailable";

export class StoreError extends TaggedError {
  readonly reason: StoreFailure;

  constructor(reason: StoreFailure, message: string, options?: ErrorOptions) {
    super("StoreError", message, options);
    this.reason = reason;
  }
}

/** If reasons are given, the error must have one of them. */
export const isStoreError = (error: unknown, ...reasons: StoreFailure[]): error is StoreError =>
  hasTag(error, "StoreError") && (reasons.length === 0 || reasons.includes((error as StoreError).reason));

/** For `.catch()`: turns the named failures into undefined. */
export const ignoring =
  (...reasons: [StoreFailure, ...StoreFailure[]]) =>
  (error: unknown): undefined => {
    if (!isStoreError(error, ...reasons)) throw error;
  };
