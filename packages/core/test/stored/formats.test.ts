// Each fixture was written by the commit beside its name. None may ever be changed or removed.
//
//   store-1                 42077a4  the embedded store, and beside it the objects that it held
//   launches-1              ad26cc9  a manager killed with one launch done, one unanswered and one never received
//   move-1-*, backup-1      47a6645  a move cut off before and after its commit, and a backup
//   creates-1               408f452  a cluster with one create answered and one not
//   hosted-1                408f452  a HostedCluster with a NodePool of two, and all that was derived from them
//   conversion-1            408f452  an object as it was written in v1beta1, and as it was stored

import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, simulatedProvider } from "@ironherd/core/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION as MOVE_FORMAT } from "../../src/ops/move/formats.ts";
import { FORMAT_VERSION as STORE_FORMAT } from "../../src/store/embedded/tables.ts";
import { contents, essence, names, newStore, registry } from "../move/world.ts";
import { cluster, namesOf, newFleet, scratchFolder, sourceOf } from "../support/fleet.ts";
import { linesOf, plant } from "../support/stored.ts";

const FIXTURES = join(import.meta.dirname, "fixtures");
const readJson = (name) => JSON.parse(readFileSync(join(FIXTURES, name), "utf8"));
const objectsIn = (name) => linesOf(new URL(`fixtures/${name}.jsonl`, import.meta.url));
const timing = { account: "account-1", settleMs: 0, pollMs: 50 };
const named = (name) => ({ namespace: "default", name });

async function opened(fixture) {
  const file = join(scratchFolder(), "ironherd.db");
  writeFileSync(file, gunzipSync(readFileSync(join(FIXTURES, `${fixture}.db.gz`))));
  const store = await core.openEmbeddedStore(file);
  onTestFinished(() => store.close());
  return store;
}

const cutOff = async (phase) => ({
  source: await opened(`move-1-${phase}-source`),
  target: await opened(`move-1-${phase}-target`),
  namespace: "default",
  registry,
});

test("the formats that are written today have their fixtures", () => {
  expect(readdirSync(FIXTURES)).toEqual(
    expect.arrayContaining([
      `store-${STORE_FORMAT}.db.gz`,
      `move-${MOVE_FORMAT}-copying-source.db.gz`,
      `backup-${MOVE_FORMAT}`,
    ]),
  );
});

test("embedded store 1 opens whole, with its history, owners and finalizers", async () => {
  const store = await opened("store-1");
  const { types } = await store.catalog();
  const pages = await Promise.all(types.map((type) => store.list(type)));
  expect(pages.flatMap(({ items }) => items)).toEqual(readJson("store-1.json"));

  const widget = await store.discover({ group: "example.com", kind: "Widget" });
  const { value: first } = await store.watch(widget, { resourceVersion: "1" }).next();
  expect(first).toMatchObject({ type: "applied", object: { metadata: { name: "owner" } } });
  await store.delete(widget, named("owner"));
  await store.patch(core.Secret, { namespace: "team", name: "leaving" }, { metadata: { finalizers: null } });
  expect(await names(store)).toEqual([]);
});

test("launch records 1 are taken up where they were left, and no machine is replaced", async () => {
  const instances = readJson("launches-1.json");
  const creates = [];
  const connect = async ({ identity }) => ({
    ...timing,
    idempotent: true,
    observe: async () => instances.filter((instance) => instance.identity === identity),
    resolve: async () => ({ image: "a later image" }),
    async create(inputs) {
      creates.push({ identity, inputs });
      instances.push({ providerID: "simulated:///i-3", identity, state: "running" });
      return instances.at(-1);
    },
  });
  const provider = {
    ...simulatedProvider,
    machine: { ...simulatedProvider.machine, connect },
    cluster: { kind: simulatedProvider.cluster.kind, connect: async () => ({ ...timing, ensure: async () => ({}) }) },
  };
  const fleet = await newFleet({ store: await opened("launches-1"), providers: [provider] });
  const identities = async () =>
    (await fleet.list(SimulatedMachine)).map(({ metadata }) => metadata.annotations[core.Annotation.identity]);
  const before = { machines: await fleet.machines(), sets: await fleet.list(core.MachineSet), ids: await identities() };
  const unreceived = before.ids.filter((id) => !instances.some(({ identity }) => identity === id));

  const machines = await fleet.settled("provisioned");
  expect(machines.map(({ spec }) => spec.providerID).sort()).toEqual([1, 2, 3].map((n) => `simulated:///i-${n}`));
  expect(creates).toEqual(unreceived.map((identity) => ({ identity, inputs: { image: "image-1" } })));
  expect(await identities()).toEqual(before.ids);
  expect(namesOf(machines)).toEqual(namesOf(before.machines));
  expect(namesOf(await fleet.list(core.MachineSet))).toEqual(namesOf(before.sets));
});

test("a cluster's creates 1 are taken up with the token of the one that had no answer", async () => {
  const tokens = [];
  const connect = async () => ({
    ...timing,
    recordsCreates: true,
    async ensure(_, creates) {
      if (creates.pending("gateway")) await creates.send("gateway", async (token) => ({ id: tokens.push(token) }));
      return {};
    },
  });
  const fleet = await newFleet({ providers: [{ ...simulatedProvider, cluster: { kind: SimulatedCluster, connect } }] });
  await plant(fleet, objectsIn("creates-1"));
  fleet.manage();
  await expect.poll(async () => (await fleet.condition(SimulatedCluster, "demo", "Ready")).status).toBe("True");
  expect(tokens).toEqual(["a9cf3bec-8d2b-4c9b-a782-fba0d51d77bb"]);
});

