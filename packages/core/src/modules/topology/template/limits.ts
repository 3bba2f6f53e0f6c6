import { Fault } from "./errors.ts";

/** Tenants write templates, so work is limited. Nothing here reads a clock: a template fails everywhere or nowhere. */
export const LIMITS = {
  sourceBytes: 65_536,
  steps: 1_000_000,
  /** Of blocks, parentheses and template calls together, and of lists and dicts in a value. */
  depth: 200,
  /** For the output too. */
  stringBytes: 1_048_576,
  listItems: 100_000,
  /** For a regular expression, a version or a version constraint. */
  patternBytes: 1024,
} as const;

export function checkBytes(bytes: number, subject = "a string", limit: number = LIMITS.stringBytes): void {
  if (bytes > limit) throw new Fault(`${subject} is longer than the limit of ${limit} bytes`);
}

export function checkItems(items: number): void {
  if (items > LIMITS.listItems) throw new Fault(`a list is longer than the limit of ${LIMITS.listItems} items`);
}

export function checkValueDepth(depth: number): void {
  if (depth > LIMITS.depth) {
    throw new Fault(`a value contains itself, or nests deeper than the limit of ${LIMITS.depth} levels`);
  }
}

export const TOO_DEEP = `the template nests deeper than the limit of ${LIMITS.depth} levels`;

/** The steps that one render has left. */
export class Budget {
  #left: number = LIMITS.steps;

  spend(steps: number): void {
    this.#left -= steps;
    if (this.#left < 0) throw new Fault(`the template takes more than the limit of ${LIMITS.steps} steps`);
  }

  spendOnBytes(bytes: number): void {
    this.spend(bytes / 16);
  }

  spendOnItems(items: number): void {
    this.spend(items / 4);
  }
}
