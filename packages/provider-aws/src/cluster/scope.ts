// Whose a thing is, and how a cluster's things are marked and made.

import type { ResourceType } from "@aws-sdk/client-ec2";
import { type Creates, ProviderError } from "@ironherd/core/provider";
import type { AWSClusterSpec, AWSClusterStatus } from "../api/cluster.ts";
import type { Aws } from "../aws/client.ts";
import { codeOf } from "../aws/errors.ts";
import { retagEc2, Tag, tagChanges, tagList, type Tags, withKeys, withoutOwnershipTags } from "../tags.ts";

/** One cluster in one account. */
export interface ClusterScope {
  aws: Aws;
  /** The AWSCluster's. */
  identity: string;
  clusterIdentity: string | undefined;
  /** The Cluster's. */
  name: string;
  namespace: string;
  /** As stored, so not validated: a deletion reads only IDs and names from these. */
  spec: AWSClusterSpec;
  status: AWSClusterStatus;
  endpoint: { host?: string; port?: number };
  /** Where the API servers listen. */
  apiPort: number;
}

/** A site at which things may be changed. */
export interface MutableClusterScope extends ClusterScope {
  creates: Creates;
}

/** Anything in the account, as one search found it. */
export interface CloudResource<Raw = unknown> {
  id: string;
  /** "NAT gateway nat-0a1b". */
  title: string;
  tags: Tags;
  /** "inherited" is upstream's work for this very cluster, and ours as soon as it is marked. */
  owner: "us" | "inherited" | "others";
  raw: Raw;
}

export const isOurs = ({ owner }: CloudResource) => owner !== "others";
export const partOf = ({ tags }: CloudResource) => tags[Tag.part];

/**
 * `vouched`: the objects record its ID, or it belongs to something that is provably ours. Upstream's tag is needed
 * besides, as the objects also record what the user brought, and proves nothing alone, as it has no namespace.
 */
export function ownerOf({ identity, name }: ClusterScope, tags: Tags, corroborated: boolean): CloudResource["owner"] {
  if (tags[Tag.identity] !== undefined) return tags[Tag.identity] === identity ? "us" : "others";
  return corroborated && tags[Tag.ownedBy(name)] === "owned" ? "inherited" : "others";
}

/** One of the things that a cluster is made of. */
export interface Part {
  /** Stored in a tag and in the record of creates. */
  key: string;
  /** In words: "the NAT gateway in eu-west-1a". */
  title: string;
  name: string;
  /** Upstream's word for its purpose. */
  role: string;
  tags?: Tags;
}

export const ownershipTagsOf = ({ identity, clusterIdentity }: ClusterScope): Tags => ({
  [Tag.identity]: identity,
  ...(clusterIdentity && { [Tag.clusterIdentity]: clusterIdentity }),
});

export const tagsFor = (scope: ClusterScope, part: Part): Tags => ({
  Name: part.name,
  [Tag.role]: part.role,
  ...withoutOwnershipTags({ ...scope.spec.additionalTags, ...part.tags }),
  [Tag.ownedBy(scope.name)]: "owned",
  ...ownershipTagsOf(scope),
  [Tag.part]: part.key,
});

/** Ends a pass that can do no more for now. Its message continues "Waiting for". */
export class Waiting extends Error {}

export interface CreateOptions {
  token: string;
  tags: { Key: string; Value: string }[];
  /** For EC2, which tags a thing in the call that makes it. */
  tagged: (type: ResourceType) => { ResourceType: ResourceType; Tags: CreateOptions["tags"] }[];
}

export async function make<Raw extends object>(
  scope: MutableClusterScope,
  part: Part,
  create: (options: CreateOptions) => Promise<Raw>,
): Promise<Raw> {
  const tags = tagList(withKeys(tagsFor(scope, part)));
  const made = await scope.creates.send(part.key, (token) =>
    create({ token, tags, tagged: (ResourceType) => [{ ResourceType, Tags: tags }] }).catch((error: unknown) => {
      // A token is sent again only once a search has had its time, so what it made then is no longer there.
      if (codeOf(error) !== "IdempotentParameterMismatch") throw error;
      throw new ProviderError("InvalidSpec", `An earlier try to make ${part.title} came to nothing`);
    }),
  );
  if (!made) throw new Waiting(`AWS to show ${part.title}, which was asked for a moment ago`);
  return made;
}

/** Brings the tags of one of our EC2 things into line. */
export async function ensureTags(scope: ClusterScope, resource: CloudResource, part: Part): Promise<void> {
  const changes = isOurs(resource) && tagChanges(resource.tags, tagsFor(scope, part));
  if (changes) await retagEc2(scope.aws, [resource.id], changes);
}
