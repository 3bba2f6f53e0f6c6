// Where the operator has made a promise impossible to keep, `orphans` must report what was left, and nothing else.

import { findOrphans, Machine } from "@ironherd/core";
import { SimulatedMachine } from "@ironherd/core/testing";
import type { Cast } from "./cast.ts";
import { isAlive } from "./cloud.ts";
import { runCommand } from "./command.ts";
import { PLAIN } from "./manifests.ts";
import { USER } from "./site.ts";

/** InfraMachines that have an instance, and whose Machine the operator has lost. */
export const strays = ({ user: { home }, invariants }: Cast) =>
  home
    .all(SimulatedMachine)
    .filter(({ metadata: { name } }) => invariants.losses.machines.has(name) && !home.get(Machine, name))
    .filter(({ metadata }) => !metadata.deletionTimestamp);

async function report(cast: Cast) {
  const { home } = cast.user;
  for (;;) {
    const found = await runCommand(cast, { name: "orphans", at: home }, ({ namespace: _all, ...options }, link) =>
      findOrphans({ ...options, store: link(home) }),
    );
    if (found && !found.unchecked.some((what) => what.startsWith("the instances"))) return found.orphans;
    await cast.world.timeline.sleep(1_000);
  }
}

/** The operator deletes an InfraMachine without a Machine, as `orphans` advises. */
export async function deleteStrays(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const { home } = user;
  for (const { metadata } of strays(cast)) {
    const isReported = (await report(cast)).some(({ name }) => name.endsWith(metadata.name));
    if (!strays(cast).some((stray) => stray.metadata.uid === metadata.uid)) continue;
    if (!isReported) world.violate("orphans reports what was left", `it misses SimulatedMachine ${metadata.name}`);
    await home.write(USER, (store) => store.delete(SimulatedMachine, metadata));
  }
}

/** Once the cluster has gone. `orphans` looks in the accounts of the clusters that exist, so it is given one. */
export async function checkOrphans(cast: Cast): Promise<void> {
  const { world, cloud, user, managersAt } = cast;
  const servers = cloud.servers.filter((server) => isAlive(server) && !server.foreign);
  const left = [...servers.map(({ providerID }) => providerID), ...[...cloud.networks.all].map(({ name }) => name)];
  if (left.length === 0) return;
  const settledAt = Math.max(
    ...[...servers, ...cloud.networks.all].map((resource) => resource.settledAt),
    ...servers.map(({ hiddenUntil = 0 }) => hiddenUntil),
  );
  managersAt(user.home).crash();
  await world.timeline.sleep(Math.max(settledAt - world.timeline.now, 5_000));
  await user.declareWhatIsMissing(PLAIN.foundation);
  const reported = (await report(cast)).filter(({ kind }) => kind !== "Node").map(({ name }) => name);
  if (reported.toSorted().join() !== left.toSorted().join())
    world.violate("orphans reports what was left", `it reports ${reported.join()}, and ${left.join()} are left`);
}
