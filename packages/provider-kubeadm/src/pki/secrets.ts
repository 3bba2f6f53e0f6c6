// The cluster's authorities and keys, in the Secrets in which Cluster API keeps them.

import { createHash, createPrivateKey, createPublicKey, X509Certificate } from "node:crypto";
import type { KeyPair } from "@ironherd/core/pki";
import { type ClusterFacts, type Draft, Label, type Client, Secret, secretBytes } from "@ironherd/core/provider";
import type { ClusterConfiguration } from "../api/kubeadm.ts";

/** In PEM. The key is empty where only its owner has it. */
export type { KeyPair };

export type Purpose = "ca" | "etcd" | "proxy" | "sa" | "apiserver-etcd-client";

export const secretRef = ({ namespace, name }: ClusterFacts, purpose: Purpose | "kubeconfig") => ({
  namespace,
  name: `${name}-${purpose}`,
});

export const encode = (text: string) => Buffer.from(text).toString("base64");

/** The Cluster owns it, so it lasts exactly as long. */
export const clusterSecret = (
  cluster: ClusterFacts,
  purpose: Purpose | "kubeconfig",
  data: Record<string, string>,
): Draft<Secret> => ({
  metadata: {
    ...secretRef(cluster, purpose),
    labels: { [Label.clusterName]: cluster.name },
    ownerReferences: [cluster.asOwner],
  },
  type: "cluster.x-k8s.io/secret",
  data,
});

/** Checking a pair takes milliseconds, and every change to a Cluster asks for its CA's. */
const checkedPairs = new WeakMap<Secret, KeyPair>();

export function keyPairIn(secret: Secret): KeyPair {
  if (!checkedPairs.has(secret)) checkedPairs.set(secret, checkedPairIn(secret));
  return checkedPairs.get(secret)!;
}

function checkedPairIn(secret: Secret): KeyPair {
  const [certificate = "", key = ""] = ["tls.crt", "tls.key"].map((name) => secretBytes(secret, name)?.toString());
  try {
    const publicKey = createPublicKey(certificate);
    if (!key || publicKey.equals(createPublicKey(createPrivateKey(key)))) return { certificate, key };
  } catch {
    // OpenSSL's message would not say which Secret is wrong.
  }
  throw new Error(`The Secret ${secret.metadata.name} needs a tls.crt in PEM, and its tls.key must belong to that`);
}

export async function readKeyPair(objects: Client, cluster: ClusterFacts, purpose: Purpose): Promise<KeyPair> {
  const ref = secretRef(cluster, purpose);
  const secret = await objects.get(Secret, ref);
  if (!secret) throw new Error(`The Secret ${ref.name} does not exist`);
  return keyPairIn(secret);
}

/** The garbage collector is about to take it, so no new cluster may be built on it. */
const isLeftOver = ({ metadata }: Secret, { asOwner }: ClusterFacts) =>
  metadata.ownerReferences?.some(
    ({ kind, name, uid }) => kind === asOwner.kind && name === asOwner.name && uid !== asOwner.uid,
  );

const AUTHORITIES = { ca: "kubernetes", etcd: "etcd-ca", proxy: "front-proxy-ca" };

/**
 * Creates the key pairs that the user has not supplied. Only before `kubeadm init`: a running cluster would trust no
 * new CA.
 */
export async function ensureKeyPairs(
  objects: Client,
  cluster: ClusterFacts,
  settings: ClusterConfiguration,
  now: number,
) {
  const { encryptionAlgorithm: algorithm, caCertificateValidityPeriodDays: days = 3_650 } = settings;
  for (const purpose of ["ca", "proxy", "sa", ...(settings.etcd?.external ? [] : (["etcd"] as const))] as const) {
    const existing = await objects.getConfirmed(Secret, secretRef(cluster, purpose));
    if (existing && isLeftOver(existing, cluster)) {
      throw new Error(`The Secret ${existing.metadata.name} belongs to an earlier Cluster of this name: delete it`);
    }
    if (existing) continue;
    const { newAuthority, newSigningKeys } = await import("@ironherd/core/pki");
    const { certificate, key } = await (purpose === "sa"
      ? newSigningKeys(algorithm)
      : newAuthority(AUTHORITIES[purpose], { now, days, algorithm }));
    await objects.create(
      Secret,
      clusterSecret(cluster, purpose, { "tls.crt": encode(certificate), "tls.key": encode(key) }),
    );
  }
}

/** Where kubeadm looks for each pair on a control-plane machine. */
export function placesOf({ certificatesDir: folder = "/etc/kubernetes/pki", etcd }: ClusterConfiguration) {
  const inFolder = (stem: string) => ({ certificate: `${folder}/${stem}.crt`, key: `${folder}/${stem}.key` });
  const { external } = etcd ?? {};
  const places = new Map<Purpose, { certificate: string; key?: string }>([
    ["ca", inFolder("ca")],
    ["proxy", inFolder("front-proxy-ca")],
    ["sa", { ...inFolder("sa"), certificate: `${folder}/sa.pub` }],
    ["etcd", external ? { certificate: external.caFile } : inFolder("etcd/ca")],
  ]);
  if (external) places.set("apiserver-etcd-client", { certificate: external.certFile, key: external.keyFile });
  return places;
}

/** The CA certificate hashes for `kubeadm join`: one for each certificate in the bundle. */
export const pinsOf = (bundle: string) =>
  (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map((pem) => {
    const publicKey = new X509Certificate(pem).publicKey.export({ format: "der", type: "spki" });
    return `sha256:${createHash("sha256").update(publicKey).digest("hex")}`;
  });
