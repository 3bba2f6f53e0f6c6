import { qualifiedKind } from "../../api/meta.ts";
import type { GroupKind } from "../../api/object.ts";

const POLL_MS = 50;

/** The kinds and namespaces that have been written to after a revision. */
export interface RecentWrites {
  head: number;
  /** Undefined if the history no longer reaches back that far. */
  scopes: { kind: string; namespace: string }[] | undefined;
}

type Waiter = (quietUntil: number) => void;

export const topicOf = (kind: GroupKind, namespace = "") => `${qualifiedKind(kind)}/${namespace}`;

/** Wakes the watches that a write concerns: at once for our own writes, and by polling for those of other processes. */
export class WatchNotifier {
  readonly #writesAfter: (revision: number) => RecentWrites;
  readonly #shared: boolean;
  readonly #waiting = new Map<string, Set<Waiter>>();
  /** By topic: a revision at or after its latest known write. */
  readonly #notifiedAt = new Map<string, number>();
  #allNotifiedAt: number;
  #revision: number;
  #poll: NodeJS.Timeout | undefined;
  #scheduled = false;

  /** `shared`: other processes can write. */
  constructor(revision: number, writesAfter: (revision: number) => RecentWrites, shared: boolean) {
    this.#revision = this.#allNotifiedAt = revision;
    this.#writesAfter = writesAfter;
    this.#shared = shared;
  }

  notify(): void {
    // The check is deferred so that a burst of writes costs one query.
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#check();
    });
  }

  /**
   * Resolves once the topic may have a write later than `revision`, or the signal is aborted. Returns a revision up to
   * which the topic had no write, so that an idle watch does not fall behind the history.
   */
  after(topic: string, revision: number, signal: AbortSignal | undefined): Promise<number> {
    if (Math.max(this.#notifiedAt.get(topic) ?? 0, this.#allNotifiedAt) > revision || signal?.aborted)
      return Promise.resolve(revision);
    return new Promise((resolve) => {
      const waiters = this.#waiting.get(topic) ?? new Set();
      const abort = () => wake(revision);
      const wake: Waiter = (quietUntil) => {
        if (waiters.delete(wake) && waiters.size === 0) this.#waiting.delete(topic);
        signal?.removeEventListener("abort", abort);
        resolve(Math.max(revision, quietUntil));
      };
      this.#waiting.set(topic, waiters.add(wake));
      signal?.addEventListener("abort", abort);
      if (this.#shared) this.#poll ??= setInterval(() => this.#check(), POLL_MS);
    });
  }

  close(): void {
    this.#allNotifiedAt = Infinity;
    this.#stopPolling();
    this.notify();
  }

  #check(): void {
    if (this.#waiting.size === 0) this.#stopPolling();
    const quietUntil = this.#revision;
    const { head, scopes } = this.#read();
    const topics = scopes?.flatMap(({ kind, namespace }) => [`${kind}/${namespace}`, `${kind}/`]);
    this.#revision = head;
    if (!topics) this.#allNotifiedAt = Math.max(this.#allNotifiedAt, head);
    for (const topic of topics ?? [...this.#waiting.keys()]) {
      this.#notifiedAt.set(topic, head);
      for (const wake of this.#waiting.get(topic) ?? []) wake(quietUntil);
    }
  }

  #read(): RecentWrites {
    try {
      return this.#writesAfter(this.#revision);
    } catch {
      // The watches are woken, hit the same error and report it.
      return { head: this.#revision, scopes: undefined };
    }
  }

  #stopPolling(): void {
    clearInterval(this.#poll);
    this.#poll = undefined;
  }
}
