// What every step of one pool's reconcile works from, and which of the account's resources are the pool's.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import type { LaunchTemplate } from "@aws-sdk/client-ec2";
import type { Creates, PoolContext } from "@ironherd/core/provider";
import type { StoredCluster } from "../api/cluster.ts";
import type { IdentityRef } from "../api/identities.ts";
import type { AWSMachinePoolSpec } from "../api/pool.ts";
import type { Aws } from "../aws/client.ts";
import { NOT_FOUND, tolerating } from "../aws/errors.ts";
import { ownershipTagsOf } from "../machine/desired.ts";
import { identityOf, Tag, type Tagged, type Tags, tagsOf, withoutOwnershipTags } from "../tags.ts";

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
export interface PoolLocation {
  region: string;
  identityRef?: IdentityRef;
  bucket?: string;
}

export interface PoolScope {
  aws: Aws;
  context: PoolContext<PoolLocation>;
  /** Of the group and of the launch template, as with the Go provider. */
  name: string;
  spec: AWSMachinePoolSpec;
  cluster: StoredCluster;
  creates: Creates;
}

export interface Found {
  group: AutoScalingGroup | undefined;
  template: LaunchTemplate | undefined;
  /** What has the pool's name and is not the pool's. */
  taken: string | undefined;
}

/** The Go provider's resources count where the object records the group, and they have its tag for this cluster. */
export async function findPool(aws: Aws, { identity, object, cluster }: PoolContext): Promise<Found> {
  const { name } = object.metadata;
  const [{ AutoScalingGroups: [group] = [] }, templates] = await Promise.all([
    aws.autoscaling("DescribeAutoScalingGroups", { AutoScalingGroupNames: [name] }),
    aws.ec2("DescribeLaunchTemplates", { LaunchTemplateNames: [name] }).catch(tolerating(NOT_FOUND)),
  ]);
  const template = templates?.LaunchTemplates?.[0];
  const isRecorded = group !== undefined && group.AutoScalingGroupARN === object.spec?.providerID;
  const isOurs = (resource: Tagged) =>
    identityOf(resource)
      ? identityOf(resource) === identity
      : isRecorded && tagsOf(resource)[Tag.ownedBy(cluster?.name ?? "")] === "owned";
  const foreign =
    group && !isOurs(group) ? "Auto Scaling group" : template && !isOurs(template) ? "launch template" : undefined;
  return {
    group: group && isOurs(group) ? group : undefined,
    template: template && isOurs(template) ? template : undefined,
    taken: foreign && `The ${foreign} ${name} in ${aws.account}`,
  };
}

export function poolTags({ name, spec, cluster, context }: PoolScope): Tags {
  const clusterName = context.cluster?.name ?? "";
  return {
    Name: name,
    [Tag.role]: "node",
    [Tag.cloudProvider(clusterName)]: "owned",
    ...withoutOwnershipTags({ ...cluster.spec.additionalTags, ...spec.additionalTags }),
    [Tag.ownedBy(clusterName)]: "owned",
    ...ownershipTagsOf(context),
  };
}
