import pLimit from "p-limit";

/**
 * Runs a few items at a time, and starts no more after a failure. It settles only once all started work has ended, so
 * that the next reconcile never counts objects while a write is in flight.
 */
export async function inParallel<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>, most = 8): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(most).map(items, async (item) => {
    if (failures.length === 0) await work(item).catch((error: unknown) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}
