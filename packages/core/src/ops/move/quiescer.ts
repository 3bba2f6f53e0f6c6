// Pauses the source, waits until nothing is in flight there, and unpauses it.

import { someOf } from "../../api/words.ts";
import { type Engine, startEngine } from "../../manager/engine.ts";
import { findInstalledManager } from "../../manager/installation.ts";
import { childOf, sleep, systemClock } from "../../runtime/clock.ts";
import { acquireLeadership, type Leadership } from "../../runtime/leader-election.ts";
import { silentLogger } from "../../runtime/logger.ts";
import { type Holder, holding, isLeaving, isPaused, liftingFor, moveAnnotationOf, withoutHold } from "./annotations.ts";
import type { Coverage, Discovered, Discovery } from "./discovery.ts";
import { clustersLast, isAnyCluster, isCluster, type Item, needsOwnPause } from "./item.ts";
import type { MoveOptions } from "./options.ts";
import { takenBy } from "./plan.ts";
import { type ActiveManager, blocking, stalePauses, unacknowledged, unfinished } from "./quiescence.ts";
import type { Site } from "./site.ts";
import { standbyAmong } from "./standby.ts";

const FIRST_POLL_MS = 50;
const SLOWEST_POLL_MS = 2_000;
/** The limit on consecutive steps that change something. An undisturbed move needs three. */
const MOST_CHANGES = 10;
const GRACE_MS = 20_000;

export class NotQuiescent extends Error {}

/** Removes the move annotation from each object, and the pause that came with it. */
export const liftHolds = (site: Site, step: "resume" | "unpause", items: readonly Item[]) =>
  site.each(step, clustersLast(items), (item) => site.amend(item, liftingFor(moveAnnotationOf(item)!.move)));

/** Ends the pauses that any move from this origin has made at its source. */
export function unpause(site: Site, items: readonly Item[], origin: string): Promise<void> {
  const held = items.filter((item) => isLeaving(item) && moveAnnotationOf(item)?.move.startsWith(origin));
  return liftHolds(site, "unpause", held);
}

export class Quiescer {
  readonly #site: Site;
  readonly #discovery: Discovery;
  readonly #options: MoveOptions;
  readonly #holder: Holder;
  readonly #closing;
  #installed: string | undefined;
  #election: Promise<unknown> | undefined;
  #leadership: Leadership | undefined;
  #engine: Engine | undefined;

  constructor(site: Site, discovery: Discovery, holder: Holder, options: MoveOptions) {
    this.#site = site;
    this.#discovery = discovery;
    this.#options = options;
    this.#holder = holder;
    this.#closing = childOf(site.call.signal);
  }

  /** Returns the objects that move, as read while all were paused and nothing was in flight. */
  async reach(wanted: Coverage): Promise<Discovered> {
    const { clock = systemClock, timeoutMs = Infinity } = this.#options;
    const { signal } = this.#site.call;
    const deadline = clock.now() + timeoutMs;
    if (!this.#election) await this.#standForElection();
    for (let pollMs = FIRST_POLL_MS, changes = 0, coverage = wanted; ;) {
      // The lease is checked first, because a read after winning it includes every write of the previous manager.
      const manager = await this.#activeManager();
      const discovered = await this.#discovery.read(coverage);
      const waitingFor = await this.#step(discovered, manager);
      if (waitingFor === "quiescent" && coverage === wanted) return discovered;
      // Polling skips empty kinds. The last read has the coverage that the caller wanted.
      coverage = waitingFor === "quiescent" ? wanted : "nonEmpty";
      if (waitingFor === "quiescent") continue;
      changes = waitingFor.length === 0 ? changes + 1 : 0;
      if (changes > MOST_CHANGES)
        throw new NotQuiescent("something keeps ending the pause: suspend GitOps for these clusters");
      if (changes > 0) continue;
      if (clock.now() >= deadline) throw this.#timedOut(waitingFor);
      this.#site.onProgress?.({ step: "wait", waitingFor });
      await sleep(clock, pollMs, signal);
      signal?.throwIfAborted();
      pollMs = Math.min(pollMs * 2, SLOWEST_POLL_MS);
    }
  }

  async close(): Promise<void> {
    this.#closing.controller.abort();
    this.#closing.unlink();
    await this.#election;
    await this.#resign();
  }

  async #resign(): Promise<void> {
    await this.#stopControllers();
    await this.#leadership?.release();
    this.#leadership = undefined;
  }

