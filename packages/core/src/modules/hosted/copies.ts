// The copies that a HostedCluster keeps in its target namespace, where machines and the control plane can use them.

import { messageOf } from "../../api/errors.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { beside, CLUSTER_SECRET, kubeconfigSecretName } from "../../api/meta.ts";
import type { StringMap } from "../../api/object.ts";
import { decodeText } from "../../api/text.ts";
import { type Read, readFrom } from "../../reconciler/read.ts";
import { asWaiting, WaitingError } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { typeMeta } from "../../sdk/derived.ts";
import type { Platform } from "../../sdk/platform.ts";
import { authorityInTenantKubeconfig } from "../../store/kubernetes/tenant-kubeconfig.ts";
import { applyOwn, derivedMeta, desiredSecret, readKey, readSecret } from "./derived.ts";
import type { HostedCluster } from "./kinds/hosted-cluster.ts";

export const PULL_SECRET_KEY = ".dockerconfigjson";
export const SSH_KEY_KEY = "id_rsa.pub";

export const credentialsCopyName = (cluster: string) => `${cluster}-credentials`;
export const cloudConfigCopyName = (cluster: string) => `${cluster}-cloud-config`;

interface Copy {
  name: string;
  type?: string;
  data: StringMap;
}

const encoded = (key: string, value: Buffer) => ({ [key]: value.toString("base64") });

/** Also copies the cluster's CA certificate, with which `kubeadm join` verifies the cluster. */
async function kubeconfigCopies(read: Read, hosted: HostedCluster, source: string): Promise<Copy[]> {
  const { name } = hosted.metadata;
  const kubeconfig = await readKey(read, hosted, source, "kubeconfig", "value");
  try {
    const authority = authorityInTenantKubeconfig(decodeText(kubeconfig));
    return [
      { name: kubeconfigSecretName(name), type: CLUSTER_SECRET, data: encoded("value", kubeconfig) },
      ...(authority ? [{ name: `${name}-ca`, type: CLUSTER_SECRET, data: encoded("tls.crt", authority) }] : []),
    ];
  } catch (error) {
    throw new WaitingError(`The Secret ${source} cannot be used: ${messageOf(error)}`);
  }
}

async function credentialsCopies(read: Read, hosted: HostedCluster, source: string, keys: readonly string[]) {
  for (const key of keys) await readKey(read, hosted, source, key);
  const secret = await readSecret(read, hosted, source);
  return [{ name: credentialsCopyName(hosted.metadata.name), data: secret.data ?? {} }];
}

async function copyCloudConfig(ctx: ReconcileContext, hosted: HostedCluster, source: string, key: string) {
  const { data, binaryData } = (await ctx.objects.get(ConfigMap, beside(hosted, source))) ?? {};
  if (!data && !binaryData) throw new WaitingError(`The ConfigMap ${source} does not exist, or is empty`);
  if ((data?.[key] ?? binaryData?.[key]) === undefined)
    throw new WaitingError(`The ConfigMap ${source} has no key "${key}"`);
  const metadata = derivedMeta(hosted.metadata, cloudConfigCopyName(hosted.metadata.name));
  await applyOwn(ctx, { object: { ...typeMeta(ConfigMap), metadata, data, binaryData }, owns: ["data", "binaryData"] });
}

/** Returns what is wrong with each source. Its last good copy stays, so that machines can still be deleted. */
export async function applyCopies(ctx: ReconcileContext, hosted: HostedCluster, platform?: Platform) {
  const read = readFrom(ctx);
  const { kubeconfig, credentials, pullSecret, sshKey, cloudConfig } = hosted.spec;
  const single = async (source: string, suffix: string, key: string): Promise<Copy[]> => [
    { name: `${hosted.metadata.name}-${suffix}`, data: encoded(key, await readKey(read, hosted, source, key)) },
  ];
  const store = async (copies: Promise<Copy[]>) => {
    for (const { name, type, data } of await copies)
      await applyOwn(ctx, desiredSecret(derivedMeta(hosted.metadata, name), data, type));
  };
  const jobs = [
    kubeconfig && store(kubeconfigCopies(read, hosted, kubeconfig.name)),
    credentials && store(credentialsCopies(read, hosted, credentials.name, platform?.credentialKeys ?? [])),
    pullSecret && store(single(pullSecret.name, "pull-secret", PULL_SECRET_KEY)),
    sshKey && store(single(sshKey.name, "ssh-key", SSH_KEY_KEY)),
    cloudConfig?.name ? copyCloudConfig(ctx, hosted, cloudConfig.name, cloudConfig.key ?? "") : undefined,
  ];
  // Waits for every write even if one fails: acknowledging a pause assumes that no write is in flight.
  const results = await Promise.allSettled(jobs.filter((job) => job !== undefined));
  return results.flatMap((result) => (result.status === "rejected" ? [asWaiting(result.reason).message] : []));
}
