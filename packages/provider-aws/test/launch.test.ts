import provider, { AWSMachine } from "@ironherd/provider-aws";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { awsCluster, instancesIn } from "../../../tools/test/support/aws.ts";
import { requestFor } from "../src/machine/launch.ts";
import { sharedAccount, tagList, tagsOf } from "./support/account.ts";

test("inputs that the first release recorded give the request that they always gave", () => {
  const recorded = `{"region":"us-east-1","instanceType":"t3.large","imageID":"ami-1","subnetID":"subnet-1",
    "securityGroupIDs":["sg-1"],"instanceProfile":"nodes","keyName":"key","tags":{"Name":"a"},"gzip":false,
    "rootVolume":{"DeviceName":"/dev/sda1","Ebs":{"DeleteOnTermination":true,"VolumeSize":40}}}`;
  const Tags = [{ Key: "Name", Value: "a" }];
  expect(requestFor(JSON.parse(recorded), "identity", { value: Buffer.from("data"), format: "cloud-config" })).toEqual({
    ClientToken: "identity",
    MinCount: 1,
    MaxCount: 1,
    InstanceType: "t3.large",
    ImageId: "ami-1",
    SubnetId: "subnet-1",
    SecurityGroupIds: ["sg-1"],
    IamInstanceProfile: { Name: "nodes" },
    KeyName: "key",
    BlockDeviceMappings: [{ DeviceName: "/dev/sda1", Ebs: { DeleteOnTermination: true, VolumeSize: 40 } }],
    UserData: "ZGF0YQ==",
    TagSpecifications: ["instance", "volume", "network-interface"].map((ResourceType) => ({ ResourceType, Tags })),
  });
});

