// Decides who owns an AWS resource, and creates and tags a cluster's resources.

import type { ResourceType } from "@aws-sdk/client-ec2";
import { type Client, type Creates, ProviderError } from "@ironherd/core/provider";
import type { AWSClusterSpec, AWSClusterStatus } from "../api/cluster.ts";
import type { Aws } from "../aws/client.ts";
import { codeOf } from "../aws/errors.ts";
import { retagEc2, Tag, tagChanges, tagList, type Tags, withKeys, withoutOwnershipTags } from "../tags.ts";

/** One cluster in one account. */
export interface ClusterScope {
  aws: Aws;
  objects: Client;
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
  /** Where the load balancer listens for the Kubernetes API. */
  frontendPort: number;
  controlPlaneRef: { kind: string; name: string } | undefined;
  /** The scope describes the secondary load balancer in place of the first. */
  secondary?: boolean;
}

/** A scope in which resources may be created and deleted. */
export interface MutableClusterScope extends ClusterScope {
  creates: Creates;
}

/** An AWS resource, as a lookup returned it. */
export interface CloudResource<Raw = unknown> {
  id: string;
  /** "NAT gateway nat-0a1b". */
  title: string;
  tags: Tags;
  /** "inherited": upstream's controller created it for this cluster. It becomes "us" once it has our ownership tags. */
  owner: "us" | "inherited" | "others";
  raw: Raw;
}

export const isOurs = ({ owner }: CloudResource) => owner !== "others";
export const partOf = ({ tags }: CloudResource) => tags[Tag.part];

/**
 * `corroborated` means that the objects record the resource's ID, or that it belongs to a resource that we own.
 * Inheriting needs both that and upstream's tag: the objects also record the user's own resources, and the tag has no
 * namespace.
 */
export function ownerOf({ identity, name }: ClusterScope, tags: Tags, corroborated: boolean): CloudResource["owner"] {
  if (tags[Tag.identity] !== undefined) return tags[Tag.identity] === identity ? "us" : "others";
  return corroborated && tags[Tag.ownedBy(name)] === "owned" ? "inherited" : "others";
}

export const SECONDARY = "secondary-";

/** The key of a load balancer or of one of its target groups. */
export const balancerKey = ({ secondary }: ClusterScope, key: string) => (secondary ? SECONDARY + key : key);

/** Identifies one of a cluster's resources, and gives its name and tags. */
export interface Part {
  /** Stored in a tag and in the record of creates. */
  key: string;
  /** In words: "the NAT gateway in eu-west-1a". */
  title: string;
  name: string | undefined;
  /** Upstream's word for its purpose. */
  role: string;
  tags?: Tags;
}

export const ownershipTagsOf = ({ identity, clusterIdentity }: ClusterScope): Tags => ({
  [Tag.identity]: identity,
  ...(clusterIdentity && { [Tag.clusterIdentity]: clusterIdentity }),
});

export const tagsFor = (scope: ClusterScope, part: Part): Tags => ({
  ...(part.name && { Name: part.name }),
  [Tag.role]: part.role,
  ...withoutOwnershipTags({ ...scope.spec.additionalTags, ...part.tags }),
  [Tag.ownedBy(scope.name)]: "owned",
  ...ownershipTagsOf(scope),
  [Tag.part]: part.key,
});

/** Ends a reconcile that has to wait. Its message continues "Waiting for". */
export class Waiting extends Error {}

export interface CreateOptions {
  token: string;
  tags: { Key: string; Value: string }[];
  /** For EC2, which tags a resource in its create call. */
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
      // A token is reused only after the settling time, so the resource that it created no longer exists.
      if (codeOf(error) !== "IdempotentParameterMismatch") throw error;
      throw new ProviderError("InvalidSpec", `An earlier attempt to create ${part.title} left no resource`);
    }),
  );
  if (!made) throw new Waiting(`AWS to show ${part.title}, which was asked for a moment ago`);
  return made;
}

/** Updates the tags of an EC2 resource that we own. */
export async function ensureTags(scope: ClusterScope, resource: CloudResource, part: Part): Promise<void> {
  const changes = isOurs(resource) && tagChanges(resource.tags, tagsFor(scope, part));
  if (changes) await retagEc2(scope.aws, [resource.id], changes);
}
