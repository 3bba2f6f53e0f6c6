import { Annotation, Cluster, Machine, MachineDeployment, Namespace, Secret } from "@ironherd/core";
import { SimulatedCluster } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { cluster, handWritten, newFleet, pool, runningFleet, simulated } from "../support/fleet.ts";

test("applying again changes nothing that the engine or an autoscaler has set", async () => {
  const objects = [pool(undefined), ...handWritten("one", { finalizers: ["example.com/mine"] })];
  const fleet = await runningFleet(objects);
  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 3 } });
  const before = await fleet.settled();

  expect(new Set(await fleet.apply(...cluster(), ...objects))).toEqual(new Set(["unchanged"]));
  expect((await fleet.machines()).map(({ spec }) => spec)).toEqual(before.map(({ spec }) => spec));
  expect((await fleet.get(Machine, "one")).metadata.finalizers).toEqual([
    "example.com/mine",
    "machine.cluster.x-k8s.io",
  ]);
  expect((await fleet.get(Cluster, "demo")).spec.controlPlaneEndpoint.port).toBe(6443);
});

test("what a manifest stops saying is removed, and what others added stays", async () => {
  const fleet = await newFleet();
  await fleet.apply(
    ...cluster(),
    pool(1, { metadata: { labels: { mine: "1" } }, deletion: { order: "Oldest" }, paused: true }),
  );
  await fleet.patch(MachineDeployment, "pool", {
    metadata: { labels: { theirs: "1" } },
    spec: { paused: false, remediation: { maxInFlight: 1 } },
  });
  expect(await fleet.apply(pool(1, { paused: true }))).toEqual(["configured"]);
  const { metadata, spec } = await fleet.get(MachineDeployment, "pool");
  expect([metadata.labels, spec]).toEqual([
    { theirs: "1" },
    pool(1, { paused: true, remediation: { maxInFlight: 1 } }).spec,
  ]);
});

test("a Secret loses the keys that it drops, and its values are not copied into an annotation", async () => {
  const fleet = await newFleet();
  const secret = (stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData });
  await fleet.apply(secret({ kept: "canary", dropped: "canary" }));
  await fleet.apply(secret({ kept: "canary" }));
  const { data, metadata } = await fleet.get(Secret, "s");
  expect(data).toEqual({ kept: btoa("canary") });
  expect(JSON.stringify(metadata)).not.toMatch(/canary|Y2FuYXJ5/);
});

test("a status is written only where the author owns it", async () => {
  const fleet = await newFleet();
  const status = { initialization: { provisioned: true } };
  const managedBy = { annotations: { [Annotation.managedBy]: "terraform" } };
  await fleet.apply(
    { ...simulated("SimulatedCluster", "ours"), status },
    { ...simulated("SimulatedCluster", "theirs", {}, managedBy), status },
  );
  expect((await fleet.list(SimulatedCluster)).map((object) => object.status)).toEqual([undefined, status]);
});

test("a missing namespace is created", async () => {
  const fleet = await newFleet();
  expect(await fleet.apply(simulated("SimulatedCluster", "a", {}, { namespace: "team" }))).toEqual([
    "created",
    "created",
  ]);
  expect(await fleet.store.get(Namespace, { name: "team" })).toBeDefined();
});

test("a change to what cannot change is refused before anything is written", async () => {
  const fleet = await runningFleet(handWritten("one"));
  const [machine] = handWritten("one", {}, { providerID: "simulated:///another" });
  await expect(fleet.apply(pool(1), machine)).rejects.toThrow("spec.providerID cannot be changed");
  expect(await fleet.list(MachineDeployment)).toEqual([]);
});
