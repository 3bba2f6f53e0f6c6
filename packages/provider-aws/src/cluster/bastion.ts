import type { _InstanceType, Instance } from "@aws-sdk/client-ec2";
import { invalid } from "../aws/errors.ts";
import { newestImage } from "../aws/images.ts";
import type { Groups } from "./groups.ts";
import type { Inventory } from "./inventory.ts";
import { ensureTags, make, type Part, type MutableClusterScope } from "./scope.ts";
import type { Subnet } from "./subnets.ts";

const UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-*-server-*";
/** Canonical's accounts, by partition. */
const UBUNTU_OWNERS: Record<string, string> = { "aws-us-gov": "513442679011", "aws-cn": "837727238323" };

async function launch(scope: MutableClusterScope, part: Part, subnets: Subnet[], groups: Groups): Promise<Instance> {
  const { aws, spec } = scope;
  const subnet = subnets.find(({ isPublic, atEdge }) => isPublic && !atEdge);
  if (!subnet) throw invalid("The bastion needs a public subnet in spec.network.subnets");
  const type = spec.bastion?.instanceType || "t3.micro";
  const owner = UBUNTU_OWNERS[aws.partition] ?? "099720109477";
  const ubuntu = () => newestImage(aws, { owner, name: UBUNTU, type, remedy: "set spec.bastion.ami" });
  const ImageId = spec.bastion?.ami || (await ubuntu()).ImageId;
  const { Instances = [] } = await make(scope, part, ({ token, tagged }) =>
    aws.ec2("RunInstances", {
      ClientToken: token,
      MinCount: 1,
      MaxCount: 1,
      ImageId,
      InstanceType: type as _InstanceType,
      KeyName: spec.sshKeyName || undefined,
      NetworkInterfaces: [
        { DeviceIndex: 0, SubnetId: subnet.id, Groups: [groups.bastion!.id], AssociatePublicIpAddress: true },
      ],
      MetadataOptions: { HttpTokens: "required" },
      TagSpecifications: [...tagged("instance"), ...tagged("volume")],
    }),
  );
  return Instances[0]!;
}

/** Resolves with the bastion, if there is to be one. */
export async function ensureBastion(scope: MutableClusterScope, found: Inventory, subnets: Subnet[], groups: Groups) {
  const part = { key: "bastion", title: "the bastion", name: `${scope.name}-bastion`, role: "bastion" };
  const alive = found.bastions.filter(({ raw }) => raw.State?.Name !== "shutting-down");
  const wanted = scope.spec.bastion?.enabled;
  const known = wanted ? (alive.find(({ id }) => id === scope.status.bastion?.id) ?? alive[0]) : undefined;
  for (const surplus of alive.filter((bastion) => bastion !== known)) {
    await scope.aws.terminate(surplus.id);
    scope.creates.undone(part.key);
  }
  if (known) await ensureTags(scope, known, part);
  return wanted ? (known?.raw ?? (await launch(scope, part, subnets, groups))) : undefined;
}

export const bastionStatus = (bastion: Instance) => ({
  id: bastion.InstanceId,
  instanceState: bastion.State?.Name,
  type: bastion.InstanceType,
  imageId: bastion.ImageId,
  subnetId: bastion.SubnetId,
  privateIp: bastion.PrivateIpAddress,
  publicIp: bastion.PublicIpAddress ?? null,
});
