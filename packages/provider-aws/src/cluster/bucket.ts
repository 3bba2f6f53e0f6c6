// The S3 bucket for Ignition data. One that exists and is not ours is used as it is.
//
// Upstream's IAM role may write a bucket's tags and policy, but not read them. Under it, a tag on one of the cluster's
// security groups records that the bucket is ours, and what was last written to it.

import type { BucketLocationConstraint } from "@aws-sdk/client-s3";
import { type Creates, digest, isTrue, messageOf, ProviderError } from "@ironherd/core/provider";
import { isDenied, NOT_FOUND, tolerating } from "../aws/errors.ts";
import { isOwnershipTag, Tag, tagChanges, tagList, type Tags, tagsOf, withKeys } from "../tags.ts";
import { meaningOf, type Policy, policyFor } from "./bucket-policy.ts";
import {
  isOurs,
  make,
  ownerOf,
  type ClusterScope,
  tagsFor,
  type CloudResource,
  type MutableClusterScope,
  type Part,
} from "./scope.ts";

const KEY = "bucket";

export type Bucket = CloudResource<{ readable: boolean }>;

const recordHolder = (groups: CloudResource[]) => groups.find((group) => isOurs(group) && group.tags[Tag.bucket]);

/** Upstream's controller sets this condition once it has tagged the bucket as the cluster's, and written its policy. */
const inheritedHolder = ({ spec, status }: ClusterScope, groups: CloudResource[]) =>
  spec.s3Bucket && isTrue({ status }, "S3BucketCreated")
    ? groups.find(({ owner }) => owner === "inherited")
    : undefined;

const recordOf = (scope: ClusterScope) => digest([scope.spec.additionalTags ?? {}, meaningOf(policyFor(scope))], 16);

async function writeRecord(scope: ClusterScope, holder: CloudResource | undefined): Promise<void> {
  if (holder)
    await scope.aws.ec2("CreateTags", { Resources: [holder.id], Tags: tagList({ [Tag.bucket]: recordOf(scope) }) });
}

export const adoptBucket = (scope: ClusterScope, groups: CloudResource[]) =>
  writeRecord(scope, inheritedHolder(scope, groups));

export async function findBucket(scope: ClusterScope, groups: CloudResource[]): Promise<Bucket | undefined> {
  const { aws, spec } = scope;
  const Bucket = spec.s3Bucket?.name;
  if (!Bucket) return undefined;
  const named = { id: Bucket, title: `bucket ${Bucket}` };
  try {
    const tagging = await aws.s3("GetBucketTagging", { Bucket }).catch(tolerating(/^NoSuchTagSet$/));
    const tags = tagsOf({ Tags: tagging?.TagSet });
    return { ...named, tags, owner: ownerOf(scope, tags, true), raw: { readable: true } };
  } catch (error) {
    if (!isDenied(error)) return tolerating(/^NoSuchBucket$/)(error);
  }
  if (!(await aws.s3("HeadBucket", { Bucket }).catch(tolerating(NOT_FOUND)))) return undefined;
  const owner = recordHolder(groups) ? "us" : inheritedHolder(scope, groups) ? "inherited" : "others";
  return { ...named, tags: {}, owner, raw: { readable: false } };
}

/** A bucket is tagged in a second call, so an untagged one is ours if our create is still pending. */
export const isOurBucket = (creates: Creates, bucket: Bucket) =>
  isOurs(bucket) || (Object.keys(bucket.tags).length === 0 && creates.pending(KEY));

const putTags = ({ aws }: ClusterScope, Bucket: string, tags: Tags, ownTags = false) =>
  aws.s3("PutBucketTagging", { Bucket, Tagging: { TagSet: tagList(tags) } }, { ownTags });

const putPolicy = (scope: ClusterScope, Bucket: string) =>
  scope.aws.s3("PutBucketPolicy", { Bucket, Policy: JSON.stringify(policyFor(scope)) });

async function create(scope: MutableClusterScope, Bucket: string, part: Part): Promise<void> {
  const { aws } = scope;
  const LocationConstraint = aws.region as BucketLocationConstraint;
  const CreateBucketConfiguration = aws.region === "us-east-1" ? undefined : { LocationConstraint };
  await make(scope, part, async () => {
    await aws.s3("CreateBucket", { Bucket, CreateBucketConfiguration });
    return putTags(scope, Bucket, withKeys(tagsFor(scope, part))).catch((error) => {
      // The bucket exists now, so this must not be reported as a rejected create.
      throw new ProviderError("Transient", messageOf(error));
    });
  });
}

async function update(scope: ClusterScope, { id: Bucket, tags }: Bucket, wanted: Tags): Promise<void> {
  const changes = tagChanges(tags, wanted);
  if (changes) {
    const kept = Object.entries(tags).filter(([key]) => !changes.remove.includes(key));
    const ownTags = changes.remove.length === 0 && Object.keys(changes.set).every(isOwnershipTag);
    await putTags(scope, Bucket, { ...Object.fromEntries(kept), ...changes.set }, ownTags);
  }
  const { Policy: text = "{}" } =
    (await scope.aws.s3("GetBucketPolicy", { Bucket }).catch(tolerating(NOT_FOUND))) ?? {};
  if (meaningOf(JSON.parse(text) as Policy) !== meaningOf(policyFor(scope))) await putPolicy(scope, Bucket);
}

export async function ensureBucket(scope: MutableClusterScope, groups: CloudResource[]): Promise<void> {
  const Bucket = scope.spec.s3Bucket?.name;
  if (!Bucket) return;
  const known = await findBucket(scope, groups);
  if (known && !isOurBucket(scope.creates, known)) return;
  // Upstream's buckets have no Name.
  const part = { key: KEY, title: `the bucket ${Bucket}`, name: known ? known.tags.Name : Bucket, role: "node" };
  if (known?.raw.readable) return update(scope, known, tagsFor(scope, part));

  const holder = recordHolder(groups) ?? groups.find(isOurs);
  if (known && (known.owner === "inherited" || holder?.tags[Tag.bucket] === recordOf(scope))) return;
  if (known) await putTags(scope, Bucket, withKeys(tagsFor(scope, part)));
  else await create(scope, Bucket, part);
  await putPolicy(scope, Bucket);
  await writeRecord(scope, holder);
}
