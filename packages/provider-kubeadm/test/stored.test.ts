// The fixture was written by 408f452, and may never be changed: a control plane and its one Machine.

import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { linesOf, plant } from "../../core/test/support/stored.ts";
import { controlPlane, kubeadmFleet } from "./support/fleet.ts";

test("a Machine that an earlier release made is replaced only when its config changes", async () => {
  const objects = linesOf(new URL("fixtures/control-plane-1.jsonl", import.meta.url));
  const { kubeadmConfigSpec } = objects.find(({ kind }) => kind === "KubeadmControlPlane").spec;
  const fleet = await kubeadmFleet();
  await plant(fleet, objects);
  const totalsWith = async (change) =>
    (await fleet.plan(controlPlane({ kubeadmConfigSpec: { ...kubeadmConfigSpec, ...change } }))).totals;
  expect(await totalsWith({})).toMatchObject({ create: 0, replace: 0, delete: 0 });
  expect(await totalsWith({ preKubeadmCommands: ["true"] })).toMatchObject({ replace: 1 });
});

test("a control plane without a status knows from its annotation that it has initialized its cluster", async () => {
  const [cluster, { status: _status, ...plane }] = linesOf(new URL("fixtures/control-plane-1.jsonl", import.meta.url));
  plane.metadata.annotations["ironherd.io/initialized"] = cluster.metadata.annotations["ironherd.io/identity"];
  const fleet = await kubeadmFleet();
  await plant(fleet, [{ ...cluster, status: undefined }, plane]);
  fleet.manage();
  await expect
    .poll(async () => (await fleet.get(KubeadmControlPlane, "cp")).status?.initialization)
    .toEqual({ controlPlaneInitialized: true });
});
