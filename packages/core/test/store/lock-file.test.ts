import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, MachineDeployment, openEmbeddedStore } from "@ironherd/core";
import Sqlite from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { cluster, newFleet, pool, scratchFolder } from "../support/fleet.ts";

async function open(folder) {
  const store = await openEmbeddedStore(join(folder, "ironherd.db"));
  onTestFinished(() => store.close());
  return store;
}

/** How the first release takes the lock. It throws while another holds it. */
function lockAsReleased(folder) {
  const connection = new Sqlite(join(folder, "ironherd.lock"));
  onTestFinished(() => void connection.close());
  connection.exec("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
}

async function led() {
  const folder = join(scratchFolder(), "state");
  const fleet = await newFleet({ store: await open(folder) });
  const manager = fleet.manage();
  await expect.poll(() => manager.role).toBe("leading");
  return { folder, file: join(folder, "ironherd.lock"), fleet, manager };
}

test.each([
  ["removed", (file) => rmSync(file)],
  ["replaced", (file) => (renameSync(file, `${file}.old`), writeFileSync(file, ""))],
])("one manager leads after the lock file is %s", async (_, tamper) => {
  const folder = scratchFolder();
  const [store, other] = [await open(folder), await open(folder)];
  const fleet = await newFleet({ store });
  const first = fleet.manage();
  await fleet.apply(...cluster(), pool(1));
  await fleet.settled();
  tamper(join(folder, "ironherd.lock"));
  const second = fleet.manage({ store: other });
  await expect.poll(() => [first.role, second.role].sort(), { timeout: 20_000 }).toEqual(["leading", "standby"]);
  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 12 } });
  await fleet.settled();
  expect(await fleet.instances()).toHaveLength(12);
});

test("a write that was queued before the lock file went is not made", async () => {
  const folder = scratchFolder();
  const store = await open(folder);
  const lock = store.tryLock("ironherd");
  onTestFinished(() => lock.release());
  const write = store.create(ConfigMap, { metadata: { namespace: "default", name: "late" } }, { signal: lock.lost });
  rmSync(join(folder, "ironherd.lock"));
  await expect(write).rejects.toThrow(/ironherd.lock was removed or replaced/);
  expect((await store.list(ConfigMap)).items).toEqual([]);
});

test("the first release is kept out, and is given way to once it has locked a new file", async () => {
  const { folder, file, manager } = await led();
  expect(() => lockAsReleased(folder)).toThrow(/locked/);
  rmSync(file);
  lockAsReleased(folder);
  await expect.poll(() => manager.role, { timeout: 20_000 }).toBe("standby");
});

test("a store that was moved while open takes no lock at its old path", async () => {
  const folder = join(scratchFolder(), "state");
  const store = await open(folder);
  renameSync(folder, `${folder}-moved`);
  expect(() => store.tryLock("ironherd")).toThrow(/moved or removed while it was open/);
});
