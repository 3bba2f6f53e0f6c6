import type { Tables } from "./tables.ts";

interface Write {
  work: () => unknown;
  resolve: (result: never) => void;
  reject: (error: unknown) => void;
}

/** A larger batch would block other processes, and this one's timers, for too long. */
const MOST_AT_ONCE = 500;

/** Writes that arrive together share one transaction and one flush to disk. None is answered before that flush. */
export class GroupCommit {
  readonly #tables: Tables;
  readonly #transact: (work: () => void) => void;
  readonly #queue: Write[] = [];

  constructor(tables: Tables, transact: (work: () => void) => void) {
    this.#tables = tables;
    this.#transact = transact;
  }

  add<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#queue.push({ work, resolve, reject }) === 1) setImmediate(() => this.#commit());
    });
  }

  #commit(): void {
    const writes = this.#queue.splice(0, MOST_AT_ONCE);
    if (this.#queue.length > 0) setImmediate(() => this.#commit());
    try {
      let answers: (() => void)[] = [];
      this.#transact(() => (answers = writes.map((write) => this.#attempt(write))));
      for (const answer of answers) answer();
    } catch (error) {
      for (const { reject } of writes) reject(error);
    }
  }

  #attempt({ work, resolve, reject }: Write): () => void {
    const outcome = this.#tables.attempt(work);
    return "error" in outcome ? () => reject(outcome.error) : () => resolve(outcome.result as never);
  }
}
