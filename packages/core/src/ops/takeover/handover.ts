// Stops one side at a moment when it has nothing in flight. Both directions use it.

import { setMaxListeners } from "node:events";
import { childOf, sleep, systemClock } from "../../runtime/clock.ts";
import { acquireLeadership, type Leadership } from "../../runtime/leader-election.ts";
import { silentLogger } from "../../runtime/logger.ts";
import { type Job, until } from "./job.ts";
import { inFlight, listObjects } from "./objects.ts";

export interface Controllers {
  /** Absent where they have stopped for good, so that nothing in flight is waited for. */
  start?: () => Promise<void>;
  /** Returns once they can no longer act. */
  stop: () => Promise<void>;
}

/** An election that nobody contests ends sooner than this, and is not reported as a wait. */
const UNCONTESTED_MS = 2_000;

async function takeLease(job: Job): Promise<Leadership> {
  const { store, clock = systemClock, signal } = job;
  const { controller: election, unlink } = childOf(signal);
  const won = acquireLeadership({ store, clock, log: silentLogger, signal: election.signal });
  void Promise.allSettled([won]).then(() => election.abort());
  const contested = `Ironherd's Lease is held: stop any "ironherd run" that you have started`;
  try {
    await sleep(clock, UNCONTESTED_MS, election.signal);
    await until(job, async () => (election.signal.aborted ? [] : [contested]));
    signal?.throwIfAborted();
    return (await won)!;
  } catch (error) {
    election.abort();
    await (await won)?.release();
    throw error;
  } finally {
    unlink();
  }
}

/** Runs `work` under Ironherd's lease, which excludes its managers and any other takeover command. */
export async function onceStopped(job: Job, { start, stop }: Controllers, work: (job: Job) => Promise<void>) {
  const pending = async () => (start && !job.force ? inFlight(await listObjects(job)) : []);
  for (;;) {
    if ((await pending()).length > 0) {
      await start?.();
      await until(job, pending);
    }
    await stop();
    const leadership = await takeLease(job);
    try {
      // They may have begun something while they were stopping. Then they are started again to finish it.
      if ((await pending()).length > 0) continue;
      const signal = AbortSignal.any([leadership.lost, job.signal ?? leadership.lost]);
      setMaxListeners(0, signal);
      return await work({ ...job, signal });
    } finally {
      await leadership.release();
    }
  }
}
