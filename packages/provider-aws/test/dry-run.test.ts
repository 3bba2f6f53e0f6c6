import { AWSCluster } from "@ironherd/provider-aws";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { awsCluster } from "../../../tools/test/support/aws.ts";
import { describeWrite, isRead } from "../src/aws/dry-run.ts";
import { managedCluster, sharedAccount, tagList, zones } from "./support/account.ts";

test("an action is a write unless it is known to be a read", () => {
  const actions = ["DescribeVpcs", "HeadObject", "AssumeRole", "CreateRoute", "RebootInstances"];
  expect(actions.filter((action) => isRead("ec2", action, {}))).toEqual(actions.slice(0, 3));
  expect([isRead("ec2", "CreateRoute", { DryRun: true }), isRead("s3", "PutObject", { DryRun: true })]).toEqual([
    true,
    false,
  ]);
});

test.for([
  ["CreateTags", { "ironherd.io/identity": "a" }, "Resources=vpc-1 ironherd.io/identity", true],
  ["CreateTags", { "ironherd.io/part": "a", Name: "b" }, "Resources=vpc-1 ironherd.io/part=a Name=b", false],
  ["DeleteTags", { "ironherd.io/identity": undefined }, "Resources=vpc-1 ironherd.io/identity", false],
])("%s of %j is described", ([action, tags, detail, ownTags]) => {
  const input = { Resources: ["vpc-1"], Tags: tagList(tags) };
  expect(describeWrite("ec2", action, input)).toEqual({ action, detail, ownTags });
});

needs("moto")("a dry run", () => {
  const open = sharedAccount();

  test.for(["nlb", "classic"])("lists the writes that then build a cluster with a %s balancer", async (type) => {
    const account = await open();
    const spec = {
      ...zones(1, { ipv6: {} }),
      bastion: { enabled: true },
      s3Bucket: { name: `dry-${type}` },
      controlPlaneLoadBalancer: { loadBalancerType: type },
    };
    await account.declare(managedCluster(spec, { machines: false }));
    const dry = account.dryManager();
    expect(JSON.stringify(await account.built())).not.toContain("(new)");
    await dry.stop();
    expect(account.writes()).toEqual([]);
    expect(dry.writes).toContainEqual({
      action: "CreateRoute",
      detail: "RouteTableId=rtb-(new) DestinationCidrBlock=0.0.0.0/0 NatGatewayId=nat-(new)",
    });

    await account.patch(AWSCluster, "demo", { spec: { sshKeyName: "" } });
    account.manage();
    await expect.poll(async () => (await account.infra()).status.bastion?.publicIp).toBeTruthy();
    expect(new Set(dry.writes.map(({ action }) => action))).toEqual(new Set(account.writes()));
  });

  test.for([
    ["secrets-manager", "CreateSecret"],
    ["ssm-parameter-store", "PutParameter"],
  ])("lists a launch through %s without its data", async ([secureSecretsBackend, stores]) => {
    const account = await open();
    const network = await account.moto.createNetwork();
    const machine = { cloudInit: { secureSecretsBackend } };
    await account.declare(awsCluster({ name: "demo", network, replicas: 1, machine }));
    const dry = account.dryManager();
    await expect.poll(account.verdict).toMatchObject({ message: "A dry run launches no instance" });
    await dry.stop();
    expect(dry.writes.slice(0, 2)).toEqual([
      { action: stores, detail: expect.stringMatching(/^Name=\S+$/) },
      { action: "RunInstances", detail: expect.stringMatching(/^InstanceType=t3.large ImageId=.{0,120}$/) },
    ]);
    expect(account.writes()).toEqual([]);
  });
});
