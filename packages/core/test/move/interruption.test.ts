import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { abortBackup, abortMove, abortRestore, backUp, Cluster, move, restore } from "../../src/index.ts";
import {
  CAPI,
  change,
  contents,
  essence,
  failing,
  fuse,
  intercepted,
  names,
  newFolder,
  PAUSED,
  plantCluster,
  plantHost,
  put,
  remove,
  secret,
  twoStores,
} from "./world.ts";

/** One cluster that leaves and one that stays, with something of every sort between them. */
async function world() {
  const stores = await twoStores();
  const { source } = stores;
  const cluster = await plantCluster(source, "a", { machines: 2, cluster: { spec: { paused: false } } });
  const other = await plantCluster(source, "b", { machines: 0 });
  await secret(source, "credentials");
  await secret(source, "both", { owners: [cluster, other] });
  await put(source, "apps/v1", "Deployment", "helper", { owners: [cluster] });
  await plantHost(source, "host", "a-0");
  await change(source, "Machine/a-1", { metadata: { annotations: { [PAUSED]: "by hand" } } });
  return { ...stores, options: { ...stores.options, clusters: ["a"] }, before: await essence(source) };
}

const TAKEN = [
  "AcmeCluster/a",
  "AcmeMachine/a-0",
  "AcmeMachine/a-1",
  "BareMetalHost/host",
  "Cluster/a",
  "Machine/a-0",
  "Machine/a-1",
  "MachineSet/a",
  "Secret/a-kubeconfig",
];

const pick = (all, keys) => Object.fromEntries(keys.map((key) => [key, all[key]]));

/** What a controller in this store would act on. A part without its Cluster counts, unless it is paused itself. */
function live(all) {
  return TAKEN.filter((key) => {
    const { annotations = {} } = all[key]?.metadata ?? {};
    if (!all[key] || key.startsWith("Secret")) return false;
    if (key.startsWith("BareMetalHost")) return !("baremetalhost.metal3.io/paused" in annotations);
    return !(PAUSED in annotations) && !all["Cluster/a"]?.spec.paused;
  });
}

/** Checks after every write that the two sides never act together, and that no finalizer is ever set off. */
function watched({ source, target, options }, around = (_, write) => write()) {
  const faults: string[] = [];
  const checked = (call, write) =>
    around(call, async () => {
      const result = await write();
      const acts = async (store) => live(await contents(store)).length > 0;
      if (call.verb !== "delete" && (await acts(target)) && (await acts(source)))
        faults.push(`both act after ${call.verb} ${call.kind}`);
      if (result?.metadata.deletionTimestamp) faults.push(`${call.kind} ${call.name} is being finalized`);
      return result;
    });
  return {
    faults,
    options: { ...options, source: intercepted(source, checked), target: intercepted(target, checked) },
  };
}

async function expectMoved({ source, target, before }) {
  expect(await essence(target)).toEqual({
    ...pick(before, [...TAKEN, "Secret/credentials"]),
    "Secret/both": { ...before["Secret/both"], owners: ["Cluster/a"] },
  });
  expect(await essence(source)).toEqual({
    ...pick(
      before,
      Object.keys(before).filter((key) => !TAKEN.includes(key)),
    ),
    "Secret/both": { ...before["Secret/both"], owners: ["Cluster/b"] },
    "Deployment/helper": { ...before["Deployment/helper"], owners: undefined },
    "ConfigMap/ironherd-moved-a": expect.anything(),
  });
}

async function expectUntouched({ source, target, before }) {
  expect(await essence(source)).toEqual(before);
  expect(await names(target)).toEqual([]);
}

/** Runs `attempt` with a process that dies at its first write, then at its second, and so on. Returns how many there are. */
async function atEveryWrite(when, attempt) {
  for (let count = 0; ; count++) {
    const death = fuse(count, when);
    await attempt(death);
    if (!death.blown) return count;
  }
}

const dying = (job, death) =>
  job.catch((error) => {
    if (!death.blown) throw error;
  });

const phaseOf = async (store) =>
  JSON.parse((await contents(store))["ConfigMap/ironherd-move"]?.data.journal ?? "{}").phase;

const stopBeforeCommit = ({ source, options }) =>
  expect(
    move({ ...options, source: failing(source, ({ args }) => JSON.stringify(args[2] ?? "").includes("committed")) }),
  ).rejects.toThrow("add --abort to undo it");

