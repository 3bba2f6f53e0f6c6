import assert from "node:assert/strict";
import { type HasConditions, isTrue } from "../../api/conditions.ts";
import { messageOf } from "../../api/errors.ts";
import { equal } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { move } from "../../ops/move/move.ts";
import { ProviderError } from "../../sdk/errors.ts";
import type { Instance } from "../../sdk/machine.ts";
import { counter, everythingOf } from "./account.ts";
import { Bench, CLUSTER, type TestSubject } from "./bench.ts";
import { POOL_CHECKS } from "./pool-checks.ts";

export interface ConformanceCheck {
  name: string;
  /** Rejects with what the provider did wrong. */
  run: () => Promise<void>;
}

async function repeatedCreate(bench: Bench): Promise<void> {
  const made = await counter(bench);
  let broken = false;
  bench.wrapDriver = (driver) => ({
    ...driver,
    async create(inputs, bootstrap) {
      const first = await driver.create(inputs, bootstrap);
      const second = await driver.create(inputs, bootstrap);
      if (!driver.idempotent) throw new ProviderError("Transient", "both replies were lost");
      broken ||= first.providerID !== second.providerID;
      return second;
    },
  });
  await bench.declare(1);
  await bench.running(1);
  assert.ok(!broken, "the driver says that it is idempotent, and a repeated create made a second instance");
  assert.equal(await made(), 1, "a second create left a duplicate: observe must return all instances of an identity");
}

async function lostReply(bench: Bench): Promise<void> {
  const made = await counter(bench);
  const lost = new Set<string>();
  bench.wrapDriver = (driver, { identity }) => ({
    ...driver,
    batches: undefined,
    async create(inputs, bootstrap) {
      const instance = await driver.create(inputs, bootstrap);
      if (lost.has(identity)) return instance;
      lost.add(identity);
      throw new ProviderError("Transient", "the reply was lost");
    },
  });
  await bench.declare(2);
  await bench.running(2);
  assert.equal(await made(), 2, "an instance was not found after a lost reply: create must tag it with its identity");
}

/** Passes at once for a driver that launches every machine alone. */
async function lostReplyToBatch(bench: Bench): Promise<void> {
  const made = await counter(bench);
  const problems = new Set<string>();
  const tagged = new Map<string, boolean>();
  const placesOf = (instances: Instance[]) =>
    instances.map(({ providerID, slot }) => `${providerID} ${slot?.token} ${slot?.index}`).toSorted();
  bench.wrapDriver = ({ batches, ...driver }, { identity }) => ({
    ...driver,
    batches: batches && {
      ...batches,
      async create(inputs, bootstrap, batch) {
        const instances = await batches.create(inputs, bootstrap, batch);
        const indexes = instances.flatMap(({ slot }) => (slot?.token === batch.token ? [slot.index] : []));
        if (new Set(indexes).size < instances.length) problems.add("each instance of a batch needs a slot of its own");
        const again = driver.idempotent ? await batches.create(inputs, bootstrap, batch) : instances;
        if (!equal(placesOf(again), placesOf(instances))) problems.add("a repeated batch returned other instances");
        for (const member of batch.identities) tagged.set(member, false);
        throw new ProviderError("Transient", "the reply was lost");
      },
    },
    async observe() {
      const instances = await driver.observe();
      if (instances.some((instance) => instance.identity === identity)) tagged.set(identity, true);
      return instances;
    },
  });
  await bench.declare(3);
  await bench.running(3);
  assert.deepEqual([...problems], []);
  assert.equal(await made(), 3, "an instance was not found after a lost reply: observe must search the slots");
  await bench.until("ensure to tag each instance of a batch", async () => [...tagged.values()].every(Boolean));
}

async function deleteTwice(bench: Bench): Promise<void> {
  const made = await counter(bench);
  const failures: string[] = [];
  const again = (what: string, call: Promise<unknown> | undefined) =>
    call?.catch((error: unknown) => failures.push(`${what} failed: ${messageOf(error)}`));
  await bench.declare(1);
  await bench.running(1);
  bench.wrapDriver = (driver, { providerID }) => ({
    ...driver,
    delete: async (id) => void (await driver.delete(id).then(() => again("a second delete", driver.delete(id)))),
    async cleanUp() {
      const progress = await driver.cleanUp?.();
      await again("deleting what is gone", driver.delete(providerID ?? ""));
      await again("a second clean-up", driver.cleanUp?.());
      return progress;
    },
  });
  await bench.scale(0);
  await bench.running(0);
  assert.deepEqual(failures, [], `deleting must be repeatable, but ${failures.join("; ")}`);
  assert.equal(await made(), 0, "the Machine is gone and its instance is not");
}

