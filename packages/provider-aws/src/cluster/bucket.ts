// The S3 bucket for Ignition data. One that exists and is not ours is used as it is.

import type { BucketLocationConstraint } from "@aws-sdk/client-s3";
import { type Creates, digest, messageOf, ProviderError } from "@ironherd/core/provider";
import { codeOf, NOT_FOUND, tolerating } from "../aws/errors.ts";
import { isOwnershipTag, tagChanges, tagList, tagsOf, withKeys } from "../tags.ts";
import {
  isOurs,
  make,
  ownerOf,
  type ClusterScope,
  tagsFor,
  type CloudResource,
  type MutableClusterScope,
} from "./scope.ts";

const KEY = "bucket";

export async function findBucket(scope: ClusterScope): Promise<CloudResource | undefined> {
  const Bucket = scope.spec.s3Bucket?.name;
  if (!Bucket) return undefined;
  const tagging = await scope.aws.s3("GetBucketTagging", { Bucket }).catch((error: unknown) => {
    return codeOf(error) === "NoSuchTagSet" ? { TagSet: [] } : tolerating(/^NoSuchBucket$/)(error);
  });
  const tags = tagsOf({ Tags: tagging?.TagSet });
  return tagging && { id: Bucket, title: `bucket ${Bucket}`, tags, owner: ownerOf(scope, tags, true), raw: tagging };
}

/** A bucket is tagged in a second call, so an untagged one is ours if our create is still pending. */
export const isOurBucket = (creates: Creates, bucket: CloudResource) =>
  isOurs(bucket) || (Object.keys(bucket.tags).length === 0 && creates.pending(KEY));

function policyFor({ aws: { partition, accountID }, spec: { s3Bucket } }: ClusterScope) {
  const objects = (pattern: string) => `arn:${partition}:s3:::${s3Bucket!.name}/${pattern}`;
  const readers = (folder: string, roles: (string | undefined)[] = []) =>
    roles.filter(Boolean).map((role) => ({
      Effect: "Allow",
      Principal: { AWS: `arn:${partition}:iam::${accountID}:role/${role}` },
      Action: "s3:GetObject",
      Resource: objects(`${folder}/*`),
    }));
  const inTheClear = { Bool: { "aws:SecureTransport": "false" } };
  return {
    Version: "2012-10-17",
    Statement: [
      { Effect: "Deny", Principal: "*", Action: "s3:*", Resource: objects("*"), Condition: inTheClear },
      ...readers("control-plane", [s3Bucket!.controlPlaneIAMInstanceProfile]),
      ...readers("node", s3Bucket!.nodesIAMInstanceProfiles),
    ],
  };
}

export async function ensureBucket(scope: MutableClusterScope): Promise<void> {
  const { aws, spec } = scope;
  const Bucket = spec.s3Bucket?.name;
  if (!Bucket) return;
  const part = { key: KEY, title: `the bucket ${Bucket}`, name: Bucket, role: "node" };
  const wanted = tagsFor(scope, part);
  const known = await findBucket(scope);
  if (known && !isOurBucket(scope.creates, known)) return;

  if (!known) {
    const LocationConstraint = aws.region as BucketLocationConstraint;
    const CreateBucketConfiguration = aws.region === "us-east-1" ? undefined : { LocationConstraint };
    await make(scope, part, async () => {
      await aws.s3("CreateBucket", { Bucket, CreateBucketConfiguration });
      return aws.s3("PutBucketTagging", { Bucket, Tagging: { TagSet: tagList(withKeys(wanted)) } }).catch((error) => {
        // The bucket exists now, so this must not be reported as a rejected create.
        throw new ProviderError("Transient", messageOf(error));
      });
    });
  }
  const changes = known && tagChanges(known.tags, wanted);
  if (changes) {
    const kept = Object.entries(known.tags).filter(([key]) => !changes.remove.includes(key));
    const TagSet = tagList({ ...Object.fromEntries(kept), ...changes.set });
    const ownTags = changes.remove.length === 0 && Object.keys(changes.set).every(isOwnershipTag);
    await aws.s3("PutBucketTagging", { Bucket, Tagging: { TagSet } }, { ownTags });
  }

  const policy = policyFor(scope);
  const { Policy = "{}" } = (await aws.s3("GetBucketPolicy", { Bucket }).catch(tolerating(NOT_FOUND))) ?? {};
  if (digest(JSON.parse(Policy), 16) !== digest(policy, 16))
    await aws.s3("PutBucketPolicy", { Bucket, Policy: JSON.stringify(policy) });
}
