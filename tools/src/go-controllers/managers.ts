// Cluster API's own managers, with their webhooks, installed as clusterctl would install them. The programs come from
// PATH, and their CRDs and webhook configurations from the checkouts that two variables name.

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

const KUBEADM = { "cluster.x-k8s.io/v1beta1": "v1beta1", "cluster.x-k8s.io/v1beta2": "v1beta2" };
const CORE = {
  source: "CLUSTER_API_SOURCE",
  flags: ["--feature-gates=ClusterTopology=true,KubeadmBootstrapFormatIgnition=true"],
};

/** By the value of their label `cluster.x-k8s.io/provider`. */
const MANAGERS = {
  "cluster-api": { ...CORE, prefix: "capi", config: "config", contract: {} },
  "bootstrap-kubeadm": {
    ...CORE,
    prefix: "capi-kubeadm-bootstrap",
    config: "bootstrap/kubeadm/config",
    contract: KUBEADM,
  },
  "control-plane-kubeadm": {
    ...CORE,
    prefix: "capi-kubeadm-control-plane",
    config: "controlplane/kubeadm/config",
    contract: KUBEADM,
  },
  "infrastructure-aws": {
    source: "CLUSTER_API_AWS_SOURCE",
    flags: [],
    prefix: "capa",
    config: "config",
    contract: { "cluster.x-k8s.io/v1beta1": "v1beta1_v1beta2" },
  },
};
export type GoProvider = keyof typeof MANAGERS;

const ALL: GoProvider[] = ["cluster-api", "bootstrap-kubeadm", "control-plane-kubeadm"];

interface Upstream {
  metadata: { name: string };
  spec?: { versions: unknown[] };
  webhooks?: { clientConfig: { service: { path: string } } }[];
}

const sourceOf = (provider: GoProvider) => process.env[MANAGERS[provider].source] ?? "";

/** Their webhook servers listen on every address, and no flag changes that. */
const isIsolated = () =>
  process.env.MACHINE_LAB_URL !== undefined ||
  Object.values(networkInterfaces()).every((addresses) => addresses?.every(({ internal }) => internal));

/** Why these managers cannot run here, if there is a reason. */
export function obstacleToGoManagers(providers = ALL): string | undefined {
  const missing = providers.map((name) => `${MANAGERS[name].prefix}-manager`).filter((name) => !findOnPath(name));
  if (missing.length > 0) return `Not on PATH: ${missing.join(", ")}.`;
  const unknown = providers.find((name) => !sourceOf(name) || !existsSync(join(sourceOf(name), "config/crd/bases")));
  if (unknown) return `${MANAGERS[unknown].source} does not name the checkout that the manager was built from.`;
  if (process.getuid?.() !== 0) return "It needs root.";
  return isIsolated() ? undefined : "It needs the machine lab's network, or a network namespace with only loopback.";
}

const documentsIn = async (file: string) =>
  parseAllDocuments(await readFile(file, "utf8")).map((document) => document.toJS() as Upstream);

/** What upstream's kustomizations make of its bases, with a URL in place of the Service. */
async function manifestsOf(provider: GoProvider, clientFor: (path: string) => object): Promise<object[]> {
  const { prefix, config, contract } = MANAGERS[provider];
  const labels = { "cluster.x-k8s.io/provider": provider, "clusterctl.cluster.x-k8s.io": "" };
  const webhook = { conversionReviewVersions: ["v1"], clientConfig: clientFor("/convert") };
  const bases = join(sourceOf(provider), config, "crd/bases");
  const crds = await Promise.all((await readdir(bases)).map((file) => documentsIn(join(bases, file))));
  const configurations = await documentsIn(join(sourceOf(provider), config, "webhook/manifests.yaml"));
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

export const GO_MANAGER_READY = /Serving webhook server/;

/** Creates their objects, and resolves with the command of each, by the name of its Deployment. */
export async function prepareGoManagers(
  lab: KubernetesLab,
  sandbox: Sandbox,
  providers = ALL,
  kubeconfig = lab.kubeconfig,
) {
  const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" } as const;
  const authority = await newAuthority("go-webhooks", terms);
  const { certificate, key } = await newServer(authority, ["127.0.0.1"], terms);
  await Promise.all([sandbox.write("tls.crt", certificate), sandbox.write("tls.key", key ?? "")]);

  const commands: Record<string, string[]> = {};
  for (const provider of providers) {
    const [{ prefix, flags }, port] = [MANAGERS[provider], await freePort()];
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
      `--kubeconfig=${kubeconfig}`,
      `--webhook-cert-dir=${sandbox.path("")}`,
      `--webhook-port=${port}`,
      "--health-addr=127.0.0.1:0",
      "--diagnostics-address=0",
      ...flags,
      "--leader-elect",
      // The control-plane manager's default is a minute, which each switch would have to wait for.
      "--leader-elect-lease-duration=15s",
      "--leader-elect-renew-deadline=10s",
      "--leader-elect-retry-period=2s",
    ];
    commands[`${prefix}-controller-manager`] = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      AS_IN_A_POD,
      `${prefix}-system`,
      ...command,
    ];
  }
  return commands;
}

/** Creates their objects, and resolves with their containers for `runDeployments`. */
export async function installGoManagers(
  lab: KubernetesLab,
  sandbox: Sandbox,
  providers = ALL,
): Promise<Record<string, () => Container>> {
  const commands = Object.entries(await prepareGoManagers(lab, sandbox, providers));
  return Object.fromEntries(
    commands.map(([name, [program = "", ...args]]) => [name, () => startProcess(program, args, GO_MANAGER_READY)]),
  );
}
