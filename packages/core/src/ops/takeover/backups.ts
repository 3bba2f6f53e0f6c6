import { mkdir, mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { Cluster } from "../../api/kinds/cluster.ts";
import { timestamp } from "../../api/meta.ts";
import { someOf } from "../../api/words.ts";
import { systemClock } from "../../runtime/clock.ts";
import { listAll } from "../../store/store.ts";
import { abortBackup, backUp } from "../move/backup.ts";
import type { SourceOptions } from "../move/source.ts";
import type { Job } from "./job.ts";

/** One for each namespace that has a Cluster. */
async function sourcesOf(job: Job): Promise<SourceOptions[]> {
  const { items } = await listAll(job.store, Cluster, { signal: job.signal });
  let last = "";
  const onProgress: SourceOptions["onProgress"] = ({ waitingFor }) => {
    if (waitingFor && someOf(waitingFor) !== last) job.onProgress?.(`Waiting while ${(last = someOf(waitingFor))}`);
  };
  const namespaces = new Set(items.map(({ metadata }) => metadata.namespace ?? ""));
  return [...namespaces].map((namespace) => ({ ...job, source: job.store, namespace, onProgress }));
}

/** Each run makes a folder of its own, so that one that was interrupted does not block the next. */
export async function backUpAll(job: Job, parent: string): Promise<void> {
  const { clock = systemClock } = job;
  await mkdir(parent, { recursive: true, mode: 0o700 });
  const folder = await mkdtemp(join(parent, `takeover-${timestamp(clock.now()).replaceAll(":", "")}-`));
  for (const source of await sourcesOf(job)) {
    const directory = join(folder, source.namespace);
    job.onProgress?.(`Backing up the namespace ${source.namespace} to ${directory}`);
    await backUp({ ...source, directory });
  }
}

/** Ends the pauses that an interrupted backup has left. */
export async function abortBackups(job: Job): Promise<void> {
  for (const source of await sourcesOf(job)) await abortBackup(source);
}
