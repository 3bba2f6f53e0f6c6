// Waits for clusters to come to rest, and does the work itself where nobody else is there to do it.

import { HostedCluster, targetOf } from "../api/kinds/hosted/hosted-cluster.ts";
import { type KubeObject, type ObjectRef, titleOf, typeOf } from "../api/object.ts";
import { type Goal, pendingWork } from "../report/progress.ts";
import { type ClusterSnapshot, type Observer, observing } from "../report/snapshot.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import { ignoring } from "../store/errors.ts";
import { findInstalledManager } from "./installation.ts";
import { type Manager, type ManagerOptions, startManager } from "./manager.ts";

export interface Progress {
  /** Those that exist. */
  clusters: ClusterSnapshot[];
  /** What is still awaited, and why. */
  pending: string[];
  /** Who does the work, where it is not this process. */
  otherManager?: string;
}

export interface ConvergeOptions extends ManagerOptions {
  clusters: readonly ObjectRef[];
  until: Goal | { gone: KubeObject };
  timeoutMs?: number;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface Convergence extends Progress {
  result: "reached" | "timedOut" | "aborted";
}

const TICK_MS = 100;
/** How long a reached goal waits for the last passes, which may be stuck on an unrelated matter. */
const FINISH_MS = 15_000;

/** Looking at a large fleet takes longer, so it is done less often. */
const tickFor = ({ clusters }: Progress) =>
  Math.max(TICK_MS, clusters.reduce((total, { machines }) => total + machines.length, 0) / 2);

async function look(observer: Observer, { clusters: refs, until }: ConvergeOptions): Promise<Progress> {
  const snapshots = await Promise.all(refs.map((ref) => observer.snapshot(ref)));
  const clusters = snapshots.filter((snapshot) => snapshot !== undefined);
  if ("gone" in until) {
    const present = await observer.get(typeOf(until.gone), until.gone.metadata);
    return {
      clusters,
      pending: present?.metadata.uid === until.gone.metadata.uid ? [`${titleOf(present)} still exists`] : [],
    };
  }
  const missing = refs.filter((_, index) => !snapshots[index]).map(({ name }) => `Cluster ${name} does not exist`);
  return { clusters, pending: [...missing, ...clusters.flatMap((snapshot) => pendingWork(snapshot, until))] };
}

async function watch(observer: Observer, options: ConvergeOptions, worker: Manager | string): Promise<Convergence> {
  const { clock = systemClock, signal, timeoutMs = Infinity } = options;
  const deadline = clock.now() + timeoutMs;
  const manager = typeof worker === "string" ? undefined : worker;
  let progress = await look(observer, options);
  for (let reachedAt = Infinity; ; await sleep(clock, tickFor(progress), signal)) {
    if (manager?.role === "stopped") await manager.stopped;
    // The stored status may be old, so a manager of our own has its say before the goal counts as reached.
    const rested = !manager || manager.role === "standby" || manager.idle;
    if (observer.takeChange()) progress = await look(observer, options);
    const standby = manager?.role === "standby" ? "another process that holds the lease" : undefined;
    progress = { ...progress, otherManager: typeof worker === "string" ? worker : standby };
    options.onProgress?.(progress);

    const now = clock.now();
    reachedAt = progress.pending.length === 0 ? Math.min(reachedAt, now) : Infinity;
    if (now >= reachedAt && (rested || now >= Math.min(reachedAt + FINISH_MS, deadline)))
      return { ...progress, result: "reached" };
    if (signal?.aborted) return { ...progress, result: "aborted" };
    if (now >= deadline) return { ...progress, result: "timedOut" };
  }
}

/** A HostedCluster's machines belong to a Cluster in another namespace. */
async function withTargets({ store, clusters }: ConvergeOptions): Promise<ObjectRef[]> {
  const targets = clusters.map(async (ref) =>
    (await store.get(HostedCluster, ref).catch(ignoring("Forbidden", "NotFound"))) ? [targetOf(ref)] : [],
  );
  return [...clusters, ...(await Promise.all(targets)).flat()];
}

/** Where a manager is installed it only watches. Otherwise it runs the controllers, under the lease, for these clusters alone. */
export async function converge(options: ConvergeOptions): Promise<Convergence> {
  const worker =
    (await findInstalledManager(options.store, options)) ??
    startManager({ ...options, clusters: await withTargets(options) });
  try {
    return await observing(options, (observer) => watch(observer, options, worker));
  } finally {
    if (typeof worker !== "string") await worker.stop();
  }
}
