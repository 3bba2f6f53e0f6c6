import type { Image, InstanceTypeInfo, _InstanceType } from "@aws-sdk/client-ec2";
import { type Aws, filter } from "./client.ts";
import { invalid } from "./errors.ts";

export async function instanceType(aws: Aws, name: string): Promise<InstanceTypeInfo> {
  const request = { InstanceTypes: [name as _InstanceType] };
  const [type] = await aws.lookUp(["type", name], async (all) => {
    return (await all.ec2("DescribeInstanceTypes", request)).InstanceTypes;
  });
  if (!type) throw invalid(`The instance type ${name} is not in ${aws.account}`);
  return type;
}

export const isArm = (type: InstanceTypeInfo) => type.ProcessorInfo?.SupportedArchitectures?.includes("arm64") ?? false;

export async function imageWithID(aws: Aws, id: string): Promise<Image> {
  const [image] = await aws.lookUp(["image", id], async (all) => {
    return (await all.ec2("DescribeImages", { ImageIds: [id] })).Images;
  });
  if (!image) throw invalid(`The image ${id} is not in ${aws.account}`);
  return image;
}

/** Always of one owner: anyone can publish an image under any name. */
export async function newestImage(aws: Aws, wanted: { owner: string; name: string; type: string; remedy: string }) {
  const { owner, name, remedy } = wanted;
  const architecture = isArm(await instanceType(aws, wanted.type)) ? "arm64" : "x86_64";
  const request = {
    Owners: [owner],
    Filters: [filter("name", name), filter("architecture", architecture), filter("state", "available")],
  };
  const images = await aws.lookUp(
    ["images", request],
    async (all) => (await all.ec2("DescribeImages", request)).Images,
  );
  const age = ({ CreationDate, Name }: Image) => `${CreationDate} ${Name}`;
  const [newest] = images.toSorted((a, b) => (age(a) < age(b) ? 1 : -1));
  if (!newest) throw invalid(`No ${architecture} image ${name} of the owner ${owner} is in ${aws.account}: ${remedy}`);
  return newest;
}
