// From a spec to the inputs of a launch: everything that could differ at the next try is settled here.

import type { BlockDeviceMapping, Filter, Subnet } from "@aws-sdk/client-ec2";
import { type BootstrapData, digest, parseDuration } from "@ironherd/core/provider";
import type { AWSClusterSpec, StoredCluster } from "../api/cluster.ts";
import { IMAGE_PLACEHOLDER } from "../api/fields.ts";
import type { AWSMachineSpec } from "../api/machine.ts";
import { isInRegularZone, type SubnetSpec } from "../api/network.ts";
import { type Aws, filter } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { imageWithID, newestImage } from "../aws/images.ts";
import { isForPods, tagsOf, withoutOwnershipTags } from "../tags.ts";
import { planDelivery, userDataOf } from "./delivery.ts";
import {
  additionalTags,
  conventionalTags,
  type DesiredMachine,
  filtersOf,
  inWords,
  notPublished,
  ownershipTagsOf,
  roleOf,
  wantedGroups,
} from "./desired.ts";
import { type Launch, requestFor } from "./launch.ts";
import { mappingOf, optionsOf } from "./options.ts";

/** The images that the Cluster API project publishes. */
const PUBLIC_IMAGES = { owner: "819546954734", format: "capa-ami-{{.BaseOS}}-?{{.K8sVersion}}-*", os: "ubuntu-24.04" };

export function lookUpImage(aws: Aws, spec: AWSMachineSpec, cluster: AWSClusterSpec, version: string | undefined) {
  const format = spec.imageLookupFormat || cluster.imageLookupFormat || PUBLIC_IMAGES.format;
  const name = format.replaceAll(IMAGE_PLACEHOLDER, (_, field) => {
    if (field === "BaseOS") return spec.imageLookupBaseOS || cluster.imageLookupBaseOS || PUBLIC_IMAGES.os;
    if (version === undefined) throw invalid("Set spec.ami.id, or give the Machine a version to look an image up by");
    return version.replace(/^v/, "");
  });
  const owner = spec.imageLookupOrg || cluster.imageLookupOrg || PUBLIC_IMAGES.owner;
  return newestImage(aws, { owner, name, type: spec.instanceType, remedy: "set spec.ami.id, or build one" });
}

export function publishedSubnets({ spec, managed }: StoredCluster): SubnetSpec[] {
  const { subnets = [] } = spec.network ?? {};
  // Until then, a public subnet may look like a private one.
  if (managed && (subnets.length === 0 || subnets.some(({ resourceID }) => !resourceID))) throw notPublished("subnets");
  return subnets;
}

export const subnetsMatching = (aws: Aws, Filters: Filter[]) =>
  aws.lookUp(["subnets", Filters], async (all) => (await all.ec2("DescribeSubnets", { Filters })).Subnets);

/** The IDs of the cluster's subnets that fit, in the order listed, with those for Pods last. */
function listedSubnets({ spec: { publicIP = false }, cluster }: DesiredMachine): string[] {
  const fitting = publishedSubnets(cluster)
    .filter((entry) => (entry.isPublic ?? false) === publicIP && isInRegularZone(entry))
    .toSorted((a, b) => Number(isForPods(a.tags)) - Number(isForPods(b.tags)));
  if (fitting.length > 0) return fitting.map(({ id, resourceID = id }) => resourceID);
  const sort = publicIP ? "public" : "private";
  throw invalid(`Set spec.subnet, or list a ${sort} subnet in the AWSCluster's spec.network.subnets`);
}

/** Of several that fit, always the same one. Undefined for a machine that is given interfaces. */
async function chooseSubnet(desired: DesiredMachine): Promise<Subnet | undefined> {
  const { aws, spec, context, cluster } = desired;
  if (spec.networkInterfaces?.length) return undefined;
  const zone = context.machine?.failureDomain;
  const ids = spec.subnet ? [spec.subnet.id ?? []].flat() : listedSubnets(desired);
  const Filters = [...(ids.length > 0 ? [filter("subnet-id", ...ids)] : []), ...filtersOf(spec.subnet ?? {})];
  const matching = await subnetsMatching(aws, Filters);
  const lastIf = (test: (subnet: Subnet) => boolean) => (a: Subnet, b: Subnet) => Number(test(a)) - Number(test(b));
  const [chosen] = matching
    .filter(({ AvailabilityZone }) => zone === undefined || AvailabilityZone === zone)
    .toSorted((a, b) => ids.indexOf(a.SubnetId!) - ids.indexOf(b.SubnetId!) || (a.SubnetId! < b.SubnetId! ? -1 : 1))
    .toSorted(lastIf((subnet) => isForPods(tagsOf(subnet))))
    .toSorted(lastIf(({ VpcId }) => VpcId !== cluster.spec.network?.vpc?.id));
  if (chosen) return chosen;
  const where = matching.length > 0 ? `the Machine's failure domain ${zone}` : aws.account;
  throw invalid(`No subnet with ${inWords(Filters)} is in ${where}`);
}

