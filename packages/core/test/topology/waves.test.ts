import * as core from "@ironherd/core";
import { SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { fastClock, intercepted, namesOf, simulatedWith } from "../support/fleet.ts";
import { classFleet, clusterOf, MAX_ROLLING, replacedIn, workers } from "./fleet.ts";

const inWave = (name, wave, topology = {}) =>
  clusterOf(name, {
    metadata: { labels: wave === undefined ? {} : { "ironherd.io/wave": String(wave) } },
    ...topology,
  });

async function fleetOf(most, clusters, options = {}) {
  const fleet = await classFleet({ clock: fastClock(25), ...options });
  fleet.definition.metadata.annotations[MAX_ROLLING] = String(most);
  await fleet.apply(...fleet.parts, ...clusters);
  await fleet.settled();
  return fleet;
}

const setDefault = ({ definition }, cpus) => (
  (definition.spec.variables[0].schema.openAPIV3Schema.default = cpus),
  definition
);

const steer = async ({ store, registry }, action) =>
  core.steerRollout(
    store,
    await core.findObject(store, core.ClusterClass, { namespace: "default", name: "standard" }, registry),
    action,
  );

test("a class edit over 20 clusters replaces what plan said, wave by wave, with the manager killed along the way", async () => {
  // Names and waves are in different orders, and 10 comes after 9.
  const waves = [...Array(6).fill(undefined), ...Array(7).fill(10), ...Array(5).fill(9), 1, 0];
  const waveOf = Object.fromEntries(waves.map((wave, index) => [`c${index}`, wave ?? 99]));
  const own = { variables: [{ name: "cpus", value: 2 }] };
  const fleet = await fleetOf(
    3,
    waves.map((wave, index) => inWave(`c${index}`, wave, index === 7 ? own : {})),
  );
  await fleet.stop();
  const { items: before, resourceVersion } = await fleet.store.list(core.Machine);
  fleet.head.spec.template.spec.cpus = 4;
  const edit = [setDefault(fleet, 4), fleet.head];
  const plan = await fleet.plan(...edit);
  expect(plan.totals).toEqual({ create: 0, replace: 39, update: 0, delete: 0 });
  await fleet.apply(...edit);

  // Each manager dies after a number of writes, and nothing that it does afterwards reaches the store.
  let kills = 0;
  for (let left = 0; kills < 12; kills++) {
    left = 31 + 17 * kills;
    const guard = (write, type, ...rest) =>
      type.kind !== "Lease" && left-- <= 0 ? Promise.reject(new Error("killed")) : write(type, ...rest);
    const manager = fleet.manage({ store: intercepted(fleet.store, { create: guard, patch: guard, delete: guard }) });
    await expect.poll(() => left).toBeLessThan(0);
    await manager.stop();
  }
  fleet.manage();
  const after = await fleet.settled();
  expect(namesOf(before).filter((name) => !namesOf(after).includes(name))).toEqual(replacedIn(plan));
  expect([after.length, (await fleet.instances()).length]).toEqual([40, 40]);

  // A cluster rolls from its first new Machine until the last of its old ones has gone.
  const old = new Map(
    before
      .filter(({ metadata }) => replacedIn(plan).includes(metadata.name))
      .map(({ metadata, spec }) => [metadata.name, spec.clusterName]),
  );
  const [known, rolling, faults] = [new Set(namesOf(before)), new Set(), []];
  let peak = 0;
  for await (const { type, object } of fleet.store.watch(core.Machine, {
    resourceVersion,
    signal: AbortSignal.any([]),
  })) {
    const [name, cluster] = [object?.metadata.name, object?.spec.clusterName];
    if (type === "applied" && !known.has(name)) {
      known.add(name);
      peak = Math.max(peak, rolling.add(cluster).size);
      faults.push(
        ...[...old.values()]
          .filter((other) => waveOf[other] < waveOf[cluster])
          .map((other) => `${cluster} before ${other}`),
      );
    }
    if (type === "deleted" && old.delete(name) && ![...old.values()].includes(cluster)) rolling.delete(cluster);
    if (old.size === 0) break;
  }
  expect([faults, peak, known.size]).toEqual([[], 3, 40 + 39]);
}, 240_000);

test("a first wave that never turns healthy stops the change, the others still scale and repair, and undoing it works", async () => {
  const broken = simulatedWith((driver, { object }) => ({
    ...driver,
    create: (...args) =>
      object.spec.cpus === 6
        ? Promise.reject(new core.ProviderError("InvalidSpec", "bad image"))
        : driver.create(...args),
  }));
  const fleet = await fleetOf(2, [inWave("first", 1), inWave("second", 2), inWave("last")], { infrastructure: broken });
  const before = await fleet.machines();
  fleet.infra.spec.template.spec.zones = ["zone-z"];
  await fleet.apply(setDefault(fleet, 6), fleet.infra);
  for (const name of ["second", "last"])
    await expect
      .poll(() => fleet.verdict(name))
      .toMatchObject({ reason: "WaitingForWave", message: expect.stringMatching(/wave 1 .* default\/first$/) });

  await fleet.apply(inWave("second", 2, { pools: [workers("general", { replicas: 2 })] }));
  const sick = before.find(({ metadata }) => metadata.name.startsWith("last-general"));
  await fleet.annotate(core.Machine, sick.metadata.name, { "cluster.x-k8s.io/remediate-machine": "" });
  const sizes = async () => {
    const all = (await fleet.list(SimulatedMachine)).filter(
      ({ metadata }) => metadata.name.includes("general") && metadata.name !== sick.metadata.name,
    );
    return all
      .map(({ metadata, spec }) => `${metadata.name.split("-")[0]} ${spec.cpus}${spec.providerID ? "" : " stuck"}`)
      .sort();
  };
  await expect.poll(sizes).toEqual(["first 2", "first 6 stuck", "last 2", "second 2", "second 2"]);
  const copies = (await fleet.list(SimulatedMachineTemplate)).filter(({ spec }) => spec.template.spec.cpus === 6);
  expect(namesOf(copies)).toEqual([expect.stringMatching(/^first-/)]);
  expect((await fleet.get(core.Cluster, "second")).status.failureDomains).toHaveLength(3);

  delete fleet.infra.spec.template.spec.zones;
  await fleet.apply(setDefault(fleet, 2), fleet.infra);
  const after = await fleet.settled();
  expect(namesOf(before).filter((name) => !namesOf(after).includes(name))).toEqual([sick.metadata.name]);
  expect(after).toHaveLength(7);
});

test("a paused rollout lets no cluster begin until it is resumed, and a change that replaces nothing does not wait", async () => {
  const fleet = await fleetOf(1, [inWave("a", 1), inWave("b", 2)]);
  const before = await fleet.machines();
  await steer(fleet, "pause");
  fleet.definition.spec.controlPlane.metadata = { labels: { team: "a" } };
  await fleet.apply(fleet.definition);
  await expect
    .poll(async () => (await fleet.machines()).filter(({ metadata }) => metadata.labels.team))
    .toHaveLength(2);

  await fleet.apply(setDefault(fleet, 4));
  expect(namesOf(await fleet.settled())).toEqual(namesOf(before));
  expect(await fleet.verdict("a")).toMatchObject({
    reason: "RolloutPaused",
    message: expect.stringContaining("rollout resume"),
  });
  await steer(fleet, "resume");
  const after = await fleet.settled();
  expect(namesOf(before).filter((name) => !namesOf(after).includes(name))).toHaveLength(2);
});

test("a cluster's own edit does not wait for an earlier wave", async () => {
  const fleet = await fleetOf(1, [inWave("a", 1), inWave("b", 2)]);
  await fleet.patch(core.Cluster, "a", { spec: { availabilityGates: [{ conditionType: "Never" }] } });
  await expect.poll(() => fleet.condition(core.Cluster, "a", "Available")).toMatchObject({ status: "Unknown" });
  await fleet.apply(inWave("b", 2, { version: "v1.34.1" }));
  const versions = async () => (await fleet.machines()).map(({ spec }) => `${spec.clusterName} ${spec.version}`).sort();
  await expect.poll(versions).toEqual(["a v1.34.0", "a v1.34.0", "b v1.34.1", "b v1.34.1"]);
});

test("a manager that may not list every Cluster begins no wave, says why, and still scales", async () => {
  const fleet = await fleetOf(1, [inWave("a", 1)]);
  await fleet.stop();
  const list = (read, type, options) =>
    type.kind === "Cluster" && !options?.namespace
      ? Promise.reject(new core.StoreError("Forbidden", "no"))
      : read(type, options);
  await fleet.apply(setDefault(fleet, 4), inWave("a", 1, { pools: [workers("general", { replicas: 2 })] }));
  fleet.manage({ store: intercepted(fleet.store, { list }), namespace: "default" });
  await expect.poll(() => fleet.verdict("a")).toMatchObject({ message: expect.stringContaining("in all namespaces") });
  const sizes = async () => (await fleet.list(SimulatedMachine)).map(({ spec }) => spec.cpus).filter(Boolean);
  await expect.poll(sizes).toEqual([2, 2]);
});
