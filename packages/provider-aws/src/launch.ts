// From a spec to a RunInstances request, in two steps: what is recorded, and what is added when it is sent.

import { gzipSync } from "node:zlib";
import type { _InstanceType, BlockDeviceMapping, Filter, RunInstancesRequest, VolumeType } from "@aws-sdk/client-ec2";
import { type BootstrapData, type MachineContext, ProviderError } from "@ironherd/core";
import type { Ec2 } from "./ec2.ts";
import type { AWSClusterSpec, AWSMachineSpec, ResourceReference } from "./kinds.ts";
import { tagsFor } from "./tags.ts";

/**
 * Stored in users' clusters. A client token holds only within one zone and for equal parameters, so a
 * retry must send these again, and not what a filter would find by then.
 */
export interface Launch {
  region: string;
  instanceType: string;
  imageID: string;
  subnetID: string;
  securityGroupIDs: string[];
  instanceProfile?: string;
  keyName?: string;
  rootVolume?: BlockDeviceMapping;
  tags: Record<string, string>;
  gzip: boolean;
}

interface Wish {
  ec2: Ec2;
  context: MachineContext;
  spec: AWSMachineSpec;
  cluster: AWSClusterSpec;
}

const MAX_USER_DATA_BYTES = 16_384;

const invalid = (message: string) => new ProviderError("InvalidSpec", message);

const filtersOf = ({ filters = [] }: ResourceReference, vpcID: string | undefined): Filter[] => [
  ...filters.map(({ name, values }) => ({ Name: name, Values: values })),
  ...(vpcID && !filters.some(({ name }) => name === "vpc-id") ? [{ Name: "vpc-id", Values: [vpcID] }] : []),
];

const inWords = (filters: Filter[]) =>
  filters.map(({ Name, Values = [] }) => `${Name}=${Values.join(",")}`).join(" and ");

function subnetFilters({ spec: { subnet }, cluster: { network } }: Wish): Filter[] {
  if (subnet?.id) return [{ Name: "subnet-id", Values: [subnet.id] }];
  if (subnet) return filtersOf(subnet, network?.vpc?.id);
  const listed = (network?.subnets ?? []).filter(
    ({ isPublic, zoneType = "availability-zone" }) => !isPublic && zoneType === "availability-zone",
  );
  if (listed.length === 0)
    throw invalid("Set spec.subnet, or list a private subnet in the AWSCluster's spec.network.subnets");
  return [{ Name: "subnet-id", Values: listed.map(({ id, resourceID = id }) => resourceID) }];
}

/** Of several that fit, always the same one. */
async function chooseSubnet(wish: Wish) {
  const zone = wish.context.machine?.failureDomain;
  const filters = subnetFilters(wish);
  const matching = await wish.ec2.subnets(filters, wish.context.signal);
  const [chosen] = matching
    .filter(({ AvailabilityZone }) => zone === undefined || AvailabilityZone === zone)
    .toSorted((a, b) => (a.SubnetId! < b.SubnetId! ? -1 : 1));
  if (chosen?.SubnetId) return { id: chosen.SubnetId, vpcID: chosen.VpcId };
  const where = matching.length > 0 ? `the Machine's failure domain ${zone}` : wish.ec2.account;
  throw invalid(`No subnet with ${inWords(filters)} is in ${where}`);
}

async function chooseSecurityGroups({ ec2, context, spec }: Wish, vpcID: string | undefined): Promise<string[]> {
  const chosen = (spec.additionalSecurityGroups ?? []).map(async (reference) => {
    if (reference.id) return [reference.id];
    const filters = filtersOf(reference, vpcID);
    const groups = await ec2.securityGroups(filters, context.signal);
    if (groups.length === 0) throw invalid(`No security group with ${inWords(filters)} is in ${ec2.account}`);
    return groups.flatMap(({ GroupId }) => GroupId ?? []);
  });
  return [...new Set((await Promise.all(chosen)).flat())].toSorted();
}

async function rootVolumeOf({
  ec2,
  context,
  spec: { rootVolume, ami },
}: Wish): Promise<BlockDeviceMapping | undefined> {
  if (!rootVolume) return undefined;
  const image = await ec2.image(ami.id, context.signal);
  if (!image) throw invalid(`The image ${ami.id} is not in ${ec2.account}`);
  const { size, type, iops, throughput, encrypted, encryptionKey, deviceName = image.RootDeviceName } = rootVolume;
  if (deviceName !== image.RootDeviceName)
    throw invalid(`spec.rootVolume.deviceName must be ${image.RootDeviceName}, as in ${ami.id}`);
  const needed = image.BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === deviceName)?.Ebs?.VolumeSize ?? 0;
  if (size < needed) throw invalid(`spec.rootVolume.size must be at least ${needed}, the size of ${ami.id}`);
  return {
    DeviceName: deviceName,
    Ebs: {
      DeleteOnTermination: true,
      VolumeSize: size,
      VolumeType: type as VolumeType | undefined,
      Iops: iops || undefined,
      Throughput: throughput || undefined,
      Encrypted: encryptionKey ? true : encrypted,
      KmsKeyId: encryptionKey || undefined,
    },
  };
}

function userDataOf({ value, format }: BootstrapData, gzip: boolean): string {
  const bytes = gzip ? gzipSync(value) : value;
  if (bytes.length <= MAX_USER_DATA_BYTES) return bytes.toString("base64");
  const remedy =
    gzip || format === "ignition" ? "have it fetch its larger files at boot" : "set spec.uncompressedUserData to false";
  throw invalid(`The bootstrap data has ${bytes.length} bytes, and EC2 takes ${MAX_USER_DATA_BYTES}: ${remedy}`);
}

export async function resolveLaunch(wish: Wish, bootstrap: BootstrapData): Promise<Launch> {
  const { context, spec, cluster } = wish;
  // Ignition cannot read gzip.
  const gzip = spec.uncompressedUserData === false && bootstrap.format !== "ignition";
  userDataOf(bootstrap, gzip);
  const subnet = await chooseSubnet(wish);
  return {
    region: cluster.region,
    instanceType: spec.instanceType,
    imageID: spec.ami.id,
    subnetID: subnet.id,
    securityGroupIDs: await chooseSecurityGroups(wish, subnet.vpcID),
    instanceProfile: spec.iamInstanceProfile || undefined,
    keyName: (spec.sshKeyName ?? cluster.sshKeyName) || undefined,
    rootVolume: await rootVolumeOf(wish),
    tags: tagsFor(context, { ...cluster.additionalTags, ...spec.additionalTags }),
    gzip,
  };
}

export function requestFor(launch: Launch, identity: string, bootstrap: BootstrapData): RunInstancesRequest {
  const { instanceProfile: profile, securityGroupIDs, rootVolume } = launch;
  const Tags = Object.entries(launch.tags).map(([Key, Value]) => ({ Key, Value }));
  return {
    ClientToken: identity,
    MinCount: 1,
    MaxCount: 1,
    InstanceType: launch.instanceType as _InstanceType,
    ImageId: launch.imageID,
    SubnetId: launch.subnetID,
    SecurityGroupIds: securityGroupIDs.length > 0 ? securityGroupIDs : undefined,
    IamInstanceProfile:
      profile === undefined ? undefined : profile.startsWith("arn:") ? { Arn: profile } : { Name: profile },
    KeyName: launch.keyName,
    BlockDeviceMappings: rootVolume && [rootVolume],
    UserData: userDataOf(bootstrap, launch.gzip),
    TagSpecifications: (["instance", "volume", "network-interface"] as const).map((ResourceType) => ({
      ResourceType,
      Tags,
    })),
  };
}
