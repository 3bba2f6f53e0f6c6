// What may happen to a cluster, beside faults.

import { MachineDeployment, MachineHealthCheck } from "@ironherd/core";
import { abandonBackup, abandonRestore, restoreByTool } from "./backups.ts";
import { forceDelete, recreateCluster, recreateObject, replaceObjects, stripObjects } from "./careless.ts";
import { isOfControlPlane } from "./control-plane.ts";
import { type Cast, hasEverBeenSick, unrest, until } from "./expectations.ts";
import { POOL, UNREADY_SECONDS } from "./manifests.ts";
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
function breakMachine({ world: { random }, cloud, user }: Cast): void {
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

export const ACTIONS = {
  scale: ({ user }) => user.scale(),
  roll: ({ user }) => user.roll(),
  changeControlPlane: ({ user }) => user.changeControlPlane(),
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
