// Both fixtures were written by bb4a7bc. Neither may ever be changed or removed.
//
//   backup-1-contents   a backup whose Cluster notes what was saved
//   standby-1           a restored Cluster with its mark, and its standby record

import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import { expect, test } from "vitest";
import { names, newStore, registry } from "../move/world.ts";
import { newFleet, scratchFolder } from "../support/fleet.ts";
import { linesOf, plant } from "../support/stored.ts";

test("a backup that notes its contents is restored whole, or not at all", async () => {
  const [directory, target] = [scratchFolder(), await newStore()];
  cpSync(join(import.meta.dirname, "fixtures/backup-1-contents"), directory, { recursive: true });
  await core.restore({ target, registry, directory, activate: true, stateDirectory: scratchFolder() });
  expect(await names(target)).toHaveLength(8);

  rmSync(join(directory, "Secret_default_bootstrap.yaml"));
  await expect(core.restore({ target, registry, directory })).rejects.toThrow("lacks Secret default/bootstrap");
});

test.for(["mark", "record"])("a standby's %s holds it until it is activated", async (kept) => {
  const fleet = await newFleet();
  await plant(fleet, linesOf(new URL("fixtures/standby-1.jsonl", import.meta.url)));
  await fleet.patch(core.Cluster, "demo", { spec: { paused: null } });
  if (kept === "mark") await fleet.delete(core.ConfigMap, "demo-ironherd-standby");
  else await fleet.annotate(core.Cluster, "demo", { [core.Annotation.move]: null });
  const hold = async () =>
    (await core.findObject(fleet.store, core.Cluster, { namespace: "default", name: "demo" })).hold;
  expect(await hold()).toEqual({ reason: "Standby", message: expect.stringContaining("restored from /backups/demo") });

  await core.activate({ ...fleet, target: fleet.store, namespace: "default" });
  expect(await hold()).toBeUndefined();
});
