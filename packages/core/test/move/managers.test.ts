// Moves while controllers run, with the simulated provider.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { controlledBy } from "../../src/api/meta.ts";
import {
  applyManifests,
  backUp,
  converge,
  Machine,
  prepareManifests,
  Registry,
  restore,
  startManager,
} from "../../src/index.ts";
import { simulatedProvider } from "../../src/testing/index.ts";
import { deafTo } from "../support/fleet.ts";
import { change, contents, names, newFolder, put, remove, secret, twoStores } from "./world.ts";

const text = readFileSync(new URL("../../../../examples/quickstart.yaml", import.meta.url), "utf8");
const CLUSTER = { namespace: "default", name: "quickstart" };
const POOL = "MachineDeployment/quickstart-workers";

/** The quickstart's four machines at the source, in a cloud whose writes are recorded and can be held up. */
async function world(contract = {}) {
  const stores = await twoStores();
  const cloud = { writes: [] as string[], gate: undefined as Promise<void> | undefined };
  const recorded =
    (name, call) =>
    async (...args) => (cloud.writes.push(name), await cloud.gate, call(...args));
  const connect = async (context) => {
    const driver = await simulatedProvider.machine.connect(context);
    return { ...driver, create: recorded("create", driver.create), delete: recorded("delete", driver.delete) };
  };
  const registry = new Registry([
    { ...simulatedProvider, machine: { ...simulatedProvider.machine, connect }, move: contract },
  ]);
  const engine = { registry, stateDirectory: newFolder() };
  const settle = (store, until = { stage: "ready" }) => converge({ ...engine, store, clusters: [CLUSTER], until });
  async function up(store) {
    const prepared = await prepareManifests([{ name: "quickstart.yaml", text }], { store, registry });
    for await (const _ of applyManifests(store, prepared));
  }
  async function manage(store) {
    const manager = startManager({ ...engine, store, graceMs: 0 });
    onTestFinished(() => manager.stop());
    await expect.poll(() => manager.idle).toBe(true);
    return manager;
  }
  if (contract.references) await secret(stores.source, "keys");
  await up(stores.source);
  await settle(stores.source);
  cloud.writes.length = 0;
  return { ...stores, engine, cloud, up, settle, manage, move: (more = {}) => stores.move({ ...engine, ...more }) };
}

const machinesIn = async (store) =>
  (await store.list(Machine)).items.map(({ metadata, spec }) => [metadata.name, spec.providerID]);

function gate() {
  let open;
  return Object.assign(new Promise<void>((resolve) => (open = resolve)), { open: () => open() });
}

function waits() {
  const reasons = new Set<string>();
  return {
    seen: () => [...reasons].join("\n"),
    onProgress: ({ waitingFor = [] }) => waitingFor.forEach((why) => reasons.add(why)),
  };
}

test("with managers on both sides, a move there and back writes nothing to the cloud", async () => {
  const { source, target, cloud, manage, settle, move } = await world();
  const machines = await machinesIn(source);
  const managers = [await manage(source), await manage(target)];
  await move();
  await move({ source: target, target: source });
  await expect
    .poll(
      async () =>
        (await contents(source))["Cluster/quickstart"].status.conditions.find(({ type }) => type === "Paused").status,
    )
    .toBe("False");
  await expect.poll(() => managers.every(({ idle }) => idle)).toBe(true);
  expect([cloud.writes, await machinesIn(source)]).toEqual([[], machines]);
  expect(await names(target)).toEqual(["ConfigMap/ironherd-moved-quickstart"]);

  await change(source, POOL, { spec: { replicas: 4 } });
  await settle(source);
  expect(cloud.writes).toEqual(["create"]);
});

test("a launch that is in flight is waited for by name, and its instance is not made again", async () => {
  const { source, target, cloud, manage, settle, move } = await world();
  await manage(source);
  const launch = (cloud.gate = gate());
  await change(source, POOL, { spec: { replicas: 4 } });
  await expect.poll(() => cloud.writes).toEqual(["create"]);

  const { seen, onProgress } = waits();
  const moving = move({ onProgress });
  await expect.poll(seen).toMatch(/SimulatedMachine default\/quickstart-workers-\S+ is being launched/);
  expect(await names(target)).toEqual([]);
  launch.open();
  await moving;
  await settle(target);
  expect([cloud.writes, (await machinesIn(target)).length]).toEqual([["create"], 5]);
});

