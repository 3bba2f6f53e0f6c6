// The course of one run: a cluster is declared, used under faults, left to come to rest, and deleted.

import { Cluster, isDeleting, Machine, MachineDeployment, MachineHealthCheck } from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { isAlive } from "./cloud.ts";
import type { Managers, Stage } from "./managers.ts";
import { POOL, UNREADY_SECONDS } from "./manifests.ts";
import { isAtRest, machinesOf } from "./pool-bounds.ts";
import type { Site } from "./site.ts";
import type { User } from "./user.ts";

export interface Cast extends Stage {
  user: User;
  managersAt: (site: Site) => Managers;
}

/** Faults stop then at the latest, so that a move that they keep cutting off gets to its end. */
const LONGEST_STORM_MS = 180_000;

async function moveAway({ world: { random, timeline }, user, managersAt }: Cast): Promise<void> {
  const { home: source, away: target } = user;
  managersAt(target).scale(1);
  // As from a laptop, where the move has to run the controllers itself.
  if (random.chance(0.3)) managersAt(source).scale(0);
  if (random.chance(0.3)) timeline.after(random.between(1, 1_500), () => void user.scale());
  await user.move();
  if (user.home === source) managersAt(source).scale(1);
}

async function pauseAWhile(cast: Cast): Promise<void> {
  const { world, user } = cast;
  await user.pause(true);
  await world.timeline.sleep(world.random.between(1, 10_000));
  if (world.random.chance(0.3)) await moveAway(cast);
  await user.pause(false);
}

function restartManager({ world, user, managersAt }: Cast): void {
  const managers = managersAt(user.home);
  const process = world.random.pick([...managers.running.keys()]);
  if (process && world.random.chance(0.5)) managers.stop(process);
  else process?.end("crashes");
}

/** Only where a health check would replace it does a machine fail for good. */
function breakMachine({ world: { random }, cloud, user }: Cast): void {
  const server = random.pick(cloud.servers.filter(({ state, foreign }) => state === "running" && !foreign));
  if (!server) return;
  const forGood = user.home.all(MachineHealthCheck).length > 0 && random.chance(0.5);
  if (forGood && random.chance(0.5)) cloud.lose(server);
  else cloud.kubelets.fail(server.providerID, forGood ? Infinity : random.between(1, 2 * UNREADY_SECONDS * 1_000));
}

const ACTIONS = {
  scale: ({ user }) => user.scale(),
  roll: ({ user }) => user.roll(),
  deleteMachine: ({ user }) => user.deleteMachine(),
  pasteCopy: ({ user }) => user.pasteCopy(),
  pause: pauseAWhile,
  move: moveAway,
  breakMachine,
  restartManager,
} satisfies Record<string, (cast: Cast) => Promise<void> | void>;

export type Action = keyof typeof ACTIONS;

const MENU = [
  "scale",
  "scale",
  "roll",
  "roll",
  "deleteMachine",
  "pasteCopy",
  "pause",
  "move",
  "breakMachine",
  "breakMachine",
  "restartManager",
] as const;

function unrest({ cloud, user: { home } }: Cast): string | undefined {
  const pool = home.get(MachineDeployment, POOL);
  if (!pool || !isAtRest(home, pool)) return "the pool is not as declared";
  if (home.all(Machine).some(isDeleting)) return "a Machine is still being deleted";
  const names = new Set(home.all(Machine).map(({ metadata }) => metadata.name));
  // An instance that showed itself only after its Machine had gone is for `orphans` to find.
  const running = cloud.servers.filter((one) => isAlive(one) && !one.foreign && (!one.overdue || names.has(one.name)));
  const [found, wanted] = [running, machinesOf(home, POOL).map(({ spec }) => spec)].map((list) =>
    list
      .map(({ providerID = "" }) => providerID)
      .toSorted()
      .join(),
  );
  return found === wanted ? undefined : `the cloud runs ${found}, and the Machines name ${wanted}`;
}

function remains({ cloud, user }: Cast): string | undefined {
  const kinds = [Cluster, SimulatedCluster, MachineDeployment, Machine, SimulatedMachine];
  const [object] = [user.home, user.away].flatMap((site) =>
    kinds.flatMap((kind) => [...site.historyOf(kind).objects.values()]),
  );
  if (object) return `${object.kind} ${object.metadata.name} still exists`;
  const server = cloud.servers.find((one) => isAlive(one) && !one.foreign && !one.overdue);
  return server ? `${server.providerID} still runs` : undefined;
}

export class Story {
  readonly actions: Action[] = [];
  /** What it is waiting for, should that never come. */
  awaited = "a move to end";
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
      const action = random.pick(MENU);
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
