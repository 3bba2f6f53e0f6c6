import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { messageOf } from "../api/errors.ts";
import { Lease } from "../api/kinds/builtin.ts";
import { Annotation, keyOf } from "../api/meta.ts";
import type { DraftMeta } from "../api/object.ts";
import { ignoring, isStoreError } from "../store/errors.ts";
import { type Lock, pinnedTo, type Store } from "../store/store.ts";
import { backoff, type Clock, sleep, withTimeout } from "./clock.ts";
import type { Logger } from "./logger.ts";
import { heldLeases, LeaseObserver, leaseOf, MANAGER_LEASE, microTime, type Shard, VACANT } from "./shards.ts";

export interface Leadership {
  /** Aborted before any other process can have become the leader. */
  lost: AbortSignal;
  /** Aborts `lost` now if it is due, without waiting for a timer. */
  check: () => void;
  /** Names this term in the Lease. Absent where the store has a lock instead. */
  holder?: string;
  release(): Promise<void>;
}

export interface ElectionOptions {
  store: Store;
  clock: Clock;
  log: Logger;
  /** Gives up waiting. */
  signal: AbortSignal;
  /** How long others wait for a leader that has died, where the store cannot tell: 15 unless set. */
  leaseSeconds?: number;
  /** The whole store unless set. The embedded store has one manager in any case. */
  shard?: Shard;
  /** The store has accepted this process before, so an authorization error is retried: credentials may be rotating. */
  admitted?: boolean;
  /** Called after each attempt that did not win the lease. */
  onWaiting?: () => void;
}

const LOCK_RETRY_MS = 200;

/** Waits until this process is the only manager of its shard. Undefined if the signal is aborted first. */
export async function acquireLeadership(options: ElectionOptions): Promise<Leadership | undefined> {
  const { store, clock, signal } = options;
  if (!store.tryLock) return new LeaseCandidate(options).acquire();
  for (; !signal.aborted; await sleep(clock, LOCK_RETRY_MS, signal)) {
    const lock = store.tryLock(MANAGER_LEASE.name);
    if (lock) return holdLock(lock, clock);
    options.onWaiting?.();
  }
  return undefined;
}

function holdLock(lock: Lock, clock: Clock): Leadership {
  const { lost = new AbortController().signal } = lock;
  const check = () => lock.check?.();
  // The lock is polled so that cloud calls in flight, which do not go through the store, are aborted too.
  const watch = async () => {
    for (; lock.check && !lost.aborted; await sleep(clock, LOCK_RETRY_MS, lost)) check();
  };
  const watching = watch();
  return {
    lost,
    check,
    async release() {
      lock.release();
      await watching;
    },
  };
}

