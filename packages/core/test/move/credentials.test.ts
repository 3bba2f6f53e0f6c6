import * as core from "@ironherd/core";
import { SimulatedCluster, simulatedProvider } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { cluster, INFRA, newFleet } from "../support/fleet.ts";
import { newStore, put, secret } from "./world.ts";

const KEYS = { namespace: "system", name: "keys" };
const HELD = ["ironherd.io/credentials"];

/** As a static AWS identity: it has no namespace, and names a Secret in the provider's. */
const Identity = core.defineKind({
  group: INFRA,
  version: "v1alpha1",
  kind: "SimulatedIdentity",
  description: "Names a Secret.",
  namespaced: false,
  spec: z.object({ secretRef: z.string() }),
});

function references({ kind }) {
  if (kind === SimulatedCluster.kind) return [{ group: INFRA, kind: Identity.kind, name: "shared", path: [] }];
  return kind === Identity.kind ? [{ group: "", kind: "Secret", ...KEYS, path: [] }] : [];
}

/** A cluster in each of these namespaces, all with the one identity. */
async function usersIn(...namespaces) {
  const provider = { ...simulatedProvider, kinds: [...simulatedProvider.kinds, Identity], move: { references } };
  const fleet = await newFleet({ providers: [provider] });
  await secret(fleet.store, KEYS.name, { namespace: KEYS.namespace });
  await fleet.store.create(Identity, { metadata: { name: "shared" }, spec: { secretRef: KEYS.name } });
  for (const namespace of namespaces)
    for (const { apiVersion, kind, spec } of cluster().slice(0, 2))
      await put(fleet.store, apiVersion, kind, "demo", { namespace, spec });
  fleet.manage();
  await fleet.quiet();
  const finalizers = async () => (await fleet.store.get(core.Secret, KEYS))?.metadata.finalizers;
  expect(await finalizers()).toEqual(HELD);

  /** As clusterctl's move does, which needs a pause to keep the controllers from putting finalizers back. */
  async function erase(namespace) {
    const ref = { namespace, name: "demo" };
    await fleet.store.patch(core.Cluster, ref, { spec: { paused: true } });
    await expect.poll(async () => core.isTrue(await fleet.store.get(SimulatedCluster, ref), "Paused")).toBe(true);
    await fleet.store.patch(SimulatedCluster, ref, { metadata: { finalizers: null } });
    await fleet.store.delete(SimulatedCluster, ref);
  }
  return { fleet, finalizers, erase };
}

describe("a Secret's finalizer goes with its last user", () => {
  test("that moves away", async () => {
    const { fleet, finalizers } = await usersIn("a", "b");
    await fleet.stop();
    const move = async (namespace) => core.move({ ...fleet, source: fleet.store, target: await newStore(), namespace });
    const { warnings } = await move("a");
    expect(await finalizers()).toEqual(HELD);
    await move("b");
    expect(await finalizers()).toBeUndefined();
    expect(warnings.filter((warning) => warning.includes("Secret keys"))).toEqual([]);
  });

  test("that is erased under a running manager", async () => {
    const { fleet, finalizers, erase } = await usersIn("a", "b");
    await erase("a");
    await fleet.quiet();
    expect(await finalizers()).toEqual(HELD);
    await erase("b");
    await expect.poll(finalizers).toBeUndefined();
  });

  test.for(["a manager starts", "it is deleted"])("that was erased earlier, once %s", async (event) => {
    const { fleet, finalizers } = await usersIn("default");
    await fleet.stop();
    await fleet.patch(SimulatedCluster, "demo", { metadata: { finalizers: null } });
    await fleet.delete(SimulatedCluster, "demo");
    if (event === "a manager starts") fleet.manage();
    else await core.deleteObject(fleet.store, await core.findObject(fleet.store, core.Secret, KEYS), fleet.registry);
    await expect.poll(finalizers).toBeUndefined();
  });
});
