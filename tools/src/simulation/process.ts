import { type Clock, type Logger, messageOf } from "@ironherd/core";
import type { World } from "./world.ts";

/** Either way, so two clocks differ by less than the five minutes that the engine allows for. */
const MOST_SKEW_MS = 120_000;
export const SLOWEST_CALL_MS = 2_000;
const LONGEST_FREEZE_MS = 70_000;
/** After a freeze, timers come this much later than the replies that have been waiting. */
const TIMER_DELAY_MS = 100;

export interface Call<T> {
  signal: AbortSignal | undefined;
  /** What happens at the other end. */
  effect: () => Promise<T> | T;
  /** Not over a network, so it cannot outlive its process. */
  local?: boolean;
}

/** One run of a program. Once it has crashed, no timer and no reply reaches it, so each of its awaits lasts for ever. */
export class Process {
  readonly name: string;
  readonly clock: Clock;
  readonly log: Logger;
  alive = true;
  /** Until then it reaches no store, while the cloud still answers it. */
  cutOffUntil = 0;
  /** Until then none of its code runs, as after Ctrl-Z. */
  frozenUntil = 0;
  readonly #world: World;
  readonly #lastRites: (() => void)[] = [];

  constructor(world: World, name: string) {
    const { random, timeline, weather } = world;
    const skewMs = weather.strikes("clockSkew") ? random.between(-MOST_SKEW_MS, MOST_SKEW_MS) : 0;
    const note = (fields: Record<string, unknown>, message: string) =>
      this.note(typeof fields.object === "string" ? `(${fields.object}) ${message}` : message);
    this.#world = world;
    this.name = name;
    this.clock = {
      now: () => timeline.now + skewMs,
      after: (ms, callback) => this.#after(ms, callback, TIMER_DELAY_MS),
    };
    this.log = { debug() {}, info: note, warn: note, error: note };
    this.note(`starts, with its clock ${skewMs} ms ahead`);
  }

  note(what: string): void {
    if (this.alive) this.#world.timeline.note(this.name, what);
  }

  onEnd(action: () => void): void {
    this.#lastRites.push(action);
  }

  end(how: "crashes" | "exits"): void {
    this.note(how);
    this.alive = false;
    for (const action of this.#lastRites.splice(0)) action();
  }

  /** Something reaches it from outside. */
  hear(action: () => void): void {
    if (this.#world.timeline.now < this.frozenUntil) this.#after(0, action, 0);
    else if (this.alive) action();
  }

  /** A request and its reply. What has been sent takes effect even if its sender gives up or dies. */
  call<T>({ signal, effect, local }: Call<T>): Promise<T> {
    const { timeline } = this.#world;
    return new Promise((resolve, reject) => {
      if (!this.#survives()) return;
      signal?.throwIfAborted();
      const giveUp = () => reject(signal?.reason);
      signal?.addEventListener("abort", giveUp);
      const reply = (deliver: () => void) =>
        timeline.after(this.#latency(), () => {
          this.#mayFreeze();
          this.hear(() => {
            signal?.removeEventListener("abort", giveUp);
            if (this.#survives()) deliver();
          });
        });
      const serve = async () => {
        try {
          const result = await effect();
          reply(() => resolve(result));
        } catch (error) {
          this.note(`is told: ${messageOf(error)}`);
          reply(() => reject(error));
        }
      };
      timeline.after(this.#latency(), () => {
        if (!local || (this.alive && !signal?.aborted)) void serve();
      });
    });
  }

  #after(ms: number, action: () => void, delayMs: number): () => void {
    const { timeline } = this.#world;
    const run = () => {
      const frozenMs = this.frozenUntil + delayMs - timeline.now;
      if (frozenMs > 0) cancel = timeline.after(frozenMs, run);
      else if (this.alive) action();
    };
    let cancel = timeline.after(ms, run);
    return () => cancel();
  }

  #mayFreeze(): void {
    const { random, timeline, weather } = this.#world;
    if (!this.alive || timeline.now < this.frozenUntil || !weather.strikes("freeze")) return;
    const ms = random.between(1, LONGEST_FREEZE_MS);
    this.frozenUntil = timeline.now + ms;
    this.note(`freezes for ${ms} ms`);
  }

  #survives(): boolean {
    if (this.alive && this.#world.weather.strikes("crash")) this.end("crashes");
    return this.alive;
  }

  #latency(): number {
    const { random, weather } = this.#world;
    return random.between(1, weather.strikes("slowCall") ? SLOWEST_CALL_MS : 10);
  }
}
