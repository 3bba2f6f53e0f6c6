// Each line of the fixture is an edit to `kubeadmConfigSpec`, the KubeadmConfigs that Cluster API 1.13's
// ComputeDesiredKubeadmConfig made before it, and what its UpToDate said of them after it.

import { Annotation, Machine } from "@ironherd/core";
import { KubeadmConfig, KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { namesOf } from "../../core/test/support/fleet.ts";
import { linesOf } from "../../core/test/support/stored.ts";
import { configDifferences, machineConfig } from "../src/control-plane/machine-config.ts";
import { controlPlane, kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";
import { authorities, releasedCluster } from "./support/released.ts";

const EDITS = linesOf(new URL("fixtures/upstream-configs.jsonl", import.meta.url));
const ECDSA = { encryptionAlgorithm: "ECDSA-P256" };

/** What upstream's bootstrap controller adds to the config of a Machine that joins. */
const withToken = (config) => ({
  ...config,
  joinConfiguration: {
    ...config.joinConfiguration,
    discovery: { bootstrapToken: { token: "abcdef.0123456789abcdef", apiServerEndpoint: "demo:6443" } },
  },
});

test.for(EDITS)("after $edit, the Machines are up to date that are so for upstream", ({ version, to, init, join }) => {
  const verdicts = [init.config, withToken(join.config)].map((own) => configDifferences(own, to, version).length === 0);
  expect(verdicts).toEqual([init.upToDate, join.upToDate]);
});

const formsOf = ({ init, join }) => [init, join].map(({ config }) => ({ format: "cloud-config", ...config }));

test("the first and the joining Machines' configs have upstream's form on each version", () => {
  expect(
    EDITS.map(({ from, version }) => ["init", "join"].map((action) => machineConfig(from, version, action))),
  ).toEqual(EDITS.map(formsOf));
});

test("a control plane stores those forms", async () => {
  const line = EDITS.find(({ version }) => version === "v1.35.2");
  const spec = { version: line.version, kubeadmConfigSpec: line.from };
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster(spec), ...(await authorities()));
  const [first] = namesOf(await fleet.settled());
  const initial = await fleet.get(KubeadmConfig, first);
  await fleet.delete(Machine, first);
  const [second] = namesOf(await fleet.settled());
  expect([initial.spec, (await fleet.get(KubeadmConfig, second)).spec]).toEqual(formsOf(line));
});

test("a joined Machine's config is still one after v1beta1 has dropped its empty controlPlane", () => {
  const { version, from, join } = EDITS[1];
  const converted = withToken({ ...join.config, joinConfiguration: from.joinConfiguration });
  expect(configDifferences(converted, from, version)).toEqual([]);
});

test("the KubeadmConfig of an earlier release gets upstream's form, and its Machine and data stay", async () => {
  const fleet = await releasedCluster();
  const data = await fleet.data();
  await fleet.settled();
  await fleet.quiet();
  const { clusterConfiguration, joinConfiguration } = fleet.declared;
  expect((await fleet.get(KubeadmConfig, fleet.first)).spec).toEqual({
    format: "cloud-config",
    clusterConfiguration: { ...clusterConfiguration, featureGates: { ControlPlaneKubeletLocalMode: true } },
    joinConfiguration: { ...joinConfiguration, controlPlane: {} },
  });
  expect([namesOf(await fleet.machines()), await fleet.data()]).toEqual([[fleet.first], data]);
});

test("an edit to CoreDNS's tag replaces no Machine of an earlier release, even once its config is lost", async () => {
  const fleet = await releasedCluster();
  const clusterConfiguration = { ...ECDSA, dns: { imageTag: "v1.12.1" } };
  const edited = controlPlane({ kubeadmConfigSpec: { ...fleet.declared, clusterConfiguration } });
  expect((await fleet.plan(edited)).totals.replace).toBe(0);
  await fleet.apply(edited);
  expect(namesOf(await fleet.settled())).toEqual([fleet.first]);
  await fleet.delete(KubeadmConfig, fleet.first);
  await fleet.quiet();
  expect(namesOf(await fleet.machines())).toEqual([fleet.first]);
});

const CREATED = "2026-01-01T00:00:00Z";

/** A cluster as upstream would have made it, but for `edit`. */
const takenOver = (edit) =>
  releasedCluster((objects) => {
    const { from, init } = EDITS.find((line) => line.edit === "a new command");
    objects.KubeadmControlPlane.spec.kubeadmConfigSpec = from;
    objects.KubeadmConfig.spec = init.config;
    objects.Machine.metadata.annotations = { [Annotation.createdAt]: CREATED };
    edit(objects);
  });

const planOf = async (fleet) => fleet.plan(controlPlane((await fleet.get(KubeadmControlPlane, "cp")).spec));

test.for([
  [
    "spec.kubeadmConfigSpec.preKubeadmCommands",
    (all) => (all.KubeadmConfig.spec = { ...all.KubeadmConfig.spec, preKubeadmCommands: ["old"] }),
  ],
  [
    "spec.machineTemplate.spec.infrastructureRef.name",
    (all) => (all.SimulatedMachine.metadata.annotations[Annotation.clonedFromName] = "earlier"),
  ],
  ["spec.rollout.after", (all) => (all.KubeadmControlPlane.spec.rollout = { after: "2026-01-01T00:00:01Z" })],
])("a takeover finishes a rollout for %s, as planned", async ([field, edit]) => {
  const fleet = await takenOver(edit);
  expect((await planOf(fleet)).pools[0].changes[0]).toMatchObject({ action: "replace", causes: [{ field }] });
  fleet.manage();
  await expect.poll(() => fleet.get(Machine, fleet.first)).toBeUndefined();
  expect(await fleet.settled()).toHaveLength(1);
});

test("a takeover keeps a Machine that upstream made in the second of a restart", async () => {
  const fleet = await takenOver((all) => (all.KubeadmControlPlane.spec.rollout = { after: CREATED }));
  expect((await planOf(fleet)).totals.replace).toBe(0);
  await fleet.settled();
  await fleet.quiet();
  expect(namesOf(await fleet.machines())).toEqual([fleet.first]);
});

test("a rollout that an earlier release forgot at its takeover does not start with an upgrade", async () => {
  const fleet = await releasedCluster((all) => {
    all.KubeadmConfig.spec.preKubeadmCommands = ["old"];
    all.SimulatedMachine.metadata.annotations[Annotation.clonedFromName] = "earlier";
  });
  await fleet.settled();
  await fleet.quiet();
  expect(namesOf(await fleet.machines())).toEqual([fleet.first]);
});