export async function rootVolumeOf(
  { aws, spec: { rootVolume } }: Pick<DesiredMachine, "aws" | "spec">,
  imageID: string,
) {
  if (!rootVolume) return undefined;
  const image = await imageWithID(aws, imageID);
  const { size, deviceName = image.RootDeviceName } = rootVolume;
  if (deviceName !== image.RootDeviceName)
    throw invalid(`spec.rootVolume.deviceName must be ${image.RootDeviceName}, as in ${imageID}`);
  const isRoot = ({ DeviceName }: BlockDeviceMapping) => DeviceName === deviceName;
  const needed = image.BlockDeviceMappings?.find(isRoot)?.Ebs?.VolumeSize ?? 0;
  if (size < needed) throw invalid(`spec.rootVolume.size must be at least ${needed}, the size of ${imageID}`);
  return mappingOf(rootVolume, deviceName);
}

export const objectKeyOf = (context: DesiredMachine["context"]) => `${roleOf(context)}/${context.object.metadata.name}`;

/**
 * EC2 may bind a client token to its parameters even when it refuses the launch, so another request needs another
 * token. The engine resolves again only after a refusal that leaves no create in doubt.
 */
async function withClientToken({ aws, context }: DesiredMachine, launch: Launch, bootstrap: BootstrapData) {
  const { identity, recorded } = context;
  const request = requestFor(launch, identity, bootstrap);
  const requestDigest = digest(launch.presigned ? [request, launch.presigned] : request, 16);
  if (!recorded || recorded.requestDigest === requestDigest)
    return { ...launch, requestDigest, clientToken: recorded?.clientToken };
  // If a create has taken effect very late, only its own token leads to its instance.
  if ((await aws.instancesTagged(identity)).length > 0) return recorded;
  return { ...launch, requestDigest, clientToken: `${identity}-${requestDigest}` };
}

export async function resolveLaunch(desired: DesiredMachine, bootstrap: BootstrapData): Promise<Launch> {
  const { aws, context, spec, cluster } = desired;
  const { identity, recorded, machine } = context;
  const { vpc } = cluster.spec.network ?? {};
  const earlier = [recorded?.stash ?? [], recorded?.abandoned ?? []].flat();
  const { name: bucket, presignedURLDuration = "" } = cluster.spec.s3Bucket ?? {};
  const seconds = Math.ceil((parseDuration(presignedURLDuration) ?? 0) / 1_000);
  const presigned = seconds > 0 ? { seconds, resolvedAt: context.host.clock.now() } : undefined;
  const target = { spec, identity, earlier, region: aws.region, bucket, presigned };
  const delivery = planDelivery({ ...target, key: objectKeyOf(context) }, bootstrap);
  userDataOf(delivery, bootstrap);

  const subnet = await chooseSubnet(desired);
  const groupIDs = await wantedGroups(desired, subnet?.VpcId ?? vpc?.id);
  if (!groupIDs) throw notPublished("security groups");
  const imageID = spec.ami?.id ?? (await lookUpImage(aws, spec, cluster.spec, machine?.version)).ImageId!;
  const abandoned = earlier.filter((stash) => digest(stash, 16) !== digest(delivery.stash ?? {}, 16));
  // An IPv6 target group takes only instances with a primary IPv6 address.
  const dualStack = vpc?.ipv6 && subnet?.Ipv6CidrBlockAssociationSet?.length;
  const assignPrimaryIPv6 = spec.assignPrimaryIPv6 ?? (dualStack ? "enabled" : undefined);
  const launch: Launch = {
    ...delivery,
    instanceType: spec.instanceType,
    imageID,
    subnetID: subnet?.SubnetId,
    securityGroupIDs: subnet ? groupIDs : [],
    instanceProfile: spec.iamInstanceProfile || undefined,
    keyName: (spec.sshKeyName ?? cluster.spec.sshKeyName) || undefined,
    rootVolume: await rootVolumeOf(desired, imageID),
    otherVolumes: spec.nonRootVolumes?.map((volume) => mappingOf(volume)),
    tags: { ...conventionalTags(context), ...additionalTags(desired), ...ownershipTagsOf(context) },
    options: optionsOf({ ...spec, assignPrimaryIPv6 }, subnet?.SubnetId, groupIDs),
    host: spec.dynamicHostAllocation
      ? {
          zone: subnet?.AvailabilityZone ?? machine?.failureDomain,
          tags: withoutOwnershipTags(spec.dynamicHostAllocation.tags ?? {}),
        }
      : recorded?.host && {},
    partial: recorded && true,
    identityRef: cluster.spec.identityRef,
    abandoned: abandoned.length > 0 ? abandoned : undefined,
  };
  return withClientToken(desired, launch, bootstrap);
}
