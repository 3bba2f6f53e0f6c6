import * as core from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import * as z from "zod";
import { deafTo, intercepted, newFleet } from "../support/fleet.ts";

const FINALIZER = "toy.example/toy";
const toyKind = (kind) =>
  core.defineKind({
    group: "toy.example",
    version: "v1",
    kind,
    description: kind,
    spec: z.looseObject({}),
    status: z.looseObject({}),
  });
const [Toy, Part] = [toyKind("Toy"), toyKind("Part")];
const labels = { [core.Label.clusterName]: "demo" };

/** A running manager with one controller of Toys, and a Toy for it. `wrap` changes the manager's store. */
async function toyFleet(definition, wrap = (store) => store) {
  const controller = core.defineController({
    name: "toy",
    for: Toy,
    pause: "report",
    reconcile: async () => core.done,
    ...definition,
  });
  const provider = core.defineProvider({
    name: "toy",
    description: "",
    kinds: [Toy, Part],
    controllers: () => [controller],
  });
  const fleet = await newFleet({ providers: [simulatedProvider, provider] });
  const toy = await fleet.store.create(Toy, { metadata: { namespace: "default", name: "toy", labels }, spec: {} });
  fleet.manage({ store: wrap(fleet.store) });
  await fleet.quiet();
  const addPart = (name) =>
    fleet.store.create(Part, {
      metadata: { namespace: "default", name, labels, ownerReferences: [core.controlledBy(toy)] },
    });
  const edit = (spec) => fleet.patch(Toy, "toy", { spec }).then(() => fleet.quiet());
  return { ...fleet, addPart, edit };
}

test("waiting becomes the condition Ready, whether it is returned or thrown", async () => {
  const fleet = await toyFleet({
    async reconcile({ spec }) {
      if (spec.thrown) throw new core.WaitingError("thrown", "Thrown");
      return spec.ready ? core.done : core.waiting("NoBattery", "It needs a battery");
    },
  });
  const ready = () => fleet.condition(Toy, "toy", "Ready");
  expect(await ready()).toMatchObject({ status: "False", reason: "NoBattery", message: "It needs a battery" });
  await fleet.edit({ ready: true });
  expect(await ready()).toMatchObject({ status: "True" });
  await fleet.edit({ thrown: true });
  expect(await ready()).toMatchObject({ status: "False", reason: "Thrown" });
});

test("a pause is reported, stops the reconciles, and discards the state", async () => {
  const counts = [];
  const fleet = await toyFleet({
    state: () => ({ count: 0 }),
    reconcile: async (_, { state }) => (counts.push(++state.count), core.done),
  });
  await fleet.annotate(Toy, "toy", { [core.Annotation.paused]: "" });
  await fleet.quiet();
  counts.length = 0;
  await fleet.edit({ size: 2 });
  expect([counts, (await fleet.condition(Toy, "toy", "Paused")).status]).toEqual([[], "True"]);
  await fleet.annotate(Toy, "toy", { [core.Annotation.paused]: null });
  await fleet.quiet();
  expect([counts[0], (await fleet.condition(Toy, "toy", "Paused")).status]).toEqual([1, "False"]);
});

test("the finalizer comes in one write with the claim", async () => {
  const patches = [];
  const patch = (original, type, ref, change, options) => (
    options.subresource || patches.push(change.metadata),
    original(type, ref, change, options)
  );
  await toyFleet({ finalizer: FINALIZER, claim: () => ({ metadata: { labels: { claimed: "yes" } } }) }, (store) =>
    intercepted(store, { patch }),
  );
  expect(patches).toMatchObject([{ finalizers: [FINALIZER], labels: { claimed: "yes" } }]);
});

test("the finalizer stays while the store has an owned object that the watch has not brought", async () => {
  const finalize = async (_, ctx) =>
    (await ctx.owned(Part)).length > 0 ? core.waiting("Deleting", "It has parts") : core.done;
  const reconcile = (_, ctx) => ctx.owned(Part).then(() => core.done);
  const fleet = await toyFleet({ finalizer: FINALIZER, owns: [Part], reconcile, finalize }, (store) =>
    deafTo(store, "Part"),
  );
  await fleet.addPart("late");
  await fleet.delete(Toy, "toy");
  await expect.poll(async () => (await fleet.condition(Toy, "toy", "Ready"))?.message).toBe("It has parts");
});

test("confirm decides on what the store has: with new objects, without vanished ones, and with those that lost a label", async () => {
  let decided;
  async function reconcile(_, ctx) {
    decided = await ctx.confirm(Part, (parts) => ["step", ...parts.map(({ metadata }) => metadata.name).sort()]);
    return core.done;
  }
  const fleet = await toyFleet({ reconcile }, (store) => deafTo(store, "Part"));
  for (const name of ["gone", "stripped"]) await fleet.addPart(name);
  await fleet.edit({ round: 1 });
  expect(decided).toEqual(["step", "gone", "stripped"]);
  await fleet.delete(Part, "gone");
  await fleet.patch(Part, "stripped", { metadata: { labels: null } });
  await fleet.addPart("new");
  await fleet.edit({ round: 2 });
  expect(decided).toEqual(["step", "new", "stripped"]);
});

test("poll skips its work until the inputs change, and counts failures", async () => {
  const calls = [];
  const HOUR = 3_600_000;
  const reconcile = ({ spec }, ctx) =>
    ctx.poll(
      (toy) => toy.spec.address,
      async () =>
        spec.address === "dead" ? Promise.reject(new Error("no answer")) : (calls.push(spec.address), core.wait(HOUR)),
      {
        timeoutMs: HOUR,
        onFailure: async (error, failures) => (calls.push(`${error.message} ${failures}`), failures < 2 ? 1 : HOUR),
      },
    );
  const fleet = await toyFleet({ reconcile });
  for (const spec of [{ colour: "red" }, { address: "near" }, { colour: "blue" }, { address: "dead" }])
    await fleet.edit(spec);
  await expect.poll(() => calls).toEqual([undefined, "near", "no answer 1", "no answer 2"]);
});
