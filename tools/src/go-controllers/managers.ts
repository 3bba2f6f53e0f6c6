// Cluster API's own managers, with their webhooks, installed as clusterctl would install them. The programs come from
// PATH, and their CRDs and webhook configurations from the checkout that CLUSTER_API_SOURCE names.

import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { newAuthority, newServer } from "@ironherd/core/pki";
import { parseAllDocuments } from "yaml";
import type { KubernetesLab } from "../kubernetes/lab.ts";
import { freePort } from "../process/ports.ts";
import type { Sandbox } from "../process/sandbox.ts";
import { findOnPath } from "../services/locate.ts";
import { type Container, deploymentOf, startProcess } from "./deployments.ts";

/** By the value of their label `cluster.x-k8s.io/provider`. */
const MANAGERS = {
  "cluster-api": { prefix: "capi", config: "config" },
  "bootstrap-kubeadm": { prefix: "capi-kubeadm-bootstrap", config: "bootstrap/kubeadm/config" },
  "control-plane-kubeadm": { prefix: "capi-kubeadm-control-plane", config: "controlplane/kubeadm/config" },
};
type GoProvider = keyof typeof MANAGERS;

const ALL = Object.keys(MANAGERS) as GoProvider[];

interface Upstream {
  metadata: { name: string };
  spec?: { versions: unknown[] };
  webhooks?: { clientConfig: { service: { path: string } } }[];
}

const source = () => process.env.CLUSTER_API_SOURCE ?? "";

/** Their webhook servers listen on every address, and no flag changes that. */
const isIsolated = () =>
  process.env.MACHINE_LAB_URL !== undefined ||
  Object.values(networkInterfaces()).every((addresses) => addresses?.every(({ internal }) => internal));

/** Why these managers cannot run here, if there is a reason. */
export function obstacleToGoManagers(providers = ALL): string | undefined {
  const missing = providers.map((name) => `${MANAGERS[name].prefix}-manager`).filter((name) => !findOnPath(name));
  if (missing.length > 0) return `Not on PATH: ${missing.join(", ")}.`;
  if (!source() || !existsSync(join(source(), "config/crd/bases")))
    return "CLUSTER_API_SOURCE does not name the checkout of Cluster API that the managers were built from.";
  if (process.getuid?.() !== 0) return "It needs root.";
  return isIsolated() ? undefined : "It needs the machine lab's network, or a network namespace with only loopback.";
}

const documentsIn = async (file: string) =>
  parseAllDocuments(await readFile(file, "utf8")).map((document) => document.toJS() as Upstream);

/** What upstream's kustomizations make of its bases, with a URL in place of the Service. */
async function manifestsOf(provider: GoProvider, clientFor: (path: string) => object): Promise<object[]> {
  const { prefix, config } = MANAGERS[provider];
  const labels = { "cluster.x-k8s.io/provider": provider, "clusterctl.cluster.x-k8s.io": "" };
  const contract = provider !== "cluster-api" && {
    "cluster.x-k8s.io/v1beta1": "v1beta1",
    "cluster.x-k8s.io/v1beta2": "v1beta2",
  };
  const webhook = { conversionReviewVersions: ["v1"], clientConfig: clientFor("/convert") };
  const bases = join(source(), config, "crd/bases");
  const crds = await Promise.all((await readdir(bases)).map((file) => documentsIn(join(bases, file))));
  const configurations = await documentsIn(join(source(), config, "webhook/manifests.yaml"));
  return [
    ...crds.flat().map((crd) => ({
      ...crd,
      metadata: { ...crd.metadata, labels: { ...labels, ...contract } },
      spec: { ...crd.spec, conversion: { strategy: "Webhook", webhook } },
    })),
    ...configurations.map(({ metadata, webhooks, ...rest }) => ({
      ...rest,
      metadata: { name: `${prefix}-${metadata.name}`, labels },
      webhooks: webhooks?.map((one) => ({ ...one, clientConfig: clientFor(one.clientConfig.service.path) })),
    })),
    ...deploymentOf(provider, prefix),
  ];
}

/** A manager reads its Lease's namespace from a Pod's service account, which a private mount provides. */
const AS_IN_A_POD = `folder=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /var/run && mkdir -p $folder && printf %s "$0" >$folder/namespace && exec "$@"`;

/** Creates their objects, and resolves with their containers for `runDeployments`. */
export async function installGoManagers(lab: KubernetesLab, sandbox: Sandbox, providers = ALL) {
  const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" } as const;
  const authority = await newAuthority("go-webhooks", terms);
  const { certificate, key } = await newServer(authority, ["127.0.0.1"], terms);
  await Promise.all([sandbox.write("tls.crt", certificate), sandbox.write("tls.key", key ?? "")]);

  const containers: Record<string, () => Container> = {};
  for (const provider of providers) {
    const [{ prefix }, port] = [MANAGERS[provider], await freePort()];
    const clientFor = (path: string) => ({
      url: `https://127.0.0.1:${port}${path}`,
      caBundle: btoa(authority.certificate),
    });
    const items = await manifestsOf(provider, clientFor);
    await lab.kubectl(
      ["create", "--validate=false", "-f", "-"],
      JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    );
    const command = [
      `${prefix}-manager`,
      `--kubeconfig=${lab.kubeconfig}`,
      `--webhook-cert-dir=${sandbox.path("")}`,
      `--webhook-port=${port}`,
      "--health-addr=127.0.0.1:0",
      "--diagnostics-address=0",
      "--feature-gates=ClusterTopology=true,KubeadmBootstrapFormatIgnition=true",
      "--leader-elect",
      // The control-plane manager's default is a minute, which each switch would have to wait for.
      "--leader-elect-lease-duration=15s",
      "--leader-elect-renew-deadline=10s",
      "--leader-elect-retry-period=2s",
    ];
    const args = ["--mount", "sh", "-c", AS_IN_A_POD, `${prefix}-system`, ...command];
    containers[`${prefix}-controller-manager`] = () => startProcess("unshare", args, /Serving webhook server/);
  }
  return containers;
}
