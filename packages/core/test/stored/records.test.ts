// Records that are one annotation, label or condition. Each is spelt out here as releases store it.

import { cpSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import { SimulatedCluster } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { cluster, newFleet, scratchFolder } from "../support/fleet.ts";
import { plant } from "../support/stored.ts";

const inDefault = (object, more = {}) => ({
  ...object,
  metadata: { ...object.metadata, namespace: "default" },
  ...more,
});

test("a Cluster's condition keeps infrastructure that was managed elsewhere from being built", async () => {
  const fleet = await newFleet();
  const [owner, infra] = cluster();
  const condition = { type: "InfrastructureManagedElsewhere", status: "True", reason: "ManagedBy", message: "" };
  await plant(fleet, [inDefault(owner, { status: { conditions: [condition] } }), inDefault(infra)]);
  fleet.manage();
  await expect
    .poll(() => fleet.condition(SimulatedCluster, "demo", "Ready"))
    .toMatchObject({ reason: "ManagedByRemoved" });
});

test("a credentials Secret whose users have gone is found by its label, and released", async () => {
  const fleet = await newFleet();
  const held = { labels: { "ironherd.io/credentials": "" }, finalizers: ["ironherd.io/credentials"] };
  await fleet.store.create(core.Secret, { metadata: { namespace: "default", name: "cloud", ...held } });
  await fleet.delete(core.Secret, "cloud");
  expect(await fleet.get(core.Secret, "cloud")).toBeDefined();
  fleet.manage();
  await expect.poll(() => fleet.get(core.Secret, "cloud")).toBeUndefined();
});

test("an embedded store that names another file as its own is a copy", async () => {
  const [original, copy] = [scratchFolder(), scratchFolder()];
  const file = join(original, "ironherd.db");
  const store = await core.openEmbeddedStore(file);
  await store.patch(
    core.Namespace,
    { name: "default" },
    { metadata: { annotations: { "ironherd.io/store-file": file } } },
  );
  await store.create(core.Cluster, inDefault(cluster()[0]));
  await store.close();
  cpSync(original, copy, { recursive: true });

  const opened = await core.openStore({ home: "embedded", directory: copy });
  const { hold } = await core.findObject(opened, core.Cluster, { namespace: "default", name: "demo" });
  await opened.close();
  expect(hold.reason).toBe("Standby");
});
