import { EC2 } from "@aws-sdk/client-ec2";
import { askMoto, askMotoInJson, needs, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test } from "vitest";

needs("moto")("the strict AWS proxy, for networks", () => {
  let moto, aws, ec2;
  beforeAll(async () => {
    moto = await startMoto();
    aws = await startStrictAws(moto);
    const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
    ec2 = new EC2({ endpoint: aws.url, region: "us-east-1", credentials, defaultsMode: "standard", maxAttempts: 1 });
  });
  afterAll(() => Promise.all([aws?.stop(), moto?.stop()]));

  test("refuses to delete what is in use, and repeats the answer to a client token", async () => {
    const { vpcId: VpcId, subnets, securityGroupId: GroupId, imageId: ImageId } = await moto.createNetwork();
    await ec2.runInstances({ ImageId, MinCount: 1, MaxCount: 1, SubnetId: subnets[0].id, SecurityGroupIds: [GroupId] });
    const { AllocationId } = await ec2.allocateAddress({ Domain: "vpc" });
    const request = { SubnetId: subnets[1].id, AllocationId, ClientToken: "once" };
    const [first, second] = [await ec2.createNatGateway(request), await ec2.createNatGateway(request)];
    expect(second.NatGateway.NatGatewayId).toBe(first.NatGateway.NatGatewayId);

    const attempts = [
      ec2.createNatGateway({ ...request, SubnetId: subnets[0].id }),
      ec2.releaseAddress({ AllocationId }),
      ...subnets.map(({ id }) => ec2.deleteSubnet({ SubnetId: id })),
      ec2.deleteSecurityGroup({ GroupId }),
      ec2.detachInternetGateway({ VpcId, InternetGatewayId: "igw-0a" }),
      ec2.deleteVpc({ VpcId }),
    ];
    expect((await Promise.allSettled(attempts)).map(({ reason }) => reason?.name)).toEqual([
      "IdempotentParameterMismatch",
      "InvalidIPAddress.InUse",
      ...Array(5).fill("DependencyViolation"),
    ]);
  });

  test("leaves what is new out of listings for a while", async () => {
    aws.lagListings(2);
    const { VpcId } = (await ec2.createVpc({ CidrBlock: "10.1.0.0/16" })).Vpc;
    aws.lagListings(0);
    const listed = async () => (await ec2.describeVpcs({ Filters: [{ Name: "vpc-id", Values: [VpcId] }] })).Vpcs.length;
    expect([await listed(), await listed(), await listed()]).toEqual([0, 0, 1]);
  });

  test("holds names and secrets to their limits", async () => {
    await expect(askMoto(aws.url, "elbv2", "CreateLoadBalancer", { Name: "n".repeat(33) })).rejects.toThrow(
      "at most 32",
    );
    const parameter = { Name: "/a", Type: "String", Value: "v".repeat(4_097) };
    await expect(askMotoInJson(aws.url, "ssm", "PutParameter", parameter)).rejects.toThrow("at most 4096");
  });
});
