// Updates an instance's tags and security groups in place. Makes no call if nothing differs.

import { type MachineContext, readJson } from "@ironherd/core/provider";
import { type Aws, filter } from "../aws/client.ts";
import { fingerprints, isAmong, retagEc2, Tag, tagChanges, tagList } from "../tags.ts";
import {
  additionalTags,
  conventionalTags,
  groupsMatching,
  ownershipTagsOf,
  wantedGroups,
  type DesiredMachine,
} from "./desired.ts";
import { instanceOf, type NetworkInterface, type ObservedInstance } from "./instance.ts";

/** Upstream's controller records what it has applied in an annotation, as the keys of a JSON object. */
function appliedUpstream({ object }: MachineContext, what: "tags" | "security-groups"): string[] {
  const recorded = object.metadata.annotations?.[`sigs.k8s.io/cluster-api-provider-aws-last-applied-${what}`];
  return Object.keys(readJson<object>(recorded) ?? {});
}

export function partsOf({ id, volumeIDs, interfaces: [primary] }: ObservedInstance): string[] {
  return [id, ...volumeIDs, ...(primary?.ours ? [primary.id] : [])];
}

/** Adds the ownership tags, which need neither a valid spec nor a cluster. */
export async function ensureOwnershipTags(
  aws: Aws,
  context: MachineContext,
  instance: ObservedInstance,
): Promise<void> {
  const ownershipTags = ownershipTagsOf(context);
  if (Object.entries(ownershipTags).every(([key, value]) => instance.tags[key] === value)) return;
  await aws.ec2("CreateTags", { Resources: partsOf(instance), Tags: tagList(ownershipTags) });
}

function tagChangesOf(desired: DesiredMachine, { tags }: ObservedInstance) {
  const { context } = desired;
  // Someone who has renamed an instance by hand keeps their name for it.
  const conventional = Object.entries(conventionalTags(context)).map(([key, value]): [string, string] => [
    key,
    tags[key] ?? value,
  ]);
  const wanted = { ...Object.fromEntries(conventional), ...additionalTags(desired), ...ownershipTagsOf(context) };
  const earlier = context.recorded ? Object.keys(context.recorded.tags) : appliedUpstream(context, "tags");
  return tagChanges(tags, wanted, earlier);
}

/**
 * Returns the interfaces with new security groups, keeping those that others attached, and the new record of which are
 * ours. A CNI plugin's interface follows the primary one, unless the plugin has given it other groups.
 */
function groupChangesOf(
  { context, spec }: DesiredMachine,
  { tags, interfaces }: ObservedInstance,
  wanted: string[] | undefined,
) {
  const [primary] = interfaces;
  if (!primary || !wanted) return {};
  const recorded =
    tags[Tag.groups] ?? fingerprints(context.recorded?.securityGroupIDs ?? appliedUpstream(context, "security-groups"));
  const follows = ({ id, groupIDs }: NetworkInterface) =>
    spec.networkInterfaces?.includes(id) || groupIDs.join() === primary.groupIDs.join();
  const changed = interfaces.filter(follows).flatMap(({ id, groupIDs: present }) => {
    const groupIDs = [...new Set([...wanted, ...present.filter((group) => !isAmong(recorded, group))])].toSorted();
    return groupIDs.join() === present.join() ? [] : [{ id, groupIDs }];
  });
  return {
    // The primary one is last, so that the others still match it after an interruption.
    interfaces: changed.length > 0 ? changed.toReversed() : undefined,
    recorded: recorded === fingerprints(wanted) ? undefined : fingerprints(wanted),
  };
}

export async function updateInPlace(desired: DesiredMachine, lastSeen: ObservedInstance): Promise<void> {
  const { aws } = desired;
  const wanted = await wantedGroups(desired, lastSeen.vpcID);
  const changesOf = (instance: ObservedInstance) => ({
    tags: tagChangesOf(desired, instance),
    ...groupChangesOf(desired, instance, wanted),
  });
  if (!Object.values(changesOf(lastSeen)).some(Boolean)) return;

  // Read the instance again, because lists are replaced whole and the last poll may be a minute old.
  const [instance = lastSeen] = (await aws.instancesWithID(lastSeen.id)).map(instanceOf);
  const { tags, interfaces = [], recorded } = changesOf(instance);
  if (tags) await retagEc2(aws, partsOf(instance), tags);
  for (const { id: NetworkInterfaceId, groupIDs } of interfaces) {
    const fallback = () => groupsMatching(aws, [filter("vpc-id", instance.vpcID!), filter("group-name", "default")]);
    const Groups = groupIDs.length > 0 ? groupIDs : await fallback();
    await aws.ec2("ModifyNetworkInterfaceAttribute", { NetworkInterfaceId, Groups });
  }
  if (recorded) await aws.ec2("CreateTags", { Resources: [instance.id], Tags: tagList({ [Tag.groups]: recorded }) });
}
