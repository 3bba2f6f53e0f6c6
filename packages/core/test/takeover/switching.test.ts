import { readdirSync, readFileSync } from "node:fs";
import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { applyMergePatch } from "../../src/api/json.ts";
import { cluster, handWritten, intercepted, simulated } from "../support/fleet.ts";
import { plant } from "../support/stored.ts";
import { Crd, Deployment, deploymentOf, GO_LEASE, Lease, newWorld, RECORD, WEBHOOKS } from "./world.ts";

const CREDENTIALS = "ironherd.io/credentials";
const GO_FINALIZER = "simulatedmachine.infrastructure.cluster.x-k8s.io";

const inDefault = (object) => ({ ...object, metadata: { ...object.metadata, namespace: "default" } });

async function worldWithCluster() {
  const world = await newWorld();
  await plant(world, cluster().map(inDefault));
  return { world, before: await world.goInstallation() };
}

/** As a manager of ours would have. */
async function holdCredentials(world) {
  await world.patch(core.Secret, "bootstrap", {
    metadata: { labels: { [CREDENTIALS]: "" }, finalizers: [CREDENTIALS] },
  });
  const holds = { "ironherd.io/holds": "default/bootstrap" };
  await world.patch(SimulatedCluster, "demo", { metadata: { annotations: holds, finalizers: [CREDENTIALS] } });
}

const replicasIn = async (world) =>
  Object.fromEntries((await world.list(Deployment)).map(({ metadata, spec }) => [metadata.name, spec.replicas]));

async function expectTakenOver(world) {
  expect(await replicasIn(world)).toEqual({ core: 0, infra: 0, ironherd: 2 });
  expect((await Promise.all(WEBHOOKS.map(world.list))).flat()).toEqual([]);
  expect(JSON.stringify(await world.list(Crd))).not.toContain("Q0E=");
  expect([await world.phase(), await world.admits(), world.overlaps]).toEqual(["complete", true, []]);
  expect((await world.get(core.Cluster, "demo")).spec.paused).toBeUndefined();
}

async function expectHandedBack(world, before) {
  expect(await world.goInstallation()).toEqual(before);
  expect((await replicasIn(world)).ironherd ?? 0).toBe(0);
  expect([await world.list(core.ConfigMap), await world.admits(), world.overlaps]).toEqual([[], false, []]);
  expect(JSON.stringify([await world.list(core.Secret), await world.list(SimulatedCluster)])).not.toContain(
    "ironherd.io",
  );
  expect((await world.get(core.Cluster, "demo")).spec.paused).toBeUndefined();
}

describe("killed after each of its writes", () => {
  /** Calls `recover` after each kill, and resolves with the writes of the run that was not killed. */
  async function killEverywhere(prepare, command, recover) {
    for (let killAfter = 1; ; killAfter++) {
      const { world, before } = await worldWithCluster();
      await prepare(world);
      const connection = world.connect({ killAfter });
      const killed = await command(world, connection).then(
        () => false,
        (error) => /killed/.test(error.message) || Promise.reject(error),
      );
      if (!killed) return connection.writes;
      await recover(world, before).catch((error) => {
        throw new Error(`after "${connection.writes.at(-1)}": ${error.message}`, { cause: error });
      });
    }
  }
  const options = { takeOverCrds: true };
  const takeOver = (world, connection?) => world.takeOver(options, connection);
  const undo = (world, connection?) => world.undo({}, connection);

  test.each(["finished by running it again", "undone"])("a takeover is %s", async (how) => {
    const writes = await killEverywhere(
      async () => {},
      takeOver,
      async (world, before) => {
        if (how.startsWith("finished")) await takeOver(world).then(() => expectTakenOver(world));
        await undo(world);
        await expectHandedBack(world, before);
      },
    );
    expect(writes).toEqual(expect.arrayContaining(["patch Cluster demo", "create Deployment ironherd"]));
  });

  test.each(["finished by running it again", "reversed by a takeover"])("an undo is %s", async (how) => {
    const writes = await killEverywhere(
      (world) => takeOver(world).then(() => holdCredentials(world)),
      undo,
      async (world, before) => {
        if (how.startsWith("reversed")) await takeOver(world).then(() => expectTakenOver(world));
        await undo(world);
        await expectHandedBack(world, before);
      },
    );
    expect(writes.at(-1)).toBe("delete ConfigMap ironherd-takeover");
  });
});

