// The course of one run: a cluster is declared, used under faults, left to come to rest, and deleted.

import { type Action, ACTIONS, MENU } from "./actions.ts";
import { KUBEADM } from "./control-plane.ts";
import { type Cast, remains, unrest } from "./expectations.ts";

/** Faults stop then at the latest, so that a move that they keep cutting off gets to its end. */
const LONGEST_STORM_MS = 180_000;

export class Story {
  readonly actions: Action[] = [];
  /** What it is waiting for, should that never come. */
  awaited = "an action to end";
  readonly #cast: Cast;

  constructor(cast: Cast) {
    this.#cast = cast;
  }

  async tell(): Promise<void> {
    const { world, user, managersAt } = this.#cast;
    const { random, timeline } = world;
    timeline.after(LONGEST_STORM_MS, () => this.#calm());
    await user.declareCluster();
    managersAt(user.home).scale(random.chance(0.4) ? 2 : 1);

    const thinksBetterOfIt = random.chance(0.1);
    for (let left = thinksBetterOfIt ? 0 : random.between(2, 5); left > 0; left--) {
      await this.#linger();
      const action = world.style === KUBEADM && random.chance(0.35) ? "changeControlPlane" : random.pick(MENU);
      this.actions.push(action);
      await ACTIONS[action](this.#cast);
    }
    const deletesInTheStorm = thinksBetterOfIt || random.chance(0.4);
    await this.#linger();
    if (!deletesInTheStorm) {
      this.#calm();
      await this.#until(unrest);
    }
    await user.deleteCluster();
    timeline.after(random.between(1, 40_000), () => this.#calm());
    await this.#until(remains);
  }

  /** Some act in the middle of things, and some once all is quiet. */
  async #linger(): Promise<void> {
    const { random, timeline } = this.#cast.world;
    if (random.chance(0.6)) return timeline.sleep(random.between(1, random.pick([300, 3_000, 15_000])));
    for (let seconds = 0; seconds < 40 && unrest(this.#cast); seconds++) await timeline.sleep(1_000);
  }

  #calm(): void {
    const { timeline, weather } = this.#cast.world;
    if (!weather.calm) timeline.note("weather", "the faults stop");
    weather.calm = true;
  }

  async #until(lack: (cast: Cast) => string | undefined): Promise<void> {
    for (let reason; (reason = lack(this.#cast)); await this.#cast.world.timeline.sleep(1_000)) this.awaited = reason;
  }
}
