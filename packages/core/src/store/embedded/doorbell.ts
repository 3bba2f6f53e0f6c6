import { type GroupKind, qualifiedKind } from "../../api/object.ts";

const POLL_MS = 50;

/** What has been written after a revision. */
export interface News {
  head: number;
  /** Undefined where the history no longer reaches back that far. */
  places: { kind: string; namespace: string }[] | undefined;
}

type Waiter = (quietUntil: number) => void;

export const topicOf = (kind: GroupKind, namespace = "") => `${qualifiedKind(kind)}/${namespace}`;

/** Wakes the watches that a write concerns: at once for our own writes, and by polling for those of other processes. */
export class Doorbell {
  readonly #news: (revision: number) => News;
  readonly #shared: boolean;
  readonly #waiting = new Map<string, Set<Waiter>>();
  /** A revision that no write to the topic is later than, as far as we have looked. */
  readonly #rungAt = new Map<string, number>();
  #allRungAt = 0;
  #revision: number;
  #poll: NodeJS.Timeout | undefined;
  #ringing = false;

  /** `shared`: other processes can write. */
  constructor(revision: number, news: (revision: number) => News, shared: boolean) {
    this.#revision = this.#allRungAt = revision;
    this.#news = news;
    this.#shared = shared;
  }

  ring(): void {
    // A burst of writes then costs one look.
    if (this.#ringing) return;
    this.#ringing = true;
    setImmediate(() => {
      this.#ringing = false;
      this.#look();
    });
  }

  /**
   * Resolves once the topic may have a write later than `revision`, or the signal is aborted. The result is a revision
   * up to which it had none, so that a quiet watch does not fall out of the history.
   */
  after(topic: string, revision: number, signal: AbortSignal | undefined): Promise<number> {
    if (Math.max(this.#rungAt.get(topic) ?? 0, this.#allRungAt) > revision || signal?.aborted)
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
      if (this.#shared) this.#poll ??= setInterval(() => this.#look(), POLL_MS);
    });
  }

  close(): void {
    this.#allRungAt = Infinity;
    this.#stopPolling();
    this.ring();
  }

  #look(): void {
    if (this.#waiting.size === 0) this.#stopPolling();
    const quietUntil = this.#revision;
    const { head, places } = this.#read();
    const topics = places?.flatMap(({ kind, namespace }) => [`${kind}/${namespace}`, `${kind}/`]);
    this.#revision = head;
    if (!topics) this.#allRungAt = Math.max(this.#allRungAt, head);
    for (const topic of topics ?? [...this.#waiting.keys()]) {
      this.#rungAt.set(topic, head);
      for (const wake of this.#waiting.get(topic) ?? []) wake(quietUntil);
    }
  }

  #read(): News {
    try {
      return this.#news(this.#revision);
    } catch {
      // The watches will meet the same fault, and can report it.
      return { head: this.#revision, places: undefined };
    }
  }

  #stopPolling(): void {
    clearInterval(this.#poll);
    this.#poll = undefined;
  }
}
