// Waits for clusters to reach a goal, and runs their controllers if no other manager does.

import { type Hold, isTemporary } from "../api/hold.ts";
import { isDeleting, keyOf, titleOf, typeOf } from "../api/meta.ts";
import type { KubeObject, ObjectRef } from "../api/object.ts";
import { findInstalledManager } from "../manager/installation.ts";
import { type Manager, type ManagerOptions, startManager } from "../manager/manager.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import { type Goal, imposedHoldOf, pendingWork } from "./describe/progress.ts";
import { type ClusterSnapshot, type Observer, observing } from "./describe/snapshot.ts";
import { readStore } from "./read.ts";

export interface Progress {
  /** The clusters that exist. */
  clusters: ClusterSnapshot[];
  /** What is still awaited, and why. */
  pending: string[];
  /** The manager that reconciles the clusters, unless it is this process. */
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
  /** "held": all that is still pending is a standby, or has moved away. */
  result: "reached" | "held" | "timedOut" | "aborted";
}

const TICK_MS = 100;
/** How long to wait for running reconciles once the goal is reached. They may be stuck on something unrelated. */
const FINISH_MS = 15_000;

/** A large fleet is polled less often, because reading it takes longer. */
const tickFor = ({ clusters }: Progress) =>
  Math.max(TICK_MS, clusters.reduce((total, { machines }) => total + machines.length, 0) / 2);

interface Observation extends Progress {
  /** The entries of `pending` that no controller can resolve. */
  holds: Hold[];
}

/** `deleting` collects the keys of clusters that were seen being deleted, so that their absence is not reported. */
async function observe(observer: Observer, options: ConvergeOptions, deleting: Set<string>): Promise<Observation> {
  const { clusters: refs, until } = options;
  const snapshots = await Promise.all(refs.map((ref) => observer.snapshot(ref)));
  const clusters = snapshots.filter((snapshot) => snapshot !== undefined);
  const holds = clusters.flatMap((snapshot) => imposedHoldOf(snapshot) ?? []);
  if ("gone" in until) {
    const present = await observer.read.get(typeOf(until.gone), until.gone.metadata);
    if (present?.metadata.uid !== until.gone.metadata.uid) return { clusters, holds: [], pending: [] };
    return { clusters, holds, pending: [holds[0]?.message ?? `${titleOf(present)} still exists`] };
  }
  const missing: string[] = [];
  for (const cluster of clusters.map((snapshot) => snapshot.sources?.cluster.object ?? snapshot.cluster))
    if (isDeleting(cluster)) deleting.add(keyOf(cluster.metadata));
  for (const ref of refs.filter((one, index) => !snapshots[index] && !deleting.has(keyOf(one)))) {
    const { departure } = await observer.holds(ref);
    if (departure) holds.push({ reason: "Moved", message: departure });
    missing.push(departure ?? `Cluster ${ref.name} does not exist`);
  }
  return { clusters, holds, pending: [...missing, ...clusters.flatMap((snapshot) => pendingWork(snapshot, until))] };
}

/** `worker` is the name of the installed manager, or a function that starts one in this process. */
async function watch(observer: Observer, options: ConvergeOptions, worker: string | (() => Manager)) {
  const { clock = systemClock, signal, timeoutMs = Infinity } = options;
  const deadline = clock.now() + timeoutMs;
  let manager: Manager | undefined;
  observer.cache.peer = () => manager?.cache;
  const deleting = new Set<string>();
  let seen = await observe(observer, options, deleting);
  try {
    for (let endedAt = Infinity; ; await sleep(clock, tickFor(seen), signal)) {
      if (seen.holds.some(isTemporary) && seen.holds.length === seen.pending.length) {
        // A backup or move may need the lease for clusters that this manager leaves out.
        await manager?.stop();
        manager = undefined;
      } else if (typeof worker !== "string") manager ??= worker();
      if (manager?.role === "stopped") await manager.stopped;
      // The stored status may be stale, so this process's manager must be idle before the goal counts as reached.
      const settled = typeof worker === "string" || manager?.role === "standby" || manager?.idle;
      if (observer.takeChange()) seen = await observe(observer, options, deleting);
      const { holds, ...found } = seen;
      const standby = manager?.role === "standby" ? "another process that holds the lease" : undefined;
      const progress = { ...found, otherManager: typeof worker === "string" ? worker : standby };
      const ending = (result: Convergence["result"]): Convergence => ({ ...progress, result });
      options.onProgress?.(progress);

      const now = clock.now();
      const lasting = holds.filter((hold) => !isTemporary(hold)).length;
      endedAt = progress.pending.length === lasting ? Math.min(endedAt, now) : Infinity;
      if (now >= endedAt && (settled || now >= Math.min(endedAt + FINISH_MS, deadline)))
        return ending(lasting > 0 ? "held" : "reached");
      if (signal?.aborted) return ending("aborted");
      if (now >= deadline) return ending("timedOut");
    }
  } finally {
    await manager?.stop();
  }
}

/** Adds the Clusters that are derived from other kinds of cluster. */
async function withTargets({ store, registry, clusters, clock }: ConvergeOptions): Promise<ObjectRef[]> {
  const read = readStore(store, registry, clock);
  const targets = registry
    .kindsWith((hooks) => hooks.role === "cluster" && hooks.target)
    .flatMap((kind) =>
      clusters.map(async (ref) => {
        const source = await read.get<KubeObject>(kind, ref);
        return (source && registry.hooksOf(kind).target?.(source)) ?? [];
      }),
    );
  return [...clusters, ...(await Promise.all(targets)).flat()];
}

/** Only watches if a manager is installed. Otherwise it takes the lease and runs the controllers for these clusters. */
export async function converge(options: ConvergeOptions): Promise<Convergence> {
  const installed = await findInstalledManager(options.store, options);
  const clusters = installed ? [] : await withTargets(options);
  const worker = installed ?? (() => startManager({ ...options, clusters }));
  return observing(options, (observer) => watch(observer, options, worker));
}
