// Delivers bootstrap data as the instance's user data, or through storage that the user data points to.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { type BootstrapData, readJson } from "@ironherd/core/provider";
import * as z from "zod";
import type { AWSMachineSpec } from "../api/machine.ts";
import type { Aws } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { type Chunks, namesOf, planChunks, type BootstrapStorage } from "./bootstrap-storage.ts";

/**
 * Stored in users' clusters, so the field names must not change. Without `stash`, the bootstrap data is the user data.
 */
export interface Delivery {
  region: string;
  gzip: boolean;
  stash?: BootstrapStorage;
  /** The user data that points Ignition to S3. */
  pointer?: object;
  /** The pointer's URL is signed at each try, since a signed URL is a secret and expires. */
  presigned?: { seconds: number; resolvedAt: number };
  /** For a batch: its members' identities. Each instance puts its own in place of the `{}` in the names of `stash`. */
  members?: readonly string[];
}

export const MAX_USER_DATA_BYTES = 16_384;

/** cloud-init takes these apart before any script of ours can run. */
const NOT_FETCHABLE = /^(content-type:|mime-version:|#include|#cloud-boothook|#part-handler|#cloud-config-archive)/i;

const FETCH_SCRIPT = readFileSync(new URL("../../assets/fetch-bootstrap.py", import.meta.url), "utf8");

function fetchScript(stash: Chunks, { region, members }: Delivery): string {
  const service = stash.backend === "secrets-manager" ? "secretsmanager" : "ssm";
  const endpoint = `https://${service}.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const settings = Buffer.from(JSON.stringify({ service, region, endpoint, names: namesOf(stash), members }));
  return FETCH_SCRIPT.replace("@SETTINGS@", settings.toString("base64"));
}

function versionOf(config: Buffer): string {
  const parsed = readJson(String(config), z.object({ ignition: z.object({ version: z.string() }) }));
  if (!parsed) throw invalid("The bootstrap data is not an Ignition config with a version");
  return parsed.ignition.version;
}

function pointerTo(source: string, { version: wanted, proxy, tls }: AWSMachineSpec["ignition"] = {}, config: Buffer) {
  const version = wanted ? `${wanted}.0` : versionOf(config);
  const certificateAuthorities = tls?.certificateAuthorities?.map((authority) => ({ source: authority }));
  return {
    ignition: {
      version,
      config: { [version.startsWith("2.") ? "append" : "merge"]: [{ source }] },
      proxy,
      security: certificateAuthorities && { tls: { certificateAuthorities } },
    },
  };
}

export interface DeliveryTarget {
  spec: AWSMachineSpec;
  identity: string;
  region: string;
  bucket: string | undefined;
  presigned?: Delivery["presigned"];
  /** Its key in the bucket. */
  key: string;
  /** Where refused launches have stored their data. */
  earlier: BootstrapStorage[];
}

function planIgnition(
  { spec: { ignition }, region, bucket, key, presigned }: DeliveryTarget,
  config: Buffer,
): Delivery {
  // Ignition cannot read gzip.
  const plain = { region, gzip: false };
  if (ignition?.storageType === "UnencryptedUserData" || (!ignition && !bucket)) return plain;
  if (!bucket)
    throw invalid("Give the AWSCluster a spec.s3Bucket, or set spec.ignition.storageType to UnencryptedUserData");
  const pointer = pointerTo(`s3://${bucket}/${key}`, ignition, config);
  return { ...plain, stash: { backend: "s3", bucket, key }, pointer, presigned };
}

export function planDelivery(target: DeliveryTarget, { value, format }: BootstrapData): Delivery {
  if (format === "ignition") return planIgnition(target, value);
  const { spec, identity, region } = target;
  const { insecureSkipSecretsManager, secureSecretsBackend = "secrets-manager" } = spec.cloudInit ?? {};
  const plain = { region, gzip: spec.uncompressedUserData === false };
  if (insecureSkipSecretsManager) return plain;
  if (NOT_FETCHABLE.test(value.toString("latin1", 0, 32)) || value.toString("hex", 0, 2) === "1f8b") {
    const remedy = "or set spec.cloudInit.insecureSkipSecretsManager";
    throw invalid(`Only a cloud-config or a script can be fetched from ${secureSecretsBackend}: use one, ${remedy}`);
  }
  return { ...plain, stash: planChunks(secureSecretsBackend, identity, value, target.earlier) };
}

/** The same delivery, with a signed URL in its pointer if it asks for one. */
export async function signed<T extends Delivery>(aws: Aws, delivery: T): Promise<T> {
  const { stash, pointer, presigned } = delivery;
  if (!presigned || stash?.backend !== "s3") return delivery;
  const url = await aws.presign(stash.bucket, stash.key, presigned.seconds);
  const withUrl = (_: string, value: unknown) => (value === `s3://${stash.bucket}/${stash.key}` ? url : value);
  return { ...delivery, pointer: JSON.parse(JSON.stringify(pointer), withUrl) as object };
}

function remedyFor({ gzip }: Delivery, { format }: BootstrapData): string {
  if (format === "ignition") return "deliver it through the AWSCluster's spec.s3Bucket, as Ignition cannot read gzip";
  const secrets = "drop spec.cloudInit.insecureSkipSecretsManager";
  return gzip ? secrets : `set spec.uncompressedUserData to false, or ${secrets}`;
}

/** In base64. */
export function userDataOf(delivery: Delivery, bootstrap: BootstrapData, ownRemedy?: string): string {
  const { stash, pointer, gzip } = delivery;
  const stub = stash && (stash.backend === "s3" ? JSON.stringify(pointer) : fetchScript(stash, delivery));
  const content = stub === undefined ? bootstrap.value : Buffer.from(stub);
  const bytes = gzip ? gzipSync(content) : content;
  if (bytes.length <= MAX_USER_DATA_BYTES) return bytes.toString("base64");
  const [what, remedy] = stash
    ? ["user data that points to the bootstrap data", "have the machine fetch its larger files at boot"]
    : ["bootstrap data", ownRemedy ?? remedyFor(delivery, bootstrap)];
  throw invalid(`The ${what} has ${bytes.length} bytes, and EC2 takes ${MAX_USER_DATA_BYTES}: ${remedy}`);
}