test("a takeover backs up each namespace, and stores objects anew before it stops their webhook", async () => {
  const { world } = await worldWithCluster();
  const connection = world.connect();
  await world.takeOver({}, connection);
  await expectTakenOver(world);
  expect(readdirSync(world.backup, { recursive: true })).toContainEqual(
    expect.stringMatching(/^takeover-.*\/default\/Cluster_default_demo.yaml$/),
  );
  const migrated = connection.writes.indexOf("patch CustomResourceDefinition clusters.cluster.x-k8s.io");
  expect(connection.writes.slice(migrated - 1, migrated + 3)).toEqual([
    "patch Cluster demo",
    "patch CustomResourceDefinition clusters.cluster.x-k8s.io",
    "patch ConfigMap ironherd-takeover",
    "patch Deployment core",
  ]);
  const { spec } = await world.store.get(Crd, { name: "clusters.cluster.x-k8s.io" });
  expect([spec.conversion, spec.versions.map(({ served }) => served)]).toEqual([{ strategy: "None" }, [false, true]]);
});

test("a management cluster that has no admission policies gets the rest of the installation", async () => {
  const world = await newWorld();
  const connection = world.connect();
  const discover = (original, kind) => (kind.kind.startsWith("ValidatingAdmission") ? undefined : original(kind));
  await world.takeOver({ store: intercepted(connection.job.store, { discover }) }, connection);
  expect([await world.phase(), connection.writes.join()]).toEqual(["complete", expect.not.stringMatching("Admission")]);
});

test("nothing is written unless the report is approved", async () => {
  const { world } = await worldWithCluster();
  const connection = world.connect();
  await expect(world.takeOver({ approve: () => Promise.reject(new Error("no")) }, connection)).rejects.toThrow(/^no$/);
  expect(connection.writes).toEqual([]);
});

describe("a launch in flight", () => {
  const launching = () => inDefault(simulated("SimulatedMachine", "late", {}, { finalizers: [GO_FINALIZER] }));

  test("that begins while the Go controllers stop makes the takeover start them again, until it has ended", async () => {
    const { world } = await worldWithCluster();
    const scalings = [];
    async function onWrite(call) {
      if (call !== "patch Deployment infra") return;
      scalings.push((await replicasIn(world)).infra);
      if (scalings.length === 1) await plant(world, [launching()]);
      if (scalings.length === 2)
        await world.patch(SimulatedMachine, "late", { spec: { providerID: "simulated:///1" } });
    }
    await world.takeOver({}, world.connect({ onWrite }));
    expect(scalings).toEqual([0, 1, 0]);
    await expectTakenOver(world);
  });

  test("that never ends keeps the Go controllers running, unless the takeover is forced", async () => {
    const { world, before } = await worldWithCluster();
    await plant(world, [launching()]);
    await expect(world.takeOver({ timeoutMs: 200 })).rejects.toThrow(
      "timed out while SimulatedMachine default/late is being launched",
    );
    expect(await world.goInstallation()).toEqual(before);
    await world.takeOver({ force: true });
    await expectTakenOver(world);
  });

  test("holds up an undo, also where only the Machine exists so far", async () => {
    const { world } = await worldWithCluster();
    await world.takeOver();
    await plant(world, [inDefault(handWritten("bare")[0])]);
    await expect(world.undo({ timeoutMs: 200 })).rejects.toThrow("Machine default/bare is being launched");
    await expectTakenOver(world);
  });
});

