import { conformance } from "@ironherd/core/testing";
import provider from "@ironherd/provider-aws";
import { needs, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { awsCluster, BRISK, instancesIn } from "../../../tools/test/support/aws.ts";

needs("moto")("the conformance kit", () => {
  let moto;
  beforeAll(async () => void (moto = await startMoto()));
  afterAll(() => moto?.stop());

  async function open() {
    const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
    // The SDK reads the process's own environment.
    for (const [name, value] of Object.entries({ ...aws.env, ...BRISK })) vi.stubEnv(name, value);
    const { infra, template } = awsCluster({ name: "demo", network, replicas: 0 });
    return {
      objects: [infra],
      machineSpec: template.spec.template.spec,
      poolSpec: {
        maxSize: 3,
        subnets: [{ id: network.subnets[0].id }],
        awsLaunchTemplate: { instanceType: "t3.large", ami: { id: network.imageId } },
      },
      resources: async () => (await moto.holdings()).filter((line) => /^(AutoScaling|LaunchTemplates)/.test(line)),
      instances: async () => (await instancesIn(moto, network)).map(({ InstanceId }) => InstanceId),
      close: () => (vi.unstubAllEnvs(), aws.stop()),
    };
  }

  test.for(conformance({ provider, open, speed: 8 }))("$name", ({ run }) => expect(run()).resolves.toBeUndefined());
});
