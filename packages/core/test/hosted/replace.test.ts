import { Cluster, ExternalInfraCluster, HostedCluster, MachineDeployment, NodePool } from "@ironherd/core";
import { expect, test } from "vitest";
import { replace } from "../support/careless.ts";
import { namesOf } from "../support/fleet.ts";
import { hostedCluster, nodePool, runningHosted, TARGET } from "../support/hosted.ts";

test("a hosted cluster whose objects have lost the metadata that Ironherd wrote keeps its machines, and leaves none behind", async () => {
  const fleet = await runningHosted();
  const instances = namesOf(await fleet.instances());
  await fleet.quiet();
  await fleet.stop();
  await replace(fleet.store, HostedCluster, hostedCluster());
  await replace(fleet.store, NodePool, nodePool());
  for (const type of [Cluster, ExternalInfraCluster, MachineDeployment]) {
    const [{ metadata, spec }] = await fleet.listTarget(type);
    await replace(fleet.store, type, { metadata: { namespace: TARGET, name: metadata.name }, spec });
  }
  fleet.manage();
  await fleet.quiet();
  expect((await fleet.condition(HostedCluster, "demo", "ValidConfiguration")).message).toBe("");
  await fleet.settled();
  expect(namesOf(await fleet.instances())).toEqual(instances);

  await fleet.delete(HostedCluster, "demo");
  await expect.poll(() => fleet.get(HostedCluster, "demo")).toBeUndefined();
  expect([await fleet.instances(), await fleet.listTarget(Cluster)]).toEqual([[], []]);
});

test("a HostedCluster deletes a Cluster that has lost both its annotations and its status", async () => {
  const fleet = await runningHosted();
  await fleet.quiet();
  await fleet.stop();
  const [cluster] = await fleet.listTarget(Cluster);
  await fleet.store.patch(Cluster, cluster.metadata, { metadata: { annotations: null } });
  await fleet.store.patch(Cluster, cluster.metadata, { status: null }, { subresource: "status" });
  expect((await fleet.listTarget(Cluster))[0].status).toBeUndefined();
  await fleet.delete(HostedCluster, "demo");

  fleet.manage();
  await expect.poll(() => fleet.get(HostedCluster, "demo")).toBeUndefined();
  expect([await fleet.instances(), await fleet.listTarget(Cluster)]).toEqual([[], []]);
});

test("a HostedCluster takes back a Cluster that has lost both its labels and its status", async () => {
  const fleet = await runningHosted();
  await fleet.quiet();
  await fleet.stop();
  const [{ metadata }] = await fleet.listTarget(Cluster);
  await fleet.store.patch(Cluster, metadata, { metadata: { labels: null } });
  await fleet.store.patch(Cluster, metadata, { status: null }, { subresource: "status" });

  fleet.manage();
  await fleet.quiet();
  expect((await fleet.inTarget(Cluster, "demo")).metadata.labels).toEqual(metadata.labels);
  expect((await fleet.condition(HostedCluster, "demo", "ValidConfiguration")).message).toBe("");
});
