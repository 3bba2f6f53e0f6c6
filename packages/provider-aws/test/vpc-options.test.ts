import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { by, managedCluster, sharedAccount, zones } from "./support/account.ts";

needs("moto")("a VPC that is made", () => {
  const open = sharedAccount();

  test("gets its secondary blocks once, and a default group without rules", async () => {
    const account = await open();
    const before = await account.moto.holdings();
    const vpc = { secondaryCidrBlocks: [{ ipv4CidrBlock: "100.64.0.0/16" }], emptyRoutesDefaultVPCSecurityGroup: true };
    await account.declare(managedCluster(zones(1, vpc), { machines: false }));
    account.manage();
    const { id } = (await account.built()).spec.network.vpc;

    const { Vpcs } = await account.ec2("DescribeVpcs", { VpcIds: [id] });
    expect(Vpcs[0].CidrBlockAssociationSet.map(({ CidrBlock }) => CidrBlock)).toEqual(["10.0.0.0/16", "100.64.0.0/16"]);
    expect(account.sent("AssociateVpcCidrBlock")).toHaveLength(1);
    const { SecurityGroups } = await account.ec2("DescribeSecurityGroups", by("vpc-id", id));
    const { IpPermissions = [], IpPermissionsEgress = [] } = SecurityGroups.find(
      ({ GroupName }) => GroupName === "default",
    );
    expect([IpPermissions, IpPermissionsEgress]).toEqual([[], []]);
    await account.destroy();
    expect(await account.moto.holdings()).toEqual(before);
  });
});
