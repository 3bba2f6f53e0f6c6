import { digest } from "@ironherd/core/provider";
import type { Callers } from "./aws/services.ts";

export type Tags = Record<string, string>;

export const Tag = {
  /** Only these two prove ownership. Upstream's carry no namespace, so two clusters of one name would share them. */
  identity: "ironherd.io/identity",
  clusterIdentity: "ironherd.io/cluster-identity",
  /** The client token of the batch that launched an instance. */
  batch: "ironherd.io/batch",
  /** Which of a cluster's resources this is: "vpc", "nat/eu-west-1a". */
  part: "ironherd.io/part",
  /** Which tags and security groups were ours to set, so that they can be taken back and others' are left. */
  keys: "ironherd.io/tags",
  groups: "ironherd.io/groups",
  /** What was last written to a bucket or a target group, where upstream's IAM role cannot read that back. */
  bucket: "ironherd.io/bucket",
  preserveClientIP: "ironherd.io/preserve-client-ip",
  /** On an Auto Scaling group: the revision of its instances, and a digest of the settings that it was last given. */
  revision: "ironherd.io/revision",
  settings: "ironherd.io/settings",
  /** On a group that needs an instance refresh: the ID of the last refresh before that one, or "none". */
  refreshAfter: "ironherd.io/refresh-after",
  role: "sigs.k8s.io/cluster-api-provider-aws/role",
  ownedBy: (cluster: string) => `sigs.k8s.io/cluster-api-provider-aws/cluster/${cluster}`,
  /** What the cloud controller inside a cluster looks for, and puts on what it makes. */
  cloudProvider: (cluster: string) => `kubernetes.io/cluster/${cluster}`,
} as const;

export interface Tagged {
  Tags?: { Key?: string; Value?: string }[];
}

export const tagsOf = ({ Tags = [] }: Tagged): Tags =>
  Object.fromEntries(Tags.map(({ Key = "", Value = "" }) => [Key, Value]));

export const tagList = (tags: Tags) => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));

/** Upstream's mark of a subnet that is for Pods, and not for machines or balancers. */
export const isForPods = (tags: Tags = {}) => tags["sigs.k8s.io/cluster-api-provider-aws/association"] === "secondary";

export const identityOf = (resource: Tagged): string | undefined => tagsOf(resource)[Tag.identity];

export const isOwnershipTag = (key: string) => key.startsWith("ironherd.io/");

/** The user's tags may change upstream's conventional ones, and never ours. */
export const withoutOwnershipTags = (tags: Tags): Tags =>
  Object.fromEntries(Object.entries(tags).filter(([key]) => !isOwnershipTag(key)));

/** A tag's value has 256 characters and a resource 50 tags, so a list keeps five characters for each name. */
const fingerprint = (name: string) => digest(name, 5);
export const fingerprints = (names: readonly string[]) => names.map(fingerprint).toSorted().join("") || "-";
export const isAmong = (list: string, name: string) => [...(list.match(/.{5}/g) ?? [])].includes(fingerprint(name));

export const withKeys = (tags: Tags): Tags => ({
  ...tags,
  [Tag.keys]: fingerprints(Object.keys(withoutOwnershipTags(tags))),
});

export interface TagChanges {
  /** Applied first, because `set` overwrites the record that these tags were ours. */
  remove: string[];
  set: Tags;
}

/** `earlier` lists the keys that we set, for a resource whose tags do not record them. */
export function tagChanges(actual: Tags, wanted: Tags, earlier: readonly string[] = []): TagChanges | undefined {
  const recorded = actual[Tag.keys] ?? fingerprints(earlier);
  const remove = Object.keys(withoutOwnershipTags(actual)).filter(
    (key) => !Object.hasOwn(wanted, key) && isAmong(recorded, key),
  );
  const differing = Object.entries(wanted).filter(([key, value]) => actual[key] !== value);
  if (remove.length + differing.length === 0) return undefined;
  return { remove, set: { ...Object.fromEntries(differing), [Tag.keys]: withKeys(wanted)[Tag.keys]! } };
}

export async function retagEc2(aws: Callers, Resources: string[], { remove, set }: TagChanges): Promise<void> {
  if (remove.length > 0) await aws.ec2("DeleteTags", { Resources, Tags: remove.map((Key) => ({ Key })) });
  await aws.ec2("CreateTags", { Resources, Tags: tagList(set) });
}
