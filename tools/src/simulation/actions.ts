// What may happen to a cluster, beside faults.

import { MachineDeployment, MachineHealthCheck } from "@ironherd/core";
import { abandonBackup, abandonRestore, restoreByTool } from "./backups.ts";
import { forceDelete, recreateCluster, recreateObject, replaceObjects, stripObjects } from "./careless.ts";
import type { Cast } from "./cast.ts";
import { KUBEADM } from "./control-plane.ts";
import { hasEverBeenSick, unrest, until } from "./expectations.ts";
import { isOfControlPlane, POOL, UNREADY_SECONDS } from "./manifests.ts";
import { machinesOf } from "./pool-bounds.ts";

async function moveAway({ world: { random, timeline }, user, managersAt }: Cast): Promise<void> {
  const { home: source, away: target } = user;
  managersAt(target).scale(1);
  // As from a laptop, where the move has to run the controllers itself.
  if (random.chance(0.3)) managersAt(source).scale(0);
  // An autoscaler knows nothing of the move, and may pick its worst moment.
  const scaleWithin = (ms: number) =>
    random.chance(0.3) && timeline.after(random.between(1, ms), () => void user.scale());
  scaleWithin(1_500);
  await user.move(() => scaleWithin(5));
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
function breakMachine({ world: { random }, cloud, user, invariants }: Cast): void {
  invariants.plans.discard();
  const server = random.pick(cloud.servers.filter(({ state, foreign }) => state === "running" && !foreign));
  if (!server) return;
  const replaceable = user.home.all(MachineHealthCheck).length > 0 && !isOfControlPlane(server.name);
  const forGood = replaceable && random.chance(0.5);
  if (forGood && random.chance(0.5)) cloud.lose(server);
  else cloud.kubelets.fail(server.providerID, forGood ? Infinity : random.between(1, 2 * UNREADY_SECONDS * 1_000));
}

/** As cluster-autoscaler does: it marks a Machine, and lowers the count at once. */
async function removeOne(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const before = machinesOf(user.home, POOL);
  const marked = world.random.pick(before);
  // A Machine that is sick may rightly go first.
  if (!marked || hasEverBeenSick(cast) || unrest(cast)) return;
  await user.markToGo(marked);
  await user.scale(before.length - 1);
  await until(cast, unrest);
  if (machinesOf(user.home, POOL).some(({ metadata }) => metadata.name === marked.metadata.name))
    world.violate("the marked Machine goes", `another went in place of ${marked.metadata.name}`);
}

/** The new one has the old one's name, and so do its sets. */
async function replacePool({ world, user }: Cast): Promise<void> {
  await user.deletePool();
  while ([world.style.pool, MachineDeployment].some((kind) => user.home.get(kind, POOL)))
    await world.timeline.sleep(200);
  await user.declarePool();
}

/** Longer than a partition, a silent watch and the longest backoff last. */
const CATCH_UP_MS = 130_000;

/** Often the user waits to see the result, and so lets the plan be compared with it. */
async function edit(cast: Cast, change: () => Promise<void>): Promise<void> {
  const { world, cloud, invariants } = cast;
  const { random, timeline, weather } = world;
  const midRollout = unrest(cast) !== undefined && random.chance(0.5);
  if (midRollout) {
    weather.suspended = cloud.bootsHeld = true;
    await timeline.sleep(CATCH_UP_MS);
  }
  await change();
  if (midRollout) await timeline.sleep(2_000);
  weather.suspended = cloud.bootsHeld = false;
  if ((midRollout || random.chance(0.4)) && !invariants.losses.ruined) await until(cast, unrest);
}

/** Begins a rollout, and edits again before that has ended. */
async function editTwice(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const { random, timeline, style } = world;
  const changes =
    style === KUBEADM && random.chance(0.5)
      ? (["changeControlPlane"] as const)
      : (["roll", "scale", "changeDrainTimeout"] as const);
  await user[changes[0]]();
  await timeline.sleep(random.between(1, 12_000));
  await edit(cast, () => user[random.pick(changes)]());
}

export const ACTIONS = {
  scale: (cast) => edit(cast, () => cast.user.scale()),
  roll: (cast) => edit(cast, () => cast.user.roll()),
  changeDrainTimeout: (cast) => edit(cast, () => cast.user.changeDrainTimeout()),
  changeControlPlane: (cast) => edit(cast, () => cast.user.changeControlPlane()),
  editTwice,
  deleteMachine: ({ user }) => user.deleteMachine(),
  pasteCopy: ({ user }) => user.pasteCopy(),
  pause: pauseAWhile,
  move: moveAway,
  breakMachine,
  removeOne,
  replacePool,
  restartManager,
  replaceObjects: (cast) => replaceObjects(cast),
  stripObjects: (cast) => stripObjects(cast),
  recreateObject,
  recreateCluster,
  forceDelete,
  restoreByTool,
  abandonBackup,
  abandonRestore,
} satisfies Record<string, (cast: Cast) => Promise<void> | void>;

export type Action = keyof typeof ACTIONS;

export const isAction = (name: string): name is Action => Object.hasOwn(ACTIONS, name);

export const MENU = [
  "scale",
  "scale",
  "roll",
  "roll",
  "changeDrainTimeout",
  "editTwice",
  "deleteMachine",
  "pasteCopy",
  "pause",
  "move",
  "move",
  "removeOne",
  "replacePool",
  "breakMachine",
  "breakMachine",
  "restartManager",
] as const;

export const CARELESS_MENU = [
  "replaceObjects",
  "replaceObjects",
  "stripObjects",
  "stripObjects",
  "stripObjects",
  "recreateObject",
  "recreateCluster",
  "forceDelete",
  "restoreByTool",
  "restoreByTool",
  "abandonBackup",
  "abandonRestore",
] as const;
