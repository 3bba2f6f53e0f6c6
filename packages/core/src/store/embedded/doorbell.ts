const POLL_MS = 50;

/** Wakes watches after a write: at once for our own, and by polling for those of other processes. */
export class Doorbell {
  /** Read before looking for changes, and passed to `after`, so that no ring in between is missed. */
  rings = 0;
  readonly #waiting = new Set<() => void>();
  readonly #head: (() => number) | undefined;
  #lastHead: number | undefined;
  #poll: NodeJS.Timeout | undefined;
  #ringing = false;

  /** `head` reads the latest revision, where other processes can write. */
  constructor(head: (() => number) | undefined) {
    this.#head = head;
  }

  ring(): void {
    // A burst of writes then costs each watch one query.
    if (this.#ringing) return;
    this.#ringing = true;
    setImmediate(() => {
      this.#ringing = false;
      this.rings++;
      for (const wake of this.#waiting) wake();
    });
  }

  /** Resolves once the bell has rung again, or the signal is aborted. */
  after(rings: number, signal: AbortSignal | undefined): Promise<void> {
    if (rings !== this.rings || signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = () => {
        this.#waiting.delete(wake);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      this.#waiting.add(wake);
      signal?.addEventListener("abort", wake);
      if (this.#head) this.#poll ??= setInterval(() => this.#look(), POLL_MS);
    });
  }

  close(): void {
    this.#stopPolling();
    this.ring();
  }

  #look(): void {
    if (this.#waiting.size === 0) return this.#stopPolling();
    const previous = this.#lastHead;
    try {
      this.#lastHead = this.#head?.();
    } catch {
      // The watches will meet the same fault, and can report it.
      this.#lastHead = undefined;
    }
    if (this.#lastHead === undefined || this.#lastHead !== previous) this.ring();
  }

  #stopPolling(): void {
    clearInterval(this.#poll);
    this.#poll = undefined;
  }
}
