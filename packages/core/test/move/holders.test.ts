import { cpSync, renameSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import { SimulatedInstance } from "@ironherd/core/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { cluster, newFleet, pool, runningFleet, scratchFolder } from "../support/fleet.ts";
import { failing, intercepted, names, newStore } from "./world.ts";

const DEMO = { namespace: "default", name: "demo" };
const endsOf = (fleet, more = {}) => ({ ...fleet, source: fleet.store, namespace: "default", ...more });
const newDirectory = () => join(scratchFolder(), "backup");
const unpausing = ({ kind, args }) => kind === "Cluster" && args[2]?.spec?.paused === null;
const committing = ({ args }) => args[2]?.data?.journal?.includes("committed");

const waitFor = (fleet, more = {}) =>
  core.converge({ ...fleet, clock: core.systemClock, clusters: [DEMO], until: { stage: "provisioned" }, ...more });

/** Resolves once the wait has had its first look. */
function beginWaiting(fleet) {
  return new Promise((resolve) => {
    const ended = waitFor(fleet, { onProgress: () => resolve({ ended }) });
  });
}

async function checksOf(fleet) {
  const checks = [];
  await core.runDoctor(fleet, (check) => checks.push(check));
  return checks.filter(({ result }) => result !== "ok");
}

/** Puts a running fleet on hold, and returns the fleet that is held. */
const HOLDERS = {
  async Paused(fleet) {
    await fleet.apply(...cluster({ paused: true }));
    return fleet;
  },
  async Backup(fleet) {
    const source = failing(fleet.store, unpausing);
    await expect(core.backUp(endsOf(fleet, { source, directory: newDirectory() }))).rejects.toThrow("Nothing is lost");
    return fleet;
  },
  async Move(fleet) {
    const source = failing(fleet.store, committing);
    await expect(core.move(endsOf(fleet, { source, target: await newStore() }))).rejects.toThrow("Nothing is lost");
    return fleet;
  },
  async Standby(fleet) {
    const [directory, copy] = [newDirectory(), await newFleet()];
    await core.backUp(endsOf(fleet, { directory }));
    await core.restore({ ...copy, target: copy.store, directory });
    await copy.patch(core.Cluster, "demo", { metadata: { annotations: { "ironherd.io/move": null } } });
    copy.manage();
    return copy;
  },
};

test.for([
  { reason: "Paused", says: /is paused.*spec.paused/, doctor: "warning" },
  { reason: "Backup", says: /unfinished backup to .*"ironherd move --abort"/, doctor: "failed" },
  { reason: "Move", says: /unfinished move to .*"ironherd move --abort"/, doctor: "failed" },
  { reason: "Standby", says: /standby, restored from .*"ironherd move --activate"/, doctor: "warning" },
])("the hold $reason is named by conditions, describe, doctor and delete", async ({ reason, says, doctor }) => {
  const fleet = await HOLDERS[reason](await runningFleet([pool(1)]));
  const message = expect.stringMatching(says);
  await expect
    .poll(() => fleet.condition(core.Cluster, "demo", "Paused"))
    .toMatchObject({ status: "True", reason, message });
  expect(core.clusterTree(await core.readSnapshot(fleet, DEMO))).toMatchObject({ state: "paused", reason: message });
  expect(await checksOf(fleet)).toContainEqual({ subject: "Cluster default/demo", result: doctor, message });
  const target = await core.findObject(fleet.store, core.MachineDeployment, { ...DEMO, name: "pool" });
  await expect(core.deleteObject(fleet.store, target)).rejects.toThrow(says);
});

test.for(["Backup", "Move"])("a killed %s is undone without naming its target", async (reason) => {
  const fleet = await HOLDERS[reason](await runningFleet([pool(1)]));
  expect(await core.abortAtSource(endsOf(fleet))).toMatchObject({ found: true });
  expect(await checksOf(fleet)).toEqual([]);
  await fleet.apply(pool(2));
  expect(await fleet.settled()).toHaveLength(2);
});

test("a backup's move annotation is removed although its journal is lost", async () => {
  const fleet = await HOLDERS.Backup(await runningFleet([pool(1)]));
  await fleet.delete(core.ConfigMap, "ironherd-move");
  expect(await core.abortAtSource(endsOf(fleet))).toMatchObject({ found: true });
  expect(await checksOf(fleet)).toEqual([]);
  expect(await core.abortAtSource(endsOf(fleet))).toMatchObject({ found: false });
});

describe("a command that waits", () => {
  /** Scales the pool and begins to wait as soon as `run` has paused the cluster, and only then lets `run` go on. */
  async function scalingDuring(run) {
    const fleet = await runningFleet([pool(1)]);
    await fleet.stop();
    let waiting;
    const source = intercepted(fleet.store, async ({ kind }, write) => {
      const written = await write();
      if (kind !== "Cluster" || waiting) return written;
      await fleet.apply(pool(2));
      waiting = await beginWaiting(fleet);
      return written;
    });
    await run(endsOf(fleet, { source }));
    return { fleet, outcome: await waiting.ended };
  }

  test("does its work once a backup has ended", async () => {
    const { fleet, outcome } = await scalingDuring((ends) => core.backUp({ ...ends, directory: newDirectory() }));
    expect(outcome.result).toBe("reached");
    expect(await fleet.instances()).toHaveLength(2);
  });

  test("fails once the cluster has moved", async () => {
    const { outcome } = await scalingDuring(async (ends) => core.move({ ...ends, target: await newStore() }));
    expect(outcome).toMatchObject({ result: "held", pending: [expect.stringContaining("has moved to")] });
  });

  test("leaves the lease to a backup that needs it for other clusters", async () => {
    const fleet = await HOLDERS.Backup(await runningFleet([pool(1)]));
    await fleet.stop();
    await fleet.apply({ ...cluster()[0], metadata: { name: "other" }, spec: {} });
    const { ended } = await beginWaiting(fleet);
    expect((await core.backUp(endsOf(fleet, { directory: newDirectory() }))).clusters).toEqual(["demo", "other"]);
    expect((await ended).result).toBe("reached");
  });

  test.for([
    ["Backup", "timedOut", "--abort"],
    ["Standby", "held", "--activate"],
  ])("does not succeed under the hold %s", async ([reason, result, remedy]) => {
    const fleet = await HOLDERS[reason](await runningFleet([pool(1)]));
    const outcome = await waitFor(fleet, { timeoutMs: result === "held" ? undefined : 1 });
    expect(outcome).toMatchObject({ result, pending: [expect.stringContaining(remedy)] });
  });
});

test("a Machine whose instance is gone is not provisioned", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.stop();
  await fleet.cloud.delete(SimulatedInstance, (await fleet.instances())[0].metadata);
  const stop = new AbortController();
  const onProgress = ({ pending }) => pending.some((why) => why.includes("no longer exists")) && stop.abort();
  expect((await waitFor(fleet, { signal: stop.signal, onProgress })).result).toBe("aborted");
});

