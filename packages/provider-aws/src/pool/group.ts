// Creates a pool's Auto Scaling group, and keeps its settings as declared.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { digest } from "@ironherd/core/provider";
import { Tag, tagChanges, tagList, type Tags, tagsOf, withKeys } from "../tags.ts";
import { type PoolScope, poolTags } from "./scope.ts";
import { type GroupSettings, lifecycleHooksOf, suspendedBy } from "./settings.ts";

/** Ironherd's records of the group are not for its instances. */
const RECORDS: string[] = [Tag.keys, Tag.revision, Tag.settings, Tag.refreshAfter];

const groupTags = ({ name }: PoolScope, tags: Tags) =>
  tagList(tags).map((tag) => ({
    ...tag,
    ResourceId: name,
    ResourceType: "auto-scaling-group",
    PropagateAtLaunch: !RECORDS.includes(tag.Key),
  }));

export const tagGroup = (scope: PoolScope, tags: Tags) =>
  scope.aws.autoscaling("CreateOrUpdateTags", { Tags: groupTags(scope, tags) });

export const untagGroup = (scope: PoolScope, keys: readonly string[]) =>
  scope.aws.autoscaling("DeleteTags", {
    Tags: keys.map((Key) => ({ Key, ResourceId: scope.name, ResourceType: "auto-scaling-group" })),
  });

const digestOf = ({ spec }: PoolScope, settings: GroupSettings) => digest([settings, lifecycleHooksOf(spec)], 16);

export function createGroup(scope: PoolScope, settings: GroupSettings, replicas: number, revision: string) {
  const hooks = lifecycleHooksOf(scope.spec);
  const tags = { ...withKeys(poolTags(scope)), [Tag.revision]: revision, [Tag.settings]: digestOf(scope, settings) };
  return scope.creates.send("group", () =>
    scope.aws.autoscaling("CreateAutoScalingGroup", {
      ...settings,
      DesiredCapacity: replicas,
      LifecycleHookSpecificationList: hooks.length > 0 ? hooks : undefined,
      Tags: groupTags(scope, tags),
    }),
  );
}

async function updateHooks({ aws, name: AutoScalingGroupName, spec }: PoolScope): Promise<void> {
  const wanted = lifecycleHooksOf(spec);
  const { LifecycleHooks: present = [] } = await aws.autoscaling("DescribeLifecycleHooks", { AutoScalingGroupName });
  for (const hook of wanted) await aws.autoscaling("PutLifecycleHook", { AutoScalingGroupName, ...hook });
  for (const { LifecycleHookName } of present)
    if (!wanted.some((hook) => hook.LifecycleHookName === LifecycleHookName))
      await aws.autoscaling("DeleteLifecycleHook", { AutoScalingGroupName, LifecycleHookName });
}

async function updateProcesses({ aws, name: AutoScalingGroupName, spec }: PoolScope, group: AutoScalingGroup) {
  const [wanted, present] = [
    suspendedBy(spec),
    group.SuspendedProcesses?.map(({ ProcessName = "" }) => ProcessName) ?? [],
  ];
  const suspend = wanted.filter((process) => !present.includes(process));
  const resume = present.filter((process) => !wanted.includes(process));
  // An empty list would mean all of them.
  if (suspend.length > 0)
    await aws.autoscaling("SuspendProcesses", { AutoScalingGroupName, ScalingProcesses: suspend });
  if (resume.length > 0) await aws.autoscaling("ResumeProcesses", { AutoScalingGroupName, ScalingProcesses: resume });
}

/** `replicas` is undefined where an autoscaler sizes the group. Returns whether the group's settings have changed. */
export async function updateGroup(
  scope: PoolScope,
  group: AutoScalingGroup,
  settings: GroupSettings,
  replicas: number | undefined,
) {
  const present = tagsOf(group);
  const changes = tagChanges(present, poolTags(scope));
  if (changes?.remove.length) await untagGroup(scope, changes.remove);
  if (changes) await tagGroup(scope, changes.set);
  await updateProcesses(scope, group);

  const isEdited = present[Tag.settings] !== digestOf(scope, settings);
  const subnets = group.VPCZoneIdentifier?.split(/, */).toSorted().join();
  const drifted =
    group.MinSize !== settings.MinSize ||
    group.MaxSize !== settings.MaxSize ||
    subnets !== settings.VPCZoneIdentifier ||
    group.DesiredCapacity !== (replicas ?? group.DesiredCapacity);
  if (!isEdited && !drifted) return false;
  if (isEdited) await updateHooks(scope);
  await scope.aws.autoscaling("UpdateAutoScalingGroup", { ...settings, DesiredCapacity: replicas });
  if (isEdited) await tagGroup(scope, { [Tag.settings]: digestOf(scope, settings) });
  return true;
}
