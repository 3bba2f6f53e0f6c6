// Stores bootstrap data in Secrets Manager, SSM or S3, where those who can read user data cannot read it.

import { gzipSync } from "node:zlib";
import type { Aws } from "../aws/client.ts";
import { codeOf, invalid, isDenied, NOT_FOUND, tolerating } from "../aws/errors.ts";
import { tagList, type Tags } from "../tags.ts";

/** The names lie under the paths that upstream's instance profiles may read. */
const BACKENDS = {
  "secrets-manager": {
    root: "aws.cluster.x-k8s.io/",
    separator: "-",
    /** A chunk is planned smaller than AWS allows, so that data which has grown before a retry still fits. */
    planned: 32_768,
    most: 65_536,
  },
  // A standard parameter has 4,096 characters, here of base64.
  "ssm-parameter-store": { root: "/cluster.x-k8s.io/", separator: "/", planned: 2_700, most: 3_072 },
};

export type Backend = keyof typeof BACKENDS;

/** Stored in users' clusters. */
export type BootstrapStorage = Chunks | { backend: "s3"; bucket: string; key: string };

export interface Chunks {
  backend: Backend;
  prefix: string;
  count: number;
}

export const rootOf = (backend: Backend) => BACKENDS[backend].root;

export const namesOf = ({ backend, prefix, count }: Chunks) =>
  Array.from({ length: count }, (_, index) => `${prefix}${BACKENDS[backend].separator}${index}`);

export function planChunks(backend: Backend, identity: string, data: Buffer): Chunks {
  const { root, planned } = BACKENDS[backend];
  return { backend, prefix: root + identity, count: Math.ceil(gzipSync(data).length / planned) };
}

/** Each of these overwrites what an earlier try has left, which may be older data. */
const PUT: Record<Backend, (aws: Aws, name: string, chunk: Buffer, tags: Tags) => Promise<unknown>> = {
  async "secrets-manager"(aws, Name, SecretBinary, tags) {
    const created = await aws
      .secretsmanager("CreateSecret", { Name, SecretBinary, Tags: tagList(tags) })
      .catch(tolerating(/^ResourceExists/));
    return created ?? aws.secretsmanager("PutSecretValue", { SecretId: Name, SecretBinary });
  },
  async "ssm-parameter-store"(aws, Name, chunk, tags) {
    const parameter = { Name, Value: chunk.toString("base64"), Type: "SecureString" } as const;
    const created = await aws
      .ssm("PutParameter", { ...parameter, Tags: tagList(tags) })
      .catch(tolerating(/^ParameterAlreadyExists/));
    return created ?? aws.ssm("PutParameter", { ...parameter, Overwrite: true });
  },
};

/** The key has no namespace in it, so a machine of the same name may share the bucket. */
async function isAnothers(aws: Aws, Bucket: string, Key: string, identity: string): Promise<boolean> {
  const head = await aws.s3("HeadObject", { Bucket, Key }).catch(tolerating(NOT_FOUND));
  return head !== undefined && head.Metadata?.identity !== identity;
}

export async function storeBootstrapData(
  aws: Aws,
  storage: BootstrapStorage,
  data: Buffer,
  identity: string,
  tags: Tags,
): Promise<void> {
  if (storage.backend === "s3") {
    const { bucket: Bucket, key: Key } = storage;
    if (await isAnothers(aws, Bucket, Key, identity))
      throw invalid(`s3://${Bucket}/${Key} holds the data of another machine: give this one another name`);
    await aws.s3("PutObject", { Bucket, Key, Body: data, Metadata: { identity } });
    return;
  }
  const packed = gzipSync(data);
  if (packed.length > storage.count * BACKENDS[storage.backend].most)
    throw invalid("The bootstrap data has grown since the last try to launch, and waits until that one is settled");
  const edge = (index: number) => Math.ceil((packed.length * index) / storage.count);
  for (const [index, name] of namesOf(storage).entries())
    await PUT[storage.backend](aws, name, packed.subarray(edge(index), edge(index + 1)), tags);
}

export async function deleteBootstrapData(
  aws: Aws,
  storage: BootstrapStorage,
  identity: string,
  { bestEffort = false },
): Promise<void> {
  if (storage.backend === "s3") {
    const { bucket: Bucket, key: Key } = storage;
    try {
      const head = await aws.s3("HeadObject", { Bucket, Key });
      // Another manager leaves no identity on what it puts there.
      if ((head.Metadata?.identity ?? identity) === identity)
        await aws.s3("DeleteObject", { Bucket, Key, VersionId: head.VersionId });
    } catch (error) {
      if (!NOT_FOUND.test(codeOf(error)) && !(bestEffort && isDenied(error))) throw error;
    }
    return;
  }
  for (const name of namesOf(storage)) {
    await (
      storage.backend === "secrets-manager"
        ? aws.secretsmanager("DeleteSecret", { SecretId: name, ForceDeleteWithoutRecovery: true })
        : aws.ssm("DeleteParameter", { Name: name })
    ).catch(tolerating(NOT_FOUND));
  }
}
