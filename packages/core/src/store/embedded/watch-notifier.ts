import { qualifiedKind } from "../../api/meta.ts";
import type { GroupKind } from "../../api/object.ts";

/** A store that has been quiet is polled less often, since a process may have a thousand of them open. */
const POLL_MS = { least: 50, most: 1_000, shareOfQuiet: 1 / 20 };

/** The notifiers of this process, by the ID of their file. */
const notifiers = new Map<string, Set<WatchNotifier>>();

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
  readonly #file: string | undefined;
  readonly #waiting = new Map<string, Set<Waiter>>();
  /** By topic: a revision at or after its latest known write. */
  readonly #notifiedAt = new Map<string, number>();
  #allNotifiedAt: number;
  #revision: number;
  #poll: NodeJS.Timeout | undefined;
  #scheduled = false;
  #changedAt = performance.now();

  /** With `file`, other connections can write. */
  constructor(revision: number, writesAfter: (revision: number) => RecentWrites, file: string | undefined) {
    this.#revision = this.#allNotifiedAt = revision;
    this.#writesAfter = writesAfter;
    this.#file = file;
    if (file) notifiers.set(file, (notifiers.get(file) ?? new Set<WatchNotifier>()).add(this));
  }

  notify(): void {
    for (const notifier of notifiers.get(this.#file ?? "") ?? [this]) notifier.#checkSoon();
  }

  #checkSoon(): void {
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
      this.#pollLater();
    });
  }

  close(): void {
    this.#allNotifiedAt = Infinity;
    const siblings = notifiers.get(this.#file ?? "");
    if (siblings?.delete(this) && siblings.size === 0) notifiers.delete(this.#file!);
    clearTimeout(this.#poll);
    this.#checkSoon();
  }

  #pollLater(): void {
    if (this.#file === undefined || this.#waiting.size === 0 || this.#poll) return;
    const { least, most, shareOfQuiet } = POLL_MS;
    const poll = () => {
      this.#poll = undefined;
      this.#check();
      this.#pollLater();
    };
    this.#poll = setTimeout(
      poll,
      Math.min(Math.max((performance.now() - this.#changedAt) * shareOfQuiet, least), most),
    );
  }

  #check(): void {
    const quietUntil = this.#revision;
    const { head, scopes } = this.#read();
    const topics = scopes?.flatMap(({ kind, namespace }) => [`${kind}/${namespace}`, `${kind}/`]);
    if (head !== this.#revision) this.#changedAt = performance.now();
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
}
