import { type Cancel, type Clock, withTimeout } from "./clock.ts";

export interface BatchOptions {
  clock: Clock;
  /** A batch is sent once no input has been added for this long. */
  idleMs: number;
  /** A batch is sent once its first input has waited this long. */
  maxMs: number;
  /** A batch is sent once it has this many inputs. */
  maxItems: number;
}

/** Does the work for many inputs at once, and returns a function that looks up each one's result. */
export type BatchRun<Input, Output> = (inputs: Input[], signal: AbortSignal) => Promise<(input: Input) => Output>;

interface Caller<Input, Output> {
  input: Input;
  signal: AbortSignal;
  settle(result: Promise<Output>): void;
}

const RUN_TIMEOUT_MS = 120_000;

/** Combines calls for one item each into one cloud request for many. */
export function batch<Input, Output>(run: BatchRun<Input, Output>, { clock, idleMs, maxMs, maxItems }: BatchOptions) {
  let callers: Caller<Input, Output>[] = [];
  let cancelIdle: Cancel | undefined;
  let cancelMax: Cancel | undefined;

  function flush(): void {
    const waiting = callers.filter(({ signal }) => !signal.aborted);
    callers = [];
    cancelIdle?.();
    cancelMax?.();
    if (waiting.length === 0) return;

    // The request is aborted only when all callers have aborted, so that one caller cannot fail the others.
    const shared = new AbortController();
    const signals = new Set(waiting.map(({ signal }) => signal));
    const abandon = () => [...signals].every((signal) => signal.aborted) && shared.abort();
    for (const signal of signals) signal.addEventListener("abort", abandon);

    const inputs = waiting.map(({ input }) => input);
    const results = withTimeout(clock, RUN_TIMEOUT_MS, shared.signal, (signal) => run(inputs, signal)).finally(() => {
      for (const signal of signals) signal.removeEventListener("abort", abandon);
    });
    for (const caller of waiting) caller.settle(results.then((resultOf) => resultOf(caller.input)));
  }

  return (input: Input, signal: AbortSignal) =>
    new Promise<Output>((resolve, reject) => {
      signal.throwIfAborted();
      const leave = () => reject(signal.reason);
      signal.addEventListener("abort", leave);
      const settle = (result: Promise<Output>) =>
        void result.then(resolve, reject).finally(() => signal.removeEventListener("abort", leave));

      if (callers.push({ input, signal, settle }) === 1) cancelMax = clock.after(maxMs, flush);
      cancelIdle?.();
      cancelIdle = clock.after(idleMs, flush);
      if (callers.length >= maxItems) flush();
    });
}
