// Checks a cluster's credentials, network, images and quotas. Read-only.

import { type Check, type DoctorContext, messageOf, type DoctorCluster } from "@ironherd/core/provider";
import { type StoredCluster, storedCluster } from "./api/cluster.ts";
import { type AWSMachineSpec, lacksRole, ROLE_REMEDY } from "./api/machine.ts";
import { subnetIDOf } from "./api/network.ts";
import { type Aws, filter } from "./aws/client.ts";
import { invalid } from "./aws/errors.ts";
import { imageWithID, instanceType, isArm } from "./aws/images.ts";
import { connectFleet } from "./machine/fleet.ts";
import { lookUpImage } from "./machine/resolve.ts";

type Finding = Omit<Check, "subject">;

const ok = (message: string): Finding => ({ result: "ok", message });
const warning = (message: string): Finding => ({ result: "warning", message });

async function ownNetwork(aws: Aws, vpcID: string, subnetIDs: string[]): Promise<Finding> {
  const Filters = [filter("vpc-id", vpcID)];
  if (!(await aws.ec2("DescribeVpcs", { Filters })).Vpcs?.length)
    throw invalid(`The VPC ${vpcID} is not in ${aws.account}`);
  const { Subnets = [] } = await aws.ec2("DescribeSubnets", { Filters });
  const missing = subnetIDs.filter((id) => !Subnets.some(({ SubnetId }) => SubnetId === id));
  if (missing.length > 0) throw invalid(`VPC ${vpcID} does not have ${missing.join(", ")}`);
  return ok(`VPC ${vpcID} has every subnet that is listed`);
}

/** Five is the usual quota, so an account's second cluster of three zones is the one that meets it. */
async function roomForNetwork(aws: Aws, { spec: { network = {} } }: StoredCluster): Promise<Finding> {
  const zones = new Set(network.subnets?.filter(({ isPublic }) => isPublic).map((one) => one.availabilityZone));
  const needed = network.subnets?.length ? zones.size : (network.vpc?.availabilityZoneUsageLimit ?? 3);
  const { Addresses = [] } = await aws.ec2("DescribeAddresses", {});
  const { AccountAttributes = [] } = await aws.ec2("DescribeAccountAttributes", {});
  const attribute = AccountAttributes.find(({ AttributeName }) => AttributeName === "vpc-max-elastic-ips");
  const quota = Number(attribute?.AttributeValues?.[0]?.AttributeValue);
  const usage = `its NAT gateways need ${needed} Elastic IPs, and ${Addresses.length} of ${quota} are in use`;
  if (Addresses.length + needed <= quota) return ok(usage);
  return warning(`${usage}: raise the quota, or lower spec.network.vpc.availabilityZoneUsageLimit`);
}

async function network(aws: Aws, cluster: StoredCluster): Promise<Finding> {
  const { vpc, subnets = [] } = cluster.spec.network ?? {};
  if (!vpc?.id) return cluster.managed ? roomForNetwork(aws, cluster) : ok("someone else manages it");
  return ownNetwork(
    aws,
    vpc.id,
    subnets.flatMap((subnet) => subnetIDOf(subnet) ?? []),
  );
}

async function machines(aws: Aws, cluster: StoredCluster, spec: AWSMachineSpec): Promise<Finding> {
  const type = await instanceType(aws, spec.instanceType);
  const image = await (spec.ami?.id ? imageWithID(aws, spec.ami.id) : lookUpImage(aws, spec, cluster.spec, "*"));
  if (image.Architecture && (image.Architecture === "arm64") !== isArm(type))
    throw invalid(`The image ${image.ImageId} is for ${image.Architecture}, which ${spec.instanceType} is not`);
  const key = spec.sshKeyName ?? cluster.spec.sshKeyName;
  if (key) await aws.ec2("DescribeKeyPairs", { KeyNames: [key] });
  if (lacksRole(spec)) return warning(`They have no iamInstanceProfile, so ${ROLE_REMEDY}`);
  return ok(spec.ami?.id ? `the type and the image ${spec.ami.id} exist` : `the type exists, as do images to look up`);
}

async function* examine(
  context: DoctorContext<AWSMachineSpec>,
  target: DoctorCluster<AWSMachineSpec>,
): AsyncGenerator<Check> {
  const { cluster: facts, infraCluster, demand } = target;
  const about = (what: string, finding: Finding): Check => ({
    subject: `${what} of Cluster ${facts.namespace}/${facts.name}`,
    ...finding,
  });
  const failed = (error: unknown): Finding => ({ result: "failed", message: messageOf(error) });
  let aws: Aws;
  try {
    aws = await connectFleet({ ...context, infraCluster });
  } catch (error) {
    yield about("credentials", failed(error));
    return;
  }
  const cluster = storedCluster(infraCluster)!;
  yield about("credentials", ok(`they lead to ${aws.account}`));
  yield about("network", await network(aws, cluster).catch(failed));
  for (const { spec } of demand)
    yield about(`${spec.instanceType} machines`, await machines(aws, cluster, spec).catch(failed));
}

export async function* doctor(context: DoctorContext<AWSMachineSpec>): AsyncGenerator<Check> {
  for (const target of context.clusters) yield* examine(context, target);
}