test("a hosted cluster 1 derives the same objects, and no machine is replaced", async () => {
  const objects = objectsIn("hosted-1");
  const connect = async ({ identity, providerID }) => ({
    ...timing,
    idempotent: true,
    observe: async () => (providerID ? [{ providerID, identity, state: "running" }] : []),
  });
  const fleet = await newFleet({ providers: [{ ...simulatedProvider, machine: { kind: SimulatedMachine, connect } }] });
  await plant(fleet, objects);
  await fleet.settled("provisioned");
  await fleet.quiet();

  const { types } = await fleet.store.catalog();
  const kept = types.filter(({ kind }) => !["Event", "Namespace"].includes(kind));
  const gist = (list) =>
    list
      .filter(({ kind }) => kind !== "Namespace")
      .map(({ kind, metadata, spec }) => [`${kind} ${metadata.namespace}/${metadata.name}`, spec]);
  const now = (await Promise.all(kept.map(fleet.list))).flat();
  expect(Object.fromEntries(gist(now))).toEqual(Object.fromEntries(gist(objects)));
  expect(now.filter(core.isDeleting)).toEqual([]);
});

test("a conversion note 1 gives back the object as it was written", () => {
  const [written, stored] = objectsIn("conversion-1");
  expect(core.convertObject(registry, stored, written.apiVersion).spec).toEqual(written.spec);
});

/** The cluster of the fixtures, running and with no trace of a move. */
async function expectWhole(store) {
  const saved = readdirSync(join(FIXTURES, "backup-1")).map((name) => readJson(join("backup-1", name)));
  const found = await essence(store);
  expect(Object.keys(found)).toHaveLength(saved.length);
  for (const { kind, metadata, spec, data } of saved) {
    const { annotations, owners = [], ...object } = found[`${kind}/${metadata.name}`];
    expect([object.spec, object.data]).toEqual([kind === "Cluster" ? { ...spec, paused: false } : spec, data]);
    expect({ ...annotations, [core.Annotation.backup]: undefined }).toEqual({
      ...metadata.annotations,
      [core.Annotation.backup]: undefined,
    });
    expect(owners).toEqual((metadata.ownerReferences ?? []).map((owner) => `${owner.kind}/${owner.name}`));
  }
}

describe("move format 1", () => {
  test.for(["copying", "committed"])("a journal that says %s is finished", async (phase) => {
    const move = await cutOff(phase);
    expect(await core.move(move)).toMatchObject({ clusters: ["demo"], resumed: true });
    expect(await names(move.source)).toEqual(["ConfigMap/ironherd-moved-demo"]);
    await expectWhole(move.target);
  });

  test("its marks are undone", async () => {
    const move = await cutOff("copying");
    expect(await core.abortMove(move)).toEqual({ found: true, warnings: [] });
    expect(await names(move.target)).toEqual([]);
    await expectWhole(move.source);
  });

  test.for(["1", "2"])("a tombstone of version %s holds the cluster's name", async (version) => {
    const { source: store } = await cutOff("committed");
    await store.patch(core.ConfigMap, named("ironherd-moved-demo"), { data: { version } });
    await expect(core.prepareManifests([sourceOf(cluster())], { store, registry })).rejects.toThrow(
      "Cluster demo has moved to the embedded store in target",
    );
  });

  test("a backup is restored", async () => {
    const target = await newStore();
    const options = { target, registry, directory: join(FIXTURES, "backup-1"), stateDirectory: scratchFolder() };
    await core.restore({ ...options, activate: true });
    await expectWhole(target);
  });
});

describe("a later format is refused, and nothing is touched", () => {
  const later = (text) => JSON.stringify({ ...JSON.parse(text), version: MOVE_FORMAT + 1 });
  const REFUSAL = `has format ${MOVE_FORMAT + 1}, and this Ironherd reads up to ${MOVE_FORMAT}: upgrade it`;

  async function raiseMark(store) {
    const { annotations } = (await store.get(core.Cluster, named("demo"))).metadata;
    const mark = { [core.Annotation.move]: later(annotations[core.Annotation.move]) };
    await store.patch(core.Cluster, named("demo"), { metadata: { annotations: mark } });
  }

  async function raiseJournal(store) {
    const { data } = await store.get(core.ConfigMap, named("ironherd-move"));
    await store.patch(core.ConfigMap, named("ironherd-move"), { data: { journal: later(data.journal) } });
  }

  test.for([
    { command: "move", what: "the journal", phase: "copying", side: "source", raise: raiseJournal },
    { command: "move", what: "the journal", phase: "committed", side: "source", raise: raiseJournal },
    { command: "abortMove", what: "the journal", phase: "copying", side: "source", raise: raiseJournal },
    { command: "move", what: "a mark at the source", phase: "copying", side: "source", raise: raiseMark },
    { command: "move", what: "a mark at the target", phase: "copying", side: "target", raise: raiseMark },
  ])("by $command in $what, $phase", async ({ command, phase, side, raise }) => {
    const move = await cutOff(phase);
    await raise(move[side]);
    const both = () => Promise.all([contents(move.source), contents(move.target)]);
    const before = await both();
    await expect({ move: core.move, abortMove: core.abortMove }[command](move)).rejects.toThrow(REFUSAL);
    expect(await both()).toEqual(before);
  });

  test("in the note of a backup", async () => {
    const [target, directory] = [await newStore(), scratchFolder()];
    cpSync(join(FIXTURES, "backup-1"), directory, { recursive: true });
    const saved = readJson("backup-1/Cluster_default_demo.yaml");
    saved.metadata.annotations[core.Annotation.backup] = later(saved.metadata.annotations[core.Annotation.backup]);
    writeFileSync(join(directory, "Cluster_default_demo.yaml"), JSON.stringify(saved));
    await expect(core.restore({ target, registry, directory })).rejects.toThrow(REFUSAL);
    expect(await names(target)).toEqual([]);
  });
});
