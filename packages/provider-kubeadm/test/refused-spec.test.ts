import { Machine } from "@ironherd/core";
import { KubeadmConfig, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { namesOf, simulated } from "../../core/test/support/fleet.ts";
import { HOOK } from "../src/control-plane/replicas.ts";
import { controlPlane, kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";
import { releasedCluster } from "./support/released.ts";

const spec = { replicas: 3, kubeadmConfigSpec: { clusterConfiguration: { encryptionAlgorithm: "ECDSA-P256" } } };

const node = { nodeRegistration: { criSocket: "unix:///run/crio.sock" } };
const TOKEN = "abcdef.0123456789abcdef";

async function running() {
  const fleet = await kubeadmFleet();
  await fleet.apply(
    ...kubeadmCluster(spec),
    simulated("SimulatedMachineTemplate", "newer", { template: { spec: {} } }),
  );
  return { ...fleet, before: await fleet.settled() };
}

const upgrade = (version) => ({
  version,
  kubeadmConfigSpec: { preKubeadmCommands: ["install-newer"] },
  machineTemplate: { spec: { infrastructureRef: { name: "newer" } } },
});

test.for([
  [upgrade("v1.36.0"), "cannot go straight to v1.36.0"],
  [{ replicas: 2 }, "must be odd"],
])("under a refused spec, a lost Machine is replaced by one like the others: %#", async ([edit, reason]) => {
  const fleet = await running();
  await fleet.patch(KubeadmControlPlane, "cp", { spec: edit });
  const [lost, ...kept] = namesOf(fleet.before);
  await fleet.delete(Machine, lost);
  const joined = async () => namesOf((await fleet.machines()).filter(({ status }) => status?.nodeRef));
  await expect.poll(async () => (await joined()).filter((name) => name !== lost), { timeout: 20_000 }).toHaveLength(3);
  await fleet.quiet();

  const machines = await fleet.machines();
  expect(namesOf(machines)).toEqual(expect.arrayContaining(kept));
  expect(machines).toMatchObject(Array(3).fill({ spec: { version: "v1.34.0" } }));
  expect(JSON.stringify([machines.map(({ metadata }) => metadata), await fleet.list(KubeadmConfig)])).not.toContain(
    "newer",
  );
  for (const type of ["SpecAccepted", "Available"]) {
    const condition = await fleet.condition(KubeadmControlPlane, "cp", type);
    expect(condition).toMatchObject({ status: "False", message: expect.stringContaining(reason) });
  }

  await fleet.patch(KubeadmControlPlane, "cp", {
    spec: { kubeadmConfigSpec: { preKubeadmCommands: null } },
  });
  await fleet.apply(controlPlane(spec));
  expect(namesOf(await fleet.settled())).toEqual(namesOf(machines));
});

test.for([
  ["first", { initConfiguration: { ...node, skipPhases: ["addon/kube-proxy"] } }],
  ["joined", { joinConfiguration: { ...node, controlPlane: {}, discovery: { bootstrapToken: { token: TOKEN } } } }],
])("under a refused spec, upstream's %s Machine gives its replacement its settings, and no token", async ([, own]) => {
  const fleet = await releasedCluster((all) => {
    all.Machine.metadata.annotations = { [HOOK]: "" };
    all.KubeadmConfig.spec = own;
    Object.assign(all.KubeadmControlPlane.spec, { version: "v1.36.0", kubeadmConfigSpec: { bootCommands: ["newer"] } });
  });
  await fleet.delete(Machine, fleet.first);
  fleet.manage();
  await expect.poll(() => fleet.get(Machine, fleet.first)).toBeUndefined();
  const [{ spec: config }] = await fleet.list(KubeadmConfig);
  expect([config.bootCommands, config.joinConfiguration]).toEqual([undefined, { ...node, controlPlane: {} }]);
});

test("up and plan refuse to skip a minor version", async () => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster(spec));
  for (const command of [fleet.plan, fleet.apply])
    await expect(command(controlPlane({ ...spec, version: "v1.36.0" }))).rejects.toThrow("cannot skip a minor version");
});
