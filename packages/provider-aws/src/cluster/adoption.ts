import { tagList } from "../tags.ts";
import { retag } from "./balancers.ts";
import { ec2Things, type Inventory } from "./inventory.ts";
import { marksOf, type Site, type Thing } from "./site.ts";

const isInherited = ({ owner }: Thing) => owner === "inherited";

/**
 * Marks what upstream's controller made for this cluster, before anything else is done to it. Balancers come last:
 * while they are unmarked, they vouch for the security groups beside them.
 */
export async function adopt(site: Site, found: Inventory): Promise<void> {
  const marks = marksOf(site);
  const Resources = ec2Things(found)
    .filter(isInherited)
    .map(({ id }) => id);
  if (Resources.length > 0) await site.aws.ec2("CreateTags", { Resources, Tags: tagList(marks) });
  for (const { id } of [...found.targetGroups, ...found.balancers].filter(isInherited))
    await retag(site.aws, id, { remove: [], set: marks });
}
