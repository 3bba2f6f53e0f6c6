import { listAll, Machine, previewTakeover } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { newWorld } from "../../core/test/takeover/world.ts";
import { controlPlane, kubeadmCluster, workers } from "./support/fleet.ts";

test("a takeover's dry run runs the control plane's controller, and lists the launch that it would begin with", async () => {
  const world = await newWorld({ providers: [simulatedProvider, kubeadm] });
  await world.apply(...kubeadmCluster(), ...workers());
  await world.settled();
  await world.stop();
  const { job, writes } = world.connect();
  expect(await previewTakeover(job)).toMatchObject({ objections: [], cloudWrites: [] });

  await world.apply(controlPlane({ replicas: 3 }));
  expect((await previewTakeover(job)).cloudWrites).toMatchObject([{ action: expect.stringMatching(/create/i) }]);
  expect([writes, (await listAll(world.store, Machine)).items.length]).toEqual([[], 2]);
});
