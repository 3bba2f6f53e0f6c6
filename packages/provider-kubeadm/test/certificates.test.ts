import { Annotation, Machine } from "@ironherd/core";
import { KubeadmConfig } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { Event } from "../../core/src/api/kinds/builtin.ts";
import { namesOf } from "../../core/test/support/fleet.ts";
import { controlPlane } from "./support/fleet.ts";
import { releasedCluster } from "./support/released.ts";

const EXPIRY = "machine.cluster.x-k8s.io/certificates-expiry";
const inDays = (days) => new Date(Date.now() + days * 86_400_000).toISOString().replace(/\.\d+/, "");

async function aged(days, { onConfig, onMachine }) {
  const fleet = await releasedCluster((all) => {
    all.Machine.metadata.annotations[Annotation.createdAt] = inDays(-days);
    if (onMachine) all.Machine.metadata.annotations[EXPIRY] = onMachine;
    if (onConfig) all.KubeadmConfig.metadata.annotations[EXPIRY] = onConfig;
  });
  const rollout = { before: { certificatesExpiryDays: 30 } };
  return { ...fleet, withMargin: controlPlane({ kubeadmConfigSpec: fleet.declared, rollout }) };
}

test.for([
  ["a new Machine whose config says 10 days", 0, { onConfig: inDays(10) }, 1],
  ["a new Machine that says 10 days over its config's 300", 0, { onConfig: inDays(300), onMachine: inDays(10) }, 1],
  ["an old Machine whose certificates were renewed", 350, { onConfig: inDays(15), onMachine: inDays(300) }, 0],
  ["an old Machine without a date", 350, {}, 1],
])("under a margin of 30 days, plan and engine agree on %s", async ([, age, dates, replace]) => {
  const fleet = await aged(age, dates);
  expect((await fleet.plan(fleet.withMargin)).totals.replace).toBe(replace);
  await fleet.apply(fleet.withMargin);
  expect(namesOf(await fleet.settled()).filter((name) => name !== fleet.first)).toHaveLength(replace);
});

test("the Machine's status follows the annotations, and one that is no date is reported", async () => {
  const [onConfig, onMachine] = [inDays(100), inDays(200)];
  const fleet = await aged(0, { onConfig, onMachine });
  fleet.manage();
  const published = () =>
    expect.poll(async () => (await fleet.get(Machine, fleet.first)).status.certificatesExpiryDate);
  await published().toBe(onMachine);
  await fleet.annotate(Machine, fleet.first, { [EXPIRY]: "May 5" });
  await published().toBe(onConfig);
  await expect
    .poll(async () => JSON.stringify(await fleet.list(Event)))
    .toContain(`${EXPIRY} of Machine ${fleet.first}`);
  await fleet.annotate(KubeadmConfig, fleet.first, { [EXPIRY]: null });
  await published().toBeUndefined();
});
