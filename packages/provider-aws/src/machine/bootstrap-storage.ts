// Stores bootstrap data in Secrets Manager, SSM or S3, where those who can read user data cannot read it.

import { gzipSync } from "node:zlib";
import { digest } from "@ironherd/core/provider";
import type { Aws } from "../aws/client.ts";
import { codeOf, invalid, isDenied, NOT_FOUND, tolerating, unlessDenied } from "../aws/errors.ts";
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
  /** Of the data that these names are for. */
  digest?: string;
}

export const rootOf = (backend: Backend) => BACKENDS[backend].root;

export const namesOf = ({ backend, prefix, count }: Chunks) =>
  Array.from({ length: count }, (_, index) => `${prefix}${BACKENDS[backend].separator}${index}`);

const digestOf = (identity: string, packed: Buffer) => digest([identity, packed.toString("base64")], 32);

/**
 * Other data gets other names, so that a retry overwrites nothing. Upstream's IAM role may not overwrite a secret, and
 * each overwrite counts against a quota of versions.
 */
export function planChunks(backend: Backend, identity: string, data: Buffer, earlier: BootstrapStorage[]): Chunks {
  const { root, separator, planned } = BACKENDS[backend];
  const packed = gzipSync(data);
  const content = digestOf(identity, packed);
  const stored = earlier.filter((storage): storage is Chunks => storage.backend === backend);
  const prefix = root + identity + (stored.length > 0 ? separator + content.slice(0, 8) : "");
  const count = Math.ceil(packed.length / planned);
  return stored.find((chunks) => chunks.digest === content) ?? { backend, prefix, count, digest: content };
}

type Put = (aws: Aws, name: string, chunk: Buffer, options: { tags: Tags; overwrite: boolean }) => Promise<void>;

const PUT: Record<Backend, Put> = {
  async "secrets-manager"(aws, Name, SecretBinary, { tags, overwrite }) {
    const created = await aws
      .secretsmanager("CreateSecret", { Name, SecretBinary, Tags: tagList(tags) })
      .catch(tolerating(/^ResourceExists/));
    if (created || !overwrite) return;
    // With this token, the same data makes no further version.
    const ClientRequestToken = digestOf(Name, SecretBinary);
    await aws.secretsmanager("PutSecretValue", { SecretId: Name, SecretBinary, ClientRequestToken });
  },
  async "ssm-parameter-store"(aws, Name, chunk, { tags, overwrite }) {
    const parameter = { Name, Value: chunk.toString("base64"), Type: "SecureString" } as const;
    const created = await aws
      .ssm("PutParameter", { ...parameter, Tags: tagList(tags) })
      .catch(tolerating(/^ParameterAlreadyExists/));
    if (!created && overwrite) await aws.ssm("PutParameter", { ...parameter, Overwrite: true });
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
  // A launch that is in doubt keeps its names, even if its data has changed.
  const overwrite = storage.digest !== digestOf(identity, packed);
  for (const [index, name] of namesOf(storage).entries())
    await PUT[storage.backend](aws, name, packed.subarray(edge(index), edge(index + 1)), { tags, overwrite });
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
      if ((head.Metadata?.identity ?? identity) !== identity) return;
      // Upstream's IAM role may not delete a version.
      const { VersionId } = head;
      const deleted = VersionId && (await aws.s3("DeleteObject", { Bucket, Key, VersionId }).catch(unlessDenied));
      if (!deleted) await aws.s3("DeleteObject", { Bucket, Key });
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
