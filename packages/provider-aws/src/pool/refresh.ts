// Starts one instance refresh for each new revision. The group's tags record that one is due before it is started, so
// an interruption neither skips a refresh nor repeats one.

import type { AutoScalingGroup, InstanceRefresh, RefreshStrategy } from "@aws-sdk/client-auto-scaling";
import { redact } from "@ironherd/core/provider";
import { tolerating } from "../aws/errors.ts";
import { Tag, tagsOf } from "../tags.ts";
import { tagGroup, untagGroup } from "./group.ts";
import type { PoolScope } from "./scope.ts";

const NONE = "none";

const isActive = (refresh: InstanceRefresh | undefined) =>
  /^(Pending|InProgress|Baking|Cancelling|RollbackInProgress)$/.test(refresh?.Status ?? "");

async function newestRefresh({ aws, name: AutoScalingGroupName }: PoolScope): Promise<InstanceRefresh | undefined> {
  return (await aws.autoscaling("DescribeInstanceRefreshes", { AutoScalingGroupName, MaxRecords: 1 }))
    .InstanceRefreshes?.[0];
}

async function start({ aws, name: AutoScalingGroupName, spec }: PoolScope): Promise<string> {
  const {
    strategy = "Rolling",
    instanceWarmup,
    minHealthyPercentage,
    maxHealthyPercentage,
  } = spec.refreshPreferences ?? {};
  const Preferences = {
    InstanceWarmup: instanceWarmup,
    MinHealthyPercentage: minHealthyPercentage,
    MaxHealthyPercentage: maxHealthyPercentage,
  };
  await aws
    .autoscaling("StartInstanceRefresh", { AutoScalingGroupName, Strategy: strategy as RefreshStrategy, Preferences })
    .catch(tolerating(/^InstanceRefreshInProgress/));
  return "An instance refresh has started";
}

/** A refresh that is running is cancelled, since it may be stuck on the template that is now being corrected. */
async function begin(scope: PoolScope, revision: string): Promise<string> {
  const newest = await newestRefresh(scope);
  if (isActive(newest)) {
    if (newest?.Status !== "Cancelling")
      await scope.aws
        .autoscaling("CancelInstanceRefresh", { AutoScalingGroupName: scope.name })
        .catch(tolerating(/^ActiveInstanceRefreshNotFound/));
    return "Cancelling the earlier instance refresh";
  }
  await tagGroup(scope, { [Tag.revision]: revision, [Tag.refreshAfter]: newest?.InstanceRefreshId ?? NONE });
  return start(scope);
}

/** Returns how far the refresh has come, or undefined if none is due. */
export async function ensureRefresh(
  scope: PoolScope,
  group: AutoScalingGroup,
  revision: string | undefined,
): Promise<string | undefined> {
  const { [Tag.revision]: present, [Tag.refreshAfter]: after } = tagsOf(group);
  const disabled = scope.spec.refreshPreferences?.disable;
  if (revision !== undefined && revision !== present) {
    // A group without a revision was made by the Go provider, and its instances are taken to be as declared.
    if (present !== undefined && !disabled) return begin(scope, revision);
    await tagGroup(scope, { [Tag.revision]: revision });
  }
  if (after === undefined) return undefined;

  const newest = await newestRefresh(scope);
  const isStarted = newest !== undefined && newest.InstanceRefreshId !== after;
  if (isStarted && isActive(newest)) return `The instance refresh is ${newest.PercentageComplete ?? 0}% complete`;
  if (disabled || (isStarted && newest.Status === "Successful"))
    return void (await untagGroup(scope, [Tag.refreshAfter]));
  if (!isStarted) return start(scope);
  const reason = newest.StatusReason ? ` (${redact(newest.StatusReason)})` : "";
  return `The instance refresh ended as ${newest.Status}${reason}: correct the launch template, or start another refresh in AWS`;
}
