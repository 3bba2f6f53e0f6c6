// Checks a cluster's credentials, network, images, quotas and permissions. It changes nothing.

import type { _InstanceType } from "@aws-sdk/client-ec2";
import { type Check, type DoctorContext, messageOf, type DoctorCluster } from "@ironherd/core/provider";
import { type StoredCluster, storedCluster } from "./api/cluster.ts";
import { type AWSMachineSpec, lacksRole, ROLE_REMEDY } from "./api/machine.ts";
import { subnetIDOf } from "./api/network.ts";
import { type Aws, filter } from "./aws/client.ts";
import { invalid, isDenied, unlessDenied } from "./aws/errors.ts";
import { imageWithID, instanceType, isArm } from "./aws/images.ts";
import { connectFleet } from "./machine/fleet.ts";
import { profileOf } from "./machine/launch.ts";
import { lookUpImage } from "./machine/resolve.ts";
import { probePermissions } from "./permissions.ts";
import { identityOf, Tag } from "./tags.ts";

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

/** Throws only if the launch is denied: EC2 may refuse a dry run for what it lacks, such as a subnet. */
async function probeLaunch(aws: Aws, cluster: StoredCluster, spec: AWSMachineSpec, ImageId: string | undefined) {
  const [listed] = cluster.spec.network?.subnets ?? [];
  const request = {
    DryRun: true,
    MinCount: 1,
    MaxCount: 1,
    ImageId,
    InstanceType: spec.instanceType as _InstanceType,
    SubnetId: spec.subnet?.id ?? (listed && subnetIDOf(listed)),
    IamInstanceProfile: profileOf(spec.iamInstanceProfile || undefined),
  };
  await aws.ec2("RunInstances", request).catch((error: unknown) => {
    if (isDenied(error)) throw error;
  });
}

async function hasDefaultKey(aws: Aws): Promise<boolean> {
  const { KeyPairs = [] } = await aws.ec2("DescribeKeyPairs", { Filters: [filter("key-name", "default")] });
  return KeyPairs.length > 0;
}

async function machines(aws: Aws, cluster: StoredCluster, spec: AWSMachineSpec): Promise<Finding> {
  const type = await instanceType(aws, spec.instanceType);
  const image = await (spec.ami?.id ? imageWithID(aws, spec.ami.id) : lookUpImage(aws, spec, cluster.spec, "*"));
  if (image.Architecture && (image.Architecture === "arm64") !== isArm(type))
    throw invalid(`The image ${image.ImageId} is for ${image.Architecture}, which ${spec.instanceType} is not`);
  const key = spec.sshKeyName ?? cluster.spec.sshKeyName;
  if (key) await aws.ec2("DescribeKeyPairs", { KeyNames: [key] });
  await probeLaunch(aws, cluster, spec, image.ImageId);
  if (lacksRole(spec)) return warning(`They have no iamInstanceProfile, so ${ROLE_REMEDY}`);
  if (key === undefined && cluster.managed && (await hasDefaultKey(aws).catch(unlessDenied)))
    return warning('The Go provider gives them the key pair "default", and Ironherd none: set sshKeyName, even to ""');
  return ok(spec.ami?.id ? `the type and the image ${spec.ami.id} exist` : `the type exists, as do images to look up`);
}

/** Their tag has no namespace, so nothing proves that they are this cluster's, and no deletion releases them. */
async function strayAddresses(aws: Aws, name: string): Promise<Finding[]> {
  const { Addresses = [] } = await aws.ec2("DescribeAddresses", {
    Filters: [filter(`tag:${Tag.ownedBy(name)}`, "owned")],
  });
  const stray = Addresses.filter((address) => !address.AssociationId && !identityOf(address));
  const ids = stray.map(({ AllocationId }) => AllocationId).join(", ");
  const remedy = "AWS bills them and Ironherd never deletes them, so release them";
  return ids ? [warning(`${ids} have the Go provider's tag for this name and are attached to nothing: ${remedy}`)] : [];
}

async function permissions(aws: Aws, cluster: StoredCluster, specs: AWSMachineSpec[]): Promise<Finding[]> {
  const { allowed, denied, optional, unknown } = await probePermissions(aws, cluster, specs);
  const findings: Finding[] = [];
  if (denied.length > 0)
    findings.push({ result: "failed", message: `${denied.join(", ")} are denied: allow them, as in iam-policy.json` });
  if (optional.length > 0)
    findings.push(warning(`${optional.join(", ")} are denied, and only some features need them`));
  const unprobed = unknown.length > 0 ? `. AWS offers no way to probe ${unknown.join(", ")}` : "";
  return [...findings, ok(`${allowed.length} actions are allowed${unprobed}`)];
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
  const each = async (what: string, findings: Promise<Finding[]>) =>
    (await findings.catch((error) => [failed(error)])).map((finding) => about(what, finding));
  if (cluster.managed) yield* await each("Elastic IPs", strayAddresses(aws, facts.name));
  yield* await each(
    "permissions",
    permissions(
      aws,
      cluster,
      demand.map(({ spec }) => spec),
    ),
  );
}

export async function* doctor(context: DoctorContext<AWSMachineSpec>): AsyncGenerator<Check> {
  for (const target of context.clusters) yield* examine(context, target);
}
