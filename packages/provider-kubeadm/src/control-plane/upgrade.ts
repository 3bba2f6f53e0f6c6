// What `kubeadm upgrade` would change in a cluster. Here Machines are replaced, so nothing else does it.

import { ConfigMap, type ControlPlaneContext, type Client, parseYamlDocument } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import type { ControlPlaneSpec } from "../api/kinds.ts";
import { isMapping } from "../api/prune.ts";
import { withPrefix } from "../api/version.ts";
import { withCloud } from "../bootstrap/cloud.ts";
import { clusterDocument } from "../bootstrap/documents.ts";
import { toYaml } from "../bootstrap/yaml.ts";
import type { Origin } from "./origin.ts";
import { filledIn, type Filling } from "./placeholders.ts";
import { ClusterRoleBinding, DaemonSet, Deployment, KUBEADM_CONFIG, SYSTEM } from "./workload-kinds.ts";

/** Settled by `kubeadm init`, with its defaults, for the life of the cluster. */
const SETTLED = ["clusterName", "controlPlaneEndpoint", "certificatesDir", "networking"];

export function updatedConfiguration(
  stored: string,
  wanted: Record<string, unknown>,
  options: Filling & Pick<ConfigSpec, "format"> = {},
): string {
  const parsed = parseYamlDocument(stored, "kubectl");
  const before = isMapping(parsed) ? parsed : {};
  const settled = SETTLED.filter((field) => field in before).map((field) => [field, before[field]] as const);
  const updated = { ...wanted, ...Object.fromEntries(settled) };
  return toYaml(options.format === "ignition" ? updated : filledIn(updated, before, options));
}

const RBAC = "rbac.authorization.k8s.io";

/** Newer versions of kubeadm count on these, and a cluster that an older one started lacks them. */
const BINDINGS = [
  { name: "kubeadm:cluster-admins", role: "cluster-admin", subject: { kind: "Group", name: "kubeadm:cluster-admins" } },
  {
    name: "kubeadm:apiserver-kubelet-client",
    role: "system:kubelet-api-admin",
    subject: { kind: "User", name: "kube-apiserver-kubelet-client" },
  },
];

/** A joining machine takes its version and its components' settings from the cluster, not from its own data. */
export async function prepareForJoin(
  workload: Client,
  spec: ControlPlaneSpec,
  { cluster, cloud, event }: ControlPlaneContext,
  origins: readonly Origin[],
) {
  const configMap = await workload.fetch(ConfigMap, KUBEADM_CONFIG);
  const stored = configMap?.data?.ClusterConfiguration;
  if (!configMap || !stored)
    throw new Error("the cluster's ConfigMap kube-system/kubeadm-config has no ClusterConfiguration");
  const wanted = clusterDocument(withCloud(spec.kubeadmConfigSpec, await cloud(), spec.version), {
    cluster,
    version: spec.version,
  });
  const unfilled: string[] = [];
  const ClusterConfiguration = updatedConfiguration(stored, wanted, {
    format: spec.kubeadmConfigSpec.format,
    earlier: origins.map(({ config }) => config?.spec?.clusterConfiguration),
    onUnfilled: (field) => unfilled.push(field),
  });
  await workload.patch(ConfigMap, configMap, { data: { ClusterConfiguration } });
  if (unfilled.length > 0) {
    const message = `clusterConfiguration's ${unfilled.join(", ")} cannot be applied: only a cluster's first machine fills in placeholders there. Write the value out`;
    await event({ type: "Warning", reason: "PlaceholderNotFilled", message });
  }

  for (const { name, role, subject } of BINDINGS) {
    if (await workload.fetch(ClusterRoleBinding, { name })) continue;
    const roleRef = { apiGroup: RBAC, kind: "ClusterRole", name: role };
    await workload.create(ClusterRoleBinding, {
      metadata: { name },
      roleRef,
      subjects: [{ apiGroup: RBAC, ...subject }],
    });
  }
}

function retagged(image: string, repository: string | undefined, tag: string): string {
  const name = image.replace(/@.*/, "").replace(/:[^/]*$/, "");
  const moved =
    repository === undefined || name.startsWith(`${repository}/`) ? name : `${repository}/${name.split("/").at(-1)}`;
  const wanted = `${moved}:${tag.replaceAll("+", "_")}`;
  // One that is pinned by digest stays so for as long as its tag is right.
  return image.startsWith(`${wanted}@`) ? image : wanted;
}

/** kube-proxy follows the cluster's version. CoreDNS changes only where the spec names its tag. */
export async function updateAddons(workload: Client, spec: ControlPlaneSpec, { object }: ControlPlaneContext) {
  const { imageRepository, dns } = spec.kubeadmConfigSpec.clusterConfiguration ?? {};
  const addons = [
    { type: DaemonSet, name: "kube-proxy", repository: imageRepository, tag: withPrefix(spec.version) },
    { type: Deployment, name: "coredns", repository: dns?.imageRepository ?? imageRepository, tag: dns?.imageTag },
  ];
  for (const { type, name, repository, tag } of addons) {
    if (!tag || object.metadata.annotations?.[`controlplane.cluster.x-k8s.io/skip-${name}`] !== undefined) continue;
    const runner = await workload.fetch(type, { namespace: SYSTEM, name });
    const containers = runner?.spec.template.spec.containers.map((container) =>
      container.name === name ? { ...container, image: retagged(container.image, repository, tag) } : container,
    );
    if (runner) await workload.patch(type, runner, { spec: { template: { spec: { containers } } } });
  }
}
