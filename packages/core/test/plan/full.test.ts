import * as core from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { visibleDifferences } from "../../src/ops/plan/edits.ts";
import {
  cluster,
  handWritten,
  healthCheck,
  newFleet,
  pool,
  runningFleet,
  simulated,
  sourceOf,
} from "../support/fleet.ts";

const planOf = async (fleet, objects, options = {}) =>
  core.planInFull(await core.prepareManifests([sourceOf(objects)], fleet), { ...fleet, ...options });
const leftovers = async (...args) => (await planOf(...args)).leftovers.map(({ kind, name }) => `${kind} ${name}`);

test("the infrastructure of a provider without the hook is unknown", async () => {
  const fleet = await newFleet({
    providers: [{ ...simulatedProvider, cluster: { ...simulatedProvider.cluster, plan: undefined } }],
  });
  const [{ kind, changes }] = (await planOf(fleet, cluster())).infrastructure;
  expect([kind, changes]).toEqual(["SimulatedCluster", undefined]);
});

test("values that may be credentials are hidden, at any depth", () => {
  const config = (text) => ({
    spec: {
      files: [{ path: `/${text}`, content: text }],
      preKubeadmCommands: [text],
      users: text === "old" ? [] : [{ name: "a", passwd: text }],
    },
  });
  expect(visibleDifferences(config("old"), config("new")).map(core.describeDifference)).toEqual([
    'spec.files[0].content: "(hidden)" -> "(hidden)"',
    'spec.files[0].path: "/old" -> "/new"',
    'spec.preKubeadmCommands: "(hidden)" -> "(hidden)"',
    'spec.users: [] -> [{"name":"a","passwd":"(hidden)"}]',
  ]);
});

test("a leftover is only what up applied to this cluster, and nothing that stays needs", async () => {
  const ca = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "demo-ca", labels: { [core.Label.clusterName]: "demo" } },
  };
  const borrowed = simulated("SimulatedMachine", "borrowed");
  const fleet = await runningFleet([
    pool(1),
    pool(1, { name: "by-kubectl" }),
    healthCheck(),
    ...handWritten("single"),
    borrowed,
    ca,
  ]);
  await fleet.stop();
  await fleet.patch(
    fleet.registry.kinds.find(({ kind }) => kind === borrowed.kind),
    "borrowed",
    { metadata: { labels: { [core.Label.clusterName]: "demo" } } },
  );
  const { annotations } = (await fleet.get(core.MachineDeployment, "by-kubectl")).metadata;
  await fleet.annotate(core.MachineDeployment, "by-kubectl", {
    [core.Annotation.lastApplied]: `${annotations[core.Annotation.lastApplied]}\n`,
  });

  const [demo] = cluster();
  expect(await leftovers(fleet, [demo])).toEqual([
    "Machine single",
    "MachineDeployment pool",
    "MachineHealthCheck check",
  ]);
  expect((await planOf(fleet, [demo], { prune: true })).totals.delete).toBe(2);
  expect(await leftovers(fleet, [pool(2)])).toEqual([]);
});

test("a pool's revisions open as they are stored", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.stop();
  const stored =
    '[{"revision":0,"spec":{"version":"v1.33.0","infrastructureRef":{"apiGroup":"infrastructure.cluster.x-k8s.io","kind":"SimulatedMachineTemplate","name":"small"},"bootstrap":{"dataSecretName":"bootstrap"}}}]';
  await fleet.annotate(core.MachineDeployment, "pool", { "ironherd.io/revisions": stored });
  const target = await core.findObject(fleet.store, core.MachineDeployment, { namespace: "default", name: "pool" });
  expect(core.undoPatch(target, await core.rolloutHistory(fleet, target))).toEqual({
    spec: { template: { spec: { version: "v1.33.0" } } },
  });
});
