// The course of one run: a cluster is declared, used under faults, left to come to rest, and deleted.

import { Annotation, Machine } from "@ironherd/core";
import { type Action, ACTIONS, CARELESS_MENU, MENU } from "./actions.ts";
import { hurryDeletion } from "./careless.ts";
import type { Cast } from "./cast.ts";
import { KUBEADM } from "./control-plane.ts";
import { hasEverBeenSick, remains, unrest, until } from "./expectations.ts";
import { checkOrphans } from "./orphans.ts";
import type { Moment } from "./plans.ts";

export const MOST_ACTIONS = 5;

/** Of simulated time. The longest backoff is one minute. */
const PATIENCE_MS = 30 * 60_000;

/** Faults stop then at the latest, so that a move that they keep cutting off gets to its end. */
const LONGEST_STORM_MS = 180_000;

export class Story {
  readonly actions: Action[] = [];
  readonly #cast: Cast;

  constructor(cast: Cast) {
    this.#cast = cast;
    cast.user.onEdit = (...edit) => cast.invariants.plans.make(cast.user.home, ...edit, this.#moment);
  }

  /** Undefined where the operator's carelessness or a failing machine adds changes that no plan of this edit shows. */
  get #moment(): Moment | undefined {
    const { cloud, user, invariants } = this.#cast;
    const { machines, sets, unowned, ruined } = invariants.losses;
    if (hasEverBeenSick(this.#cast) || ruined || machines.size + sets.size + unowned.size > 0) return undefined;
    if (user.home.phaseOfMove) return undefined;
    const adopting = user.home
      .all(Machine)
      .some(({ metadata }) => metadata.annotations?.[Annotation.adopted] === "pending");
    return cloud.bootsHeld && !adopting ? "waiting" : adopting || unrest(this.#cast) ? "racing" : "settled";
  }

  /** With a menu, the operator does nothing else. */
  async tell(menu?: readonly Action[]): Promise<void> {
    const cast = this.#cast;
    const {
      world,
      user,
      managersAt,
      invariants: { losses },
    } = cast;
    const { random, timeline } = world;
    timeline.after(PATIENCE_MS, () =>
      world.violate("convergence", `still waiting: ${cast.awaited ?? "an action to end"}`),
    );
    timeline.after(LONGEST_STORM_MS, () => this.#calm());
    await user.declareCluster();
    managersAt(user.home).scale(random.chance(0.4) ? 2 : 1);

    const thinksBetterOfIt = random.chance(0.1);
    const carelessness = random.pick([0, 0.4, 0.4, 0.8]);
    for (let left = thinksBetterOfIt ? 0 : random.between(2, MOST_ACTIONS); left > 0 && !losses.ruined; left--) {
      await this.#linger();
      if (!unrest(cast)) cast.invariants.plans.compare(user.home);
      const action = (menu && random.pick(menu)) ?? this.#anyAction(carelessness);
      this.actions.push(action);
      await ACTIONS[action](this.#cast);
    }
    const deletesInTheStorm = thinksBetterOfIt || random.chance(0.4);
    await this.#linger();
    if (!deletesInTheStorm && !losses.ruined) {
      this.#calm();
      await until(cast, unrest);
    }
    await user.deleteCluster();
    timeline.after(random.between(1, 40_000), () => this.#calm());
    if (random.chance(carelessness / 3)) await hurryDeletion(cast);
    await until(cast, remains);
    this.#calm();
    await checkOrphans(cast);
  }

  #anyAction(carelessness: number): Action {
    const { random, style } = this.#cast.world;
    if (random.chance(carelessness)) return random.pick(CARELESS_MENU);
    return style === KUBEADM && random.chance(0.35) ? "changeControlPlane" : random.pick(MENU);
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
}