/** Longer than the engine's longest poll interval. */
const FULL_POLL_MS = 65_000;

async function pause(bench: Bench): Promise<void> {
  const made = await counter(bench);
  const { kind } = bench.registry.providers[0]!.machine!;
  await bench.declare(2);
  await bench.running(2);
  await bench.store.patch(Cluster, CLUSTER, { spec: { paused: true } });
  const isPaused = (object: unknown) => isTrue(object as HasConditions, "Paused");
  await bench.until("the pause", async () => (await bench.list(kind)).every(isPaused));
  await bench.idleAfter(0);
  const before = await everythingOf(bench);

  await bench.scale(3);
  const [machine] = await bench.list(Machine);
  await bench.store.delete(Machine, machine!.metadata);
  await bench.store.delete(kind, { ...CLUSTER, name: machine!.spec.infrastructureRef.name });
  await bench.idleAfter(FULL_POLL_MS);
  const message = "the cloud changed while the cluster was paused: a provider's own controllers must call pauseOf";
  assert.deepEqual(await everythingOf(bench), before, message);

  await bench.store.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await bench.running(3);
  assert.equal(await made(), 3, "after the pause, the instances are not those of the Machines");
}

async function moving(bench: Bench): Promise<void> {
  const made = await counter(bench);
  await bench.declare(2);
  const providerIDs = await bench.running(2);
  const before = await everythingOf(bench);
  const [source, target] = [bench.store, await bench.newManagedStore()];
  const found = new Map<string | undefined, boolean>();
  await move({ source, target, registry: bench.registry, namespace: CLUSTER.namespace, timeoutMs: 60_000 });
  bench.store = target;
  bench.wrapDriver = (driver, { providerID }) => ({
    ...driver,
    async observe() {
      const seen = await driver.observe();
      const isFound = seen.some((instance) => instance.providerID === providerID);
      found.set(providerID, isFound);
      return seen;
    },
  });
  await bench.until("the new manager to observe each instance", async () => found.size === 2);
  const allFound = [...found.values()].every(Boolean);
  assert.ok(allFound, "the new manager cannot find an instance: a move copies only objects, and their UIDs change");
  assert.deepEqual(await bench.running(2), providerIDs, "a provider ID changed in the move");
  assert.deepEqual(await everythingOf(bench), before, "the move changed the cloud");
  await bench.deleteCluster();
  assert.equal(await made(), 0, "the new manager could not delete what the old one had made");
}

async function nothingLeaked(bench: Bench): Promise<void> {
  const before = await everythingOf(bench);
  await bench.declare(2);
  await bench.running(2);
  // The third Machine is deleted before the engine has observed its instance.
  let sent = false;
  bench.wrapDriver = (driver, { providerID, object }) => ({
    ...driver,
    observe: () =>
      (providerID ?? object.metadata.deletionTimestamp ?? !sent)
        ? driver.observe()
        : Promise.reject(new Error("no answer")),
    async create(inputs, bootstrap) {
      await driver.create(inputs, bootstrap);
      sent = true;
      throw new Error("no answer");
    },
  });
  await bench.scale(3);
  await bench.until("a third create", async () => sent);
  await bench.deleteCluster();
  const left = (await everythingOf(bench)).filter((one) => !before.includes(one));
  assert.deepEqual(left, [], `the cluster is gone and these are left: ${left.join(", ")}`);
  assert.deepEqual(await everythingOf(bench), before, "something that was there before the cluster has been deleted");
}

const CHECKS = {
  "repeated create": repeatedCreate,
  "lost reply": lostReply,
  "lost reply to a batch": lostReplyToBatch,
  "delete twice": deleteTwice,
  pause,
  move: moving,
  "nothing leaked": nothingLeaked,
};

/** For any test runner: `for (const { name, run } of conformance(subject)) test(name, run)`. */
export const conformance = (subject: TestSubject): ConformanceCheck[] =>
  Object.entries({ ...CHECKS, ...(subject.provider.pool && POOL_CHECKS) }).map(([name, check]) => ({
    name,
    run: () => Bench.with(subject, check),
  }));