describe.each(["before", "after"])("killed %s each single write", (when) => {
  test("a move is finished by running it again", async () => {
    const writes = await atEveryWrite(when, async (death) => {
      const stores = await world();
      const [first, second] = [watched(stores, death.around), watched(stores)];
      await dying(move(first.options), death);
      await move(second.options);
      await expectMoved(stores);
      expect([...first.faults, ...second.faults]).toEqual([]);
    });
    expect(writes).toBeGreaterThan(4 * TAKEN.length);
  });

  test("a move is undone by an abort up to the commit, and never after it", async () => {
    const outcomes = new Set();
    await atEveryWrite(when, async (death) => {
      const stores = await world();
      await dying(move(watched(stores, death.around).options), death);
      const { options, faults } = watched(stores);
      const phase = await phaseOf(stores.source);
      const finished = !phase && "Cluster/a" in (await contents(stores.target));
      const outcome = await abortMove(options).then(
        () => (finished ? "too late" : "undone"),
        ({ message }) => message,
      );
      outcomes.add(outcome.replace(/.*past the point of undoing.*/, "refused"));
      if (phase === "committed") await move(options);
      await (outcome === "undone" ? expectUntouched(stores) : expectMoved(stores));
      expect(outcome === "undone").toBe(phase !== "committed" && !finished);
      expect(faults).toEqual([]);
    });
    expect([...outcomes]).toEqual(["undone", "refused", "too late"]);
  });

  test("an abort is finished by running it again", async () => {
    const writes = await atEveryWrite(when, async (death) => {
      const stores = await world();
      await stopBeforeCommit(stores);
      const [first, second] = [watched(stores, death.around), watched(stores)];
      await dying(abortMove(first.options), death);
      await abortMove(second.options);
      await expectUntouched(stores);
      expect([...first.faults, ...second.faults]).toEqual([]);
    });
    expect(writes).toBeGreaterThan(TAKEN.length);
  });

  test.each(["again", "aborted"])(
    "a backup is complete or absent, and leaves nothing paused when run %s",
    async (sequel) => {
      await atEveryWrite(when, async (death) => {
        const stores = await world();
        const options = { ...stores.options, directory: join(newFolder(), "backup") };
        await dying(backUp({ ...options, source: intercepted(stores.source, death.around) }), death);
        expect(existsSync(options.directory)).toBe(!death.blown);
        if (death.blown) await (sequel === "again" ? backUp(options) : abortBackup(options));
        const files = existsSync(options.directory) ? readdirSync(options.directory).length : 0;
        expect(files).toBe(death.blown && sequel === "aborted" ? 0 : TAKEN.length + 2);
        await expectUntouched(stores);
      });
    },
  );

  test.each(["again", "aborted"])("a restore activates nothing by itself when run %s", async (sequel) => {
    const { options: saved, before } = await world();
    const directory = join(newFolder(), "backup");
    await backUp({ ...saved, directory });
    await atEveryWrite(when, async (death) => {
      const {
        target,
        options: { registry },
      } = await twoStores();
      const options = { target, registry, directory };
      await dying(restore({ ...options, target: intercepted(target, death.around) }), death);
      expect(live(await contents(target))).toEqual([]);
      const undo = sequel === "aborted" && (await phaseOf(target)) === "copying";
      await (undo ? abortRestore(options) : restore(options));
      expect(live(await contents(target))).toEqual([]);
      if (!undo) await restore({ ...options, activate: true });
      const restored = await essence(target);
      expect(undo ? restored : pick(restored, TAKEN)).toEqual(undo ? {} : pick(before, TAKEN));
    });
  });
});

test("a target that rejects an object halfway is named, and the move can go either way", async () => {
  for (const sequel of [move, abortMove]) {
    const stores = await world();
    const target = failing(stores.target, ({ name }) => name === "a-1", "Invalid");
    await expect(move({ ...stores.options, target })).rejects.toThrow(/refused Machine default\/a-1: no\n.*--abort/);
    await sequel(stores.options);
    await (sequel === move ? expectMoved(stores) : expectUntouched(stores));
  }
});

test("a move finishes although another client has changed an annotation of a copy", async () => {
  const stores = await twoStores();
  const annotations = { "example.com/seen": "1" };
  const { metadata } = await plantCluster(stores.source, "a", { cluster: { annotations } });
  const target = failing(stores.target, ({ name }) => name === "a-0", "Invalid");
  await expect(move({ ...stores.options, target })).rejects.toThrow("refused");
  await stores.target.patch(Cluster, metadata, { metadata: { annotations: { "example.com/seen": "2" } } });
  await stores.move();
  expect((await stores.target.get(Cluster, metadata)).metadata.annotations).toMatchObject(annotations);
});