  /** Returns what to wait for. An empty list means that it changed something and must read again. */
  async #step(discovered: Discovered, manager: ActiveManager): Promise<string[] | "quiescent"> {
    const isStandby = standbyAmong(discovered.items);
    // No controller acts on a standby, whether it is paused or not.
    const taken = takenBy(discovered).filter((entry) => !isStandby(entry));
    const work = unfinished(taken);
    const silent = unacknowledged(taken, manager);

    if (work.length > 0) {
      // A launch that is in flight ends by itself, pause or no pause.
      if (taken.some(isLeaving) && silent.length > 0) return work;
      await unpause(this.#site, taken, "");
      if (manager === "none") this.#runControllers(taken.filter(isAnyCluster));
      return work;
    }
    if (this.#engine) return this.#stopControllers();
    const stale = manager === "ironherd" ? stalePauses(taken) : [];
    if (stale.length > 0) return stale;

    if (await this.#pause(taken.filter(isCluster))) return [];
    const busy = [...silent, ...blocking(taken)];
    if (busy.length > 0) return busy;
    // Hosts are paused last: their provider reacts to the Cluster's pause by saving their state and pausing them.
    return (await this.#pause(taken.filter(needsOwnPause))) ? [] : "quiescent";
  }

  async #pause(items: readonly Item[]): Promise<boolean> {
    const running = items.filter((item) => !isPaused(item));
    const hold = (item: Item) =>
      isPaused(item) ? undefined : holding(withoutHold(item), { ...this.#holder, role: "leaving" });
    await this.#site.each("pause", [running], (item) => this.#site.amend(item, hold));
    return running.length > 0;
  }

  /** Where no manager is installed, the move requests the lease, and keeps trying while another process holds it. */
  async #standForElection(): Promise<void> {
    const { store, call } = this.#site;
    const { clock = systemClock } = this.#options;
    this.#installed = await findInstalledManager(store, call);
    this.#election = Promise.resolve();
    if (this.#installed) return;
    await new Promise<void>((onWaiting) => {
      const { signal } = this.#closing.controller;
      this.#election = acquireLeadership({ store, clock, log: silentLogger, signal, onWaiting })
        // A user who may not take the lease has to wait for the manager's acknowledgements.
        .then(
          (leadership) => (this.#leadership = leadership),
          () => {},
        )
        .finally(onWaiting);
    });
  }

  async #activeManager(): Promise<ActiveManager> {
    this.#leadership?.check();
    if (this.#leadership?.lost.aborted) {
      await this.#resign();
      await this.#standForElection();
    }
    if (this.#leadership && !this.#leadership.lost.aborted) return "none";
    return !this.#installed || (await this.#site.isLeaseTaken()) ? "ironherd" : "foreign";
  }

  #runControllers(clusters: readonly Item[]): void {
    const scope = { store: this.#site.store, clusters: clusters.map(({ object }) => object.metadata) };
    if (this.#leadership) this.#engine ??= startEngine({ ...this.#options, ...scope }, this.#leadership);
  }

  async #stopControllers(): Promise<[]> {
    await this.#engine?.stop(GRACE_MS);
    this.#engine = undefined;
    return [];
  }

  #timedOut(waitingFor: readonly string[]): NotQuiescent {
    const manager = this.#installed ? `. The manager there is ${this.#installed}: is it running?` : "";
    return new NotQuiescent(`timed out while ${someOf(waitingFor)}${manager}`);
  }
}
