// Only the ownership tag proves ownership. Neutron drops tags on create, so there it is written as the description, and
// is a real tag only on resources that were adopted or have the user's description.

import { type Cloud, pathOf } from "./client/cloud.ts";
import { type Collection, type Resource, titleOf } from "./client/resources.ts";

export const OWNERSHIP_KEY = "ironherd";
const PREFIX = `${OWNERSHIP_KEY}=`;

export const ownershipTagOf = (identity: string) => PREFIX + identity;
export const clusterTagOf = (identity: string) => `${OWNERSHIP_KEY}-cluster=${identity}`;
export const bastionOf = (identity: string) => `${identity}-bastion`;
export const ownerOf = (identity: string) => identity.replace(/-bastion$/, "");

export const identityOn = ({ tags = [], description }: Resource) =>
  [...tags, description].find((words) => words?.startsWith(PREFIX))?.slice(PREFIX.length);

export const distinct = <T extends Resource>(all: T[]) => [...new Map(all.map((one) => [one.id, one])).values()];

/** The description is asked for first, as it is replaced only after the tag is on. No filter is trusted. */
export async function listOwned<T extends Resource>(
  cloud: Cloud,
  of: Collection<T>,
  ...identities: string[]
): Promise<T[]> {
  const ownershipTags = identities.map(ownershipTagOf);
  const found = [
    ...(await cloud.list(of, { description: ownershipTags })),
    ...(await cloud.list(of, { "tags-any": ownershipTags.join(",") })),
  ];
  return distinct(found).filter((one) => identities.includes(identityOn(one) ?? ""));
}

/** Others' tags stay. */
export async function addTags(cloud: Cloud, of: Collection, resource: Resource, wanted: string[] = []): Promise<void> {
  const { id, tags: had = [] } = resource;
  const added = [...new Set(wanted)].filter((tag) => !had.includes(tag));
  if (added.length === 0) return;
  const tags = [...had, ...added];
  const request =
    of.service === "load-balancer"
      ? { url: pathOf(of, id), body: { [of.one]: { tags } } }
      : { url: `${pathOf(of, id)}/tags`, body: { tags } };
  const ownTags = added.every((tag) => tag.startsWith(PREFIX) || tag.startsWith(clusterTagOf("")));
  const doing = `tag ${titleOf(of, resource)} with ${added.join(", ")}`;
  await cloud.call(of.service, { method: "PUT", ...request, ownTags }, doing);
  resource.tags = tags;
}

export const oldestFirst = (a: Resource, b: Resource) =>
  `${a.created_at} ${a.id}` < `${b.created_at} ${b.id}` ? -1 : 1;
