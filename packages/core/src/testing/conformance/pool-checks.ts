import assert from "node:assert/strict";
import { isTrue } from "../../api/conditions.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { rolloutOf } from "../../controllers/machine-pool/revision.ts";
import { asInfraKind } from "../../controllers/shared/infra-status.ts";
import { move } from "../../ops/move/move.ts";
import type { Creates } from "../../sdk/cluster.ts";
import { ProviderError } from "../../sdk/errors.ts";
import { counter, everythingOf } from "./account.ts";
import { Bench, CLUSTER } from "./bench.ts";

/** Waits until the pool has this many instances and nothing to replace, and returns their provider IDs. */
async function settled(bench: Bench, replicas: number): Promise<string[]> {
  let instances: string[] = [];
  await bench.until(`a pool of ${replicas} instances`, async () => {
    const [[pool], [infra]] = [
      await bench.list(MachinePool),
      await bench.list(asInfraKind(bench.registry.providers[0]!.pool!.kind)),
    ];
    instances = infra?.spec?.providerIDList ?? [];
    return isTrue(infra, "Ready") && instances.length === replicas && !rolloutOf(pool!, infra, bench.registry);
  });
  return instances;
}

async function lostReplies(bench: Bench): Promise<void> {
  const before = await everythingOf(bench);
  const made = await counter(bench);
  const lost = new Set<string>();
  const losing = (creates: Creates): Creates => ({
    pending: (key) => creates.pending(key),
    undone: (key) => creates.undone(key),
    send: (key, create) =>
      creates.send(key, async (token) => {
        const created = await create(token);
        if (lost.has(key)) return created;
        lost.add(key);
        throw new ProviderError("Transient", "the reply was lost");
      }),
  });
  bench.wrapPoolDriver = (driver) => ({
    ...driver,
    ensure: (spec, desired, creates) => driver.ensure(spec, desired, losing(creates)),
  });
  await bench.declare(2, MachinePool);
  await settled(bench, 2);
  assert.equal(await made(), 2, "a lost reply left a second group: ensure must find what it has made");
  await bench.deleteCluster();
  assert.deepEqual(await everythingOf(bench), before, "the cluster is gone, and the account is not as it was");
}

async function scaleAndRoll(bench: Bench): Promise<void> {
  const made = await counter(bench);
  await bench.declare(1, MachinePool);
  const [first] = await settled(bench, 1);
  await bench.store.patch(MachinePool, CLUSTER, { spec: { replicas: 2 } });
  const grown = await settled(bench, 2);
  assert.ok(grown.includes(first!), "growing the pool replaced an instance: replace only when the revision changes");
  await bench.store.patch(MachinePool, CLUSTER, { spec: { template: { spec: { version: "v1.34.1" } } } });
  const kept = (await settled(bench, 2)).filter((instance) => grown.includes(instance));
  assert.deepEqual(kept, [], "the revision changed, and no rollout was reported although old instances are left");
  assert.equal(await made(), 2, "the pool's list of instances is not what the cloud has");
  await bench.deleteCluster();
}

async function moving(bench: Bench): Promise<void> {
  const made = await counter(bench);
  await bench.declare(2, MachinePool);
  await settled(bench, 2);
  const before = await everythingOf(bench);
  const [source, target] = [bench.store, await bench.newManagedStore()];
  await move({ source, target, registry: bench.registry, namespace: CLUSTER.namespace, timeoutMs: 60_000 });
  bench.store = target;
  let ensured = false;
  bench.wrapPoolDriver = (driver) => ({
    ...driver,
    ensure: (...args) => driver.ensure(...args).finally(() => (ensured = true)),
  });
  await bench.until("the new manager to look at the group", async () => ensured);
  assert.deepEqual(await everythingOf(bench), before, "the move changed the cloud");
  await bench.deleteCluster();
  assert.equal(await made(), 0, "the new manager could not delete what the old one had made");
}

export const POOL_CHECKS = {
  "pool: lost replies": lostReplies,
  "pool: scale and roll": scaleAndRoll,
  "pool: move": moving,
};
