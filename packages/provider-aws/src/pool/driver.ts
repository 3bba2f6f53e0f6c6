import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import {
  type DesiredPool,
  type PoolContext,
  type PoolDriver,
  type PoolProgress,
  redact,
} from "@ironherd/core/provider";
import { storedCluster } from "../api/cluster.ts";
import type { AWSMachinePoolSpec } from "../api/pool.ts";
import { withoutPlaceholders } from "../aws/dry-run.ts";
import { invalid, NOT_FOUND, tolerating } from "../aws/errors.ts";
import { connectTo } from "../credentials/accounts.ts";
import { deleteBootstrapData } from "../machine/bootstrap-storage.ts";
import { ownershipTagsOf } from "../machine/desired.ts";
import { settingsFrom } from "../settings.ts";
import { Tag, tagList, tagsOf } from "../tags.ts";
import { createGroup, updateGroup } from "./group.ts";
import { dataKeyOf, ensureLaunchTemplate } from "./launch-template.ts";
import { ensureRefresh } from "./refresh.ts";
import { findPool, type PoolLocation, type PoolScope } from "./scope.ts";
import { settingsOf } from "./settings.ts";

/** Auto Scaling reports a launch that fails only among its activities. */
async function shortageOf({ aws, name: AutoScalingGroupName }: PoolScope): Promise<string | undefined> {
  const { Activities: [newest] = [] } = await aws.autoscaling("DescribeScalingActivities", {
    AutoScalingGroupName,
    MaxRecords: 1,
  });
  return newest?.StatusCode === "Failed" ? redact(newest.StatusMessage ?? "a launch has failed") : undefined;
}

async function describe(
  scope: PoolScope,
  group: AutoScalingGroup,
  rollout: string | undefined,
): Promise<PoolProgress["group"]> {
  const { AutoScalingGroupARN = "", DesiredCapacity: replicas = 0, Instances = [] } = group;
  const instances = Instances.filter(
    ({ LifecycleState = "" }) => !/^(Terminat|Detach|Warmed)/.test(LifecycleState),
  ).map(({ AvailabilityZone, InstanceId }) => `aws:///${AvailabilityZone}/${InstanceId}`);
  const shortage = instances.length < replicas ? await shortageOf(scope) : undefined;
  return { providerID: AutoScalingGroupARN, replicas, instances, rollout, shortage };
}

async function ensure(scope: PoolScope, desired: DesiredPool): Promise<PoolProgress> {
  const { aws, context, name } = scope;
  const found = await findPool(aws, context);
  if (found.taken) throw invalid(`${found.taken} is not this pool's: give the AWSMachinePool another name`);
  if (found.group?.Status) return { waitingFor: `AWS to finish deleting the Auto Scaling group ${name}` };

  const template = desired.template ? await ensureLaunchTemplate(scope, found, desired.template) : found.template;
  if (!template) return { waitingFor: desired.template ? `AWS to show the launch template ${name}` : "bootstrap data" };
  const status = {
    launchTemplateID: template.LaunchTemplateId,
    launchTemplateVersion: template.LatestVersionNumber?.toString(),
  };
  const settings = await settingsOf(scope, template.LaunchTemplateId, desired.failureDomains);
  if (!found.group) {
    if (!desired.template) return { waitingFor: "bootstrap data" };
    await createGroup(scope, settings, desired.replicas, desired.template.revision);
    return { waitingFor: `AWS to show the Auto Scaling group ${name}`, status: withoutPlaceholders(status) };
  }

  const changed = await updateGroup(scope, found.group, settings, desired.autoscaled ? undefined : desired.replicas);
  const rollout = await ensureRefresh(scope, found.group, desired.template?.revision);
  // Its instances are read after the refresh, which may have ended since the first reading.
  const isStale = changed || (rollout === undefined && tagsOf(found.group)[Tag.refreshAfter] !== undefined);
  const group = (isStale && (await findPool(aws, context)).group) || found.group;
  // A listing may lag behind the update, and the engine polls sooner while the group lacks its size.
  const DesiredCapacity = desired.autoscaled ? group.DesiredCapacity : desired.replicas;
  return { group: await describe(scope, { ...group, DesiredCapacity }, rollout), status };
}

export async function connect(
  context: PoolContext<PoolLocation>,
): Promise<PoolDriver<AWSMachinePoolSpec, PoolLocation>> {
  const { host, identity, object, recorded } = context;
  const { name, namespace } = object.metadata;
  const cluster = storedCluster(context.infraCluster);
  const identityRef = (cluster?.spec ?? recorded)?.identityRef;
  const aws = await connectTo(context, { namespace, region: recorded?.region ?? cluster?.spec.region, identityRef });
  const bucket = cluster?.spec.s3Bucket?.name ?? recorded?.bucket;

  return {
    ...settingsFrom(host.env),
    account: aws.account,
    location: { region: aws.region, identityRef, bucket },

    async observe() {
      const { group, template } = await findPool(aws, context);
      return [group ? `Auto Scaling group ${name}` : [], template ? `launch template ${name}` : []].flat();
    },

    async ensure(spec, desired, creates) {
      if (!cluster) throw invalid("An AWSMachinePool needs an AWSCluster as its cluster's infrastructure");
      return ensure({ aws, context, name, spec, cluster, creates }, desired);
    },

    async delete(creates) {
      const { group, template } = await findPool(aws, context);
      // The Go provider's template is known as the pool's only while the group exists.
      if (template && !tagsOf(template)[Tag.identity])
        await aws.ec2("CreateTags", {
          Resources: [template.LaunchTemplateId!],
          Tags: tagList(ownershipTagsOf(context)),
        });
      if (group) {
        if (!group.Status)
          await aws.autoscaling("DeleteAutoScalingGroup", { AutoScalingGroupName: name, ForceDelete: true });
        creates.undone("group");
        return { waitingFor: `the Auto Scaling group ${name} to be deleted` };
      }
      if (bucket)
        await deleteBootstrapData(aws, { backend: "s3", bucket, key: dataKeyOf(identity) }, identity, {
          bestEffort: true,
        });
      if (template)
        await aws
          .ec2("DeleteLaunchTemplate", { LaunchTemplateId: template.LaunchTemplateId })
          .catch(tolerating(NOT_FOUND));
      creates.undone("template");
      return undefined;
    },
  };
}