test("with no manager, the move itself finishes a deletion first", async () => {
  const { source, target, cloud, move } = await world();
  await remove(source, "Machine/quickstart-control-plane");
  await move();
  expect(cloud.writes).toEqual(["delete"]);
  expect((await names(target)).filter((key) => key.includes("control-plane"))).toEqual([]);
});

test("nothing is copied until whoever has the lease has acknowledged the pause, or has gone", async () => {
  const { source, target, move } = await world();
  const lease = source.tryLock("ironherd");
  const { seen, onProgress } = waits();
  const moving = move({ onProgress });
  await expect.poll(seen).toContain("SimulatedMachine default/quickstart-control-plane has not acknowledged the pause");
  expect(await names(target)).toEqual([]);
  lease.release();
  await moving;
  expect(await names(target)).toContain("Cluster/quickstart");
});

test("block-move and a provider's own objection are waited out, and a wait that times out leaves nothing paused", async () => {
  const unsettled = ({ metadata }) => (metadata.labels?.busy ? "its disk is being written" : undefined);
  const { source, move } = await world({ unsettled });
  const key = "SimulatedMachine/quickstart-control-plane";
  const block = "clusterctl.cluster.x-k8s.io/block-move";
  const before = await names(source);
  for (const [field, mark, reason] of [
    ["annotations", block, block],
    ["labels", "busy", "its disk is being written"],
  ]) {
    await change(source, key, { metadata: { [field]: { [mark]: "true" } } });
    await expect(move({ timeoutMs: 1 })).rejects.toThrow(new RegExp(`timed out while .*${reason}\n.*was undone`));
    expect([(await contents(source))["Cluster/quickstart"].spec.paused, await names(source)]).toEqual([
      undefined,
      before,
    ]);
    await change(source, key, { metadata: { [field]: { [mark]: null } } });
  }
  expect((await move()).clusters).toEqual(["quickstart"]);
});

test("a cluster that is created again at the source is held, and says where it lives", async () => {
  const { source, cloud, up, manage, move } = await world();
  await move();
  await expect(up(source)).rejects.toThrow(/Cluster quickstart has moved to the embedded store/);

  const manager = await manage(source);
  for (const document of parseAllDocuments(text)) {
    const { apiVersion, kind, metadata, ...content } = document.toJS();
    await put(source, apiVersion, kind, metadata.name, content);
  }
  for (const key of ["Cluster/quickstart", POOL, "Machine/quickstart-control-plane"]) {
    await expect
      .poll(async () => (await contents(source))[key].status?.conditions.find(({ type }) => type === "Paused")?.message)
      .toContain("has moved to the embedded store");
  }
  await expect.poll(() => manager.idle).toBe(true);
  expect([cloud.writes, (await machinesIn(source)).length]).toEqual([[], 1]);
  await expect(move()).rejects.toThrow("is only held");
});

test.each(["Machine", "MachineSet"])("a target whose watch on %ss lags makes no second set", async (kind) => {
  const { source, target, cloud, manage, move } = await world();
  const machines = await machinesIn(source);
  await renameSet(source);
  const manager = await manage(deafTo(target, kind));
  await move();
  await change(target, POOL, { spec: { replicas: 4 } });
  await expect.poll(() => cloud.writes.length > 0 && manager.idle).toBe(true);
  expect([cloud.writes, await machinesIn(target)]).toEqual([["create"], expect.arrayContaining(machines)]);
  expect((await names(target)).filter((key) => key.startsWith("MachineSet/"))).toEqual(["MachineSet/legacy"]);
});

