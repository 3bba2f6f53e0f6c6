import { backoff, type Cancel, type Clock } from "./clock.ts";
import { TurnLimiter } from "./turn-limiter.ts";

export type Outcome = { kind: "done" } | { kind: "wait"; afterMs: number };

/** Nothing to do until something that the reconcile read has changed. */
export const done: Outcome = { kind: "done" };

/** As `done`, but also requeues the object after a delay. */
export const wait = (afterMs: number): Outcome => ({ kind: "wait", afterMs });

/** Requeues at `at`, unless that is infinite or not after `now`, the time for which the decision was made. */
export const waitUntil = (at: number, now: number) => (at > now && at < Infinity ? wait(at - now) : done);

export interface WorkQueueOptions {
  clock: Clock;
  work(key: string): Promise<Outcome>;
  onError(key: string, error: unknown, failures: number): void;
  /** The most keys that are processed at once in each lane. */
  concurrency: number;
  /** Keys of one lane never hold up those of another. */
  laneOf?(key: string): string;
  /** The least time between two runs of one key, which folds a burst of changes into one run. */
  restMs?: number;
  /** A multiplier for `restMs`, asked for after each run of the key. */
  weightOf?(key: string): number;
}

interface Lane {
  name: string;
  ready: Set<string>;
  working: number;
}

interface Entry {
  /** "busy" is running, or waiting out `restMs` afterwards. */
  state: "idle" | "ready" | "busy";
  /** Added while busy. */
  again: boolean;
  failures: number;
  cancelTimer?: Cancel;
}

const FIRST_RETRY_MS = 20;
const LAST_RETRY_MS = 60_000;
/** Without a limit, a large fleet's reconciles would all be in memory at once, and watches would fall behind them. */
const STARTS_PER_TURN = 200;
/** Keys come back from a long wait more slowly, so that polls do not crowd out changes in a busy process. */
const LONG_WAIT = { ms: 5_000, endsPerTurn: 20 };

/** Runs each key once however often it was added, never twice at once, and backs off each key by itself. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #entries = new Map<string, Entry>();
  readonly #lanes = new Map<string, Lane>();
  readonly #running = new Set<Promise<void>>();
  readonly #starts = new TurnLimiter(STARTS_PER_TURN);
  readonly #longWaits = new TurnLimiter(LONG_WAIT.endsPerTurn);
  #stopped = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  /** No key is running or due. Keys that are requeued for later do not count. */
  get idle(): boolean {
    for (const { state } of this.#entries.values()) if (state !== "idle") return false;
    return true;
  }

  /** How many keys are running or due. */
  get depth(): number {
    return [...this.#lanes.values()].reduce((total, { ready, working }) => total + ready.size + working, 0);
  }

  add(key: string): void {
    if (this.#stopped) return;
    const entry = this.#entries.get(key) ?? { state: "idle", again: false, failures: 0 };
    this.#entries.set(key, entry);
    if (entry.state === "busy") entry.again = true;
    if (entry.state !== "idle") return;

    entry.cancelTimer?.();
    entry.state = "ready";
    const name = this.#options.laneOf?.(key) ?? "";
    const lane = this.#lanes.get(name) ?? { name, ready: new Set(), working: 0 };
    this.#lanes.set(name, lane);
    lane.ready.add(key);
    this.#dispatch(lane);
  }

  /** Starts no more work, and resolves when what is under way has ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const entry of this.#entries.values()) entry.cancelTimer?.();
    await Promise.all(this.#running);
  }

  #dispatch(lane: Lane): void {
    for (const key of lane.ready) {
      if (this.#stopped || lane.working >= this.#options.concurrency) return;
      lane.ready.delete(key);
      lane.working++;
      const run = this.#run(key, this.#entries.get(key)!).then(() => {
        this.#running.delete(run);
        lane.working--;
        this.#dispatch(lane);
      });
      this.#running.add(run);
    }
    if (lane.working === 0) this.#lanes.delete(lane.name);
  }

  async #run(key: string, entry: Entry): Promise<void> {
    // Work on the embedded store never waits for I/O, so without this it would starve timers and signals.
    await new Promise<void>((start) => this.#starts.add(() => setImmediate(start)));
    if (this.#stopped) return;
    entry.state = "busy";
    entry.again = false;
    const outcome = await this.#attempt(key, entry);
    if (this.#stopped) return;

    const { clock } = this.#options;
    const restMs = (this.#options.restMs ?? 0) * (this.#options.weightOf?.(key) ?? 1);
    const finish = () => {
      entry.state = "idle";
      if (entry.again) this.add(key);
      else if (outcome.kind === "done") this.#entries.delete(key);
      else this.#addAfter(key, entry, outcome.afterMs - restMs);
    };
    if (restMs > 0) entry.cancelTimer = clock.after(restMs, finish);
    else finish();
  }

  #addAfter(key: string, entry: Entry, ms: number): void {
    entry.cancelTimer = this.#options.clock.after(ms, () => {
      if (ms < LONG_WAIT.ms) this.add(key);
      else entry.cancelTimer = this.#longWaits.add(() => this.add(key));
    });
  }

  async #attempt(key: string, entry: Entry): Promise<Outcome> {
    try {
      const outcome = await this.#options.work(key);
      entry.failures = 0;
      return outcome;
    } catch (error) {
      this.#options.onError(key, error, ++entry.failures);
      return wait(backoff(entry.failures, FIRST_RETRY_MS, LAST_RETRY_MS));
    }
  }
}
