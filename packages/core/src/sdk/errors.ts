import { hasTag, messageOf, TaggedError } from "../api/errors.ts";

/**
 * Every reason but `Transient` promises that the call made no instance. A provider must therefore not retry a
 * create by itself: a refusal of the second attempt would hide the outcome of the first.
 */
export type ProviderFailure =
  | "Throttled"
  /** No clear answer: the call may or may not have taken effect. Any untyped error counts as this. */
  | "Transient"
  | "NoCapacity"
  | "InvalidSpec"
  | "Unauthorized";

/** Its message reaches conditions, events and logs: say what to do about it, and quote no secret. */
export class ProviderError extends TaggedError {
  readonly reason: ProviderFailure;

  constructor(reason: ProviderFailure, message: string, options?: ErrorOptions) {
    super("ProviderError", message, options);
    this.reason = reason;
  }
}

export const isProviderError = (error: unknown): error is ProviderError => hasTag(error, "ProviderError");

export const asProviderError = (error: unknown) =>
  isProviderError(error) ? error : new ProviderError("Transient", messageOf(error), { cause: error });