test.each(["Machine", "MachineSet"])(
  "a deleted pool waits for its Machines where the watch on %ss lags",
  async (kind) => {
    const { source, target, cloud, manage, move } = await world();
    await manage(deafTo(target, kind));
    await change(source, "Cluster/quickstart", { spec: { paused: true } });
    await move();
    const held = (cloud.gate = gate());
    onTestFinished(held.open);
    await remove(target, POOL);
    await change(target, "Cluster/quickstart", { spec: { paused: null } });
    const said = async () => JSON.stringify((await contents(target))[POOL]?.status.conditions ?? "it has gone");
    await expect.poll(said).toMatch(/Waiting for \d Machines to go/);
  },
);

/** As another manager would have named it, so that a second set would not run into the first one's name. */
async function renameSet(store) {
  const all = await contents(store);
  const [key, { apiVersion, kind, metadata, spec }] = Object.entries(all).find(([name]) =>
    name.startsWith("MachineSet/"),
  );
  const renamed = await put(store, apiVersion, kind, "legacy", { labels: metadata.labels, spec });
  await change(store, "MachineSet/legacy", { metadata: { ownerReferences: metadata.ownerReferences } });
  for (const machine of Object.keys(all).filter((name) => name.startsWith("Machine/quickstart-workers")))
    await change(store, machine, { metadata: { ownerReferences: [controlledBy(renamed)] } });
  await change(store, key, { metadata: { finalizers: null } });
  await remove(store, key);
}

test("activating a restore first lists how the backup differs from the cloud", async () => {
  const { source, target, options, engine, settle } = await world();
  const directory = join(newFolder(), "backup");
  await backUp({ ...options, ...engine, directory });
  const look = async () => (await restore({ ...engine, target, directory, activate: true, dryRun: true })).differences;
  expect(await look()).toEqual([]);

  const before = Object.fromEntries(await machinesIn(source));
  await remove(source, "Machine/quickstart-control-plane");
  await change(source, POOL, { spec: { replicas: 4 } });
  await settle(source);
  const [, added] = (await machinesIn(source)).find(([name]) => !(name in before));
  expect(await look()).toEqual([
    `Instance ${added} has no Machine in the backup`,
    `Machine quickstart-control-plane has no instance ${before["quickstart-control-plane"]}`,
    expect.stringMatching(/^Node .* has no Machine in the backup/),
  ]);
  expect(await names(target)).toEqual([]);
});

const references = ({ kind, metadata }) =>
  kind.endsWith("Template") ? [] : [{ group: "", kind: "Secret", name: metadata.labels?.keys ?? "keys", path: [] }];
const finalizersOf = async (store, name) => (await contents(store))[`Secret/${name}`].metadata.finalizers;

test("credentials that are deleted with their cluster last until its last machine is gone", async () => {
  const { source, cloud, manage } = await world({ references });
  await manage(source);
  await expect.poll(() => finalizersOf(source, "keys")).toEqual(["ironherd.io/credentials"]);
  const deletion = (cloud.gate = gate());
  await remove(source, "Secret/keys");
  await remove(source, "Cluster/quickstart");
  await expect.poll(() => cloud.writes).toContain("delete");
  expect(await names(source)).toContain("Secret/keys");
  deletion.open();
  await expect.poll(() => names(source)).toEqual(["Secret/quickstart-bootstrap"]);
});

test("the hold on credentials follows a change of Secret, and is taken anew after a move", async () => {
  const { source, target, manage, move } = await world({ references });
  await secret(source, "spare");
  await manage(source);
  await change(source, "SimulatedCluster/quickstart", { metadata: { labels: { keys: "spare" } } });
  await expect.poll(() => finalizersOf(source, "spare")).toEqual(["ironherd.io/credentials"]);
  await change(source, "SimulatedCluster/quickstart", { metadata: { labels: { keys: null } } });
  await expect.poll(() => finalizersOf(source, "spare")).toBeUndefined();

  await put(source, "apps/v1", "Deployment", "app", { spec: { secretName: "keys" } });
  await move();
  expect([await finalizersOf(source, "keys"), await finalizersOf(target, "keys")]).toEqual([undefined, undefined]);
  await manage(target);
  await expect.poll(() => finalizersOf(target, "keys")).toEqual(["ironherd.io/credentials"]);
});
