// Brings the source to a standstill, and lets it run again.

import { someOf } from "../../api/words.ts";
import { type Engine, startEngine } from "../../manager/engine.ts";
import { findInstalledManager } from "../../manager/installation.ts";
import { childOf, sleep } from "../../runtime/clock.ts";
import { acquireLeadership, type Leadership } from "../../runtime/leader-election.ts";
import { silentLogger } from "../../runtime/logger.ts";
import { type Holder, holding, isPaused, liftingFor, moveAnnotationOf, unmarked } from "./annotations.ts";
import type { Discovered, Discovery } from "./discovery.ts";
import { isAnyCluster, isCluster, type Item, needsOwnPause } from "./item.ts";
import { isLeaseTaken } from "./managers.ts";
import type { Settings } from "./options.ts";
import { takenBy } from "./plan.ts";
import { blocking, stillWaking, unacknowledged, unfinished, type Witness } from "./rest.ts";
import type { Site } from "./site.ts";
import { standbyAmong } from "./standby.ts";

const FIRST_POLL_MS = 50;
const SLOWEST_POLL_MS = 2_000;
/** In a row. A move that is left alone needs three. */
const MOST_CHANGES = 10;
const GRACE_MS = 20_000;

export class NotAtRest extends Error {}

/** Ends the pauses that a move, or an earlier one from the same origin, has made. */
export async function wake(site: Site, items: readonly Item[], origin: string): Promise<void> {
  const held = items.flatMap((item) => {
    const annotation = moveAnnotationOf(item);
    return annotation?.role === "leaving" && annotation.move.startsWith(origin)
      ? [{ item, move: annotation.move }]
      : [];
  });
  const groups = [held.filter(({ item }) => !isCluster(item)), held.filter(({ item }) => isCluster(item))];
  await site.each("unpause", groups, ({ item, move }) => site.amend(item, liftingFor(move)));
}

export class Quiescer {
  readonly #site: Site;
  readonly #discovery: Discovery;
  readonly #options: Settings;
  readonly #holder: Holder;
  readonly #leaving;
  #installed: string | undefined;
  #election: Promise<unknown> | undefined;
  #leadership: Leadership | undefined;
  #engine: Engine | undefined;

  constructor(site: Site, discovery: Discovery, holder: Holder, options: Settings) {
    this.#site = site;
    this.#discovery = discovery;
    this.#options = options;
    this.#holder = holder;
    this.#leaving = childOf(options.signal);
  }

  /** Returns what travels, as it was while all of it was paused and nothing was under way. */
  async reach(manner: "thoroughly" | "briefly"): Promise<Discovered> {
    const { clock, signal, timeoutMs, onProgress } = this.#options;
    const deadline = clock.now() + timeoutMs;
    if (!this.#election) await this.#standForElection();
    for (let pollMs = FIRST_POLL_MS, changes = 0, depth = manner; ;) {
      // Asked before looking: what is read after the lease was won holds all that the last manager wrote.
      const witness = await this.#witness();
      const discovered = await this.#discovery.read(depth);
      const waitingFor = await this.#step(discovered, witness);
      if (waitingFor === "at rest" && depth === manner) return discovered;
      // A brief look will do for waiting, and the last is as thorough as was asked.
      depth = waitingFor === "at rest" ? manner : "briefly";
      if (waitingFor === "at rest") continue;
      changes = waitingFor.length === 0 ? changes + 1 : 0;
      if (changes > MOST_CHANGES)
        throw new NotAtRest("something keeps ending the pause: suspend GitOps for these clusters");
      if (changes > 0) continue;
      if (clock.now() >= deadline) throw this.#notAtRest(waitingFor);
      onProgress?.({ step: "wait", waitingFor });
      await sleep(clock, pollMs, signal);
      signal?.throwIfAborted();
      pollMs = Math.min(pollMs * 2, SLOWEST_POLL_MS);
    }
  }

  async close(): Promise<void> {
    this.#leaving.controller.abort();
    this.#leaving.unlink();
    await this.#election;
    await this.#resign();
  }

  async #resign(): Promise<void> {
    await this.#stopControllers();
    await this.#leadership?.release();
    this.#leadership = undefined;
  }

  /** Returns what there is to wait for; nothing, where it has made a change and must look again. */
  async #step(discovered: Discovered, witness: Witness): Promise<string[] | "at rest"> {
    const isStandby = standbyAmong(discovered.items);
    // Nothing acts on a standby, whatever its pause says.
    const taken = takenBy(discovered).filter((entry) => !isStandby(entry));
    const work = unfinished(taken);
    const held = taken.some((item) => moveAnnotationOf(item)?.role === "leaving");
    const silent = unacknowledged(taken, witness);

    if (work.length > 0) {
      // A launch that is in flight ends by itself, pause or no pause.
      if (held && silent.length > 0) return work;
      await wake(this.#site, taken, "");
      if (witness === "nobody") this.#runControllers(taken.filter(isAnyCluster));
      return work;
    }
    if (this.#engine) return this.#stopControllers();
    const waking = witness === "ours" ? stillWaking(taken) : [];
    if (waking.length > 0) return waking;

    if (await this.#pause(taken.filter(isCluster))) return [];
    const stirring = [...silent, ...blocking(taken)];
    if (stirring.length > 0) return stirring;
    // Only now: a host's own provider pauses it, and saves its state, in answer to the Cluster's pause.
    return (await this.#pause(taken.filter(needsOwnPause))) ? [] : "at rest";
  }

  async #pause(items: readonly Item[]): Promise<boolean> {
    const running = items.filter((item) => !isPaused(item));
    const hold = (item: Item) =>
      isPaused(item) ? undefined : holding(unmarked(item), { ...this.#holder, role: "leaving" });
    await this.#site.each("pause", [running], (item) => this.#site.amend(item, hold));
    return running.length > 0;
  }

  /** Where no manager is installed, the move asks for the lease, and goes on asking while another has it. */
  async #standForElection(): Promise<void> {
    const { store, call } = this.#site;
    const { clock } = this.#options;
    this.#installed = await findInstalledManager(store, call);
    this.#election = Promise.resolve();
    if (this.#installed) return;
    await new Promise<void>((onWaiting) => {
      const { signal } = this.#leaving.controller;
      this.#election = acquireLeadership({ store, clock, log: silentLogger, signal, onWaiting })
        // Without the right to the lease, only acknowledgements will do.
        .then(
          (leadership) => (this.#leadership = leadership),
          () => {},
        )
        .finally(onWaiting);
    });
  }

  async #witness(): Promise<Witness> {
    this.#leadership?.check();
    if (this.#leadership?.lost.aborted) {
      await this.#resign();
      await this.#standForElection();
    }
    if (this.#leadership && !this.#leadership.lost.aborted) return "nobody";
    return !this.#installed || (await isLeaseTaken(this.#site)) ? "ours" : "another's";
  }

  #runControllers(clusters: readonly Item[]): void {
    const scope = { store: this.#site.store, clusters: clusters.map(({ object }) => object.metadata) };
    if (this.#leadership) this.#engine ??= startEngine({ ...this.#options.engine, ...scope }, this.#leadership);
  }

  async #stopControllers(): Promise<[]> {
    await this.#engine?.stop(GRACE_MS);
    this.#engine = undefined;
    return [];
  }

  #notAtRest(waitingFor: readonly string[]): NotAtRest {
    const manager = this.#installed ? `. The manager there is ${this.#installed}: is it running?` : "";
    return new NotAtRest(`timed out while ${someOf(waitingFor)}${manager}`);
  }
}
