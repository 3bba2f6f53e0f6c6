// A class, its Cluster and the objects made from them, as a release has stored them.

import * as core from "@ironherd/core";
import { expect, test } from "vitest";
import { linesOf, plant } from "../support/stored.ts";
import { classFleet, clusterOf, MAX_ROLLING } from "./fleet.ts";

const REVISION = "ironherd.io/class-revision";
const stored = () => linesOf(new URL("fixtures/class-1.jsonl", import.meta.url));
const specsOf = (objects) =>
  Object.fromEntries(objects.map(({ kind, metadata, spec }) => [`${kind} ${metadata.name}`, spec]));

test("the stored objects are what their class expands to, under the same names", async () => {
  const fleet = await classFleet();
  await plant(fleet, stored());
  const options = { store: fleet.store, registry: fleet.registry, readOnly: true };
  const prepared = await core.prepareManifests([{ name: "in.json", text: JSON.stringify(clusterOf()) }], options);
  const { objects } = await core.planManifests(prepared, { ...options, objects: true });
  expect(specsOf(objects)).toEqual(specsOf(stored().filter(({ metadata }) => metadata.name.startsWith("demo"))));
});

test.for([
  ["", /^RolloutPaused$/],
  ["/rolling", /^(Updating|ReconcileSucceeded)$/],
])("a Cluster with the revision's suffix %j keeps its place in a paused rollout", async ([suffix, reason]) => {
  const [fleet, objects] = [await classFleet(), stored()];
  const [definition, cluster] = objects;
  Object.assign(definition.metadata.annotations, { [MAX_ROLLING]: "1", "ironherd.io/rollout-paused": "true" });
  definition.spec.variables[0].schema.openAPIV3Schema.default = 4;
  cluster.metadata.annotations[REVISION] += suffix;
  await plant(fleet, objects);
  fleet.manage();
  await expect.poll(() => fleet.verdict()).toMatchObject({ reason: expect.stringMatching(reason) });
});
