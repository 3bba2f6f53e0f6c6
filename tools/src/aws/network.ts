import { randomUUID } from "node:crypto";
import {
  CreateKeyPairCommand,
  CreateSecurityGroupCommand,
  CreateSubnetCommand,
  CreateVpcCommand,
  RegisterImageCommand,
  type EC2Client,
} from "@aws-sdk/client-ec2";
import { askMoto, REGION } from "./direct.ts";

export interface Subnet {
  id: string;
  zone: string;
  /** The value of its Name tag. */
  name: string;
}

/** Everything that a launch can refer to. */
export interface Network {
  vpcId: string;
  subnets: [Subnet, Subnet];
  securityGroupId: string;
  imageId: string;
  keyName: string;
  instanceProfile: string;
}

export async function createNetwork(ec2: EC2Client, motoUrl: string): Promise<Network> {
  const name = `lab-${randomUUID().slice(0, 8)}`;
  const vpcId = present((await ec2.send(new CreateVpcCommand({ CidrBlock: "10.0.0.0/16" }))).Vpc?.VpcId);
  const subnets: Network["subnets"] = [
    await createSubnet(ec2, vpcId, "10.0.0.0/18", { zone: `${REGION}a`, name: `${name}-a` }),
    await createSubnet(ec2, vpcId, "10.0.64.0/18", { zone: `${REGION}b`, name: `${name}-b` }),
  ];
  const group = await ec2.send(new CreateSecurityGroupCommand({ VpcId: vpcId, GroupName: name, Description: name }));
  const image = await ec2.send(new RegisterImageCommand({ Name: name }));
  await ec2.send(new CreateKeyPairCommand({ KeyName: name, KeyType: "ed25519" }));
  await createInstanceProfile(motoUrl, name);
  return {
    vpcId,
    subnets,
    securityGroupId: present(group.GroupId),
    imageId: present(image.ImageId),
    keyName: name,
    instanceProfile: name,
  };
}

async function createSubnet(
  ec2: EC2Client,
  vpcId: string,
  cidr: string,
  { zone, name }: Omit<Subnet, "id">,
): Promise<Subnet> {
  const created = await ec2.send(
    new CreateSubnetCommand({
      VpcId: vpcId,
      CidrBlock: cidr,
      AvailabilityZone: zone,
      TagSpecifications: [{ ResourceType: "subnet", Tags: [{ Key: "Name", Value: name }] }],
    }),
  );
  return { id: present(created.Subnet?.SubnetId), zone, name };
}

export async function createInstanceProfile(motoUrl: string, InstanceProfileName: string): Promise<void> {
  await askMoto(motoUrl, "iam", "CreateInstanceProfile", { InstanceProfileName });
}

function present(id: string | undefined): string {
  if (!id) throw new Error("moto's reply has no ID");
  return id;
}
