// The provider under the real engine, against moto behind the proxy that adds AWS's stricter ways.

import { gunzipSync } from "node:zlib";
import {
  CreateTagsCommand,
  DeleteTagsCommand,
  DescribeVolumesCommand,
  RunInstancesCommand,
  TerminateInstancesCommand,
} from "@aws-sdk/client-ec2";
import { Cluster, findOrphans, Machine, MachineDeployment, StoreError } from "@ironherd/core";
import provider, { AWSCluster, AWSMachine, AWSMachineTemplate } from "@ironherd/provider-aws";
import { needs, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import {
  awsCluster,
  BOOTSTRAP_DATA,
  BRISK,
  instancesIn,
  isWrite,
  providerIDOf,
} from "../../../tools/test/support/aws.ts";
import { fastClock, intercepted, newFleet } from "../../core/test/support/fleet.ts";

const identityOfCluster = async (fleet) =>
  (await fleet.get(Cluster, "demo")).metadata.annotations["ironherd.io/identity"];

needs("moto")("an AWSMachine", () => {
  let moto;
  beforeAll(async () => void (moto = await startMoto()));
  afterAll(() => moto?.stop());

  /** A pool of its own in a network of its own. `edit` may change the manifest before it is applied. */
  async function account({ replicas = 1, edit = (_manifest, _network) => {}, speed = 1 } = {}) {
    const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
    onTestFinished(() => (vi.unstubAllEnvs(), aws.stop()));
    for (const [name, value] of Object.entries({ ...aws.env, ...BRISK })) vi.stubEnv(name, value);
    const fleet = await newFleet({ providers: [provider], clock: fastClock(speed) });
    const manifest = awsCluster({ name: "demo", network, replicas });
    edit({ ...manifest, spec: manifest.template.spec.template.spec }, network);
    await fleet.apply(...Object.values(manifest));
    return {
      ...fleet,
      aws,
      network,
      instances: () => instancesIn(moto, network),
      sent: (wanted) => aws.calls.filter(({ action }) => action === wanted).map(({ params }) => params),
      verdict: async () => (await fleet.list(AWSMachine))[0]?.status?.conditions.find(({ type }) => type === "Ready"),
    };
  }

  async function expectOneInstanceEach(fleet) {
    const machines = await fleet.settled("provisioned");
    expect((await fleet.instances()).map(providerIDOf).sort()).toEqual(
      machines.map(({ spec }) => spec.providerID).sort(),
    );
    // The engine would also mend a twin, and there must never have been one.
    expect(fleet.sent("TerminateInstances")).toEqual([]);
  }

  test("is launched with everything that its spec and its cluster say", async () => {
    const fleet = await account({
      edit({ spec, infra }, network) {
        Object.assign(infra.spec, { sshKeyName: network.keyName, additionalTags: { team: "cluster", cost: "1" } });
        Object.assign(spec, {
          subnet: { filters: [{ name: "tag:Name", values: [network.subnets[1].name] }] },
          additionalSecurityGroups: [
            { filters: [{ name: "group-id", values: [network.securityGroupId] }] },
            { id: network.securityGroupId },
          ],
          iamInstanceProfile: network.instanceProfile,
          rootVolume: { size: 40, type: "gp3", encrypted: true },
          additionalTags: { team: "machine", "ironherd.io/identity": "forged" },
          tenancy: "default",
          instanceMetadataOptions: { httpEndpoint: "enabled" },
        });
      },
    });
    const [machine] = await fleet.settled("provisioned");
    const [[instance], [infra], [request], { network }] = [
      await fleet.instances(),
      await fleet.list(AWSMachine),
      fleet.sent("RunInstances"),
      fleet,
    ];
    const identity = infra.metadata.annotations["ironherd.io/identity"];

    expect(instance).toMatchObject({
      InstanceType: "t3.large",
      ImageId: network.imageId,
      SubnetId: network.subnets[1].id,
      KeyName: network.keyName,
      SecurityGroups: [{ GroupId: network.securityGroupId }],
      IamInstanceProfile: { Arn: expect.stringContaining(network.instanceProfile) },
    });
    expect(Object.fromEntries(instance.Tags.map(({ Key, Value }) => [Key, Value]))).toEqual({
      Name: machine.metadata.name,
      MachineName: `default/${machine.metadata.name}`,
      "sigs.k8s.io/cluster-api-provider-aws/cluster/demo": "owned",
      "sigs.k8s.io/cluster-api-provider-aws/role": "node",
      "kubernetes.io/cluster/demo": "owned",
      "ironherd.io/identity": identity,
      "ironherd.io/cluster-identity": await identityOfCluster(fleet),
      team: "machine",
      cost: "1",
    });
    const { Volumes } = await moto.ec2.send(
      new DescribeVolumesCommand({ VolumeIds: instance.BlockDeviceMappings.map(({ Ebs }) => Ebs.VolumeId) }),
    );
    expect(Volumes).toMatchObject([{ Size: 40, VolumeType: "gp3", Encrypted: true }]);
    expect([request.get("ClientToken"), atob(request.get("UserData"))]).toEqual([identity, BOOTSTRAP_DATA]);
    expect(machine.spec.providerID).toBe(`aws:///${network.subnets[1].zone}/${instance.InstanceId}`);
    expect(machine.status.addresses).toContainEqual({ type: "InternalIP", address: instance.PrivateIpAddress });
    expect(infra).toMatchObject({
      spec: { instanceID: instance.InstanceId },
      status: { ready: true, instanceState: "running" },
    });
    expect(JSON.stringify(infra)).not.toMatch(/canary|Y2FuYXJ5/);
    await expect
      .poll(async () => (await fleet.list(AWSMachineTemplate))[0].status?.capacity)
      .toEqual({ cpu: "2", memory: "8192Mi" });
  });

  test("without a subnet of its own takes the cluster's private one in its failure domain", async () => {
    const fleet = await account({
      edit({ spec, infra, deployment }, { subnets }) {
        delete spec.subnet;
        infra.spec.network = { subnets: subnets.map(({ id }) => ({ id })) };
        deployment.spec.template.spec.failureDomain = subnets[1].zone;
      },
    });
    await fleet.settled("provisioned");
    expect(await fleet.instances()).toMatchObject([{ SubnetId: fleet.network.subnets[1].id }]);
  });

  test.for([
    ["cloud-config", (sent) => gunzipSync(sent)],
    ["ignition", (sent) => sent],
  ])("asked to compress %s data, gzips all but Ignition", async ([format, unpack]) => {
    const fleet = await account({
      edit: ({ spec, bootstrap }) => ((spec.uncompressedUserData = false), (bootstrap.stringData.format = format)),
    });
    await fleet.settled("provisioned");
    expect(unpack(Buffer.from(fleet.sent("RunInstances")[0].get("UserData"), "base64")).toString()).toBe(
      BOOTSTRAP_DATA,
    );
  });

  test.for([
    ["an unknown image", ({ spec }) => (spec.ami.id = "ami-0123456789abcdef0"), "InvalidAMIID.NotFound"],
    [
      "a filter that finds no subnet",
      ({ spec }) => (spec.subnet = { filters: [{ name: "tag:Name", values: ["none"] }] }),
      "No subnet with tag:Name=none is in AWS account",
    ],
    [
      "a subnet in another zone",
      ({ deployment }) => (deployment.spec.template.spec.failureDomain = "us-east-1f"),
      "is in the Machine's failure domain us-east-1f",
    ],
    [
      "too much user data",
      ({ bootstrap }) => (bootstrap.stringData.value = "x".repeat(16_385)),
      "has 16385 bytes, and EC2 takes 16384: set spec.uncompressedUserData to false",
    ],
  ])("with %s says so, launches nothing and can be deleted", async ([, edit, message]) => {
    const fleet = await account({ edit });
    fleet.manage();
    await expect
      .poll(fleet.verdict)
      .toMatchObject({ status: "False", reason: "InvalidSpec", message: expect.stringContaining(message) });
    await fleet.delete(MachineDeployment, "demo-workers");
    await expect.poll(() => fleet.list(AWSMachine)).toEqual([]);
    expect(await fleet.instances()).toEqual([]);
  });

  test.for([
    [({ spec }) => (spec.elasticIpPool = { publicIpv4Pool: "a" }), "elasticIpPool is not implemented by Ironherd"],
    [({ spec }) => (spec.nonRootVolumes = [{ size: 8 }]), "nonRootVolumes[0].deviceName is required"],
    [({ spec }) => (spec.cloudInit.secureSecretsBackend = "secrets-manager"), "cannot go with insecureSkip"],
    [({ spec }) => (spec.imageLookupFormat = "{{.Arch}}"), "can hold no placeholder but"],
    [({ spec }) => (spec.additionalSecurityGroups = [{}]), "additionalSecurityGroups[0] needs either an id or filters"],
  ])("is refused for what is wrong or not implemented (%#)", async ([edit, message]) => {
    await expect(account({ edit })).rejects.toThrow(message);
  });

  describe("gets one instance", () => {
    test("when the manager dies after RunInstances, the search is still empty, and the filter now finds another zone", async () => {
      const fleet = await account({
        edit: ({ spec }, { subnets }) => (spec.subnet = { filters: [{ name: "tag:Name", values: [subnets[0].name] }] }),
      });
      const reveal = fleet.aws.hideNewInstances();
      const held = fleet.aws.holdNext("RunInstances", "after");
      const first = fleet.manage();
      await held.reached;
      await first.stop();
      held.release();
      const [a, b] = fleet.network.subnets;
      for (const [{ id }, Value] of [
        [a, "renamed"],
        [b, a.name],
      ])
        await moto.ec2.send(new CreateTagsCommand({ Resources: [id], Tags: [{ Key: "Name", Value }] }));

      fleet.manage();
      await expect.poll(() => fleet.sent("RunInstances")).toHaveLength(2);
      reveal();
      await expectOneInstanceEach(fleet);
    });

    test("when saving the ID conflicts while the search is still empty", async () => {
      const fleet = await account();
      const reveal = fleet.aws.hideNewInstances();
      let conflicts = 0;
      const patch = (write, type, ref, change, options) =>
        change.spec?.instanceID && ++conflicts <= 8
          ? Promise.reject(new StoreError("Conflict", "changed"))
          : write(type, ref, change, options);
      fleet.manage({ store: intercepted(fleet.store, { patch }) });
      await expect.poll(() => conflicts).toBeGreaterThan(8);
      reveal();
      await expectOneInstanceEach(fleet);
    });

    test("when its ID is set and Describe returns nothing for a while, and is not called gone", async () => {
      const fleet = await account();
      const reveal = fleet.aws.hideNewInstances();
      fleet.manage();
      await expect.poll(fleet.verdict).toMatchObject({ status: "Unknown", reason: "InstanceNotVisible" });
      const looks = fleet.sent("DescribeInstances").length;
      await expect.poll(() => fleet.sent("DescribeInstances").length).toBeGreaterThan(looks + 4);
      expect([(await fleet.verdict()).reason, fleet.sent("RunInstances").length]).toEqual(["InstanceNotVisible", 1]);
      reveal();
      await expectOneInstanceEach(fleet);
    });

    test("when a reply is lost and the bootstrap data has changed since", async () => {
      const fleet = await account();
      const reveal = fleet.aws.hideNewInstances();
      const held = fleet.aws.holdNext("RunInstances", "after");
      const first = fleet.manage();
      await held.reached;
      await first.stop();
      held.release();
      await fleet.apply({
        apiVersion: "v1",
        kind: "Secret",
        metadata: { name: "demo-bootstrap" },
        stringData: { value: "rotated" },
      });
      fleet.manage();
      await expect.poll(async () => (await fleet.verdict())?.message).toContain("IdempotentParameterMismatch");
      reveal();
      await expectOneInstanceEach(fleet);
    });

    test("through bad credentials, lost replies, throttling and server errors", async () => {
      const fleet = await account({ replicas: 6, speed: 4 });
      fleet.aws.loseNextReply("RunInstances");
      fleet.aws.fail("RunInstances", { code: "RequestLimitExceeded", status: 503, times: 2 });
      fleet.aws.fail("DescribeInstances", { code: "InternalError", status: 500, times: 2 });
      const relent = fleet.aws.fail("GetCallerIdentity", { code: "InvalidClientTokenId", status: 403 });
      fleet.manage();
      await expect.poll(fleet.verdict).toMatchObject({ reason: "Unauthorized" });
      relent();
      await expectOneInstanceEach(fleet);
    });
  });

  describe("leaves no instance behind", () => {
    test("when it is deleted while EC2 neither shows nor terminates the new instance", async () => {
      const fleet = await account();
      const reveal = fleet.aws.hideNewInstances();
      fleet.manage();
      await expect.poll(fleet.verdict).toMatchObject({ reason: "InstanceNotVisible" });
      await fleet.delete(Cluster, "demo");
      await expect.poll(() => fleet.sent("TerminateInstances")).not.toEqual([]);
      await fleet.quiet();
      expect(await fleet.list(AWSMachine)).toHaveLength(1);
      reveal();
      await expect.poll(() => fleet.list(Cluster)).toEqual([]);
      expect(await fleet.instances()).toEqual([]);
    });

    test("when its AWSCluster went first and its tags were removed", async () => {
      const fleet = await account({ replicas: 3 });
      await fleet.settled("provisioned");
      await moto.ec2.send(
        new DeleteTagsCommand({
          Resources: [(await fleet.instances())[0].InstanceId],
          Tags: [{ Key: "ironherd.io/identity" }],
        }),
      );
      await fleet.delete(AWSCluster, "demo");
      await fleet.delete(Cluster, "demo");
      await expect.poll(() => fleet.list(Cluster)).toEqual([]);
      expect(await fleet.instances()).toEqual([]);
    });
  });

  test("adopts an instance by its recorded ID, and spares a stranger with upstream's tags", async () => {
    const fleet = await account({ replicas: 0 });
    const Tags = [
      { Key: "Name", Value: "old" },
      { Key: "sigs.k8s.io/cluster-api-provider-aws/cluster/demo", Value: "owned" },
    ];
    const request = {
      ImageId: fleet.network.imageId,
      SubnetId: fleet.network.subnets[0].id,
      MinCount: 2,
      MaxCount: 2,
      TagSpecifications: [{ ResourceType: "instance", Tags }],
    };
    const [old, stranger] = (await moto.ec2.send(new RunInstancesCommand(request))).Instances;
    const { template, deployment } = awsCluster({ name: "demo", network: fleet.network, replicas: 0 });
    const infrastructureRef = { ...deployment.spec.template.spec.infrastructureRef, kind: "AWSMachine", name: "old" };
    await fleet.apply(
      {
        ...deployment,
        kind: "Machine",
        metadata: { name: "old" },
        spec: { ...deployment.spec.template.spec, infrastructureRef },
      },
      {
        ...template,
        kind: "AWSMachine",
        metadata: { name: "old" },
        spec: { ...template.spec.template.spec, providerID: providerIDOf(old) },
      },
    );
    expect(await fleet.settled("provisioned")).toMatchObject([{ spec: { providerID: providerIDOf(old) } }]);
    const marked = await moto.instances({ tag: "ironherd.io/cluster-identity", value: await identityOfCluster(fleet) });
    expect(marked.map(providerIDOf)).toEqual([providerIDOf(old)]);
    await fleet.delete(Machine, "old");
    await expect.poll(fleet.machines).toEqual([]);
    expect([(await fleet.instances()).map(providerIDOf), fleet.sent("RunInstances")]).toEqual([
      [providerIDOf(stranger)],
      [],
    ]);
  });

  test("shows among the orphans once its instance or its object is gone", async () => {
    const fleet = await account({ replicas: 3 });
    const manager = fleet.manage();
    const [lost, forgotten] = await fleet.settled("provisioned");
    await manager.stop();
    await moto.ec2.send(new TerminateInstancesCommand({ InstanceIds: [lost.spec.providerID.split("/").at(-1)] }));
    await fleet.patch(AWSMachine, forgotten.metadata.name, { metadata: { finalizers: null } });
    await fleet.patch(Machine, forgotten.metadata.name, { metadata: { finalizers: null } });
    await fleet.delete(Machine, forgotten.metadata.name);

    const calls = fleet.aws.calls.length;
    const { orphans, unchecked } = await findOrphans(fleet);
    const ours = new Set([lost.metadata.name, ...(await fleet.instances()).map(providerIDOf)]);
    expect(orphans.filter(({ name }) => ours.has(name))).toMatchObject([
      { kind: "Instance", name: forgotten.spec.providerID },
      { kind: "Machine", name: lost.metadata.name },
    ]);
    expect(unchecked).toEqual(["the Nodes of Cluster default/demo: the Secret demo-kubeconfig does not exist"]);
    const writes = fleet.aws.calls.slice(calls).filter(({ action }) => isWrite(action));
    expect(writes).toEqual([]);
  });
});
