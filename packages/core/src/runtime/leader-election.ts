import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { messageOf } from "../api/errors.ts";
import { Lease } from "../api/kinds/builtin.ts";
import { ignoring, isStoreError } from "../store/errors.ts";
import type { Store } from "../store/store.ts";
import { type Clock, sleep, withTimeout } from "./clock.ts";
import type { Logger } from "./logger.ts";

export interface Leadership {
  /** Aborted before any other process can have become the leader. */
  lost: AbortSignal;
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
  /** Called after each attempt that did not win the lease. */
  onWaiting?: () => void;
}

/** In a namespace that every cluster has, so that all managers and commands meet at the same lease. */
export const MANAGER_LEASE = { namespace: "kube-system", name: "ironherd" };

const LOCK_RETRY_MS = 200;

/** Waits to be the store's only manager. Undefined if the signal is aborted first. */
export async function acquireLeadership(options: ElectionOptions): Promise<Leadership | undefined> {
  const { store, clock, signal } = options;
  if (!store.tryLock) return new LeaseCandidate(options).acquire();
  for (; !signal.aborted; await sleep(clock, LOCK_RETRY_MS, signal)) {
    const lock = store.tryLock(MANAGER_LEASE.name);
    if (lock) return { lost: new AbortController().signal, release: async () => lock.release() };
    options.onWaiting?.();
  }
  return undefined;
}

const microTime = (ms: number) => new Date(ms).toISOString().replace("Z", "000Z");

/** Each side measures time on its own clock only, so the clocks need not agree. */
class LeaseCandidate {
  readonly #options: ElectionOptions;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #seconds: number;
  readonly #retryMs: number;
  /** The lease's version, and when we first saw it. */
  #seen = { resourceVersion: "", at: 0 };

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#seconds = options.leaseSeconds ?? 15;
    this.#retryMs = this.#seconds * 200;
  }

  async acquire(): Promise<Leadership | undefined> {
    const { clock, log, signal } = this.#options;
    for (; !signal.aborted; await sleep(clock, Math.min(this.#retryMs, 1_000), signal)) {
      const askedAt = clock.now();
      try {
        if (await this.#claim(signal)) return this.#hold(askedAt);
      } catch (error) {
        if (isStoreError(error, "Forbidden", "Unauthorized")) throw error;
        if (!signal.aborted) log.warn({}, `cannot ask for the lease: ${messageOf(error)}`);
      }
      this.#options.onWaiting?.();
    }
    return undefined;
  }

  /** Takes or renews the lease; false while another holds it. */
  async #claim(signal: AbortSignal): Promise<boolean> {
    const { store, clock } = this.#options;
    const lease = await store.get(Lease, MANAGER_LEASE, { signal });
    const now = clock.now();
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: this.#seconds, renewTime: microTime(now) };
    if (!lease) {
      const draft = { metadata: MANAGER_LEASE, spec: { ...spec, acquireTime: spec.renewTime } };
      return Boolean(await store.create(Lease, draft, { signal }).catch(ignoring("AlreadyExists")));
    }

    const { resourceVersion } = lease.metadata;
    const { holderIdentity, leaseDurationSeconds = this.#seconds, leaseTransitions = 0 } = lease.spec ?? {};
    if (resourceVersion !== this.#seen.resourceVersion) this.#seen = { resourceVersion, at: now };
    const ours = holderIdentity === this.#identity;
    if (holderIdentity && !ours && now - this.#seen.at < leaseDurationSeconds * 1_000) return false;

    const takeover = !ours && { acquireTime: spec.renewTime, leaseTransitions: leaseTransitions + 1 };
    const patch = { metadata: { resourceVersion }, spec: { ...spec, ...takeover } };
    return Boolean(await store.patch(Lease, MANAGER_LEASE, patch, { signal }).catch(ignoring("Conflict")));
  }

  #hold(acquiredAt: number): Leadership {
    const { clock } = this.#options;
    const ended = new AbortController();
    let renewedAt = acquiredAt;
    // Ticks, as one long timer would stand still while a laptop sleeps.
    const watchDeadline = async () => {
      for (; !ended.signal.aborted; await sleep(clock, this.#retryMs / 10, ended.signal)) {
        const overdue = clock.now() - renewedAt > (this.#seconds * 2_000) / 3;
        if (overdue) ended.abort(new Error("the lease could not be renewed in time"));
      }
    };
    const renew = async () => {
      for (let ms = this.#retryMs; ;) {
        await sleep(clock, ms, ended.signal);
        if (ended.signal.aborted) return;
        const askedAt = clock.now();
        const held = await this.#claim(ended.signal).catch(() => undefined);
        if (held) renewedAt = askedAt;
        else if (held === false) ended.abort(new Error("another manager has taken the lease"));
        ms = held ? this.#retryMs : this.#retryMs / 4;
      }
    };
    const loops = Promise.all([watchDeadline(), renew()]);
    return {
      lost: ended.signal,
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
    const lease = await store.get(Lease, MANAGER_LEASE, { signal });
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    const patch = { metadata: { resourceVersion: lease.metadata.resourceVersion }, spec: { holderIdentity: null } };
    await store.patch(Lease, MANAGER_LEASE, patch, { signal });
  }
}