needs("moto")("an instance", () => {
  const open = sharedAccount();

  async function pool(machineIn, { replicas = 1, ...options } = {}) {
    const account = await open(options);
    const network = await account.moto.createNetwork();
    const manifest = awsCluster({ name: "demo", network, replicas, machine: await machineIn(network, account) });
    manifest.deployment.spec.template.spec.version = "v1.34.0";
    await account.declare(manifest);
    return { ...account, network, live: () => instancesIn(account.moto, network) };
  }

  test("gets spot, volumes, metadata options, placement, a public IP and a DNS name, and an image for its type", async () => {
    const account = await pool(({ securityGroupId }) => ({
      instanceType: "m6g.large",
      ami: undefined,
      spotMarketOptions: { maxPrice: "0.05" },
      nonRootVolumes: [{ deviceName: "/dev/sdb", size: 20, type: "gp3", encrypted: true }],
      instanceMetadataOptions: { httpTokens: "required", httpPutResponseHopLimit: 2 },
      placementGroupName: "racks",
      placementGroupPartition: 3,
      tenancy: "dedicated",
      publicIP: true,
      additionalSecurityGroups: [{ id: securityGroupId }],
      privateDnsName: { hostnameType: "resource-name", enableResourceNameDnsARecord: true },
    }));
    const [machine] = await account.settled("provisioned");
    const request = Object.fromEntries(account.sent("RunInstances")[0]);
    expect(request).toMatchObject({
      ImageId: "ami-000000000000000a3",
      "InstanceMarketOptions.MarketType": "spot",
      "InstanceMarketOptions.SpotOptions.MaxPrice": "0.05",
      "InstanceMarketOptions.SpotOptions.SpotInstanceType": "one-time",
      "BlockDeviceMapping.1.DeviceName": "/dev/sdb",
      "BlockDeviceMapping.1.Ebs.Encrypted": "true",
      "BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true",
      "MetadataOptions.HttpTokens": "required",
      "MetadataOptions.HttpPutResponseHopLimit": "2",
      "Placement.GroupName": "racks",
      "Placement.PartitionNumber": "3",
      "Placement.Tenancy": "dedicated",
      "NetworkInterface.1.AssociatePublicIpAddress": "true",
      "NetworkInterface.1.SubnetId": account.network.subnets[0].id,
      "NetworkInterface.1.SecurityGroupId.1": account.network.securityGroupId,
      "PrivateDnsNameOptions.HostnameType": "resource-name",
    });
    // EC2 refuses these beside an interface.
    expect([request.SubnetId, request["SecurityGroupId.1"]]).toEqual([undefined, undefined]);
    expect(machine.status.addresses.map(({ type }) => type)).toContain("ExternalIP");
    expect((await account.list(AWSMachine))[0].status.interruptible).toBe(true);
  });

  test("takes interfaces that exist, which get its security groups, give its addresses, and are not marked as ours", async () => {
    const interfaces = [];
    const account = await pool(async ({ subnets, securityGroupId }, { ec2 }) => {
      const create = async () => (await ec2("CreateNetworkInterface", { SubnetId: subnets[1].id })).NetworkInterface;
      interfaces.push(await create(), await create());
      const networkInterfaces = interfaces.map(({ NetworkInterfaceId }) => NetworkInterfaceId);
      return { subnet: undefined, networkInterfaces, additionalSecurityGroups: [{ id: securityGroupId }] };
    });
    const [{ status }] = await account.settled("provisioned");
    const [request] = account.sent("RunInstances");
    expect(request.get("NetworkInterface.1.NetworkInterfaceId")).toBe(interfaces[0].NetworkInterfaceId);
    expect([...request.values()]).not.toContain("network-interface");
    const NetworkInterfaceIds = interfaces.map(({ NetworkInterfaceId }) => NetworkInterfaceId);
    for (const { Groups } of (await account.ec2("DescribeNetworkInterfaces", { NetworkInterfaceIds }))
      .NetworkInterfaces)
      expect.soft(Groups.map(({ GroupId }) => GroupId)).toContain(account.network.securityGroupId);
    expect(status.addresses).toContainEqual({ type: "InternalIP", address: interfaces[1].PrivateIpAddress });
  });

  test("gets one Dedicated Host although the reply is lost, and releases it at the end", async () => {
    const account = await pool(() => ({ tenancy: "host", dynamicHostAllocation: { tags: { licence: "a" } } }), {
      speed: 20,
    });
    account.aws.loseNextReply("AllocateHosts");
    await account.settled("provisioned");
    const hosts = async () => (await account.ec2("DescribeHosts")).Hosts.filter(({ State }) => State !== "released");
    const [host, ...others] = await hosts();
    expect([tagsOf(host).licence, others]).toEqual(["a", []]);
    expect(Object.fromEntries(account.sent("RunInstances")[0])).toMatchObject({
      "Placement.HostId": host.HostId,
      "Placement.Affinity": "host",
    });
    await account.destroy();
    expect(await hosts()).toEqual([]);
  });

  test("has a name in its VPC's DHCP domain", async () => {
    const account = await pool(async ({ vpcId: VpcId }, { ec2 }) => {
      const DhcpConfigurations = [{ Key: "domain-name", Values: ["corp.example"] }];
      const { DhcpOptionsId } = (await ec2("CreateDhcpOptions", { DhcpConfigurations })).DhcpOptions;
      await ec2("AssociateDhcpOptions", { DhcpOptionsId, VpcId });
    });
    const [{ status }] = await account.settled("provisioned");
    const [{ PrivateDnsName }] = await account.live();
    expect(status.addresses.filter(({ type }) => type === "InternalDNS").map(({ address }) => address)).toEqual([
      PrivateDnsName,
      PrivateDnsName.replace(/\..*/, ".corp.example"),
    ]);
  });

  test("has one metadata hop and no key unless it asks, and ignores hostAffinity without host tenancy", async () => {
    const account = await pool(() => ({ hostAffinity: "host" }));
    await account.settled("provisioned");
    const options = [...account.sent("RunInstances")[0]].filter(([key]) => /^(Metadata|Placement|KeyName)/.test(key));
    expect(options).toEqual([["MetadataOptions.HttpPutResponseHopLimit", "1"]]);
  });

  test("is launched with another type after a shortage, and repeats its client token until then", async () => {
    const account = await pool(() => ({}), { speed: 40 });
    account.aws.exhaust("t3.large");
    account.manage();
    const tokens = () => account.sent("RunInstances").map((params) => params.get("ClientToken"));
    await expect.poll(() => tokens().length).toBeGreaterThan(1);
    const stored = async () => (await account.list(AWSMachine))[0].metadata;
    await expect.poll(async () => (await stored()).annotations["ironherd.io/launch"]).not.toContain("sentAt");
    const metadata = await stored();
    expect(new Set(tokens())).toEqual(new Set([metadata.annotations["ironherd.io/identity"]]));
    await account.patch(AWSMachine, metadata.name, { spec: { instanceType: "m5.large" } });
    await expect.poll(async () => (await account.verdict()).message).toBeUndefined();

    expect(await account.live()).toMatchObject([{ InstanceType: "m5.large" }]);
  });

  test("has its tags and security groups changed in place, and keeps what others have added", async () => {
    // It starts with no group of its own, as moto never lets go of those of the launch.
    const account = await pool(() => ({ additionalTags: { old: "1", changed: "1" } }));
    const [{ metadata }] = await account.settled("provisioned");
    const [{ InstanceId, VpcId, NetworkInterfaces }] = await account.live();
    const group = async (GroupName) =>
      (await account.ec2("CreateSecurityGroup", { VpcId, GroupName, Description: "x" })).GroupId;
    const [theirs, second, third] = [await group("theirs"), await group("second"), await group("third")];
    await account.ec2("CreateTags", { Resources: [InstanceId], Tags: tagList({ theirs: "1" }) });
    const [{ NetworkInterfaceId }] = NetworkInterfaces;
    await account.ec2("ModifyNetworkInterfaceAttribute", { NetworkInterfaceId, Groups: [theirs] });
    const state = async () => {
      const [instance] = await account.live();
      const { old, changed, added, theirs: foreign } = tagsOf(instance);
      return [
        { old, changed, added, foreign },
        instance.NetworkInterfaces[0].Groups.map(({ GroupName }) => GroupName).sort(),
      ];
    };
    const declare = (additionalTags, id) =>
      account.patch(AWSMachine, metadata.name, { spec: { additionalTags, additionalSecurityGroups: [{ id }] } });

    await declare({ old: null, changed: "2", added: "1" }, second);
    await expect.poll(state).toEqual([{ changed: "2", added: "1", foreign: "1" }, ["second", "theirs"]]);
    await declare({ added: null }, third);
    await expect.poll(state).toEqual([{ changed: "2", foreign: "1" }, ["theirs", "third"]]);
    expect(account.sent("RunInstances")).toHaveLength(1);
  });

  test("is launched from an AWSCluster that is only in memory, with a Secret's keys and plain Ignition", async () => {
    const account = await open();
    const network = await account.moto.createNetwork();
    const credentials = "[default]\naws_access_key_id = AKIAHOSTED\naws_secret_access_key = x";
    await account.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "aws" }, stringData: { credentials } });
    const { infra, template } = awsCluster({ name: "demo", network, replicas: 1 });
    const host = { env: process.env, clock: account.clock, once: (make) => (host.made ??= make(host)) };
    const spec = { region: "us-east-1", identityRef: { kind: "Secret", name: "aws" } };
    const driver = await provider.machine.connect({
      host,
      objects: account.store,
      signal: new AbortController().signal,
      identity: "hosted",
      object: { metadata: infra.metadata },
      machine: { name: "demo" },
      cluster: { name: "demo" },
      infraCluster: { ...infra, spec, status: undefined },
    });
    const bootstrap = { value: Buffer.from('{"ignition":{"version":"3.2.0"}}'), format: "ignition" };
    const ofMachine = {
      ...template.spec.template.spec,
      cloudInit: undefined,
      ignition: { storageType: "UnencryptedUserData" },
    };
    await driver.create(await driver.resolve(ofMachine, bootstrap), bootstrap);
    await driver.ensure((await driver.observe())[0], ofMachine);
    await host.made.close();
    expect([account.writes(), atob(account.sent("RunInstances")[0].get("UserData"))]).toEqual([
      ["RunInstances"],
      String(bootstrap.value),
    ]);
    expect(new Set(account.aws.calls.map(({ accessKeyId }) => accessKeyId))).toEqual(new Set(["AKIAHOSTED"]));
  });

  test("of twenty clusters in one throttled account is described with all the others, and no more at rest", async () => {
    const account = await open({ speed: 4, env: { IRONHERD_AWS_POLL_SECONDS: "3" } });
    const network = await account.moto.createNetwork();
    for (let index = 0; index < 20; index++)
      await account.declare(awsCluster({ name: `c${index}`, network, replicas: 1 }));
    account.aws.fail("DescribeSubnets", { code: "RequestLimitExceeded", status: 503, times: 2 });
    account.aws.fail("DescribeInstances", { code: "RequestLimitExceeded", status: 503, times: 2 });
    const manager = account.manage();
    const ready = async () => (await account.list(AWSMachine)).filter(({ status }) => status?.ready).length;
    await expect.poll(ready, { interval: 200 }).toBe(20);
    const counts = (from) => {
      const actions = account.aws.calls.slice(from).map(({ action }) => action);
      return Object.fromEntries(actions.map((action) => [action, actions.filter((other) => other === action).length]));
    };
    expect(counts(0)).toMatchObject({ GetCallerIdentity: 1, RunInstances: 20 });
    expect(counts(0).DescribeSubnets).toBeLessThan(10);

    await manager.stop();
    const calm = account.aws.calls.length;
    account.manage();
    await expect.poll(() => counts(calm).DescribeInstances).toBeDefined();
    await account.quiet();
    // A busy machine splits batches, so the bound is loose: unbatched, there would be twenty.
    expect(counts(calm).DescribeInstances).toBeLessThan(10);
    expect(
      Object.keys(counts(calm)).filter(
        (action) => !/^(GetCaller|DescribeInstance|DescribeVpcs|DescribeDhcp)/.test(action),
      ),
    ).toEqual([]);
  });
});
