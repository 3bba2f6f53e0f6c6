import pLimit from "p-limit";

/**
 * Runs a few at a time, and starts no more after a failure. It returns or throws only once all that it
 * started has ended, so that the next pass never counts while a write is still on its way.
 */
export async function inParallel<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>, most = 8): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(most).map(items, async (item) => {
    if (failures.length === 0) await work(item).catch((error: unknown) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}
