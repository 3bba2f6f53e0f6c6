import { Annotation, applyManifests, Cluster, Machine, prepareManifests } from "@ironherd/core";
import { expect, test } from "vitest";
import { cluster, handWritten, runningFleet, sourceOf } from "../support/fleet.ts";

const hook = { annotations: { [`${Annotation.preTerminateHook}/mine`]: "" } };

async function held(metadata = hook, type = Machine, name = "one") {
  const fleet = await runningFleet(handWritten("one", metadata));
  await fleet.delete(type, name);
  await expect.poll(() => fleet.condition(Machine, "one", "Deleting")).toMatchObject({ status: "True" });
  await fleet.quiet();
  return fleet;
}

test("a Machine goes once it is applied without its hook", async () => {
  const fleet = await held();
  await expect(fleet.apply(...handWritten("one", hook))).rejects.toThrow("is being deleted");
  await expect(fleet.apply(...handWritten("one", {}, { version: "v1.34.1" }))).rejects.toThrow("is being deleted");
  expect(await fleet.apply(...handWritten("one", hook, { deletion: { nodeDrainTimeoutSeconds: 1 } }))).toContain(
    "configured",
  );
  await fleet.apply(...cluster(), ...handWritten("one"));
  await expect.poll(fleet.machines).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a Machine goes once it is applied without its author's finalizer", async () => {
  const fleet = await held({ finalizers: ["example.com/mine"] });
  await fleet.apply(handWritten("one")[0]);
  await expect.poll(fleet.machines).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("the manifest of a Cluster that is being deleted can take a hook off, and create nothing", async () => {
  const fleet = await held(hook, Cluster, "demo");
  await expect(fleet.apply(...cluster(), ...handWritten("one"), ...handWritten("two"))).rejects.toThrow("Machine two");
  await fleet.apply(...cluster(), ...handWritten("one"));
  await expect.poll(() => fleet.list(Cluster)).toEqual([]);
});

test("a Machine that goes before the edit is written is not created again", async () => {
  const fleet = await held();
  const prepared = await prepareManifests([sourceOf([handWritten("one")[0]])], fleet);
  await fleet.apply(handWritten("one")[0]);
  await expect.poll(fleet.machines).toEqual([]);
  for await (const { result } of applyManifests(fleet.store, prepared)) expect(result).toBe("unchanged");
  expect(await fleet.machines()).toEqual([]);
});
