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
import { instanceOf, type ObservedInstance } from "./instance.ts";

/** Upstream's controller records what it has applied in an annotation, as the keys of a JSON object. */
function appliedUpstream({ object }: MachineContext, what: "tags" | "security-groups"): string[] {
  const recorded = object.metadata.annotations?.[`sigs.k8s.io/cluster-api-provider-aws-last-applied-${what}`];
  return Object.keys(readJson<object>(recorded) ?? {});
}

function partsOf({ id, volumeIDs, primaryInterface }: ObservedInstance): string[] {
  return [id, ...volumeIDs, ...(primaryInterface?.ours ? [primaryInterface.id] : [])];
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

/** Returns the new security groups, keeping those that others attached, and the new record of which are ours. */
function groupChangesOf(
  { context }: DesiredMachine,
  { tags, primaryInterface }: ObservedInstance,
  wanted: string[] | undefined,
) {
  if (!primaryInterface || !wanted) return {};
  const { groupIDs: present } = primaryInterface;
  const recorded =
    tags[Tag.groups] ?? fingerprints(context.recorded?.securityGroupIDs ?? appliedUpstream(context, "security-groups"));
  const groups = [...new Set([...wanted, ...present.filter((group) => !isAmong(recorded, group))])].toSorted();
  return {
    groups: groups.join() === present.join() ? undefined : groups,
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
  const { tags, groups, recorded } = changesOf(instance);
  if (tags) await retagEc2(aws, partsOf(instance), tags);
  if (groups) {
    const fallback = () => groupsMatching(aws, [filter("vpc-id", instance.vpcID!), filter("group-name", "default")]);
    const Groups = groups.length > 0 ? groups : await fallback();
    await aws.ec2("ModifyNetworkInterfaceAttribute", { NetworkInterfaceId: instance.primaryInterface!.id, Groups });
  }
  if (recorded) await aws.ec2("CreateTags", { Resources: [instance.id], Tags: tagList({ [Tag.groups]: recorded }) });
}
