// A kind that core has never heard of, with hooks and a controller of its own.

import {
  applyDerived,
  defineController,
  defineHooks,
  defineKind,
  defineProvider,
  done,
  MachineDeployment,
  waiting,
} from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import * as z from "zod";
import { cluster, namesOf, newFleet, pool } from "../support/fleet.ts";

const toy = (kind, spec) => defineKind({ group: "toy.example", version: "v1", kind, description: kind, spec });
const ToyClass = toy("ToyClass", z.object({ release: z.string(), pools: z.array(z.string()) }));
const ToyFleet = toy("ToyFleet", z.object({ clusterName: z.string() }));

const CLASS = { namespace: "classes", name: "standard" };
const RELEASE = { namespace: "classes", name: "release" };

async function expand({ metadata: { namespace } }, read) {
  const { spec } = (await read.get(ToyClass, CLASS)) ?? {};
  if (!spec) return waiting("NoClass", "Its class does not exist");
  const { data } = await read.get({ group: "", kind: "ConfigMap" }, { ...CLASS, name: spec.release });
  return spec.pools.map((name) => ({
    object: pool(2, { name, metadata: { namespace }, machine: { version: data.version } }),
    preserves: ["spec.replicas"],
  }));
}

const toyProvider = defineProvider({
  name: "toy",
  description: "Pools from a class.",
  kinds: [ToyClass, ToyFleet],
  hooks: [
    defineHooks(ToyClass, {
      role: "class",
      references: ({ spec }) => [{ group: "", kind: "ConfigMap", name: spec.release, path: [] }],
    }),
    defineHooks(ToyFleet, {
      references: () => [{ group: ToyClass.group, kind: "ToyClass", ...CLASS, path: [] }],
      expand,
    }),
  ],
  controllers: () => [
    defineController({
      name: "toyfleet",
      for: ToyFleet,
      pause: "skip",
      async reconcile(fleet, ctx) {
        const desired = await expand(fleet, ctx.read);
        if (!Array.isArray(desired)) return desired;
        for (const one of desired) await applyDerived(ctx, one);
        return done;
      },
    }),
  ],
});

const toyObject = (kind, metadata, spec) => ({ apiVersion: "toy.example/v1", kind, metadata, spec });
const toyClass = (...pools) => toyObject("ToyClass", CLASS, { release: "release", pools });
const release = (version) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: RELEASE, data: { version } });

async function threeClusters() {
  const fleet = await newFleet({ providers: [simulatedProvider, toyProvider] });
  const members = (namespace) =>
    [...cluster(), toyObject("ToyFleet", { name: "demo" }, { clusterName: "demo" })].map((object) => ({
      ...object,
      metadata: { ...object.metadata, namespace },
    }));
  await fleet.apply(release("v1.34.0"), toyClass("web", "batch"), ...["east", "west", "north"].flatMap(members));
  fleet.manage();
  const running = (version) =>
    expect
      .poll(async () => (await fleet.machines()).map(({ spec, status }) => `${spec.version} ${status?.phase}`))
      .toEqual(Array(12).fill(`${version} Running`));
  await running("v1.34.0");
  return { ...fleet, running };
}

test("an edit to what a class names is planned for every cluster of the class, in any namespace, and then happens", async () => {
  const fleet = await threeClusters();
  const before = await fleet.machines();
  const { totals, pools } = await fleet.plan(release("v1.34.1"));
  expect(totals).toEqual({ create: 0, replace: 12, update: 0, delete: 0 });
  expect(new Set(pools.map(({ namespace, editedBy }) => `${namespace}: ${editedBy}`))).toEqual(
    new Set(["east", "west", "north"].map((namespace) => `${namespace}: ConfigMap classes/release`)),
  );
  expect(pools.flatMap(({ changes }) => changes.flatMap(({ machines }) => machines)).sort()).toEqual(namesOf(before));
  await fleet.apply(release("v1.34.1"));
  await fleet.running("v1.34.1");
});

test("a pool that a class drops is planned as deleted, one that it adds as created, and autoscaled replicas stay", async () => {
  const fleet = await threeClusters();
  await fleet.stop();
  await fleet.store.patch(MachineDeployment, { namespace: "east", name: "web" }, { spec: { replicas: 3 } });
  const { totals } = await fleet.plan(toyClass("web", "gpu"));
  expect(totals).toEqual({ create: 7, replace: 0, update: 0, delete: 6 });
});