test("a wait for a Cluster that is being deleted ends when it is gone", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.stop();
  await fleet.delete(core.Cluster, "demo");
  expect(await waitFor(fleet)).toMatchObject({ result: "reached", clusters: [] });
});

test("a standby is backed up as it is, and not moved", async () => {
  const copy = await HOLDERS.Standby(await runningFleet([pool(1)]));
  await copy.apply(...cluster({ paused: false }));
  await core.backUp(endsOf(copy, { directory: newDirectory() }));
  const target = await newStore();
  await expect(core.move(endsOf(copy, { target }))).rejects.toThrow("--activate");
  expect(await names(target)).toEqual([]);
});

describe("a state folder", () => {
  async function fleetIn(directory) {
    const store = await core.openStore({ home: "embedded", directory });
    onTestFinished(() => store.close());
    return newFleet({ store });
  }

  /** A pool of two in a folder that nothing has open. */
  async function original() {
    const [first, second] = [join(scratchFolder(), "state"), join(scratchFolder(), "state")];
    const fleet = await fleetIn(first);
    await fleet.apply(...cluster(), pool(2));
    await fleet.settled();
    await fleet.stop();
    await fleet.store.close();
    return { first, second, instances: fleet.instances };
  }

  test("that was copied is a standby until it is activated, and its original goes on", async () => {
    const { first, second, instances } = await original();
    cpSync(first, second, { recursive: true });
    const copy = await fleetIn(second);
    await copy.apply(...cluster({ paused: false }), pool(1));
    const { result, pending } = await waitFor(copy);
    expect(await instances()).toHaveLength(2);
    expect([result, ...pending]).toEqual(["held", expect.stringMatching(/copied from .*--activate/)]);
    expect(await checksOf(await fleetIn(first))).toEqual([]);

    await core.activate({ ...copy, target: copy.store, namespace: "default" });
    expect((await waitFor(await fleetIn(second))).result).toBe("reached");
    expect(await instances()).toHaveLength(1);
  });

  test.for(["is empty", "has another store"])("that was moved just works, if its old place %s", async (place) => {
    const { first, second, instances } = await original();
    renameSync(first, second);
    if (place === "has another store") await fleetIn(first);
    const moved = await fleetIn(second);
    await moved.apply(pool(1));
    expect((await waitFor(moved)).result).toBe("reached");
    expect(await instances()).toHaveLength(1);
  });
});
