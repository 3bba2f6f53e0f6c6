// What a machine's driver decides at launch, without a manager.

import provider from "@ironherd/provider-aws";
import { askMotoInJson, needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { awsCluster, bootstrapDataBehind, instancesIn } from "../../../tools/test/support/aws.ts";
import { CAPA_ACTIONS } from "../../../tools/test/support/capa-layouts.ts";
import { sharedAccount } from "./support/account.ts";

const data = (text) => ({ value: Buffer.from(`#cloud-config\n# ${text}\n`), format: "cloud-config" });

needs("moto")("a launch", () => {
  const open = sharedAccount();

  async function machine(identity) {
    const account = await open();
    const network = await account.moto.createNetwork();
    const { infra, template } = awsCluster({ name: "demo", network, replicas: 1 });
    const context = {
      ...account.context(),
      identity,
      object: { metadata: infra.metadata },
      machine: { name: "demo" },
      cluster: { name: "demo" },
      infraCluster: infra,
    };
    const connect = (recorded?) => provider.machine.connect({ ...context, recorded });
    const resolve = async (spec, bootstrap = data("a"), recorded?) =>
      (await connect(recorded)).resolve({ ...template.spec.template.spec, ...spec }, bootstrap);
    const create = async (launch, bootstrap) => (await connect(launch)).create(launch, bootstrap);
    return { ...account, network, infra, resolve, create };
  }

  test("takes the first subnet that the cluster lists, and one for Pods last", async () => {
    const { network, infra, resolve } = await machine("listed");
    const [lowest, highest] = network.subnets.map(({ id }) => id).sort();
    infra.spec.network = { subnets: [{ id: highest }, { id: lowest }] };
    expect.soft((await resolve({ subnet: undefined })).subnetID).toBe(highest);
    const tags = { "sigs.k8s.io/cluster-api-provider-aws/association": "secondary" };
    infra.spec.network = { subnets: [{ id: lowest, tags }, { id: highest }] };
    expect((await resolve({ subnet: undefined })).subnetID).toBe(highest);
  });

  test("prefers the cluster's VPC among a filter's subnets, reaches beyond it, and combines an ID with filters", async () => {
    const { network, moto, infra, resolve } = await machine("filtered");
    const other = await moto.createNetwork();
    const named = (...subnets) => [{ name: "tag:Name", values: subnets.map(({ name }) => name) }];
    const chosen = async (subnet) => (await resolve({ subnet })).subnetID;
    for (const { vpcId, subnets } of [other, network]) {
      infra.spec.network = { vpc: { id: vpcId } };
      expect(await chosen({ filters: named(network.subnets[0], other.subnets[0]) })).toBe(subnets[0].id);
    }
    const [first, second] = other.subnets;
    expect(await chosen({ filters: named(first) })).toBe(first.id);
    expect(await chosen({ id: second.id, filters: named(first, second) })).toBe(second.id);
    await expect(chosen({ id: second.id, filters: named(first) })).rejects.toThrow("No subnet with");
  });

  test("that is refused 150 times leaves one version of its secret, and new data needs no PutSecretValue", async () => {
    const { aws, moto, resolve, create, sent } = await machine("refused");
    aws.allowOnly(CAPA_ACTIONS);
    const relent = aws.fail("RunInstances", { code: "InsufficientInstanceCapacity", status: 500 });
    let launch;
    for (let tries = 0; tries < 150; tries++) {
      launch = await resolve({ cloudInit: {} }, data("a"), launch);
      await expect(create(launch, data("a"))).rejects.toMatchObject({ reason: "NoCapacity" });
    }
    const SecretId = "aws.cluster.x-k8s.io/refused-0";
    expect(
      (await askMotoInJson(moto.url, "secretsmanager", "ListSecretVersionIds", { SecretId })).Versions,
    ).toHaveLength(1);
    relent();
    await create(await resolve({ cloudInit: {} }, data("b"), launch), data("b"));
    expect(await bootstrapDataBehind(moto, atob(sent("RunInstances").at(-1).get("UserData")))).toContain("# b");
    expect([...aws.denied]).toEqual([]);
  });

  test("whose record has no digest of its data, as the first release's, overwrites the secret once", async () => {
    const { moto, resolve, create, sent } = await machine("released");
    const stash = { backend: "secrets-manager", prefix: "aws.cluster.x-k8s.io/released", count: 1 };
    const launch = { ...(await resolve({ cloudInit: {} })), stash };
    for (const text of ["a", "b", "b"]) await create(launch, data(text));
    expect(await bootstrapDataBehind(moto, atob(sent("RunInstances")[0].get("UserData")))).toContain("# b");
    const SecretId = `${stash.prefix}-0`;
    expect(
      (await askMotoInJson(moto.url, "secretsmanager", "ListSecretVersionIds", { SecretId })).Versions,
    ).toHaveLength(2);
  });

  test("keeps its inputs and its client token if an earlier try has made an instance after all", async () => {
    const { moto, network, resolve, create } = await machine("late");
    const launch = await resolve({});
    await create(launch, data("a"));
    await create(await resolve({ instanceType: "m5.large" }, data("a"), launch), data("a"));
    expect(await instancesIn(moto, network)).toMatchObject([{ InstanceType: "t3.large" }]);
  });
});
