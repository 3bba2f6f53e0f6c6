import { tagList } from "../tags.ts";
import { retag } from "./balancers.ts";
import { adoptBucket } from "./bucket.ts";
import { ec2Resources, type Inventory } from "./inventory.ts";
import { ownershipTagsOf, type ClusterScope, type CloudResource } from "./scope.ts";

const isInherited = ({ owner }: CloudResource) => owner === "inherited";

/**
 * Adds ownership tags to the resources that upstream's controller created for this cluster. Load balancers are tagged
 * last, because an untagged one is the evidence that the security groups in its VPC are this cluster's.
 */
export async function adopt(scope: ClusterScope, found: Inventory): Promise<void> {
  await adoptBucket(scope, found.groups);
  const ownershipTags = ownershipTagsOf(scope);
  const Resources = ec2Resources(found)
    .filter(isInherited)
    .map(({ id }) => id);
  if (Resources.length > 0) await scope.aws.ec2("CreateTags", { Resources, Tags: tagList(ownershipTags) });
  for (const { id } of [...found.targetGroups, ...found.balancers].filter(isInherited))
    await retag(scope.aws, id, { remove: [], set: ownershipTags });
}
