// A site as one process reaches it: late, out of order and not always.

import {
  type KubeObject,
  type ResourceType,
  type Store,
  StoreError,
  type WatchEvent,
  type WatchOptions,
} from "@ironherd/core";
import type { Process } from "./process.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

interface Ends {
  world: World;
  process: Process;
  site: Site;
}

const LONGEST_LAG_MS = 6_000;
const LONGEST_PARTITION_MS = 60_000;

function reach<T>({ world, process, site }: Ends, signal: AbortSignal | undefined, work: () => Promise<T>) {
  const { random, timeline, weather } = world;
  const effect = async () => {
    if (weather.strikes("partition")) process.cutOffUntil = timeline.now + random.between(1, LONGEST_PARTITION_MS);
    if (timeline.now < process.cutOffUntil || weather.strikes("lostRequest"))
      throw new StoreError("Unavailable", `${site.name} cannot be reached`);
    if (weather.strikes("throttling")) throw new StoreError("Throttled", `${site.name} is busy`);
    const result = await work();
    if (weather.strikes("lostReply")) throw new StoreError("Unavailable", `the reply from ${site.name} was lost`);
    return result;
  };
  return process.call({ signal, effect, local: !site.remote });
}

/** Ends after a time, when the signal is aborted, or when one of `bells` rings. */
function doze(process: Process, ms: number, signal: AbortSignal | undefined, bells?: Set<() => void>): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      cancel();
      bells?.delete(wake);
      signal?.removeEventListener("abort", wake);
      process.hear(resolve);
    };
    const cancel = process.clock.after(ms, wake);
    bells?.add(wake);
    signal?.addEventListener("abort", wake);
  });
}

async function* watch<T extends KubeObject>(
  ends: Ends,
  type: ResourceType<T>,
  { namespace, name, resourceVersion, timeoutSeconds = 3_600, signal }: WatchOptions,
): AsyncGenerator<WatchEvent<T>> {
  const { world, process, site } = ends;
  const { random, timeline, weather } = world;
  await reach(ends, signal, async () => {
    if (Number(resourceVersion) < site.revision && weather.strikes("expiredWatch"))
      throw new StoreError("Expired", `version ${resourceVersion} of ${type.kind} has been compacted`);
  });
  const { changes, watchers } = site.historyOf(type);
  const lagMs = random.between(1, weather.strikes("laggingWatch") ? LONGEST_LAG_MS : 20);
  const isInScope = ({ metadata }: KubeObject) =>
    (name ?? metadata.name) === metadata.name && (namespace ?? metadata.namespace) === metadata.namespace;
  const endsAt = timeline.now + timeoutSeconds * 1_000;

  for (let next = changes.findLastIndex(({ revision }) => revision <= Number(resourceVersion)) + 1; ;) {
    signal?.throwIfAborted();
    const change = changes[next];
    if (timeline.now >= endsAt) return;
    if (!change) await doze(process, endsAt - timeline.now, signal, watchers);
    else if (!isInScope(change.object)) next++;
    else if (timeline.now < change.at + lagMs) await doze(process, change.at + lagMs - timeline.now, signal);
    else if (weather.strikes("droppedWatch")) throw new StoreError("Unavailable", "the watch was cut off");
    else if (timeline.now < process.cutOffUntil || weather.strikes("silentWatch")) await doze(process, 1e9, signal);
    else {
      next++;
      yield { type: change.type, object: change.object as T };
    }
  }
}

/** `onWrite` hears of each write as it is sent. */
export function linkTo(ends: Ends, onWrite: (what: string) => void = () => {}): Store {
  const { world, process, site } = ends;
  const { store } = site;

  function write<T extends KubeObject | undefined>(
    type: ResourceType,
    name: string,
    { signal, dryRun }: { signal?: AbortSignal; dryRun?: boolean },
    work: () => Promise<T>,
  ): Promise<T> {
    if (process.alive && !signal?.aborted && type.kind !== "Lease") onWrite(`wrote ${type.kind} ${name}`);
    return reach(ends, signal, () => (dryRun ? work() : site.write(process.name, work)));
  }

  /** Another client gets in first, as kubectl or a GitOps agent would. */
  async function interfere(type: ResourceType, name: string): Promise<void> {
    const object = site.get(type, name);
    if (!object || !type.group.endsWith("cluster.x-k8s.io") || !world.weather.strikes("conflict")) return;
    const patch = { metadata: { annotations: { "example.com/seen": String(site.revision) } } };
    await site.write("another client", () => store.patch(type, object.metadata, patch));
  }

  const unsignalled = { signal: undefined };
  const link: Store = {
    home: store.home,
    location: site.name,
    defaultNamespace: store.defaultNamespace,
    discover: (kind, options) => reach(ends, options?.signal, () => store.discover(kind)),
    catalog: (options) => reach(ends, options?.signal, () => store.catalog()),
    get: (type, ref, options) => reach(ends, options?.signal, () => store.get(type, ref)),
    list: (type, options) => reach(ends, options?.signal, () => store.list(type, { ...options, ...unsignalled })),
    watch: (type, options) => watch(ends, type, options),
    create: (type, draft, options = {}) =>
      write(type, draft.metadata.name, options, () => store.create(type, draft, { ...options, ...unsignalled })),
    patch: (type, ref, patch, options = {}) =>
      write(type, ref.name, options, async () => {
        // A mover that meets such a change rightly starts over, and would never finish.
        if (!process.name.startsWith("command")) await interfere(type, ref.name);
        return store.patch(type, ref, patch, { ...options, ...unsignalled });
      }),
    delete: (type, ref, options = {}) =>
      write(type, ref.name, options, () => store.delete(type, ref, { ...options, ...unsignalled })),
    close: async () => {},
  };
  if (site.remote) return link;

  return {
    ...link,
    tryLock(name) {
      let lock = process.alive ? store.tryLock?.(name) : undefined;
      const release = () => {
        lock?.release();
        lock = undefined;
      };
      if (lock) process.onEnd(release);
      return lock && { release };
    },
  };
}
