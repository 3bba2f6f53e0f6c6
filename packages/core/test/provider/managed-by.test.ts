import { Annotation, Cluster, listAll } from "@ironherd/core";
import { SimulatedCluster } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { SimulatedNetwork } from "../../src/testing/simulated/cloud.ts";
import { replace } from "../support/careless.ts";
import { cluster, newFleet, simulated } from "../support/fleet.ts";

const external = (annotations, more = {}) => ({
  ...simulated(
    "SimulatedCluster",
    "demo",
    {},
    { annotations: { [Annotation.managedBy]: "terraform", ...annotations } },
  ),
  ...more,
});

const networks = async (fleet) => (await listAll(fleet.cloud, SimulatedNetwork)).items;

test.each([
  ["its status", external({}, { status: { initialization: { provisioned: true } } })],
  ["an annotation", external({ [Annotation.ready]: "true" })],
  ["nothing yet", external({})],
])("dropping managed-by builds nothing and says why, where %s says that it is ready", async (_, manifest) => {
  const fleet = await newFleet();
  await fleet.apply(cluster()[0], manifest);
  fleet.manage();
  await fleet.quiet();
  const before = await fleet.condition(Cluster, "demo", "InfrastructureReady");

  await replace(fleet.store, SimulatedCluster, simulated("SimulatedCluster", "demo"));
  await fleet.quiet();
  expect(await networks(fleet)).toEqual([]);
  expect(await fleet.condition(Cluster, "demo", "InfrastructureReady")).toMatchObject({
    reason: "ManagedByRemoved",
    message: expect.stringContaining(Annotation.managedBy),
  });

  await replace(fleet.store, SimulatedCluster, manifest);
  await fleet.quiet();
  expect(await fleet.condition(SimulatedCluster, "demo", "Ready")).toBeUndefined();
  expect((await fleet.condition(Cluster, "demo", "InfrastructureReady")).status).toBe(before.status);
});

test("infrastructure that Ironherd built is managed again when managed-by is taken off", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster());
  await fleet.settled();
  for (const value of ["someone", null]) {
    await fleet.annotate(SimulatedCluster, "demo", { [Annotation.managedBy]: value });
    await fleet.quiet();
  }
  await fleet.delete(Cluster, "demo");
  await expect.poll(() => fleet.get(Cluster, "demo")).toBeUndefined();
  expect(await networks(fleet)).toEqual([]);
});
