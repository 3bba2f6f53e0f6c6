import { type Cancel, type Clock, withTimeout } from "./clock.ts";

export interface BatchOptions {
  clock: Clock;
  /** Send once nothing has joined for this long, */
  idleMs: number;
  /** or the first has waited this long, */
  maxMs: number;
  /** or this many have joined. */
  maxItems: number;
}

/** Does the work for many inputs at once, and returns the way to read each one's result. */
export type BatchRun<Input, Output> = (inputs: Input[], signal: AbortSignal) => Promise<(input: Input) => Output>;

interface Caller<Input, Output> {
  input: Input;
  signal: AbortSignal;
  settle(result: Promise<Output>): void;
}

const RUN_TIMEOUT_MS = 120_000;

/** Lets callers ask for one thing each while the cloud is asked for many. */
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

    // One caller that gives up must not fail the others, so the call ends only when all have.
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
