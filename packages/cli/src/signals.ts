import { setMaxListeners } from "node:events";
import { constants } from "node:os";

/** Runs `work` with a signal that the first Ctrl-C or SIGTERM aborts. A second one ends the process at once. */
export async function interruptibly<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  // Every concurrent request adds a listener.
  setMaxListeners(0, controller.signal);
  let firstAt = 0;
  const interrupt = (name: NodeJS.Signals) => {
    // npm passes on the terminal's Ctrl-C, so one key press can arrive twice.
    if (controller.signal.aborted && performance.now() - firstAt > 500) process.exit(128 + constants.signals[name]);
    firstAt ||= performance.now();
    controller.abort(new Error("interrupted"));
  };
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    return await work(controller.signal);
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}
