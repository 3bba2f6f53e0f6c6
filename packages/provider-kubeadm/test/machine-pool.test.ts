import { Annotation, listAll, MachinePool, Secret } from "@ironherd/core";
import { KubeadmConfig } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { machinePool } from "../../core/test/support/fleet.ts";
import { BOOTSTRAP, kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";

const workers = (replicas, { version = "v1.34.0", spec = {} } = {}) => [
  ...machinePool(replicas, {
    machine: { version, bootstrap: { configRef: { apiGroup: BOOTSTRAP, kind: "KubeadmConfig", name: "pool" } } },
  }),
  { apiVersion: `${BOOTSTRAP}/v1beta2`, kind: "KubeadmConfig", metadata: { name: "pool" }, spec },
];

async function running() {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster(), ...workers(1));
  await fleet.settled();
  const instances = async () => (await fleet.get(MachinePool, "pool")).spec.providerIDList;
  const tokenIDs = async () =>
    (await listAll(await fleet.nodes(), Secret)).items.map(({ metadata }) => metadata.name.slice(-6));
  return { ...fleet, instances, tokenIDs, first: await instances() };
}

test("a pool's join token is replaced after an hour, and no instance with it", async () => {
  const fleet = await running();
  const token = await fleet.secretText("pool", "credential");
  expect([await fleet.secretText("pool"), await fleet.tokenIDs()]).toEqual([
    expect.stringContaining(token),
    expect.arrayContaining([token.slice(0, 6)]),
  ]);

  // As releases store it.
  const generated = '{"version":"v1.34.0","specDigest":"44136fa355b3678a","at":"2020-01-01T00:00:00Z"}';
  const stored = JSON.parse((await fleet.get(Secret, "pool")).metadata.annotations[Annotation.generated]);
  expect(stored).toEqual({ ...JSON.parse(generated), at: expect.any(String) });
  await fleet.stop();
  await fleet.annotate(Secret, "pool", { [Annotation.generated]: generated });
  fleet.manage();
  await expect.poll(() => fleet.secretText("pool", "credential")).not.toBe(token);
  await expect.poll(fleet.tokenIDs).toContain((await fleet.secretText("pool", "credential")).slice(0, 6));
  await fleet.quiet();
  expect(await fleet.instances()).toEqual(fleet.first);
});

test("an edit to its KubeadmConfig reaches only new instances, as plan says", async () => {
  const fleet = await running();
  const edited = workers(1, { spec: { preKubeadmCommands: ["echo new"] } });
  expect((await fleet.plan(...edited)).pools).toMatchObject([
    { changes: [], notes: [expect.stringContaining("reaches only new instances")] },
  ]);
  await fleet.apply(...edited);
  await expect.poll(() => fleet.secretText("pool")).toContain("echo new");
  await fleet.quiet();
  expect(await fleet.instances()).toEqual(fleet.first);
});

test("a version above the control plane's replaces nothing, and the pool still scales", async () => {
  const fleet = await running();
  await fleet.apply(...workers(2, { version: "v1.35.0" }));
  await expect
    .poll(() => fleet.condition(KubeadmConfig, "pool", "Ready"))
    .toMatchObject({ message: expect.stringContaining("is newer than the control plane's") });
  await expect.poll(fleet.instances).toHaveLength(2);
  await fleet.quiet();
  expect(await fleet.instances()).toContain(fleet.first[0]);
});
