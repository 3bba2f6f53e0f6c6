// Backups and restores: by a general tool, and by Ironherd's own commands, which the operator does not see through.

import {
  abortBackup,
  backUp,
  Cluster,
  findObject,
  isDeleting,
  type KubeObject,
  Machine,
  Namespace,
  restore,
  Secret,
} from "@ironherd/core";
import { IPAddressClaim, Label } from "@ironherd/core/provider";
import { replaceObjects, stripObjects } from "./careless.ts";
import type { Cast } from "./cast.ts";
import { isAlive } from "./cloud.ts";
import { runCommand } from "./command.ts";
import { hasEverBeenSick, unrest, until } from "./expectations.ts";
import { CLUSTER, POOL } from "./manifests.ts";
import { machinesOf } from "./pool-bounds.ts";
import { type Site, USER } from "./site.ts";

/** Longer than a restored owner waits. */
const VERY_LATE_MS = 150_000;

/** As Velero does: with a new UID, and without owners or status. What exists already is skipped. */
async function recreate(from: Site, to: Site, object: KubeObject): Promise<void> {
  const { namespace, name, labels, annotations, finalizers } = object.metadata;
  const draft = { ...object, metadata: { namespace, name, labels, annotations, finalizers }, status: undefined };
  const type = from.typeOf(object);
  await to.write<KubeObject | undefined>(USER, async (store) =>
    (await store.get(type, draft.metadata)) ? undefined : store.create(type, draft),
  );
}

/** The management cluster is lost, and a general tool restores its last state in any order, under a running manager. */
export async function restoreByTool(cast: Cast): Promise<void> {
  const { world, user, invariants, sites, managersAt } = cast;
  const { random, timeline } = world;
  const lost = user.home;
  const members =
    unrest(cast) || hasEverBeenSick(cast) || invariants.losses.machines.size > 0 ? [] : machinesOf(lost, POOL);
  const straggler = random.chance(0.4) ? random.pick(members)?.metadata.name : undefined;
  const objects = lost.everything().filter(({ kind }) => kind !== "Lease" && kind !== "Event");
  // Velero saves nothing that is being deleted.
  const shuffled = random.shuffled(objects.filter((object) => !isDeleting(object)));
  // Before a cluster's first launch a manager makes the keys that it misses, and that takes real time.
  const isKey = ({ kind }: KubeObject) => kind === Secret.kind && !cast.cloud.servers.some(isAlive);
  const saved = [...shuffled.filter(isKey), ...shuffled.filter((object) => !isKey(object))];
  const home = (user.home = sites.replace(lost));
  invariants.restoring(objects, straggler !== undefined);
  for (const namespace of lost.all(Namespace)) await recreate(lost, home, namespace);
  managersAt(home).scale(1);

  const longestGapMs = random.pick([20, 300, 2_000]);
  const isLate = ({ metadata }: KubeObject) => metadata.name === straggler;
  for (const [delayMs, batch] of [
    [random.between(1, 3_000), saved.filter((object) => !isLate(object))],
    [straggler ? VERY_LATE_MS : 0, saved.filter(isLate)],
  ] as const) {
    await timeline.sleep(delayMs);
    for (const object of batch) {
      await recreate(lost, home, object);
      await timeline.sleep(random.between(0, longestGapMs));
    }
  }
  invariants.restored();
  if (members.length === 0 || random.chance(0.5)) return;
  await until(cast, unrest);
  const gone = members.find(
    ({ metadata: { name } }) => !home.get(Machine, name) && !invariants.losses.unowned.has(name),
  );
  if (gone) world.violate("no restored instance lost", `${gone.metadata.name} has gone`);
}

const backupTo = (cast: Cast, directory: string, killAfterMs?: number) =>
  runCommand(cast, { name: "backup", at: cast.user.home, killAfterMs }, (options, link) =>
    backUp({ ...options, source: link(cast.user.home), directory }),
  );

/** Whatever holds the cluster after an unfinished backup must say so, and `--abort` must end it. */
async function clearUp(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const { home } = user;
  for (;;) {
    await world.timeline.sleep(world.random.between(4_000, 8_000));
    const cluster = home.get(Cluster, CLUSTER);
    const { pause } = (cluster && (await findObject(home.store, Cluster, cluster.metadata))) ?? {};
    if (pause && !/unfinished backup.*--abort/.test(pause)) world.violate("every hold names its holder", pause);
    if (!pause && home.phaseOfMove === undefined) return;
    await runCommand(cast, { name: "abort", at: home }, (options, link) =>
      abortBackup({ ...options, source: link(home) }),
    );
  }
}

export async function abandonBackup(cast: Cast): Promise<void> {
  const { world, user } = cast;
  await backupTo(cast, `/backups/${world.timeline.steps}`, world.random.between(1, 2_000));
  if (world.random.chance(0.5)) await user.scale();
  await clearUp(cast);
}

/** The copy is never activated, so nothing that is done to it may reach the cloud. */
export async function abandonRestore(cast: Cast): Promise<void> {
  const { world, sites, managersAt } = cast;
  const { random, timeline, style } = world;
  const directory = `/backups/${timeline.steps}`;
  // The claim of an InfraMachine that was removed by force stays in deletion, and a backup waits for that.
  const isLost = ({ metadata }: KubeObject) =>
    cast.invariants.losses.identities.has(metadata.labels?.[Label.claimant] ?? "");
  while (!(await backupTo(cast, directory))) {
    if (cast.user.home.all(IPAddressClaim).some(isLost)) return clearUp(cast);
    await timeline.sleep(random.between(4_000, 20_000));
  }

  const standby = sites.openStandby();
  managersAt(standby).scale(1);
  const killAfterMs = random.chance(0.4) ? random.between(1, 1_500) : undefined;
  const attempt = () =>
    runCommand(cast, { name: "restore", at: standby, killAfterMs }, (options, link) =>
      restore({ ...options, target: link(standby), directory }),
    );
  while (!(await attempt()) && killAfterMs === undefined) await timeline.sleep(random.between(4_000, 20_000));
  if (random.chance(0.7)) await replaceObjects(cast, standby);
  if (random.chance(0.3)) await stripObjects(cast, standby);
  for (const [type, name, spec] of [
    [Cluster, CLUSTER, { paused: false }],
    [style.pool, POOL, { replicas: random.between(0, 4) }],
  ] as const) {
    const present = standby.get<KubeObject>(type, name);
    if (present) await standby.write(USER, (store) => store.patch<KubeObject>(type, present.metadata, { spec }));
  }
  await timeline.sleep(random.between(2_000, 15_000));
  sites.close(standby);
}
