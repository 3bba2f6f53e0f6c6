// Records that are one annotation, label or condition. Each is spelt out here as releases store it.

import { cpSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { newIdentity } from "../../src/reconciler/identity.ts";
import { ClusterLeases } from "../../src/runtime/cluster-leases.ts";
import { cluster, handWritten, newFleet, scratchFolder, simulatedWith } from "../support/fleet.ts";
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

test("a batch that is in doubt names the slot of its machine's instance", async () => {
  const inSlot = (index) => ({ providerID: `simulated:///${index}`, state: "running", slot: { token: "t", index } });
  const provider = simulatedWith((driver) => ({ ...driver, observe: async () => [0, 1, 2].map(inSlot) }));
  const fleet = await newFleet({ providers: [provider] });
  await fleet.apply(...cluster(), ...handWritten("one"));
  const record = {
    sentAt: "2027-01-01T00:00:00.000Z",
    batchable: true,
    batch: { token: "t", index: 1, size: 3 },
    abandoned: [{ token: "s", index: 0 }],
  };
  const identity = newIdentity(await fleet.get(SimulatedMachine, "one"));
  await fleet.annotate(SimulatedMachine, "one", {
    "ironherd.io/identity": identity,
    "ironherd.io/launch": JSON.stringify(record),
  });
  const [machine] = await fleet.settled("provisioned");
  expect([machine.spec.providerID, await fleet.instances()]).toEqual(["simulated:///1", []]);
});

test("a cluster's Lease is held for as long as its holder has the Lease of its shard", async () => {
  const { store, clock } = await newFleet();
  const key = "Cluster.cluster.x-k8s.io default/demo";
  const [namespace, spec] = ["kube-system", { holderIdentity: "east_1", leaseDurationSeconds: 3_600 }];
  await store.create(core.Namespace, { metadata: { name: namespace } });
  await store.create(Lease, { metadata: { namespace, name: "ironherd-east" }, spec });
  const marks = { labels: { "ironherd.io/shard": "ironherd-east" }, annotations: { "ironherd.io/cluster": key } };
  await store.create(Lease, { metadata: { namespace, name: "ironherd-cluster-286eb570e7a189158ad4", ...marks }, spec });
  const west = new ClusterLeases({ store, clock, shard: { watchFilter: "west" }, holder: "west_1" });
  expect(await west.acquire(key)).toBe("heldByAnother");
  await store.patch(Lease, { namespace, name: "ironherd-east" }, { spec: { holderIdentity: "east_2" } });
  expect(await west.acquire(key)).toBe("handedOver");
});
