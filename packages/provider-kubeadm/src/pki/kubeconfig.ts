// Keeps `<cluster>-kubeconfig`, through which the engine and the user reach a cluster as its administrator.

import { X509Certificate } from "node:crypto";
import {
  Cluster,
  type ControllerContext,
  defineController,
  done,
  type Outcome,
  Secret,
  secretBytes,
  wait,
} from "@ironherd/core/provider";
import { stringify } from "yaml";
import { KubeadmControlPlane } from "../api/kinds.ts";
import { addressOf } from "../bootstrap/documents.ts";
import { clusterSecret, encode, type KeyPair, keyPairIn, secretRef } from "./secrets.ts";

const DAY_MS = 86_400_000;
const VALID_DAYS = 365;

function kubeconfigFor(cluster: string, address: string, authority: KeyPair, admin: KeyPair): string {
  const user = `${cluster}-admin`;
  const context = `${user}@${cluster}`;
  const server = { server: `https://${address}`, "certificate-authority-data": encode(authority.certificate) };
  const login = { "client-certificate-data": encode(admin.certificate), "client-key-data": encode(admin.key) };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: cluster, cluster: server }],
    users: [{ name: user, user: login }],
    contexts: [{ name: context, context: { cluster, user } }],
    "current-context": context,
  };
  return stringify(config, { version: "1.1", lineWidth: 0 });
}

/**
 * Half a year before its certificate ends, so that no outage of the manager lets it lapse; at once where the
 * authority has changed; and never if it has no certificate.
 */
function renewalTime(secret: Secret, authority: KeyPair): number {
  const text = secretBytes(secret, "value")?.toString() ?? "";
  const encoded = /client-certificate-data: (\S+)/.exec(text)?.[1];
  if (!encoded) return Infinity;
  if (!text.includes(encode(authority.certificate))) return -Infinity;
  return Date.parse(new X509Certificate(Buffer.from(encoded, "base64")).validTo) - (VALID_DAYS / 2) * DAY_MS;
}

/** One that the user or another control plane made is theirs to renew. */
const isOurs = ({ metadata }: Secret) =>
  metadata.ownerReferences?.some(({ kind }) => kind === Cluster.kind || kind === KubeadmControlPlane.kind);

async function reconcile(object: Cluster, ctx: ControllerContext<Cluster>): Promise<Outcome> {
  const { objects, clock, cluster } = ctx;
  const { controlPlaneRef } = object.spec;
  const address = addressOf(object.spec);
  if (!cluster || !address || (controlPlaneRef && controlPlaneRef.kind !== KubeadmControlPlane.kind)) return done;

  const existing = await objects.get(Secret, secretRef(cluster, "kubeconfig"));
  if (existing && !isOurs(existing)) return done;
  const authoritySecret = await objects.get(Secret, secretRef(cluster, "ca"));
  const authority = authoritySecret && keyPairIn(authoritySecret);
  if (!authority?.key) return done;
  const now = clock.now();
  if (existing && now < renewalTime(existing, authority)) return wait(DAY_MS);

  const { newClient } = await import("@ironherd/core/pki");
  const algorithm =
    new X509Certificate(authority.certificate).publicKey.asymmetricKeyType === "ec" ? "ECDSA-P256" : undefined;
  const admin = await newClient(
    authority,
    { user: "kubernetes-admin", group: "system:masters" },
    { now, days: VALID_DAYS, algorithm },
  );
  const data = { value: encode(kubeconfigFor(cluster.name, address, authority, admin)) };
  if (existing) {
    await objects.patch(Secret, existing, { data });
    await ctx.event({ type: "Normal", reason: "KubeconfigRenewed", message: `Renewed ${existing.metadata.name}` });
  } else await objects.create(Secret, clusterSecret(cluster, "kubeconfig", data));
  return wait(DAY_MS);
}

export const kubeconfigController = () =>
  defineController({ name: "kubeconfig", for: Cluster, pause: "skip", restMs: 100, reconcile });