test("an abort frees the source although the target is gone, and tidies up when it is back", async () => {
  const stores = await world();
  await stopBeforeCommit(stores);
  const { warnings } = await abortMove({ ...stores.options, target: failing(stores.target, () => true) });
  expect(warnings).toEqual([expect.stringContaining("paused copies may remain")]);
  expect(await essence(stores.source)).toEqual(stores.before);
  expect(live(await contents(stores.target))).toEqual([]);
  await abortMove(stores.options);
  await expectUntouched(stores);
});

test("a new move replaces the copies of one that was given up", async () => {
  const stores = await world();
  await stopBeforeCommit(stores);
  await abortMove({ ...stores.options, target: failing(stores.target, () => true) });
  await move(stores.options);
  await expectMoved(stores);
});

test("what changes at the source while a move is interrupted arrives as it is then", async () => {
  const stores = await world();
  const { source, target, options } = stores;
  await stopBeforeCommit(stores);
  await change(source, "MachineSet/a", { spec: { replicas: 7 } });
  await remove(source, "Secret/a-kubeconfig");
  await put(source, CAPI, "Machine", "late", { spec: { clusterName: "a" } });
  await move(options);
  const arrived = await essence(target);
  expect(arrived["MachineSet/a"].spec.replicas).toBe(7);
  expect(arrived["Machine/a-0"].owners).toEqual(["MachineSet/a"]);
  expect([arrived["Machine/late"]?.kind, arrived["Secret/a-kubeconfig"]]).toEqual(["Machine", undefined]);
});

test("a pause that someone ends during the copy is noticed before the commit", async () => {
  const stores = await world();
  let meddled = false;
  const { options, faults } = watched(stores, async ({ verb, kind }, write) => {
    if (!meddled && verb === "create" && kind === "MachineSet") {
      meddled = true;
      await change(stores.source, "Cluster/a", { spec: { paused: false } });
    }
    if (verb === "create" && kind === "ConfigMap" && meddled) faults.push(...live(await contents(stores.source)));
    return write();
  });
  await move(options);
  await expectMoved(stores);
  expect([meddled, faults]).toEqual([true, []]);
});

test("a move gives up, and is undone, where the pause is ended again and again", async () => {
  const stores = await world();
  const source = intercepted(stores.source, async (_, write) => {
    const result = await write();
    await change(stores.source, "Cluster/a", { spec: { paused: false } });
    return result;
  });
  await expect(move({ ...stores.options, source })).rejects.toThrow(/keeps ending the pause.*\n.*was undone/);
  await expectUntouched(stores);
});

test("of two runs that overlap, the earlier stops and harms nothing", async () => {
  const stores = await world();
  let second;
  const target = intercepted(stores.target, async ({ kind }, write) => {
    if (kind === "Machine") await (second ??= move(stores.options));
    return write();
  });
  await expect(move({ ...stores.options, target, source: withoutLease(stores.source) })).rejects.toThrow(
    "Nothing is lost",
  );
  await expectMoved(stores);
});

/** As if its lease had run out, so that another run can take it. */
const withoutLease = (store) =>
  new Proxy(
    intercepted(store, (_, write) => write()),
    {
      get: (inner, member) => (member === "tryLock" ? () => ({ release() {} }) : inner[member]),
    },
  );

test("the source keeps its objects if the target has lost them since the commit", async () => {
  const { source, target, options } = await world();
  await expect(
    move({ ...options, source: failing(source, ({ name }) => name === "ironherd-moved-a") }),
  ).rejects.toThrow("past the point");
  await remove(target, "Secret/a-kubeconfig");
  await expect(move(options)).rejects.toThrow("the target no longer has Secret default/a-kubeconfig");
  expect(await names(source)).toEqual(expect.arrayContaining(TAKEN));
});

test("while a move is unfinished, no other may touch its clusters on either side", async () => {
  const stores = await world();
  const { source, target, options } = stores;
  await stopBeforeCommit(stores);
  const { target: third } = await twoStores();
  await expect(move({ ...options, target: third })).rejects.toThrow("has an unfinished move of Cluster a");
  await expect(move({ ...options, clusters: ["b"] })).rejects.toThrow("has an unfinished move of Cluster a");
  await expect(move({ ...options, source: target, target: third })).rejects.toThrow("unfinished: finish or abort");
  await expect(backUp({ ...options, source, directory: newFolder() })).rejects.toThrow("has an unfinished move");
  expect(await names(third)).toEqual([]);
});

test("a journal of a later format is refused, and left as it is", async () => {
  const stores = await world();
  await stopBeforeCommit(stores);
  await change(stores.source, "ConfigMap/ironherd-move", { data: { journal: '{"version":2}' } });
  const before = await contents(stores.source);
  for (const job of [move, abortMove]) await expect(job(stores.options)).rejects.toThrow(/format 2.*upgrade/);
  expect(await contents(stores.source)).toEqual(before);
});