class LeaseCandidate {
  readonly #options: ElectionOptions;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #seconds: number;
  readonly #retryMs: number;
  readonly #lease: DraftMeta;
  readonly #observer: LeaseObserver;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#seconds = options.leaseSeconds ?? 15;
    this.#retryMs = this.#seconds * 200;
    this.#lease = leaseOf(options.shard ?? {});
    this.#observer = new LeaseObserver(options.clock);
  }

  async acquire(): Promise<Leadership | undefined> {
    const { clock, log, signal } = this.#options;
    let { admitted } = this.#options;
    for (; !signal.aborted; await sleep(clock, backoff(1, Math.min(this.#retryMs, 1_000), Infinity), signal)) {
      const askedAt = clock.now();
      try {
        // A connection that has gone silent would otherwise hold up the election for over a minute.
        const won = await withTimeout(clock, this.#seconds * 1_000, signal, (limit) => this.#tryAcquire(limit));
        if (won) return this.#hold(askedAt);
        admitted = true;
      } catch (error) {
        if (!admitted && isStoreError(error, "Forbidden", "Unauthorized")) throw error;
        if (!signal.aborted) log.warn({}, `cannot ask for the lease: ${messageOf(error)}`);
      }
      this.#options.onWaiting?.();
    }
    return undefined;
  }

  async #tryAcquire(signal: AbortSignal): Promise<boolean> {
    if (!(await this.#isAlone(signal)) || !(await this.#claim(signal))) return false;
    // If two managers claim overlapping shards at once, at least one sees the other here.
    if (await this.#isAlone(signal)) return true;
    await this.#vacate(signal);
    return false;
  }

  /** Whether no overlapping shard is held. Clears the holder of an expired Lease, so that it cannot be renewed. */
  async #isAlone(signal: AbortSignal): Promise<boolean> {
    const { store, shard = {}, log } = this.#options;
    const onUnreadable = (lease: Lease) => {
      if (this.#observer.hasSeen(lease)) return;
      log.warn(
        {},
        `the Lease ${keyOf(lease.metadata)} counts for the whole fleet: its ${Annotation.share} cannot be read`,
      );
    };
    const held = await heldLeases(store, shard, { signal, onUnreadable });
    const others = held.filter(({ metadata }) => metadata.name !== this.#lease.name);
    const expired = held.filter((lease) => this.#observer.hasExpired(lease, this.#seconds) && others.includes(lease));
    const emptied = expired.map((lease) =>
      store.patch(Lease, lease.metadata, pinnedTo(lease, VACANT), { signal }).catch(ignoring("Conflict")),
    );
    return (await Promise.all(emptied)).filter(Boolean).length === others.length;
  }

  /** Takes or renews the lease; false while another holds it. */
  async #claim(signal: AbortSignal, renewing = false): Promise<boolean> {
    const { store, clock } = this.#options;
    const lease = await store.get(Lease, this.#lease, { signal });
    const now = clock.now();
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: this.#seconds, renewTime: microTime(now) };
    const ours = lease?.spec?.holderIdentity === this.#identity;
    if (renewing && !ours) return false;
    if (!lease) {
      const draft = { metadata: this.#lease, spec: { ...spec, acquireTime: spec.renewTime } };
      return Boolean(await store.create(Lease, draft, { signal }).catch(ignoring("AlreadyExists")));
    }

    const { holderIdentity, leaseTransitions = 0 } = lease.spec ?? {};
    if (holderIdentity && !ours && !this.#observer.hasExpired(lease, this.#seconds)) return false;

    const takeover = !ours && { acquireTime: spec.renewTime, leaseTransitions: leaseTransitions + 1 };
    const patch = pinnedTo(lease, { spec: { ...spec, ...takeover } });
    return Boolean(await store.patch(Lease, this.#lease, patch, { signal }).catch(ignoring("Conflict")));
  }

  #hold(acquiredAt: number): Leadership {
    const { clock } = this.#options;
    const ended = new AbortController();
    let renewedAt = acquiredAt;
    const check = () => {
      const overdue = clock.now() - renewedAt > (this.#seconds * 2_000) / 3;
      if (overdue) ended.abort(new Error("the lease could not be renewed in time"));
    };
    // The deadline is polled, because one long timer would stand still while a laptop sleeps.
    const watchDeadline = async () => {
      for (; !ended.signal.aborted; await sleep(clock, this.#retryMs / 10, ended.signal)) check();
    };
    const renew = async () => {
      for (let ms = this.#retryMs; ;) {
        await sleep(clock, ms, ended.signal);
        if (ended.signal.aborted) return;
        const askedAt = clock.now();
        const held = await this.#claim(ended.signal, true).catch(() => undefined);
        if (held) renewedAt = askedAt;
        else if (held === false) ended.abort(new Error("another manager has taken the lease"));
        ms = held ? this.#retryMs : this.#retryMs / 4;
      }
    };
    const loops = Promise.all([watchDeadline(), renew()]);
    return {
      holder: this.#identity,
      lost: ended.signal,
      check,
      release: async () => {
        ended.abort(new Error("the lease was released"));
        await loops;
        // If this fails, the lease expires by itself.
        await withTimeout(clock, this.#retryMs, undefined, (signal) => this.#vacate(signal)).catch(() => {});
      },
    };
  }

  async #vacate(signal: AbortSignal): Promise<void> {
    const { store } = this.#options;
    const lease = await store.get(Lease, this.#lease, { signal });
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    await store.patch(Lease, this.#lease, pinnedTo(lease, VACANT), { signal });
  }
}