test("an undo waits for a manager that the user runs", async () => {
  const { world, before } = await worldWithCluster();
  await world.takeOver({ manager: undefined });
  const lock = world.store.tryLock("ironherd");
  await expect(world.undo({ timeoutMs: 100 })).rejects.toThrow('stop any "ironherd run"');
  expect(await replicasIn(world)).toEqual({ core: 0, infra: 0 });
  lock.release();
  await world.undo();
  await expectHandedBack(world, before);
});

test("a takeover stops if something scales the Go controllers up again", async () => {
  const { world } = await worldWithCluster();
  const gitOps = async (call) =>
    call === "patch Deployment infra" &&
    world.store.patch(Deployment, deploymentOf("core", "").metadata, { spec: { replicas: 1 } });
  await expect(world.takeOver({}, world.connect({ onWrite: gitOps }))).rejects.toThrow(
    "has scaled Deployment capi-system/core up",
  );
  expect([await world.phase(), await world.admits()]).toEqual(["stopping", false]);
});

test("a Go provider whose kinds no loaded provider has goes on running, also in later runs", async () => {
  const world = await newWorld({ providers: [] });
  const registry = new core.Registry((await newWorld()).registry.providers);
  await world.takeOver();
  expect(await replicasIn(world)).toEqual({ core: 0, infra: 1, ironherd: 2 });
  const { spec } = await world.store.get(Crd, { name: "simulatedmachines.infrastructure.cluster.x-k8s.io" });
  expect(spec.conversion.strategy).toBe("Webhook");
  await expect(world.takeOver({ registry })).rejects.toThrow("an earlier run kept infrastructure-simulated");
});

test.each([
  ["there is nothing to take over", (store) => store.delete(Deployment, deploymentOf("core", "").metadata)],
  [
    "is held by no Deployment",
    async (store) => {
      const { spec } = await store.get(Lease, GO_LEASE);
      await store.create(Lease, { metadata: { namespace: "default", name: "elsewhere" }, spec });
    },
  ],
  [
    "clusters are stored as v1beta1, and Ironherd needs v1beta2",
    (store) =>
      store.patch(
        Crd,
        { name: "clusters.cluster.x-k8s.io" },
        { spec: { versions: [{ name: "v1beta1", storage: true }] } },
      ),
  ],
])("no consent overrides that %s", async (message, spoil) => {
  const replaces = [{ name: "other", type: "InfrastructureProvider", version: "v1", lease: "elsewhere" }];
  const world = await newWorld({
    providers: [core.defineProvider({ name: "other", description: "", kinds: [], replaces })],
  });
  await spoil(world.store);
  await expect(world.takeOver()).rejects.toThrow(message);
  expect(await world.phase()).toBeUndefined();
});

describe("the record", () => {
  const fixture = () => JSON.parse(readFileSync(new URL("fixtures/takeover-1.json", import.meta.url), "utf8"));

  async function withRecord(edit = (record) => record) {
    const { world, before } = await worldWithCluster();
    await world.takeOver({ takeOverCrds: true });
    await world.store.delete(core.ConfigMap, RECORD);
    await world.store.create(core.ConfigMap, edit(fixture()));
    return { world, before };
  }

  test("of format 1 is undone", async () => {
    const { world, before } = await withRecord();
    await world.undo();
    await expectHandedBack(world, before);
  });

  test.each([
    ["has format 2", { data: { record: '{"version":2}' } }],
    ["has been damaged", { binaryData: { "manifests.json.br": "AAAA" } }],
    ["has been damaged", { data: { phase: "other" } }],
  ])("is refused untouched if it %s", async (message, patch) => {
    const { world } = await withRecord((record) => applyMergePatch(record, patch));
    const connection = world.connect();
    await expect(world.undo({}, connection)).rejects.toThrow(message);
    await expect(world.takeOver({}, connection)).rejects.toThrow(message);
    expect(connection.writes).toEqual([]);
  });
});
